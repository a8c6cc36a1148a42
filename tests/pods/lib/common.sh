# shellcheck shell=bash disable=SC2034
# What both sides of the isolation share: where things are, failing and waiting.

# A private tmpfs with all that a node reads. It hides a folder in which nobody keeps a checkout.
stage=/dev/shm
system_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Seconds. Only a failure takes this long.
patience=180

fail() {
    echo "error: $*" >&2
    exit 1
}

# eventually DESCRIPTION COMMAND...: polls until COMMAND succeeds, and shows its last output if it never does.
eventually() {
    local description=$1 deadline=$((SECONDS + patience)) output
    shift
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || fail "waited ${patience}s until $description. Last seen: $output"
        sleep 0.5
    done
}

# expect DESCRIPTION COMMAND...: the same, with one try.
expect() {
    local description=$1 output
    shift
    output=$("$@" 2>&1) || fail "expected that $description. Seen: $output"
}

# prints EXPECTED COMMAND...
prints() {
    local expected=$1 actual
    shift
    actual=$("$@") || return
    echo "'$actual', wanted '$expected'"
    [[ $actual == "$expected" ]]
}

# succeeds_with TEXT COMMAND...
succeeds_with() {
    local text=$1 output status=0
    shift
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [[ $status == 0 && $output == *"$text"* ]]
}

# fails_with TEXT COMMAND...
fails_with() {
    local text=$1 output status=0
    shift
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [[ $status != 0 && $output == *"$text"* ]]
}

# hide FOLDER...: puts an empty one in memory over each.
hide() {
    local folder
    for folder; do mount -t tmpfs empty "$folder"; done
}
