# A LINE Official Account. See docs/channels/line.md.
apiVersion: v1
kind: Secret
metadata:
  name: line
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me           # the channel access token
  signingSecret: replace-me   # the channel secret
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: line}
spec:
  type: line
  secretRef: {name: line}
  webhookUrl: https://cadre.example.com/hooks/acme/line
  allowFrom: [U00000000000000000000000000000001]
