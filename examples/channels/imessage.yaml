# iMessage, through BlueBubbles on a Mac. See docs/channels/imessage.md.
apiVersion: v1
kind: Secret
metadata:
  name: imessage
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me           # the server's password
  signingSecret: replace-me   # a random word, for the webhook's address
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: imessage}
spec:
  type: imessage
  secretRef: {name: imessage}
  baseUrl: https://mac.example.com
  allowFrom: [person1@example.com]
