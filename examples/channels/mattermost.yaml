# A Mattermost bot account. See docs/channels/mattermost.md.
apiVersion: v1
kind: Secret
metadata:
  name: mattermost
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: mattermost}
spec:
  type: mattermost
  secretRef: {name: mattermost}
  baseUrl: https://chat.example.com
  allowFrom: [user1]   # an id, and not a user name
