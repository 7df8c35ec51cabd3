# shellcheck shell=bash
# Each of these ends the case with a message if what it asks for is not so.

fail() {
    echo "$*" >&2
    exit 1
}

# equal ACTUAL EXPECTED
equal() {
    [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: got '$1', expected '$2'"
}

# holds EXPRESSION: a comparison of numbers, which may have fractions or exponents.
holds() {
    awk "BEGIN { exit !($1) }" || fail "line ${BASH_LINENO[0]}: not true: $1"
}

# near ACTUAL EXPECTED SHARE
near() {
    holds "$1 >= $2 * (1 - $3) && $1 <= $2 * (1 + $3)"
}

# exits STATUS COMMAND...: runs it into the files `out` and `err`.
exits() {
    local expected=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    ((status == expected)) || fail "$*: exit $status, expected $expected: $(cat err)"
}

# has FILE REGEX
has() {
    grep -Eq -- "$2" "$1" || fail "line ${BASH_LINENO[0]}: no '$2' in $1: $(head -c 2000 "$1")"
}

# refuses REGEX COMMAND...: exit 2, with one line on standard error that names the tool and matches.
refuses() {
    local pattern=$1
    shift
    exits 2 "$@"
    [[ $(wc -l <err) == 1 ]] || fail "$*: expected one line on standard error: $(cat err)"
    has err '^bloom-[a-z]+: '
    has err "$pattern"
}

# eventually COMMAND...: waits until it succeeds. The limit only ends a hang.
eventually() {
    local limit=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < limit)) || fail "gave up waiting for: $*"
        sleep 0.01
    done
}
