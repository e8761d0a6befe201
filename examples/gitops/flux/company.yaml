# `wait` needs no health expressions: Cadre's conditions are those that Flux reads.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: acme, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: cadre}
  path: ./examples/gitops/company
  interval: 10m
  retryInterval: 30s   # until the chart has installed the definitions
  prune: true
  wait: true
  timeout: 3m
