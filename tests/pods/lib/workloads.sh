# shellcheck shell=bash
# Hooked workloads and a driver, whose pods meet the restricted profile.

# shellcheck source=tests/pods/lib/node.sh
source "${BASH_SOURCE[0]%/*}/node.sh"

# apply_workload KIND NAME IMAGE: it rolls on the Secret NAME, which it reads only when it starts.
apply_workload() {
    sed "s|KIND|$1|; s|NAME|$2|g; s|IMAGE|$3|" $stage/tests/pods/manifests/workload.yaml |
        kubectl apply --filename=- >/dev/null
}

# set_password SECRET PASSWORD
set_password() {
    kubectl create secret generic "$1" --from-literal="password=$2" --dry-run=client --output=yaml |
        kubectl apply --filename=- >/dev/null
}

# pod_images NAME
pod_images() {
    kubectl get pods --selector="app=$1" --output='jsonpath={.items[*].spec.containers[*].image}'
}

apply_driver() {
    kubectl create configmap idle-csi --namespace=plimsoll-system \
        --from-file=$stage/tests/pods/manifests/driver-assets >/dev/null
    kubectl apply --filename=$stage/tests/pods/manifests/driver.yaml >/dev/null
}

# driver_condition TYPE
driver_condition() {
    field manageddriver/idle.csi.example.com ".status.conditions[?(@.type==\"$1\")].status"
}

# make_ready WORKLOAD: the driver's readiness probes wait for this.
make_ready() {
    eventually "the container of $1 runs" kubectl exec --namespace=idle-csi "$1" -- busybox touch /state/ready
}
