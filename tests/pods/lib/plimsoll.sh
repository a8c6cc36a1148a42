# shellcheck shell=bash
# Installs Plimsoll as a user does, and looks at its pods.

# shellcheck source=tests/pods/lib/node.sh
source "${BASH_SOURCE[0]%/*}/node.sh"

# The binary, chart and image, as named to stage_release.
release=tested

in_plimsoll_namespace() {
    kubectl --namespace=plimsoll-system "$@"
}

# helm_upgrade [ARGUMENT...]: installs or upgrades, and keeps the values that were set before.
helm_upgrade() {
    expect "Helm succeeds" helm upgrade plimsoll "$stage/releases/$release/chart" --namespace=plimsoll-system \
        --install --reset-then-reuse-values --wait --timeout=${patience}s \
        --values=$stage/tests/pods/manifests/values.yaml --set "image.tag=$release" "$@"
}

doctor() {
    "$stage/releases/$release/plimsoll" doctor
}

# install_plimsoll [ARGUMENT...]
install_plimsoll() {
    helm_upgrade "$@"
    eventually "doctor passes" doctor
}

replicas() {
    in_plimsoll_namespace get pods --output='jsonpath={.items[*].metadata.name}'
}

# replica_field POD JSONPATH
replica_field() {
    field "pod/$1" "$2" --namespace=plimsoll-system
}

# It changes when a pod is replaced or its container restarts.
replica_lives() {
    in_plimsoll_namespace get pods --no-headers \
        --output='custom-columns=:.metadata.uid,:.status.containerStatuses[*].restartCount'
}

# metric POD PATTERN: the sum of the series that match.
metric() {
    curl --fail --silent --show-error --max-time 30 "http://$(replica_field "$1" .status.podIP):8080/metrics" |
        awk -v pattern="^$2" '$0 ~ pattern { sum += $NF } END { print sum + 0 }'
}

# reviews POD RESOURCE: how many it has answered.
reviews() {
    metric "$1" "plimsoll_reviews_total.*resource=\"$2\""
}

# has_reviewed POD RESOURCE COUNT
has_reviewed() {
    local count
    count=$(reviews "$1" "$2") || return
    echo "$1 has reviewed $count $2, wanted $3"
    ((count >= $3))
}

try_claim() {
    kubectl create --dry-run=server --filename=$stage/tests/pods/manifests/claim.json
}
