apiVersion: v1
kind: Namespace
metadata:
  name: acme
  labels: {pod-security.kubernetes.io/enforce: restricted}
  # Deleting the namespace deletes the agents' volumes.
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
