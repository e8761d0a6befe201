# A Zalo bot that polls. See docs/channels/zalo.md.
apiVersion: v1
kind: Secret
metadata:
  name: zalo
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: zalo}
spec:
  type: zalo
  secretRef: {name: zalo}
  allowFrom: [6ede9afa66b88fe6d6a1]
