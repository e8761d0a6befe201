# One company. Its Secret `anthropic` does not belong in Git: see docs/gitops.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: acme
resources: [namespace.yaml, company.yaml]
