# shellcheck shell=bash
# What each scenario starts with: every helper, and a report when it fails.
set -Eeuo pipefail
shopt -s inherit_errexit

# shellcheck source=tests/pods/lib/plimsoll.sh
source "${BASH_SOURCE[0]%/*}/plimsoll.sh"
# shellcheck source=tests/pods/lib/workloads.sh
source "${BASH_SOURCE[0]%/*}/workloads.sh"

step() {
    printf '%5ss  %s\n' $SECONDS "$*"
}

# show TITLE LINES COMMAND...
show() {
    echo "---- $1"
    timeout 30 "${@:3}" 2>&1 | tail -n "$2" | cut -c -400
}

report() {
    local log
    trap - ERR
    set +e
    shopt -s nullglob
    [[ -d $state ]] || return 0
    for log in "$state"/*.log; do
        [[ $log == */audit.log ]] || show "${log##*/}" 10 cat "$log"
    done
    show events 30 kubectl get events --all-namespaces --sort-by=.lastTimestamp
    show workloads 50 kubectl get nodes,deployments,replicasets,daemonsets,statefulsets,pods --all-namespaces --output=wide
    # From the node's files, which are there without a kubelet, and for containers that have ended.
    for log in /var/log/pods/plimsoll-system_*/*/*.log; do show "${log#*_}" 20 cat "$log"; done
}

trap '((BASH_SUBSHELL > 0)) || echo "error: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
trap '(($? == 0)) || report >&2' EXIT
