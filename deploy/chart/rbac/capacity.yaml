# To nominate a node for a pod that was denied one, and to wake a pod that the extender turned away.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
