- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [list, watch{{ if has "workload-hooks" .Values.controllers }}, patch{{ end }}]
# Only those that a hooked workload names are ever asked for.
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch]
