#!/bin/bash
# bloom-dedup --ack | fetch | bloom-add --ack, which marks only finished work.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
# shellcheck source=tests/support/pipes.sh
. "$(dirname "$0")/../support/pipes.sh"

# passes LINE: whether the running bloom-dedup prints it. A line that is sure to pass follows it.
passes() {
    local reply
    printf '%s\nprobe %s\n' "$1" $((++probes)) >&3
    read -r -t 60 reply <&4
    [[ $reply == "$1" ]] && read -r -t 60 reply <&4
}

held_back() {
    ! passes "$1" || fail "line ${BASH_LINENO[0]}: '$1' passed"
}

stores_only_finished_lines_are_marked_and_the_rest_pass_in_the_next_run() {
    { keys 1 60000 && keys 1 90000; } >list
    bloom-dedup --ack "$F" list | tee printed | grep -v '7$' | bloom-add --ack "$F"
    keys 1 90000 | cmp - printed
    bloom-dedup --ack "$F" list | cmp - <(keys 1 90000 | grep '7$')
    equal "$(hits "$F" 1 90000)" 81000
}

test_lines_in_flight_are_held_back_exactly() {
    awk 'BEGIN { srand(1); for (i = 0; i < 200000; i++) print int(rand() * 100000) }' >list
    bloom-dedup --ack "$F" list | { sleep 0.1 && cat; } | cmp - <(awk '!seen[$0]++' list)
    bloom-dedup --ack --repeats "$F" list | cmp - <(awk 'seen[$0]++' list)
    exits 1 bloom-check -q "$F" list
}

test_a_line_that_is_never_acknowledged_passes_after_the_timeout() {
    start bloom-dedup --ack --ack-timeout 0.2 "$F"
    answers $'a\na\nb' a
    answers '' b
    eventually passes a
}

test_the_TTL_bounds_the_timeout_and_an_expired_key_passes_again() {
    start bash -c "bloom-dedup --ack --ttl 1s '$F' | tee >(grep --line-buffered done | bloom-add --ack '$F')"
    for _ in 1 2 3; do
        eventually passes 'done'
        eventually passes failed
    done
}

stores_a_key_that_is_acknowledged_and_then_removed_passes_again() {
    start bloom-dedup --ack --variant scalable-counting "$F"
    passes a
    held_back a
    bloom-add --ack "$F" <<<a
    held_back a
    bloom-remove -q "$F" <<<a
    passes a
    held_back a
}

test_memory_follows_the_lines_in_flight() {
    (ulimit -d 500000 && bloom-check --version) >/dev/null 2>&1 || skip 'built with a sanitizer'
    # Five million keys in flight would take 160 MB.
    equal "$(seq 5000000 | (ulimit -d 100000 && bloom-dedup --ack --ack-timeout 0.01 "$F") | wc -l)" 5000000
}

stores_add_ignores_a_last_line_with_no_end() {
    printf '/page2\n/page1' | bloom-add --ack "$F"
    equal "$(bloom-check "$F" <<<$'/page1\n/page2')" /page2
}

stores_add_opens_the_filter_at_its_first_key() {
    printf '\n \n/page1' | bloom-add --ack "$F"
    exits 2 bloom-stats "$F"
    start bloom-add --ack -f 2 "$F" 2>log
    echo starting >&3
    eventually test -s log
    printf '1\ta\n' | bloom-dedup --ack --ttl 30d --seed 7 -f 2 "$F" >&3
    exec 3>&-
    ends_with 0
    marked a
    equal "$(structure "$F" '[.ttl, .seed]')" '[2592000,7]'
}

test_headers_and_records_without_a_key_go_through_both_ends() {
    printf 'n,url\n1,/a\n2,\n3,/a\n4,/b\n' >list
    bloom-dedup --ack --summary -f url "$F" list 2>err | tee printed | bloom-add --ack -f url "$F"
    equal "$(xargs <printed)" 'n,url 1,/a 2, 4,/b'
    has err ' 4 records read, 2 passed, 1 held back, 1 without a key$'
    equal "$(bloom-dedup --ack -f url "$F" list | xargs)" 'n,url 2,'
}

# round_trip FILE...: what a run with the column "url" passes, when every row is acknowledged.
round_trip() {
    bloom-dedup --ack -f url "$F" "$@" >printed
    bloom-add --ack -f url "$F" <printed 2>err || fail "$(cat err)"
    paste -sd ' ' printed
}

test_the_far_end_marks_a_row_that_holds_a_column_s_name() {
    printf 'url,kind\nann,x\nbo,url\n' >a
    printf 'URL,Kind\ncy,di\n' >b
    equal "$(round_trip a b)" 'url,kind ann,x bo,url cy,di'
    equal "$(printf '%s\n' ann bo cy di url URL | bloom-check "$F" | xargs)" 'ann bo cy'
}

test_the_far_end_follows_the_headers_of_a_log() {
    printf '#Fields: url next\n/a /never\n' >a
    printf '#Date: today\n#Fields: next url\n/never /b\n' >b
    round_trip a b >first
    equal "$(printf '%s\n' /a /b /never today | bloom-check "$F" | xargs)" '/a /b'
}

test_a_run_that_passes_only_rows_without_a_key_succeeds() {
    printf 'n,url\n1,/a\n2,\n' >list
    round_trip list >first
    round_trip list >second
    equal "$(<second)" 'n,url 2,'
    exits 2 bloom-add --ack -f 2 "$F" <<</a
}

test_rows_that_are_left_out_after_an_open_quote_are_reported() {
    printf 'n,url\n1,/a\n2,"/open\n3,/b\n' >list
    round_trip list >first
    has err 'a quote in line 3 is not closed'
    equal "$(bloom-check "$F" <<<$'/a\n/b')" /a
}

test_stray_CRs_in_the_first_line_that_passes_do_not_split_it() {
    bloom-add "$F" <<</seen
    printf '/seen\n/a\r/b\r/c\n' >list
    bloom-dedup --ack "$F" list | bloom-add --ack "$F"
    equal "$(bloom-dedup --ack "$F" list - <<</b)" /b
}

# The consumer writes each line in two parts, and the first is another line of the list.
fetch() {
    local line
    while read -r line; do
        echo "$line" >>finished
        printf %s "${line%?}"
        [[ $line != *0 ]] || sleep 0.001
        echo "${line: -1}"
    done
}

# Each stage leaves its process ID in a file, 1 to 3. That of the whole group is in 0. The input has
# no end, so that there is always something to kill.
stores_killing_any_stage_loses_nothing() {
    keys 1 3000 | tac >list
    : >finished
    bloom-create "$F"
    export -f fetch keys
    for round in {0..7}; do
        rm -f 1 2 3
        local goal=$(($(wc -l <finished) + 20 + 13 * round))
        start_pipeline "echo -\$\$ >0; { cat list && keys 3001 1e9; } |
            (echo \$BASHPID >1 && exec bloom-dedup --ack '$F') | (echo \$BASHPID >2 && fetch) |
            (echo \$BASHPID >3 && exec bloom-add --ack '$F')"
        eventually has_lines finished "$goal"
        eventually test -s 1 -a -s 2 -a -s 3
        kill -KILL -- "$(<$((round % 4)))"
        pipeline_ends
        equal "$(bloom-check "$F" list | grep -cvxFf finished)" 0
    done
    bloom-dedup --ack "$F" list | fetch | bloom-add --ack "$F"
    equal "$(grep -cvxFf finished list) $(hits "$F" 1 3000)" '0 3000'
}

stores_two_pipelines_fetch_each_line_once() {
    keys 1 40 >list
    slow_fetch() {
        while read -r line; do sleep 0.02 && echo "$line" >>fetched && echo "$line"; done
    }
    for _ in 1 2; do
        bloom-dedup --ack "$F" list | slow_fetch | bloom-add --ack "$F" 2>>err &
    done
    wait
    sort fetched | cmp - <(sort list)
    equal "$(count_marked) $(cat err)" '40 '
}

test_lines_stay_in_flight_after_the_end_of_input_until_the_consumer_goes() {
    keys 1 3 >list
    start bloom-dedup --ack "$F" list
    cmp - list <&4
    bloom-add --ack "$F" <<<"$(keys 1 1)"
    exits 0 bloom-dedup --summary "$F" list
    equal "$(cat out)" ''
    has err '2 of those held back were in flight'
    exec 4<&-
    ends_with 0
    equal "$(bloom-dedup "$F" list)" "$(keys 2 3)"
}

test_lines_stay_in_flight_when_a_stage_in_the_middle_ends_first() {
    keys 1 3 >list
    mkfifo go
    bloom-dedup --ack "$F" list | sort | { cat >sorted && cat go && head -n 2 sorted; } |
        bloom-add --ack "$F" &
    exec 3>go
    sleep 0.3
    equal "$(bloom-dedup "$F" list)" ''
    exec 3>&-
    wait
    equal "$(bloom-dedup "$F" list)" "$(keys 3 3)"
}

test_the_tool_does_not_wait_for_a_consumer_that_others_still_feed() {
    { timeout 20 bloom-dedup --ack "$F" <<<a && bloom-dedup --ack "$F" <<<b; } | sort >printed
    equal "$(xargs <printed)" 'a b'
}

stores_acknowledgements_that_match_no_line_are_reported_once() {
    keys 1 50 >list
    start bloom-dedup --ack "$F" list
    cat <&4 >printed
    for lines in 1 50; do
        head -$lines printed | sed 's/^/200 /' | exits 0 bloom-add --ack "$F"
        equal "$(wc -l <err)" 1
        has err 'no key so far matches a line in flight'
    done
    { echo banner && cat printed; } | exits 0 bloom-add --ack "$F"
    equal "$(cat err)" ''
    ends_with 0
    exits 0 bloom-add --ack "$F" <<<'no lease is out'
    equal "$(cat err)" ''
}

test_a_million_lines_in_flight_fit_in_little_memory() {
    (ulimit -d 500000 && bloom-check --version) >/dev/null 2>&1 || skip 'built with a sanitizer'
    equal "$({ seq 1000000 && seq 1000000; } | (ulimit -d 45000 && bloom-dedup --ack "$F") | wc -l)" 1000000
}

test_options_that_make_no_sense_are_refused() {
    refuses 'missing FILTER' bloom-dedup --ack
    refuses 'needs --ack' bloom-dedup --ack-timeout 1m "$F"
    refuses 'not a time above 0' bloom-dedup --ack --ack-timeout 0 "$F"
}

run_tests
