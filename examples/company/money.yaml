apiVersion: cadre.dev/v1alpha1
kind: Provider
metadata: {name: anthropic}
spec:
  credentials:
  - secretKeyRef: {name: anthropic, key: apiKey}
---
apiVersion: cadre.dev/v1alpha1
kind: Budget
metadata: {name: company}
spec: {limitCents: 2000}
