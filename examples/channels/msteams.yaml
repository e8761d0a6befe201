# A Microsoft Teams bot. See docs/channels/msteams.md.
apiVersion: v1
kind: Secret
metadata:
  name: msteams
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me   # the client secret
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: msteams}
spec:
  type: msteams
  secretRef: {name: msteams}
  appId: 11111111-2222-3333-4444-555555555555
  tenantId: acme.onmicrosoft.com
  webhookUrl: https://cadre.example.com/hooks/acme/msteams
  allowFrom: [b0000000-0000-4000-8000-000000000001]
