apiVersion: cadre.dev/v1alpha1
kind: Company
metadata: {name: default}
spec:
  goals: [{name: fuzz, title: A goal}]
  projects: [{name: fuzz, goal: fuzz}]
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: ceo}
spec: {role: ceo}
---
apiVersion: cadre.dev/v1alpha1
kind: Issue
metadata: {name: fuzz}
spec: {title: An issue}
---
apiVersion: cadre.dev/v1alpha1
kind: Approval
metadata: {name: fuzz}
spec: {type: request_board_approval, rationale: A reason}
---
apiVersion: cadre.dev/v1alpha1
kind: Routine
metadata: {name: fuzz}
spec: {schedule: "0 9 1 1 *", issue: {title: A task, assignee: ceo}}
