# Two agents, each with a bot of its own on Discord and on Telegram.
# It needs a Provider `anthropic`. Put your own ids and secrets in first.
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: assistant}
spec:
  model: anthropic/claude-sonnet-4-6
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: coder}
spec:
  model: anthropic/claude-sonnet-4-6
  tools: {profile: coding}
---
apiVersion: v1
kind: Secret
metadata:
  name: discord-assistant
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: discord-assistant}
spec:
  type: discord
  accountId: assistant
  secretRef: {name: discord-assistant}
  allowFrom: ["111111111111111111"]
  groups: [{guildId: "333333333333333333"}]
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: discord-assistant}
spec:
  agent: assistant
  match: {channel: discord, accountId: assistant}
---
apiVersion: v1
kind: Secret
metadata:
  name: discord-coder
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: discord-coder}
spec:
  type: discord
  accountId: coder
  secretRef: {name: discord-coder}
  allowFrom: ["111111111111111111"]
  groups: [{guildId: "333333333333333333"}]
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: discord-coder}
spec:
  agent: coder
  match: {channel: discord, accountId: coder}
---
apiVersion: v1
kind: Secret
metadata:
  name: telegram-assistant
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: telegram-assistant}
spec:
  type: telegram
  accountId: assistant
  secretRef: {name: telegram-assistant}
  allowFrom: ["tg:123456781"]
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: telegram-assistant}
spec:
  agent: assistant
  match: {channel: telegram, accountId: assistant}
---
apiVersion: v1
kind: Secret
metadata:
  name: telegram-coder
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: telegram-coder}
spec:
  type: telegram
  accountId: coder
  secretRef: {name: telegram-coder}
  allowFrom: ["tg:123456781"]
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: telegram-coder}
spec:
  agent: coder
  match: {channel: telegram, accountId: coder}
