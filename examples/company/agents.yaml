apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: ceo}
spec:
  role: ceo
  instructions: Write a short strategy, delegate all of the work, and ask the board to approve the strategy.
  tools: {deny: [exec]}
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: cto}
spec:
  role: cto
  reportsTo: ceo
  capabilities: Hires engineers and reviews their work.
  instructions: You write no code. Hire an engineer, delegate, and name yourself as the reviewer.
  maxConcurrent: 1
