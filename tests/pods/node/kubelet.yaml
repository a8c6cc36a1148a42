apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""

# Only this node's own network can reach it.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

# It has no cgroups, and no say over the host.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
oomScoreAdj: 0

# Whatever else fills the host, no pod or image is removed for it.
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100

# So that the node is Ready sooner.
nodeStatusUpdateFrequency: 2s
