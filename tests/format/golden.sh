#!/bin/bash
# Every kernel reads the golden files alike, and makes them again byte for byte.
# With --regenerate, as "make golden" runs it, writes them afresh.
# shellcheck source=tests/format/lib.sh
. "$(dirname "$0")/lib.sh"
recipes=$EVB_BUILDDIR/tests/format/recipes

# The files that are about to go must still be read as they were: the format never changes.
regenerate() {
    set -e
    local golden=$format/golden fresh
    fresh=$(mktemp -d)
    cd "$fresh"
    answers_alike "$golden/" "$recipes" ask
    "$recipes" make ./
    rm "$golden"/*.bloom
    cp ./*.bloom "$golden"
    answers "$golden/" "$recipes" ask >"$golden/answers.txt"
    rm -r "$fresh"
}

with_kernel() {
    export EVERBLOOM_KERNEL=$1
    [[ $1 == baseline || $("$recipes" kernel) == "$1" ]] || skip "this processor lacks $1"
    equal "$("$recipes" kernel)" "$1"
    answers_alike "$format/golden/" "$recipes" ask
    builds_alike "$recipes"
}

test_the_baseline_kernel_reads_and_rebuilds_the_golden_files() { with_kernel baseline; }
test_the_avx2_kernel_reads_and_rebuilds_the_golden_files() { with_kernel avx2; }
test_the_avx512_kernel_reads_and_rebuilds_the_golden_files() { with_kernel avx512; }

test_the_same_recipes_in_LMDB_give_the_same_answers() {
    "$recipes" make 'lmdb:env#'
    answers_alike 'lmdb:env#' "$recipes" ask
}

if [[ ${1:-} == --regenerate ]]; then regenerate; else run_tests; fi
