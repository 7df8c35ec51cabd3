#!/bin/bash
# bloom-merge with filters on standard input and output.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

use_own_TMPDIR() {
    mkdir spool
    export TMPDIR=$PWD/spool
}

stores_a_delta_is_small_and_brings_the_other_side_up_to_date() {
    use_own_TMPDIR
    now=$(filter now) sent=$(filter sent)
    feed "$now" 1 100000
    bloom-merge -o "$sent" "$now"
    bloom-merge -o - "$now" | bloom-merge -o "$F" -
    feed "$now" 100001 130000
    bloom-merge --subtract -o - "$now" "$sent" | tee sent.delta | bloom-merge -o "$F" "$F" -
    holds "$(wc -c <sent.delta) <= 12 * 30000"
    equal "$(health sent.delta .keys) $(hits "$F" 1 140000) $(ls -A spool)" '30000 130000 '
    [[ ! -e ./- ]]
}

test_a_bloom_filter_passes_from_pipe_to_pipe() {
    feed "$F" 1 1000
    bloom-merge --variant classic -p 1% -o - - <"$F" | bloom-merge -o - - >small
    equal "$(health small .variant) $(hits small 1 1000)" 'classic 1000'
    equal "$(bloom-merge --dry-run --subtract -o - "$F" - < <(cat "$F"))" 0
}

# arrives_in_vain: standard input is refused, and $F keeps its 10 keys.
arrives_in_vain() {
    refuses '^bloom-merge: standard input' bloom-merge -o "$F" "$F" -
    equal "$(health "$F" .keys) $(ls -A spool)" '10 '
}

stores_a_stream_that_is_cut_short_or_damaged_changes_nothing() {
    use_own_TMPDIR
    feed "$F" 1 10
    feed other 101 5000
    bloom-merge -o - other >whole
    size=$(wc -c <whole)
    for length in 0 5 100 4096 9000 $((size / 2)) $((size - 1)); do
        head -c "$length" whole | arrives_in_vain
    done
    for place in 0 30 13000 $((size / 2)); do # header, table and lines
        cp whole bad
        spoil bad "$place"
        arrives_in_vain <bad
    done
    cat whole whole | arrives_in_vain
}

stores_so_does_one_that_ends_badly_in_its_journal() {
    use_own_TMPDIR
    feed "$F" 1 10
    keys 101 110 | bloom-add other
    first=$(wc -c <other)
    keys 111 120 | bloom-add other
    synced=$(wc -c <other)
    feed other 121 130
    equal "$(structure other '[.journal_commits, .synced_bytes < .journal_bytes]')" '[3,true]'
    for length in "$first" $((synced - 1)) $((synced + 1)) $(($(wc -c <other) - 1)); do
        head -c "$length" other | arrives_in_vain
    done
    for place in $((first + 20)) $((synced + 20)); do
        cp other bad
        spoil bad "$place"
        arrives_in_vain <bad
    done
    bloom-merge -o "$F" "$F" - <other
    equal "$(health "$F" .keys)" 40
}

test_an_endless_list_is_refused_at_once() {
    refuses 'standard input: not an everbloom filter' bloom-merge -o "$F" - < <(yes)
}

test_a_refusal_calls_standard_input_by_that_name() {
    feed "$F" 1 10
    feed other 1 10 --seed 1
    refuses 'bloom and standard input: their seeds differ' bloom-merge -o "$F" "$F" - <other
    refuses '^bloom-merge: standard output: cannot merge' bloom-merge -o - "$F" other
    equal "$(cat out)" ''
}

spooling() {
    [[ -n $(find spool -type f) ]]
}

test_a_signal_or_a_reader_that_goes_leaves_no_file() {
    use_own_TMPDIR
    mkfifo input
    bloom-merge -o "$F" - <input &
    exec 3>input
    eventually spooling
    kill $!
    exits 143 wait $!
    feed "$F" 1 50000
    { bloom-merge -o - "$F" || touch failed; } | true
    [[ -e failed ]]
    equal "$(ls -A spool)" ''
}

test_a_terminal_is_neither_written_to_nor_read() {
    feed seen 1 10
    for command in 'bloom-merge -o - seen' 'bloom-merge -o new -'; do
        SHELL=/bin/sh exits 2 script -qec "$command" /dev/null </dev/null
        has out terminal
    done
}

test_dashes_that_cannot_work() {
    feed "$F" 1 10
    refuses 'only one FILTER' bloom-merge -o new - - <"$F"
    refuses 'both need standard output' bloom-merge --json -o - "$F"
    refuses 'standard output: No space' into_full bloom-merge -o - "$F"
    TMPDIR=missing refuses 'temporary file in missing' bloom-merge -o - "$F"
    for tool in bloom-stats bloom-inspect bloom-drop; do
        refuses 'cannot be piped' $tool -
    done
}

run_tests
