# shellcheck shell=bash
# Comparisons with the golden files, for whichever build of recipes.c a command runs.
format=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tests/support/lib.sh
. "$format/../../support/lib.sh"

# answers PREFIX COMMAND...: what `COMMAND FILTER` says of each golden filter at PREFIX.
answers() {
    local prefix=$1 file
    shift
    for file in "$format"/golden/*.bloom; do
        echo "${file##*/}"
        "$@" "$prefix${file##*/}"
    done
}

# answers_alike PREFIX COMMAND...
answers_alike() {
    answers "$@" >said
    diff "$format/golden/answers.txt" said
}

# builds_alike COMMAND...
builds_alike() {
    mkdir rebuilt
    "$@" make rebuilt/
    diff -r -x answers.txt -x environment.mdb -x SHA256SUMS "$format/golden" rebuilt
}
