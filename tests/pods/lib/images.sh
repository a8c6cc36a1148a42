# shellcheck shell=bash
# Builds images from the host's files, into archives that each node loads.

# shellcheck source=tests/pods/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

quiet_buildah() {
    expect "buildah $1 succeeds" buildah --storage-driver vfs "$@"
}

# build_image NAME:TAG ARGUMENT...
build_image() {
    quiet_buildah build --isolation chroot --pull-never --tag "localhost/$1" "${@:2}"
    quiet_buildah push "localhost/$1" "docker-archive:$stage/images/${1/:/-}.tar:localhost/$1"
}

# copy_libraries PROGRAM ROOT
copy_libraries() {
    local library
    for library in $(ldd "$1" | grep --only-matching '/[^ ]*'); do install -D "$library" "$2$library"; done
}

# The first stands in for every workload, and for the sandbox of each pod.
build_supporting_images() {
    install -D "$(command -v busybox)" /tmp/idle/bin/busybox
    ln -s busybox /tmp/idle/bin/sh
    build_image idle:v1 --file $stage/tests/pods/node/idle.Dockerfile /tmp/idle
    build_image crashing:v1 --file $stage/tests/pods/node/crashing.Dockerfile /tmp/idle
}

# build_plimsoll_image RELEASE: the Dockerfile as it is, with stand-ins for the build stage and for the base.
build_plimsoll_image() {
    local release=$stage/releases/$1 root=/tmp/base-$1 base
    base=$(awk '$1 == "FROM" { base = $2 } END { print base }' $stage/Dockerfile)

    # Like the real base, it has libraries and CA certificates, and no shell.
    copy_libraries "$release/plimsoll" "$root"
    install -D --mode=644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
    quiet_buildah build --isolation chroot --tag "$base" --file $stage/tests/pods/node/base.Dockerfile "$root"

    build_image "plimsoll:$1" --build-context "build=$release" $stage
}
