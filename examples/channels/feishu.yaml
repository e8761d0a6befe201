# A Feishu or Lark app. See docs/channels/feishu.md.
apiVersion: v1
kind: Secret
metadata:
  name: feishu
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me           # the App Secret
  signingSecret: replace-me   # the Encrypt Key
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: feishu}
spec:
  type: feishu
  secretRef: {name: feishu}
  appId: cli_a1b2c3d4e5f6
  allowFrom: [ou_1]
