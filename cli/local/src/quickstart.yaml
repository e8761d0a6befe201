apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: ceo, namespace: default}
spec:
  role: ceo
  title: Chief Executive Officer
  instructions: Answer briefly and plainly.
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: cto, namespace: default}
spec:
  role: cto
  title: Chief Technology Officer
  reportsTo: ceo
  capabilities: Architecture and code review.
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: engineer, namespace: default}
spec:
  role: engineer
  title: Software Engineer
  reportsTo: cto
  capabilities: Writing and testing code.
