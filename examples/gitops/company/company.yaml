apiVersion: cadre.dev/v1alpha1
kind: Provider
metadata: {name: anthropic}
spec:
  credentials:
  - secretKeyRef: {name: anthropic, key: apiKey}
---
apiVersion: cadre.dev/v1alpha1
kind: Company
metadata: {name: default}
spec:
  displayName: Acme
  agentDefaults:
    model: anthropic/claude-sonnet-4-6
    pod:
      resources:
        limits: {memory: 1Gi}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: ceo}
spec: {role: ceo}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: cto}
spec: {role: cto, reportsTo: ceo}
