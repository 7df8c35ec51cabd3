#!/bin/bash
# The golden files as others see them: an aarch64 build under qemu-user, and a reader in Python
# that shares nothing with the library but docs/format.md. Needs the packages listed beside it,
# and no build.
# shellcheck source=tests/storage/format/lib.sh
. "$(dirname "$0")/lib.sh"
set -o pipefail
root=$(git -C "$format" rev-parse --show-toplevel)
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT

# The library's sources, but for those that match any further pathspecs.
sources() {
    git -C "$root" ls-files '*.c' ':(exclude,glob)**/'{bench,examples,python,tests,tools}'/**' "$@" |
        sed "s|^|$root/|"
}

# build COMPILER NAME ARGUMENT...
build() {
    "$1" -o "$programs/$2" -std=c11 -D_GNU_SOURCE -I"$root" -I"$root/include" -pthread \
        "$format/recipes.c" "${@:3}" -lm
}

# Without the LMDB store, which would need LMDB for aarch64.
build_aarch64() {
    local files
    mapfile -t files < <(sources ':!*lmdb*')
    build aarch64-linux-gnu-gcc aarch64 -O2 -static "${files[@]}" \
        -Wl,--defsym=evb_lmdb_store{,_write_in}=abort
}

native() { "$programs/native" "$@"; }
aarch64() { qemu-aarch64 "$programs/aarch64" "$@"; }

# stranger [format-2] FILTER. The time is ASKED, of recipes.c.
stranger() {
    native "${@:1:$#-1}" keys | /usr/bin/python3 "$format/reader.py" "${!#}" 1700000100000 |
        tr -d '\n' | fold -w 100
    local status=$?
    echo
    return $status
}

# agrees [format-2] FILTER
agrees() {
    native "${@:1:$#-1}" ask "${!#}" >expected
    stranger "$@" >said
    diff expected said
}

test_aarch64_reads_the_golden_files() {
    answers_alike "$format/golden/" aarch64 ask
}

test_aarch64_rebuilds_the_golden_files() {
    builds_alike aarch64
    format_2_alike aarch64 native
}

test_python_reads_the_golden_files() {
    answers_alike "$format/golden/" stranger
    golden=$golden/format-2
    answers_alike "$golden/" stranger format-2
}

test_python_reads_the_same_filters_in_LMDB() {
    native make 'lmdb:env#'
    answers_alike 'lmdb:env#' stranger
}

stores_python_reads_a_large_tier_with_chunks_of_zeros() {
    native make-large "$F"
    agrees "$F"
}

stores_python_reads_a_part_of_five_byte_entries_and_an_index() {
    native format-2 make-large "$F"
    agrees format-2 "$F"
}

# With the later of its slots spoilt, the last commit of journal.bloom is no longer known synced.
test_python_tells_a_torn_tail_from_damage() {
    head -c -1 "$format/golden/journal.bloom" >cut.bloom
    exits 1 native ask cut.bloom
    exits 1 stranger cut.bloom
    has err damaged
    printf spoilt | dd of=cut.bloom bs=1 seek=8192 conv=notrunc status=none
    agrees cut.bloom
    native ask "$format/golden/journal.bloom" >whole
    exits 1 cmp whole said
}

build_aarch64 || exit
mapfile -t library < <(sources)
build gcc native "${library[@]}" -llmdb || exit
(run_tests) | tee "$programs/results" && ! grep -q '^not ok' "$programs/results"
