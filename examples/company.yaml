# A small company on Anthropic's models. Put your key in the Secret first.
apiVersion: v1
kind: Secret
metadata:
  name: example-anthropic
  labels: {cadre.dev/credential: "true"}
stringData: {apiKey: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Provider
metadata: {name: anthropic}
spec:
  credentials:
  - secretKeyRef: {name: example-anthropic, key: apiKey}
---
apiVersion: cadre.dev/v1alpha1
kind: Company
metadata: {name: default}
spec:
  displayName: Acme
  agentDefaults:
    model: anthropic/claude-sonnet-4-6
    workspace:
      files: {SOUL.md: Direct and kind.}
  session:
    timeZone: Europe/Berlin
    reset: {mode: daily, atHour: 4}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: ceo}
spec:
  role: ceo
  title: Chief Executive Officer
  tools: {deny: [exec]}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: cto}
spec:
  role: cto
  title: Chief Technology Officer
  reportsTo: ceo
  capabilities: Architecture and code review.
  instructions: Keep pull requests small.
  identity: {name: Ada, emoji: "🛠"}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: engineer}
spec:
  role: engineer
  reportsTo: cto
  storage: {size: 1.5Gi}
  workspace:
    seed: {MEMORY.md: Nothing to remember yet.}
---
apiVersion: cadre.dev/v1alpha1
kind: Budget
metadata: {name: company}
spec:
  limitCents: 20000
---
apiVersion: cadre.dev/v1alpha1
kind: Budget
metadata: {name: engineering}
spec:
  scope: {team: cto}
  period: day
  limitCents: 1000
