# shellcheck shell=bash
# Comparisons with the golden files, for whichever build of recipes.c a command runs.
format=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=tests/support/lib.sh
. "$format/../../support/lib.sh"

# The files that the functions below compare with: these, or those in its folder format-2.
golden=$format/golden

# answers PREFIX COMMAND...: what `COMMAND FILTER` says of each golden filter at PREFIX.
answers() {
    local prefix=$1 file
    shift
    for file in "$golden"/*.bloom; do
        echo "${file##*/}"
        "$@" "$prefix${file##*/}"
    done
}

# answers_alike PREFIX COMMAND...
answers_alike() {
    answers "$@" >said
    diff "$golden/answers.txt" said
}

# builds_alike COMMAND...
builds_alike() {
    mkdir rebuilt
    "$@" make rebuilt/
    diff -r -x answers.txt -x environment.mdb -x SHA256SUMS -x format-2 "$golden" rebuilt
}

# format_2_alike COMMAND OTHER: the first reads the golden files of format 2, and makes filters that
# answer alike. Sizes are the writer's choice, so their bytes need only be those that OTHER makes.
format_2_alike() {
    local golden=$format/golden/format-2
    answers_alike "$golden/" "$1" format-2 ask
    mkdir ours theirs
    "$1" format-2 make ours/
    "$2" format-2 make theirs/
    answers_alike ours/ "$1" format-2 ask
    diff -r ours theirs
}
