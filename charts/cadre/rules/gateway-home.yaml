# What the gateway may also do in the namespace where Cadre is installed.
# For the key that signs receipts. It is made by a server-side apply, for which RBAC can limit `create` to one name.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [cadre-receipt-key]
  verbs: [get, create, patch]
