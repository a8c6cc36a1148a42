- apiGroups: [plimsoll.dev]
  resources: [manageddrivers]
  verbs: [watch, patch]
- apiGroups: [plimsoll.dev]
  resources: [manageddrivers/status]
  verbs: [patch]
- apiGroups: [operator.openshift.io]
  resources: [clustercsidrivers]
  verbs: [get, list, watch]
# The kinds that drivers commonly ship. Others need rbac.extraRules. The first two are never deleted.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create, patch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [get, list, watch, create, patch, delete, escalate, bind]
{{- range $group, $resources := dict
  "" "configmaps, secrets, services"
  "admissionregistration.k8s.io" "mutatingwebhookconfigurations, validatingwebhookconfigurations"
  "cert-manager.io" "certificates, issuers"
  "cloudcredential.openshift.io" "credentialsrequests"
  "monitoring.coreos.com" "podmonitors, prometheusrules, servicemonitors"
  "networking.k8s.io" "networkpolicies"
  "policy" "poddisruptionbudgets"
  "rbac.authorization.k8s.io" "rolebindings"
  "scheduling.k8s.io" "priorityclasses"
  "snapshot.storage.k8s.io" "volumesnapshotclasses"
  "storage.k8s.io" "storageclasses"
}}
- apiGroups: [{{ quote $group }}]
  resources: [{{ $resources }}]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
