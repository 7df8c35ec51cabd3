#!/bin/bash
# bloom-merge: intersections, differences, conversions and new TTLs.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# holds_just FILTER FIRST LAST
holds_just() {
    equal "$(hits "$@") $(health "$1" .keys)" "$(($3 - $2 + 1)) $(($3 - $2 + 1))"
}

make_three() {
    a=$(filter a) b=$(filter b) c=$(filter c)
    feed "$a" 1 3000
    feed "$b" 2001 5000
    feed "$c" 1001 2500
}

stores_an_intersection_keeps_what_all_hold() {
    make_three
    exits 0 bloom-merge --intersect -o "$F" "$a" "$b" "$c"
    has err 'intersected 3 filters; 500 keys'
    holds_just "$F" 2001 2500
    equal "$(bloom-merge --intersect --dry-run "$a" "$b")" 1000
}

stores_a_difference_keeps_what_only_the_first_holds() {
    make_three
    equal "$(bloom-merge --subtract --dry-run -o "$b" "$b" "$a")" 2000
    equal "$(bloom-merge --subtract --dry-run --json "$c" "$a" | jq .keys)" 0
    holds_just "$b" 2001 5000
    bloom-merge --subtract -o "$a" "$a" "$b" "$c"
    holds_just "$a" 1 1000
}

stores_an_intersection_expires_early_and_a_difference_ignores_times() {
    a=$(filter a) b=$(filter b)
    keys 1 10 | at '2030-01-01 12:00:00' bloom-add --ttl 8d "$a"
    keys 1 15 | at '2030-01-05 12:00:00' bloom-add --ttl 8d "$b"
    equal "$(at '2030-01-06 00:00:00' bloom-merge --subtract --dry-run "$b" "$a")" 5
    at '2030-01-06 00:00:00' bloom-merge --intersect -o "$F" "$b" "$a"
    equal "$(keys_at '2030-01-09 00:00:00') $(keys_at '2030-01-11 00:00:00')" '10 0'
}

stores_bloom_filters_are_refused_with_the_cause() {
    feed "$(filter exact)" 1 10
    feed "$(filter bits)" 1 10 -p 1% -n 100
    for option in --intersect --subtract --ttl=1d --variant=quotient --variant=classic; do
        refuses 'bits.* is a scalable filter, whose cells do not tell its keys apart.*; add its keys' \
            bloom-merge $option -o "$F" "$(filter exact)" "$(filter bits)"
    done
    exits 2 bloom-stats "$F"
}

stores_a_bloom_filter_is_sized_to_the_keys() {
    feed "$(filter a)" 1 30000 --seed 7
    feed "$(filter b)" 20001 50000 --seed 7
    bloom-merge --variant classic -p 1% -o "$F" "$(filter a)" "$(filter b)"
    equal "$(structure "$F" '[.variant, .capacity, .seed]') $(hits "$F" 1 50000)" \
        '["classic",50000,7] 50000'
    holds "$(health "$F" .bytes) * 8 / 50000 < 11 && $(hits "$F" 100001 200000) < 1100"
}

test_a_conversion_takes_the_creation_options() {
    make_three
    bloom-merge --subtract --variant scalable-counting -n 9000 -p 1e-4 --shards 2 \
        --layout textbook -o "$F" "$a" "$b"
    equal "$(structure "$F" '[.variant, .capacity, .fpr_target, .shards, .layout]')" \
        '["scalable-counting",9000,0.0001,2,"textbook"]'
    keys 1 2000 | bloom-remove "$F"
    equal "$(health "$F" .keys)" 0
}

test_conversions_that_cannot_work_name_a_way_out() {
    feed "$F" 1 3000
    refuses 'needs 128; give -p a rate of 1e-8' bloom-merge --variant classic -p 1e-12 -o new "$F"
    refuses 'do not fit.*; leave out -n' bloom-merge --variant classic -n 100 -o new "$F"
    refuses 'TTL|expire' bloom-merge --variant classic --ttl 1d -o new "$F"
    refuses 'another name$' bloom-merge --variant classic -o "$F" "$F"
    refuses "need a Bloom filter's --variant" bloom-merge -n 5000 -o new "$F"
    refuses 'cannot be chosen' bloom-merge --variant classic --seed 1 -o new "$F"
    refuses either bloom-merge --intersect --subtract -o new "$F"
    [[ ! -e new ]]
    bloom-merge --variant classic -p 1e-8 -o new "$F"
}

# keys_at TIME: how many $F has then.
keys_at() {
    at "$1" bloom-stats --json "$F" | jq .keys
}

stores_a_new_TTL_counts_from_the_last_add_or_from_now() {
    keys 1 10 | at '2030-01-01 12:00:00' bloom-add "$F"
    refuses 'bloom-merge --ttl$' bloom-add --ttl 8d "$F" </dev/null
    at '2030-02-01 12:00:00' bloom-merge --ttl 8d -o "$F" "$F"
    equal "$(keys_at '2030-02-09 11:00:00') $(keys_at '2030-02-11 00:00:00')" '10 0'
    at '2030-02-08 12:00:00' bloom-merge --ttl 16d -o "$F" "$F"
    equal "$(keys_at '2030-02-17 11:00:00') $(keys_at '2030-02-21 00:00:00')" '10 0'
    at '2030-02-09 12:00:00' bloom-merge --ttl none -o "$F" "$F"
    equal "$(keys_at '2031-01-01 00:00:00') $(health "$F" .ttl)" '10 null'
}

stores_a_clock_that_is_ahead_takes_no_key_from_a_new_TTL() {
    keys 1 10 | at '2030-01-01 12:00:00' bloom-add --ttl 8d "$F"
    at '2040-01-01 12:00:00' bloom-merge --ttl 30d -o "$F" "$F"
    equal "$(keys_at '2030-01-30 00:00:00')" 10
    at '2040-01-01 12:00:00' bloom-merge --ttl none -o "$F" "$F"
    equal "$(keys_at '2030-01-30 00:00:00')" 10
}

test_a_clock_that_is_behind_cannot_give_a_first_TTL() {
    keys 1 10 | bloom-add f
    touch -d '40 days' f
    refuses "newer than this machine's clock" bloom-merge --ttl 30d -o f f
    refuses "^bloom-merge: f: .*newer" bloom-merge --ttl 30d -o g f
    equal "$(health f .ttl)" null
    bloom-merge -q --ttl 41d -o f f
    equal "$(health f .keys)" 10
}

test_a_conversion_reports_what_it_made() {
    feed "$F" 1 1000
    bloom-merge --json --variant classic -p 1% -o small "$F" >summary
    holds "$(jq .keys summary) > 900 && $(jq .bytes summary) == $(health small .bytes)"
}

test_filters_of_different_TTLs_merge_under_a_new_one() {
    feed a 1 10 --ttl 1d
    feed b 11 20
    refuses 'TTLs differ.*--ttl$' bloom-merge -o "$F" a b
    bloom-merge --ttl 2d -o "$F" a b
    equal "$(health "$F" '[.keys, .ttl]')" '[20,172800]'
}

run_tests
