# One person gets a stronger model. A Binding of a peer wins over that of the whole account.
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
  allowFrom: ["tg:123456781", "tg:123456782", "tg:123456783"]
  owners: []                           # each has a session and notes of their own
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: everyday}
spec:
  model: anthropic/claude-sonnet-4-6
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: deep-work}
spec:
  model: anthropic/claude-opus-4-6
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: everyone}
spec:
  agent: everyday
  match: {channel: telegram}
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: deep-work}
spec:
  agent: deep-work
  match:
    channel: telegram
    peer: {kind: direct, id: "123456782"}
