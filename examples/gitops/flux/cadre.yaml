# Cadre itself, from your copy of its repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: cadre, namespace: flux-system}
spec:
  url: https://git.example.com/platform/cadre.git
  ref: {branch: main}
  interval: 5m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cadre, namespace: flux-system}
spec:
  releaseName: cadre
  targetNamespace: cadre-system
  interval: 30m
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/cadre
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: cadre}
  values:
    image: {repository: registry.example.com/cadre}
