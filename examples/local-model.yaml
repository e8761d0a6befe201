# A standalone assistant on a model server of your own. It needs no key.
apiVersion: cadre.dev/v1alpha1
kind: Provider
metadata: {name: ollama}
spec:
  baseUrl: http://127.0.0.1:11434/v1   # as the gateway reaches it
  defaultPrice: {input: 0, output: 0}
  models:
  - {id: "qwen3:8b", alias: qwen, contextWindow: 4096}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: assistant}
spec:
  model: qwen
  instructions: Help with whatever is asked.
  egress: none
  sleepAfter: 30m
