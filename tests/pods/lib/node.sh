# shellcheck shell=bash
# A cluster of one node: the control plane, containerd and the kubelet. Only for a command of run_on_new_node.

# shellcheck source=tests/pods/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

state=/var/lib/cluster
node_address=10.244.0.1
# How often the kubelet updates the files that pods mount. Its own default is a minute.
sync_frequency=3s

control_plane() {
    $stage/scripts/control-plane "$1" $state "${@:2}"
}

containerd_ctl() {
    ctr --namespace k8s.io "$@"
}

prepare_host() {
    ((BASHPID == 1)) || fail "this changes mounts and the network, so only tests/run-pods may start it"
    hide /opt /run /tmp /var/lib /var/log
    mount --make-rshared /
    hostname node

    ip link set lo up
    ip address add 10.96.0.1/32 dev lo
    # A bridge with no MAC address of its own takes a pod's, and changes it when that pod goes.
    ip link add cni0 address 02:00:00:00:00:01 type bridge
    ip address add $node_address/24 dev cni0
    ip link set cni0 up
}

start_containerd() {
    local archive
    install -D --target-directory=/run/cni $stage/tests/pods/node/pods.conflist
    containerd --config $stage/tests/pods/node/containerd.toml &>$state/containerd.log &
    eventually "containerd answers" containerd_ctl version
    for archive in "$stage"/images/*.tar; do
        containerd_ctl images import --snapshotter native "$archive" >/dev/null
    done
    containerd_ctl images tag localhost/idle:{v1,v2,v3} >/dev/null
}

start_kubelet() {
    { cat $stage/tests/pods/node/kubelet.yaml && echo "syncFrequency: $sync_frequency"; } >$state/kubelet.yaml
    kubelet --config=$state/kubelet.yaml --kubeconfig="$KUBECONFIG" --node-ip=$node_address &>>$state/kubelet.log &
    kubelet_pid=$!
}

stop_kubelet() {
    kill "$kubelet_pid"
    wait "$kubelet_pid" || true
}

# restrict NAMESPACE
restrict() {
    kubectl label namespace "$1" pod-security.kubernetes.io/enforce=restricted >/dev/null
}

start_cluster() {
    prepare_host
    PATH=$($stage/scripts/install-tools):$PATH
    export KUBECONFIG=$state/admin.kubeconfig

    control_plane start-for-node
    start_containerd
    start_kubelet
    control_plane controller-manager '*'
    control_plane scheduler
    restrict default
    restrict plimsoll-system
    eventually "the node is ready" prints True field node/node '.status.conditions[?(@.type=="Ready")].status'
    eventually "the node takes pods" prints '' field node/node .spec.taints
    eventually "pods have a service account" kubectl get serviceaccount default
}

# field OBJECT JSONPATH [ARGUMENT...]
field() {
    kubectl get "$1" --output="jsonpath={$2}" "${@:3}"
}

# rolled_out WORKLOAD [ARGUMENT...]
rolled_out() {
    expect "$1 rolls out" kubectl rollout status --timeout=${patience}s "$@"
}

# api PATH [ARGUMENT...]: for load, as it costs far less than kubectl.
api() {
    curl --silent --show-error --max-time $patience --cacert $state/pki/apiserver.crt \
        --header "Authorization: Bearer $(<$state/admin.token)" "${@:2}" "https://10.96.0.1$1"
}
