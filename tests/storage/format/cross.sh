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
    git -C "$root" ls-files '*.c' ':(exclude,glob)**/'{bench,examples,python,redis,tests,tools}'/**' "$@" |
        sed "s|^|$root/|"
}

# build COMPILER NAME ARGUMENT...
build() {
    "$1" -o "$programs/$2" -std=c23 -D_GNU_SOURCE -I"$root" -I"$root/include" -pthread \
        "$format/recipes.c" "${@:3}" -lm
}

# Without the LMDB store, which would need LMDB for aarch64.
build_aarch64() {
    local files
    mapfile -t files < <(sources ':!*lmdb*')
    # Debian's cross gcc is too old to compile this, but brings the linker and the libraries.
    build clang-22 aarch64 --target=aarch64-linux-gnu -O2 -static "${files[@]}" \
        -Wl,--defsym=evb_lmdb_store{,_borrow}=abort
}

native() { "$programs/native" "$@"; }
aarch64() { qemu-aarch64 "$programs/aarch64" "$@"; }

# stranger [format-N] FILTER. The time is ASKED, of recipes.c.
stranger() {
    native "${@:1:$#-1}" keys | /usr/bin/python3 "$format/reader.py" "${!#}" 1700000100000 |
        tr -d '\n' | fold -w 100
    local status=$?
    echo
    return $status
}

# agrees [format-N] FILTER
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
    quotient_alike format-2 aarch64 native
    quotient_alike format-3 aarch64 native
}

test_python_finds_every_spelling_in_the_filters_of_urls() {
    local file
    for file in "$golden"/urls/*.bloom; do
        { tr '\t' '\n' <"$golden/urls/spellings.tsv" && echo http://a.example/absent; } |
            /usr/bin/python3 "$format/reader.py" "$file" 0 >said
        equal "$(uniq said | xargs)" '1 0'
    done
}

stores_python_reads_the_golden_files() {
    local name golden prefix
    for name in format-{1,2,3}; do
        golden=$format/golden/${name#format-1}
        prefix=$golden/
        [[ $STORE == file ]] || { rm -rf env && copy_environment && prefix='lmdb:env#'; }
        answers_alike "$prefix" stranger "$name"
    done
}

stores_python_reads_what_the_recipes_make_today() {
    local name golden prefix
    for name in format-{1,2,3}; do
        golden=$format/golden/${name#format-1}
        [[ $STORE == file ]] && prefix=$name- || prefix=lmdb:$name#
        native "$name" make "$prefix"
        answers_alike "$prefix" stranger "$name"
    done
}

stores_python_reads_a_large_tier_with_chunks_of_zeros() {
    native make-large "$F"
    agrees "$F"
}

test_python_and_aarch64_read_five_byte_entries_and_an_index() {
    unpack_large large.bloom >expected
    stranger format-2 large.bloom | diff expected -
    aarch64 format-2 ask large.bloom | diff expected -
    seq 100 | /usr/bin/python3 "$format/reader.py" "$golden/format-2/indexed/21-to-60.bloom" 0 >said
    equal "$(grep -n 1 said | cut -d: -f1)" "$(seq 21 60)"
}

# tally FILTER MILLISECONDS [notices]: the answers for the keys 1 to 100, as counts of equal ones.
tally() {
    seq 100 | /usr/bin/python3 "$format/reader.py" "$@" | uniq -c | xargs
}

test_python_reads_notices() {
    local file=$golden/format-3/notices/removed.bloom
    equal "$(tally "$file" 1700100000000)" '10 1 30 0 60 1'
    equal "$(tally "$file" 1700100000000 notices)" '20 1700000000000 20 1700086400000 60 0'
    equal "$(tally "$file" 1707776000000 notices)" '20 0 20 1700086400000 60 0'
}

stores_python_reads_full_pieces() {
    native format-3 make-large "$F"
    agrees format-3 "$F"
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

# The last commit of mapped.bloom has a piece. Once the slot that covers it is spoilt, that commit
# may have been cut short by a power loss.
test_python_tells_a_torn_piece_from_a_damaged_one() {
    cp --no-preserve=mode "$format/golden/format-3/mapped.bloom" "$F"
    native format-3 ask "$F" >whole
    spoil "$F" $(($(stat -c %s "$F") - 10000))
    exits 1 native format-3 ask "$F"
    exits 1 stranger format-3 "$F"
    has err damaged
    spoil "$F" 4096
    agrees format-3 "$F"
    exits 1 cmp whole said
}

build_aarch64 || exit
mapfile -t library < <(sources)
build gcc native "${library[@]}" -llmdb || exit
(run_tests) | tee "$programs/results" && ! grep -q '^not ok' "$programs/results"
