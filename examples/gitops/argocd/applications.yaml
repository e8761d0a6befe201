# Cadre itself and one company, from your copy of Cadre's repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: cadre, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/cadre.git
    targetRevision: main
    path: charts/cadre
    helm:
      valuesObject:
        image: {repository: registry.example.com/cadre}
  destination: {name: in-cluster, namespace: cadre-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: acme, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/cadre.git
    targetRevision: main
    path: examples/gitops/company
  destination: {name: in-cluster, namespace: acme}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true]
    retry: {limit: 10}   # until the chart has installed the definitions
