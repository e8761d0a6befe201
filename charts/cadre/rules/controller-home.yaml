# What the controller may also do in the namespace where Cadre is installed.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch, update]
