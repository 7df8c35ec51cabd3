#!/bin/bash
# The everyday work of bloom-dedup, bloom-add, bloom-check and bloom-remove.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# crawl COUNT: lines of mixed length, with repeats both near and far.
crawl() {
    awk -v count="$1" 'BEGIN {
        srand(1)
        pad = sprintf("%200s", "")
        for (i = 1; i <= count; i++) {
            n = rand() < 0.7 ? i : rand() < 0.5 ? i - int(rand() * 9) : int(rand() * i)
            print "https://example.org/" substr(pad, 1, n * 7 % 150) n
        }
    }'
}

stores_dedup_matches_awk_through_growth_and_restarts() {
    crawl 60000 >list
    split -n l/3 list part.
    for part in part.*; do bloom-dedup "$F" -n 100 -p 1e-9 "$part"; done >printed
    awk '!s[$0]++' list | cmp - printed
    equal "$(bloom-dedup "$F" list)" ''
}

test_every_variant_and_layout_dedups() {
    crawl 20000 >list
    awk '!s[$0]++' list >expected
    while read -r -a options; do
        bloom-dedup "${options[@]}" <list | cmp - expected
    done <<'END'
--no-sync
--variant classic -n 20k
--variant counting -n 20k --layout textbook
--variant scalable
--variant scalable --ttl 1d -n 100
--variant scalable-counting -n 100
--ttl 1d -n 100
--bits 1M --hashes 20
END
    equal "$(ls)" $'expected\nlist'
}

test_a_block_of_very_short_lines_is_taken_in_order() {
    seq 200000 | tr -d 5-9 >list
    bloom-dedup --raw - list | cmp - <(awk '!s[$0]++' list)
}

stores_check_selects_counts_and_exits_like_grep() {
    keys 1 100 | bloom-add "$F"
    keys 51 200 >list
    bloom-check "$F" list | cmp - <(keys 51 100)
    bloom-check -v "$F" list | cmp - <(keys 101 200)
    equal "$(bloom-check -c "$F" list list) $(bloom-check -vc "$F" list)" '100 100'
    exits 0 bloom-check -q "$F" < <(yes "$(keys 1 1)")
    equal "$(cat out)" ''
    exits 1 bloom-check -c "$F" <<<absent
    equal "$(cat out)" 0
    exits 1 bloom-check -qv "$F" < <(keys 1 100)
}

stores_a_full_filter_keeps_every_printed_line_and_names_the_way_out() {
    keys 1 9000 >list
    refuses 'bloom-merge --grow' bloom-dedup "$F" --variant classic -n 1000 list
    mv out printed
    holds "$(wc -l <printed) >= 1000"
    bloom-check "$F" list | cmp - printed

    refuses 'bloom-merge --grow' bloom-add "$(filter added)" --variant counting -n 1000 list
    equal "$(hits "$(filter added)" 1 1000)" 1000
    refuses 'raise --capacity' bloom-dedup - --variant classic -n 1000 list
}

stores_removed_lines_are_printed_again() {
    keys 1 20000 | bloom-dedup "$F" --variant scalable-counting -n 500 -p 1e-9 >/dev/null
    keys 5001 15000 >recrawl
    exits 0 bloom-remove "$F" recrawl
    has err '10000 removed, 0 absent, 0 ambiguous, 0 stuck; 0 of the removed still test present$'
    equal "$(cat out)" ''
    keys 1 20000 | bloom-dedup "$F" | cmp - recrawl
}

stores_each_repeat_counts_and_a_skipped_key_exits_1() {
    printf 'a\na\nb\n' | bloom-add "$F" --variant counting -n 100
    exits 0 bloom-remove -q "$F" <<<$'a\nb'
    equal "$(cat err)" ''
    equal "$(bloom-check "$F" <<<$'a\nb')" a
    exits 1 bloom-remove "$F" <<<$'a\nb'
    has err '1 removed, 1 absent'

    yes c | head -20 | bloom-add "$F"
    exits 1 bloom-remove "$F" <<<c
    has err '0 removed, 0 absent, 0 ambiguous, 1 stuck'
}

stores_remove_applies_nothing_if_its_input_is_faulty() {
    keys 1 20000 >list
    bloom-add "$F" --variant scalable-counting -n 20k list
    gzip <list | head -c 5000 >list.gz
    refuses list.gz bloom-remove "$F" list list.gz
    equal "$(bloom-check -c "$F" list)" 20000
}

stores_remove_refuses_a_bit_filter_without_reading() {
    bloom-create --variant scalable "$F"
    refuses 'a scalable filter cannot remove.*scalable-counting' bloom-remove "$F" < <(yes)
}

forgotten() {
    bloom-check -qv "$F" <<<"$1"
}

test_a_line_comes_again_after_its_TTL() {
    equal "$(bloom-dedup "$(filter lasting)" --ttl 1h <<<a)" a
    equal "$(bloom-dedup "$F" --ttl 1s <<<a)" a
    eventually forgotten a
    equal "$(bloom-dedup "$F" <<<a)" a
    equal "$(bloom-dedup "$(filter lasting)" <<<a)" ''
}

stores_a_read_only_filter_in_a_read_only_folder_can_be_queried() {
    keys 1 100 | bloom-add "$F"
    touch out err
    chmod -R a-w .
    chmod u+w out err
    equal "$(keys 1 200 | unprivileged bloom-check -c "$F")" 100
    refuses 'Permission denied' unprivileged bloom-dedup "$F" <<<new
    equal "$(cat out)" ''
}

test_a_damaged_filter_gives_an_error_or_right_answers() {
    keys 1 5000 >list
    bloom-add "$F" -n 5000 list
    size=$(wc -c <"$F")
    head -c $((size / 2)) "$F" >half
    refuses 'half: ' bloom-check half list
    for ((page = 0; page < size / 4096; page++)); do
        cp "$F" zeroed
        dd if=/dev/zero of=zeroed bs=4096 seek=$page count=1 conv=notrunc status=none
        status=0
        bloom-dedup zeroed list >out 2>err || status=$?
        has <(echo $status) '^[02]$'
        equal "$(cat out)" ''
    done
}

run_tests
