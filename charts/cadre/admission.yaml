# Who may decide an Approval. `cadre up` installs the same, so the tests prove it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: approvals.cadre.dev}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [cadre.dev], apiVersions: ["*"], resources: [approvals], operations: [CREATE, UPDATE]}
  variables:
  - name: old
    expression: "oldObject == null ? dyn({}) : oldObject.spec"
  # The schema lets the revision rise only in a resubmission, which clears these fields.
  - name: deciding
    expression: >-
      has(object.spec.decision) && (
        object.spec.?decision != variables.old.?decision || object.spec.?decidedBy != variables.old.?decidedBy ||
        object.spec.?decidedRevision != variables.old.?decidedRevision ||
        object.spec.?decisionNote != variables.old.?decisionNote)
  - name: marking
    expression: >-
      object.metadata.?annotations[?'cadre.dev/carried-out'].orValue('') !=
      (oldObject == null ? '' : oldObject.metadata.?annotations[?'cadre.dev/carried-out'].orValue(''))
  validations:
  - expression: "!variables.deciding || authorizer.requestResource.check('approve').allowed()"
    message: deciding takes the RBAC verb approve on approvals, which the ClusterRole cadre-board has
    reason: Forbidden
  - expression: >-
      !variables.deciding || !has(object.spec.decidedBy) || object.spec.decidedBy == request.userInfo.username ||
      authorizer.group('').resource('users').name(object.spec.decidedBy).check('impersonate').allowed()
    message: decidedBy must be your own user name, as `kubectl auth whoami` gives it, or null
    reason: Forbidden
  # Without the mark, a hire that was deleted would be made again.
  - expression: >-
      !variables.marking || authorizer.requestResource.check('approve').allowed() ||
      authorizer.requestResource.subresource('status').check('patch').allowed()
    message: only Cadre's controller and the board may change the annotation cadre.dev/carried-out
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: approvals.cadre.dev}
spec:
  policyName: approvals.cadre.dev
  validationActions: [Deny]
