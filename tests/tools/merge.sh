#!/bin/bash
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# make_shards COUNT KEYS-EACH [OPTION...]: disjoint filters, listed in $shards.
make_shards() {
    shards=()
    for ((i = 0; i < $1; i++)); do
        shards+=("$(filter "shard$i")")
        feed "${shards[i]}" $((i * $2 + 1)) $((i * $2 + $2)) "${@:3}"
    done
}

stores_eight_grown_shards_merge_within_their_rate() {
    make_shards 8 3000 -n 200 -p 1%
    exits 0 bloom-merge -o "$F" "${shards[@]}"
    equal "$(cat out)" ''
    has err 'merged 8 filters, [0-9]+ tiers: [0-9]+ folded, [0-9]+ kept; .* keys .* target 0.01$'
    equal "$(hits "$F" 1 24000)" 24000
    holds "$(hits "$F" 100001 200000) <= 1000"
}

stores_classic_shards_give_the_cells_of_one_pass() {
    make_shards 4 500 --variant classic -n 2000
    feed "$(filter whole)" 1 2000 --variant classic -n 2000
    bloom-merge --json -o "$F" "${shards[@]}" >summary
    equal "$(jq -c '[.inputs, .tiers_read, .tiers_folded, .tiers_kept]' summary)" '[4,4,3,1]'
    equal "$(jq -c '[.keys, .bytes, .fpr]' summary)" "$(health "$F" '[.keys, .bytes, .fpr]')"
    cmp <(bloom-inspect --png - "$F") <(bloom-inspect --png - "$(filter whole)")
}

stores_full_shards_are_refused_with_a_rate_that_works() {
    make_shards 4 5000 --variant classic -n 5000 -p 1%
    refuses '; -p [0-9.e-]+ accepts' bloom-merge -o "$F" "${shards[@]}"
    rate=$(grep -oP '; -p \K\S+' err)
    exits 2 bloom-stats "$F"
    bloom-merge -p "$rate" -o "$F" "${shards[@]}"
    equal "$(hits "$F" 1 20000)" 20000
    holds "$rate < 0.1 && $(hits "$F" 100001 200000) <= 100000 * $rate * 1.06"
}

stores_grow_frees_a_full_filter() {
    exits 2 feed "$F" 1 5000 --variant classic -n 1000 -p 1%
    bloom-merge --grow -o "$F" "$F"
    equal "$(health "$F" .variant)" scalable
    feed "$F" 1001 5000
    equal "$(hits "$F" 1 5000)" 5000
    holds "$(health "$F" .fpr) <= 0.01"
}

stores_an_existing_output_needs_force() {
    make_shards 2 100 -n 1000
    feed "$F" 1001 1100 -n 1000
    refuses --force bloom-merge -o "$F" "${shards[@]}"
    equal "$(hits "$F" 1001 1100)" 100
    bloom-merge --force -o "$F" "${shards[@]}"
    equal "$(hits "$F" 1001 1100) $(hits "$F" 1 200)" '0 200'
}

stores_a_dry_run_writes_nothing() {
    make_shards 2 100 -n 1000
    exits 0 bloom-merge --dry-run -o "$F" "${shards[@]}"
    has out '^would merge 2 filters'
    exits 2 bloom-stats "$F"
    near "$(bloom-merge --dry-run --json "${shards[@]}" | jq .keys)" 200 0.05
}

stores_a_dry_run_refuses_the_outputs_that_a_real_one_does() {
    make_shards 1 100 -n 1000
    feed "$F" 1001 1100 -n 1000
    refuses 'exists already; --force' bloom-merge --dry-run -o "$F" "${shards[0]}"
    exits 0 bloom-merge --dry-run --force -o "$F" "${shards[0]}"
    exits 0 bloom-merge --dry-run -o "${F/"$PWD"/.}" "${shards[0]}" "$F"
    equal "$(hits "$F" 1 1100)" 100
    keys 1 10 >list
    refuses 'not an everbloom filter' bloom-merge --dry-run --force -o list "$F"
}

test_refusals_name_a_way_out_that_works() {
    bloom-create --bits 1024 --hashes 3 shaped
    refuses 'with -p RATE$' bloom-merge --grow -o grown shaped
    bloom-merge --grow -p 1% -o grown shaped
    feed narrow 1 10 --variant scalable -n 1000
    refuses '1e-8 or looser' bloom-merge -p 1e-12 -o tight narrow
    bloom-merge -p 1e-8 -o tight narrow
}

stores_an_output_being_fed_loses_nothing() {
    make_shards 1 1000 -n 500
    feed "$F" 1001 2000 -n 500
    mkfifo input
    bloom-add --no-sync "$F" <input &
    for ((first = 2001; first < 12000; first += 1000)); do
        keys $first $((first + 999))
        bloom-merge -q --no-sync -o "$F" "$F" "${shards[0]}"
    done >input
    wait $!
    equal "$(hits "$F" 1 12000)" 12000
}

stores_a_copy_changes_bits_not_at_all_and_is_refused_for_counters() {
    make_shards 1 3000 --variant scalable -n 200
    bloom-merge -o "$(filter copy)" "${shards[0]}"
    bloom-merge -o "$F" "${shards[0]}" "$(filter copy)"
    equal "$(health "$F" '[.keys, .bytes]')" "$(health "${shards[0]}" '[.keys, .bytes]')"

    feed "$(filter counts)" 1 100 --variant scalable-counting -n 200
    bloom-merge -o "$(filter twin)" "$(filter counts)"
    refuses 'counts.*twin|twin.*counts' \
        bloom-merge -o "$(filter sum)" "$(filter counts)" "$(filter twin)"
    has err 'merge the shards afresh$'
}

stores_unlike_filters_are_refused_by_name() {
    feed "$(filter plain)" 1 10 --variant scalable -n 100
    while read -r word options; do
        # shellcheck disable=SC2086 # several options
        bloom-create --force --variant scalable -n 100 $options "$(filter other)"
        refuses 'plain.*other|other.*plain' bloom-merge -o "$F" "$(filter plain)" "$(filter other)"
        has err "$word"
        exits 2 bloom-stats "$F"
    done <<'END'
seed --seed 7
digest -p 1e-12
cell|count --variant scalable-counting
TTL|ttl --ttl 1d
END
}

test_filters_cross_between_stores() {
    feed a.bloom 1 2000 -n 100
    bloom-merge -o 'lmdb:env#a' a.bloom
    bloom-merge -o b.bloom 'lmdb:env#a'
    equal "$(hits 'lmdb:env#a' 1 2000) $(hits b.bloom 1 2000)" '2000 2000'
}

test_more_inputs_than_the_soft_limit_on_open_files() {
    make_shards 40 5 --variant classic -n 200
    (
        ulimit -Sn 20
        bloom-merge -o "$F" "${shards[@]}"
    )
    equal "$(hits "$F" 1 200)" 200
}

test_a_damaged_input_leaves_the_output_as_it_was() {
    make_shards 2 1000 --variant scalable -n 1000
    fold_journal "${shards[1]}"
    spoil "${shards[1]}" "$(structure "${shards[1]}" '.tiers[0].offset')"
    cp "${shards[0]}" before
    refuses shard1 bloom-merge -o "${shards[0]}" "${shards[@]}"
    cmp before "${shards[0]}"
}

test_bad_arguments() {
    feed "$F" 1 10 -n 100
    refuses '-o OUT' bloom-merge "$F"
    refuses 'at least one' bloom-merge -o new
    refuses "'2' is not a rate" bloom-merge -p 2 -o new "$F"
    refuses missing bloom-merge -o new "$F" missing
    [[ ! -e new ]]
}

stores_quotient_shards_merge_exactly_and_take_the_union_back() {
    make_shards 3 1000
    feed "${shards[0]}" 500 1500
    for _ in 1 2 3; do
        exits 0 bloom-merge --force -o "$F" "${shards[@]}"
        has err '^bloom-merge: merged 3 filters; 3,000 keys in .* target 1e-06$'
        bloom-merge -q -o "${shards[1]}" "${shards[1]}" "$F"
    done
    equal "$(hits "${shards[1]}" 1 9000)" 3000
}

stores_a_quotient_filter_merges_with_bloom_filters_but_stays_what_it_is() {
    make_shards 1 1000 --variant scalable -n 2000
    feed "$(filter new)" 1001 2000
    bloom-merge -o "$F" "$(filter new)" "${shards[0]}"
    equal "$(health "$F" .variant) $(hits "$F" 1 2000)" 'scalable 2000'
    refuses 'to another name$' bloom-merge -o "$(filter new)" "$(filter new)" "${shards[0]}"
}

test_a_quotient_filter_at_its_rate_is_told_how_to_go_on() {
    refuses "'bloom-merge -p 1e-6 -o FILTER FILTER'" feed "$F" 1 20000 --variant quotient -p 1e-15
    bloom-merge -p 1e-6 -o "$F" "$F"
    feed "$F" 1 20000
    refuses '; -p 1e-14 accepts' bloom-merge -p 1e-15 -o tight "$F"
}

run_tests
