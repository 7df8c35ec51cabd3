# shellcheck shell=bash
# What the tests of the tools share. A test file sources this, defines a function for each case,
# and ends with run_tests. Each case runs under `set -e` in an empty folder of its own:
#
#   test_NAME     runs once
#   stores_NAME   runs once on files and once on LMDB; $F and $(filter NAME) are locations
#
# To run some cases alone: PATH=$PWD/build/tools:$PATH bash tests/tools/FILE.sh PATTERN

export LC_ALL=C
test_pattern=${1:-}

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*" >"$scratch/skipped"
    exit 0
}

# filter NAME: the location of a filter in this case's store.
filter() {
    if [[ $STORE == lmdb ]]; then echo "lmdb:$PWD/env#$1"; else echo "$PWD/$1.bloom"; fi
}

# keys FIRST LAST: distinct URLs, one a line.
keys() {
    seq -f 'https://example.org/page/%.0f' "$1" "$2"
}

# equal ACTUAL EXPECTED
equal() {
    [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: got '$1', expected '$2'"
}

# holds EXPRESSION: a comparison of numbers, which may have fractions or exponents.
holds() {
    awk "BEGIN { exit !($1) }" || fail "line ${BASH_LINENO[0]}: not true: $1"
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

# unprivileged TOOL ARGUMENT...: runs it so that file permissions apply, even to root.
unprivileged() {
    if ((EUID == 0)); then setpriv --bounding-set=-all --inh-caps=-all "$@"; else "$@"; fi
}

end_jobs() {
    local job
    for job in $(jobs -p); do kill -KILL "$job" 2>/dev/null || true; done
}

# run_case FUNCTION STORE [LABEL]
run_case() {
    local title=${1#*_} status
    title="${title//_/ }${3:+ ($3)}"
    mkdir "$scratch/$((++case_number))"
    cd "$scratch/$case_number" || exit
    STORE=$2
    # shellcheck disable=SC2034 # for the cases
    F=$(filter seen)
    (
        set -eE
        trap 'echo "line $LINENO: failed: $BASH_COMMAND" >&2' ERR
        trap end_jobs EXIT
        "$1"
    ) </dev/null >"$scratch/log" 2>&1
    status=$?
    cd "$OLDPWD" || exit
    if [[ -e $scratch/skipped ]]; then
        echo "ok $case_number - $title # SKIP $(cat "$scratch/skipped")"
        rm "$scratch/skipped"
    elif ((status == 0)); then
        echo "ok $case_number - $title"
    else
        echo "not ok $case_number - $title"
        sed 's/^/# /' "$scratch/log"
    fi
    chmod -R u+rwX "$scratch/$case_number"
    rm -rf "${scratch:?}/$case_number"
}

run_tests() {
    local name
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    case_number=0
    for name in $(compgen -A function | grep -E -- "$test_pattern"); do
        case $name in
        test_*) run_case "$name" file ;;
        stores_*)
            run_case "$name" file file
            run_case "$name" lmdb LMDB
            ;;
        esac
    done
    echo "1..$case_number"
}
