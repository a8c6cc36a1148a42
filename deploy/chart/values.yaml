# ---- The configuration file ----
# These keys go into it as they are. Plimsoll reloads it with no restart, and the chart derives its RBAC from them.

# The most that any rule may do: enforce, warn (say what it would do), audit (metrics and audit log only) or off.
mode: enforce

# Modes of single rules, such as `claim-fits: enforce`.
rules: {}

# `namespaces` and `users` that no rule looks at.
exempt: {}

# Opt in to statefulset-resize, drivers, ibm-block-csi or hive by adding them. Each of the last three has wide rights: see docs/reference/chart.md.
controllers: [default-class, workload-hooks, capacity, audit]

# Pins the default class, whoever asks for another. "" pins "no default".
# defaultStorageClass: standard

# Patterns that tell `controllers` from `people`.
users: {}

# Where workloads may ask for hooks. Plimsoll may read the ConfigMaps and Secrets of these namespaces, which must exist.
# ["*"] is everywhere. Unset, it is Plimsoll's own namespace.
# hookNamespaces: [csi]

# Values for ${NAME} in those workloads. Quote any that look like numbers.
variables: {}

# Overrides of what the cluster reports: `id`, `topology`, `tlsProfile`, `logLevel` and `proxy`.
cluster: {}

webhooks:
  timeoutSeconds: 5
  # For every webhook. Unset, it is Ignore, but Fail for hooked workloads and verified releases.
  # failurePolicy: Ignore
  # For single webhooks, such as `claims: Fail`.
  failurePolicies: {}

# Each controller's `concurrency` and `perSecond`.
reconciler: {}

# `intervalSeconds` between two audits. The alert PlimsollAuditStale expects less than an hour.
audit: {}

# See docs/reference/placement.md.
capacity: {}

# See docs/reference/drivers.md. With ibm-block-csi, set `ibm.namespaces`: see docs/reference/ibm-block-csi.md.
drivers: {}

# See docs/reference/hive.md.
hive:
  # The chart's own key: namespaces in which Plimsoll may get Secrets, to check install-configs. ["*"] is everywhere.
  namespaces: []

# See docs/reference/release-signatures.md.
# releaseVerification: {configMap: release-verification}

# ---- Certificates and callers ----

certificate:
  # plimsoll: its own CA, which it renews. cert-manager: from `issuerRef`. openshift: from the service CA.
  # secret: your Secret `secretName`, with its CA in `caBundle`.
  source: plimsoll
  # For source plimsoll. Each is renewed after two thirds of its life.
  lifetime: 2160h
  caLifetime: 43800h
  # issuerRef: {kind: ClusterIssuer, name: internal-ca}
  # secretName: plimsoll-tls
  # caBundle: PEM

callers:
  # Accept reviews that carry the token, which Plimsoll writes into the webhooks' path.
  token: true
  # In PEM. Accept reviews from clients with a certificate from this CA.
  clientCA: ""

# ---- The pods ----

image:
  repository: plimsoll
  # Empty is the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

resources:
  requests: {cpu: 50m, memory: 128Mi}
  # No CPU limit: throttling would delay the API server's writes.
  limits: {memory: 512Mi}

# For an API server that cannot reach the pod network. The restricted Pod Security profile forbids it.
hostNetwork: false
# "::" where pods have IPv6 addresses.
listenAddress: 0.0.0.0
ports:
  webhook: 8443
  # Probes and metrics.
  admin: 8080
  # The Service's port for the webhook.
  service: 443

priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# Such as PLIMSOLL_LOG, or HTTPS_PROXY for signature stores.
env: []
# Such as a folder of release signatures.
volumes: []
volumeMounts: []

networkPolicy:
  enabled: false
  # Peers that may reach the webhook: the API server's addresses. Required when enabled.
  webhookFrom: []
  # Peers that may read the metrics. Empty is everyone.
  metricsFrom: []

rbac:
  # Further cluster-wide rules for Plimsoll.
  extraRules: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For all three, such as the label by which your Prometheus selects them.
  labels: {}
