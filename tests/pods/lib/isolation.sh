# shellcheck shell=bash
# Two layers of namespaces. The outer one is the real root's, and holds every process and file of a run. The inner one is
# a node's, whose root is nobody outside, so that a kubelet cannot change the host's sysctls or cgroups.

# shellcheck source=tests/pods/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# What a node's root is outside it.
node_root=100000

require_tools() {
    local tool
    ((EUID == 0)) || fail "only root can map a node's user ids"
    for tool in buildah busybox containerd ctr curl ip jq nsenter openssl runc setpriv unshare /usr/lib/cni/bridge; do
        PATH=$system_path command -v "$tool" >/dev/null || fail "$tool is missing: run scripts/install-node-packages"
    done
    unshare --user --mount --net --pid --fork true || fail "this system does not allow the namespaces"
    # Here, as there is no route out later.
    "${BASH_SOURCE[0]%/*}/../../../scripts/install-tools" >/dev/null
    "${BASH_SOURCE[0]%/*}/../../../scripts/install-tools" kubelet >/dev/null
}

# run_isolated COMMAND...: it is pid 1 of the outer layer. When it ends, the kernel ends the rest and drops the mounts.
run_isolated() {
    trap 'end_isolated 129' HUP
    trap 'end_isolated 130' INT
    trap 'end_isolated 143' TERM
    # The parent-death signals cover a SIGKILL. In the background, since bash holds a trap back until a command ends.
    setpriv --pdeathsig KILL unshare --mount --net --pid --fork --kill-child --mount-proc "$@" &
    wait $!
}

# end_isolated STATUS
end_isolated() {
    local unshare first
    for unshare in $(jobs -p); do
        # Ending pid 1, and not unshare, makes the wait last until every process has gone.
        first=$(grep --files-with-matches --no-messages "^PPid:.$unshare\$" /proc/[0-9]*/status | cut -d / -f 3) || true
        kill -KILL "${first:-$unshare}" || true
        wait "$unshare" || true
    done
    exit "$1"
}

# create_stage REPOSITORY: makes copies, as a node's root may not be able to reach a home folder.
create_stage() {
    local control_plane kubelet
    control_plane=$("$1/scripts/install-tools")
    kubelet=$("$1/scripts/install-tools" kubelet)

    umask 022
    mount -t tmpfs -o mode=755 stage $stage
    mkdir $stage/{bin,images,releases,tests,tools}
    cp -r "$1"/{scripts,Dockerfile,.dockerignore,LICENSE} $stage
    cp -r "$1/tests/pods" $stage/tests
    cp -r "${control_plane%/bin}" $stage/tools
    cp "$kubelet/kubelet" $stage/bin
}

# stage_release NAME BINARY CHART
stage_release() {
    install -D "$2" "$stage/releases/$1/plimsoll"
    cp -r --dereference "$3" "$stage/releases/$1/chart"
}

# From here on, all that is written goes to memory.
enter_stage() {
    cd $stage || exit
    chmod -R a+rX $stage
    # install-tools takes a lock there.
    chown $node_root $stage/tools
    hide /run /tmp /var/cache /var/lib /var/tmp
    export HOME=/tmp TMPDIR=/tmp PATH=$system_path
    unset "${!XDG_@}"
}

has_own_user_namespace() {
    [[ ! /proc/$1/ns/user -ef /proc/self/ns/user ]]
}

# run_on_new_node COMMAND...: it is pid 1 of the inner layer.
run_on_new_node() {
    local holder status=0
    # unshare could map the ids only with newuidmap, and an entry in /etc/subuid.
    unshare --user sleep infinity &
    holder=$!
    eventually "the user namespace exists" has_own_user_namespace $holder
    echo "0 $node_root 70000" >/proc/$holder/uid_map
    echo "0 $node_root 70000" >/proc/$holder/gid_map

    nsenter --target $holder --user unshare --mount --net --pid --uts --ipc --fork --mount-proc \
        env --ignore-environment HOME=/tmp PATH="$stage/bin:$system_path" PLIMSOLL_TOOLS_DIR=$stage/tools \
        PLIMSOLL_KUBERNETES_VERSION="${PLIMSOLL_KUBERNETES_VERSION:-}" "$@" || status=$?
    kill $holder
    wait $holder || true
    return $status
}
