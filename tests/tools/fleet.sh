#!/bin/bash
# Removals that travel with merges, deltas, and fleets that change their size.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# take_in FILTER OTHER...
take_in() {
    bloom-merge -q --no-sync -o "$1" "$@"
}

# everywhere FILTER FIRST LAST
everywhere() {
    keys "$2" "$3" | bloom-remove -q --no-sync --everywhere "$1"
}

# ---- bloom-remove --everywhere ----

stores_a_notice_from_any_shard_drops_the_key_until_it_is_added_again() {
    a=$(filter a) b=$(filter b) all=$(filter all)
    feed "$a" 1 100
    feed "$b" 91 200
    keys 81 110 | exits 0 bloom-remove --everywhere "$a"
    has err ': 20 removed, 10 absent; each has a notice$'
    exits 0 bloom-merge -o "$all" "$b" "$a"
    has err '; 170 keys in .*; 30 notices, 20 keys dropped$'
    equal "$(hits "$all" 81 110)" 0

    feed "$b" 81 110 # it has no notice yet, so this is no more than it had
    feed "$a" 81 85
    take_in "$all" "$a" "$b"
    equal "$(hits "$all" 81 85) $(hits "$all" 86 110)" '5 0'
    equal "$(bloom-merge --json -o "$b" "$b" "$all" | jq -c '[.keys, .notices, .keys_dropped]')" \
        '[175,30,25]'
}

stores_a_plain_removal_leaves_no_notice() {
    feed "$F" 1 10
    bloom-merge -q -o copy "$F"
    keys 1 5 | bloom-remove -q "$F"
    exits 0 bloom-merge -o "$F" "$F" copy
    equal "$(health "$F" '[.keys, .notices]') $(grep -c notice err)" '[10,0] 0'
}

stores_notices_show_in_the_stats_for_90_days() {
    bloom-create "$F"
    keys 1 7 | at '2030-01-01 00:00:00' bloom-remove -q --everywhere "$F"
    feed old 1 10
    at '2030-03-31 23:00:00' bloom-stats "$F" >text
    has text '^  notices +7$'
    at '2030-03-31 23:00:00' bloom-stats --prometheus "$F" >metrics
    has metrics '^everbloom_notices\{.*\} 7$'
    equal "$(at '2030-03-31 23:00:00' bloom-merge --dry-run --json "$F" old | jq .keys)" 3
    equal "$(at '2030-04-01 01:00:00' bloom-stats --json "$F" | jq .notices)" 0
    equal "$(at '2030-04-01 01:00:00' bloom-merge --dry-run --json "$F" old | jq .keys)" 10
}

stores_no_removal_is_lost_while_merges_and_writers_run() {
    other=$(filter other)
    feed "$F" 1 20000
    feed "$other" 1 30000
    (until [[ -e stop ]]; do take_in "$F" "$other" && take_in "$other" "$F" || exit; done) &
    merger=$!
    (for i in {4..23}; do feed "$F" "${i}0001" "${i}2000" || exit; done) &
    writer=$!
    for i in {10..29}; do everywhere "$F" "${i}001" "${i}010"; done
    wait $writer
    touch stop
    wait $merger
    take_in "$other" "$F"
    take_in "$F" "$other"
    for each in "$F" "$other"; do
        equal "$(health "$each" '[.keys, .notices]') $(hits "$each" 1 30000)" '[69800,200] 29800'
    done
}

test_bloom_filters_refuse_with_the_reason() {
    feed exact 1 10
    for variant in classic counting scalable scalable-counting; do
        feed $variant 1 10 --variant $variant -n 100
        keys 1 10 | refuses "a $variant filter cannot remove everywhere, as " \
            bloom-remove --everywhere $variant
        equal "$(hits $variant 1 10)" 10
        refuses quotient bloom-merge --since $variant -o out.bloom exact
        refuses quotient bloom-merge --since exact -o out.bloom $variant
        refuses quotient bloom-merge --route 1/2 -o out.bloom $variant
    done
    everywhere exact 1 1
    refuses notice bloom-merge -o out.bloom exact scalable
    [[ ! -e out.bloom ]]
}

test_a_conversion_leaves_out_the_keys_that_notices_drop() {
    feed a 1 100
    feed b 1 200
    everywhere a 1 50
    equal "$(bloom-merge --json --variant classic -o small a b | jq -c '[.notices, .keys_dropped]')" \
        '[0,50]'
    equal "$(hits small 1 50) $(hits small 51 200)" '0 150'
}

test_a_difference_and_an_intersection_keep_the_notices_of_their_keys_alone() {
    feed a 1 10
    everywhere a 1 10
    feed a 1 6
    bloom-merge -q -o b a
    keys 1 2 | bloom-remove -q b
    bloom-merge -q --subtract -o less a b
    bloom-merge -q --intersect -o both a b
    equal "$(health less '[.keys, .notices]') $(health both '[.keys, .notices]')" '[2,2] [4,4]'
}

# ---- bloom-merge --since ----

stores_a_delta_through_pipes_carries_new_keys_and_notices() {
    base=$(filter base)
    feed "$F" 1 5000
    everywhere "$F" 1 10
    bloom-merge -q -o "$base" "$F"
    feed "$F" 5001 5100
    feed "$F" 1 2
    everywhere "$F" 11 30
    bloom-merge -q -o - "$base" | bloom-merge -q --since - -o - "$F" | tee delta |
        bloom-merge -q -o "$base" "$base" -
    equal "$(health delta '[.keys, .notices]')" '[102,22]'
    equal "$(hits "$base" 1 2) $(hits "$base" 3 30) $(hits "$base" 31 5100)" '2 0 5070'
    exits 0 bloom-merge --dry-run --since "$base" "$F"
    has out '^would keep what the base lacks; 0 keys in '
}

test_a_delta_renews_expiries() {
    keys 1 100 | at '2030-01-01 00:00:00' bloom-add --ttl 8d "$F"
    cp "$F" base
    keys 1 10 | at '2030-01-06 00:00:00' bloom-add "$F"
    equal "$(at '2030-01-06 00:00:00' bloom-merge --json --since base -o delta "$F" | jq .keys)" 10
    at '2030-01-06 00:00:00' bloom-merge -q -o base base delta
    equal "$(keys 1 100 | at '2030-01-12 00:00:00' bloom-check -c base)" 10
}

test_a_delta_takes_8_bytes_a_key_16_a_notice_and_32_KiB() {
    bloom-create --ttl 8d base
    for count in 0 1 3000 200000; do
        bloom-create --force --ttl 8d "$F"
        for day in 1 2 3 4 5; do
            seq -f "$day/%.0f" $count | at "2030-01-0$day 00:00:00" bloom-add --no-sync "$F"
        done
        for notices in 0 $count; do
            seq "$notices" | at '2030-01-05 00:00:00' bloom-remove -q --no-sync --everywhere "$F"
            size=$(at '2030-01-05 00:00:00' bloom-merge -q --since base -o - "$F" | wc -c)
            holds "$size >= 4 * 5 * $count && $size <= 8 * 5 * $count + 16 * $notices + 32768"
        done
    done
}

test_applying_a_delta_appends_in_proportion_to_it() {
    seq 1000000 | bloom-add --no-sync "$F"
    seq 100000 | bloom-remove -q --no-sync --everywhere "$F"
    fold_journal "$F"
    cp "$F" shard
    seq 1000001 1001000 | bloom-add --no-sync shard
    seq 200001 200100 | bloom-remove -q --no-sync --everywhere shard
    bloom-merge -q --since "$F" -o delta shard
    read -r inode size < <(stat -c '%i %s' "$F")
    equal "$(bloom-merge --json -o "$F" "$F" delta | jq -c '[.keys, .notices, .keys_dropped]')" \
        '[900900,100100,100]'
    equal "$(stat -c %i "$F")" "$inode"
    holds "$(stat -c %s "$F") - $size <= 2 * $(stat -c %s delta)"
}

test_a_key_is_dropped_once_however_many_inputs_had_it() {
    seq 100000 | bloom-add --no-sync large
    seq 10 | bloom-add small
    seq 21 25 | bloom-remove -q large
    seq 21 23 | bloom-add small
    bloom-create notices
    seq 25 | bloom-remove -q --everywhere notices
    equal "$(bloom-merge --json -o large large small notices | jq .keys_dropped)" 23
}

stores_a_delta_does_not_take_the_place_of_its_filter_or_its_base() {
    base=$(filter base)
    feed "$F" 1 20
    feed "$base" 1 10
    refuses --force bloom-merge --since "$base" -o "$base" "$F"
    refuses --force bloom-merge --since "$base" -o "$F" "$F"
    equal "$(hits "$base" 1 20) $(hits "$F" 1 20)" '10 20'
}

test_requests_that_make_no_sense_are_refused() {
    feed a 1 10
    refuses 'one FILTER' bloom-merge --since a -o b a a
    refuses either bloom-merge --since a --subtract -o b a
    refuses 'only one FILTER can be -' bloom-merge --since - -o b -
    for route in 0/4 5/4 1/0 1 1/ /4 1/65537 1/2/3 -1/4; do
        refuses '--route: ' bloom-merge --route $route -o b a
    done
    [[ ! -e b ]]
}

# ---- bloom-merge --route ----

stores_a_fleet_changes_its_size() {
    keys 1 3000 | bloom-route --seed 5 old-{1,2}
    keys 1 3000 | bloom-route --seed 5 new-{1,2,3}
    for i in 1 2; do bloom-add --no-sync --seed 5 "$(filter old-$i)" old-$i; done
    everywhere "$(filter old-1)" 1 300
    for i in 1 2 3; do
        bloom-merge -q --route $i/3 -o "$F" --force "$(filter old-1)" "$(filter old-2)"
        keys 1 300 | grep -Fxf - new-$i >removed
        bloom-check -v "$F" new-$i | cmp - removed
        equal "$(health "$F" '[.keys + .notices, .notices]')" "[$(wc -l <new-$i),$(wc -l <removed)]"
    done
}

test_four_workers_with_a_nightly_union_fetch_each_URL_once() {
    for day in 1 2 3 4 5; do
        { keys 1 $((day * 1000)) && keys 500 1000; } | tail -n +$((day > 2 ? 21 : 1)) |
            bloom-route part-{1..4}
        for i in 1 2 3 4; do bloom-dedup --no-sync shard-$i part-$i >>fetched; done
        ((day != 2)) || everywhere shard-3 1 20
        bloom-merge -q --no-sync --force -o all shard-?
        for i in 1 2 3 4; do take_in shard-$i all; done
    done
    equal "$(wc -l <fetched) $(sort -u fetched | wc -l)" '5000 5000'
    for each in all shard-?; do equal "$(hits "$each" 1 20) $(hits "$each" 21 5000)" '0 4980'; done
}

run_tests
