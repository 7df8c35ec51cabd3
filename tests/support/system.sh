# shellcheck shell=bash
# Running commands on a system that is not as usual.

# unprivileged TOOL ARGUMENT...: runs it so that file permissions apply, even to root.
unprivileged() {
    if ((EUID == 0)); then setpriv --bounding-set=-all --inh-caps=-all "$@"; else "$@"; fi
}

# into_full COMMAND...: runs it with no room for its output.
into_full() {
    "$@" >/dev/full
}

# with_mounts FUNCTION: runs it where it can mount things that nothing else sees.
with_mounts() {
    unshare --map-root-user --mount true 2>/dev/null || skip 'no private mounts here'
    STORE=$STORE unshare --map-root-user --mount bash -ec "$(declare -f); $1"
}

# spoil FILE OFFSET: changes one byte.
spoil() {
    local byte
    byte=$(od -An -tu1 -j "$2" -N 1 "$1")
    printf '%b' "\\0$(printf %o $((byte ^ 16)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# at TIME COMMAND...: runs it with the calendar stopped at that time, in UTC.
at() {
    [[ -z ${EVB_OTHER_LIBC:-} ]] || skip "faketime is built for this machine's own C library"
    TZ=UTC FAKETIME_DONT_FAKE_MONOTONIC=1 ASAN_OPTIONS=verify_asan_link_order=0 \
        faketime -f "$1" "${@:2}"
}
