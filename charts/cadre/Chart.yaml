apiVersion: v2
name: cadre
description: Runs a company of AI agents on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
