# shellcheck shell=bash
# Runs the cases of a shell test, and prints TAP.

test_pattern=${1:-}

skip() {
    echo "$*" >"$scratch/skipped"
    exit 0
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
    # shellcheck disable=SC2034 # for filter()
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
