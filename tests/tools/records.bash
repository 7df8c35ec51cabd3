# shellcheck shell=bash
# What the tests of records and keys share. Texts have printf's escapes.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# dedups INPUT OUTPUT [ARGUMENT...]: leaves standard error in `err`.
dedups() {
    printf %b "$1" | bloom-dedup "${@:3}" >out 2>err || fail "'$1' failed: $(cat err)"
    printf %b "$2" | cmp - out || fail "'$1' gave: $(od -c out | head)"
}

# keeps INPUT [ARGUMENT...]: every record has a key, and no two the same.
keeps() {
    dedups "$1" "$1" "${@:2}"
    equal "$(cat err)" ''
}

# has_keys INPUT KEYS [OPTION...]: the input has exactly these keys, which are given one a line.
has_keys() {
    rm -f keys.bloom
    printf %b "$1" | bloom-add -n 100 --summary "${@:3}" keys.bloom 2>err || fail "$(cat err)"
    printf %b "$2" >expected
    bloom-check --raw keys.bloom expected | cmp - expected || fail "'$1' lacks some of '$2'"
    has err ": $(wc -l <expected) records? read, 0 without"
}

# filler SIZE
filler() {
    head -c "$1" /dev/zero | tr '\0' x
}
