#!/bin/bash
# bloom-remove on quotient filters, on long lists, and with counts left over.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# More than bloom-remove keeps in memory.
LONG=1100000

stores_one_removal_forgets_a_key_and_a_stranger_harms_none() {
    feed "$F" 1 2000 --ttl 30d
    feed "$F" 1 2000
    keys 501 1500 >recrawl
    exits 0 bloom-remove "$F" recrawl
    has err ': 1000 removed, 0 absent$'
    keys 2000 9999 | exits 1 bloom-remove "$F"
    has err ': 1 removed, 7999 absent$'
    keys 1 1999 | bloom-dedup "$F" >again
    cmp again recrawl
}

stores_keys_with_counts_left_are_told() {
    printf '%s\n' once twice twice both both >list
    bloom-add --variant counting -n 100 "$F" list
    printf '%s\n' both once twice both | exits 0 bloom-remove "$F"
    has err ': 4 removed, 0 absent, 0 ambiguous, 0 stuck; 1 of the removed still test present$'
    yes stuck | head -n 20 | bloom-add "$F"
    exits 1 bloom-remove "$F" <<<stuck
    has err '1 stuck; 0 of the removed'
}

stores_a_long_list_waits_in_TMPDIR_and_is_one_commit() {
    mkdir spool
    seq $((LONG + 10)) | bloom-add --no-sync "$F"
    commit=$(health "$F" .commit)
    seq $LONG >list
    TMPDIR=missing refuses 'temporary file in missing: No such.*TMPDIR' bloom-remove "$F" list
    TMPDIR=spool exits 0 bloom-remove --no-sync "$F" list
    equal "$(health "$F" '[.keys, .commit]') $(ls -A spool)" "[10,$((commit + 1))] "
    TMPDIR=missing bloom-remove "$F" <<<$((LONG + 1))
}

test_a_long_list_keeps_wide_digests_and_is_read_twice() {
    seq $LONG >list
    { cat list && tail -n 5 list; } | bloom-add --no-sync --variant counting -n 2M -p 1e-9 "$F"
    exits 0 bloom-remove --no-sync "$F" list
    has err ": $LONG removed, .*; 5 of the removed still test present$"
}

stores_a_writer_goes_on_while_the_list_is_read() {
    feed "$F" 1 20000
    mkfifo input
    bloom-remove -q "$F" <input &
    {
        keys 1 20000 # more than a pipe holds, so most have been read
        feed "$F" 20001 20001
        health "$F" .keys >meanwhile
    } >input
    wait $!
    equal "$(cat meanwhile) $(health "$F" .keys)" '20001 1'
}

run_tests
