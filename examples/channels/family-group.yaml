# A family's group. The agent answers only when it is called, and can read but not write or run.
# It needs a Provider `anthropic`. Put your own ids and secrets in first.
apiVersion: v1
kind: Secret
metadata:
  name: telegram
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: telegram}
spec:
  type: telegram
  secretRef: {name: telegram}
  dmPolicy: disabled
  groups: [{id: "-1001234567891", requireMention: true}]
  unmatched: hold
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: family}
spec:
  model: anthropic/claude-sonnet-4-6
  identity: {name: Family Bot}
  groupChat: {mentionPatterns: ["@family\\b", "family bot"]}
  sandbox: {mode: all, scope: agent}
  tools: {allow: [read, session_status]}
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: family}
spec:
  agent: family
  match:
    channel: telegram
    peer: {kind: group, id: "-1001234567891"}
