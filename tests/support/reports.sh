# shellcheck shell=bash
# What the tests of bloom-merge, bloom-stats, bloom-inspect and bloom-drop add to lib.sh.
# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# feed FILTER FIRST LAST [OPTION...]: adds those keys, creating the filter if need be.
feed() {
    keys "$2" "$3" | bloom-add --no-sync "${@:4}" "$1"
}

# hits FILTER FIRST LAST: how many of those keys test present.
hits() {
    keys "$2" "$3" | bloom-check -c "$1" || (($? == 1))
}

# health FILTER QUERY, structure FILTER QUERY [OPTION...]: jq's answer from the tool's JSON.
health() {
    bloom-stats --json "$1" | jq -rc "$2"
}
structure() {
    bloom-inspect --json "${@:3}" "$1" | jq -rc "$2"
}

# near ACTUAL EXPECTED SHARE
near() {
    holds "$1 >= $2 * (1 - $3) && $1 <= $2 * (1 + $3)"
}

# fold_journal FILTER: moves every key into the image.
fold_journal() {
    bloom-merge -q --no-sync -o "$1" "$1"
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
