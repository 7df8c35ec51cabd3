#!/bin/bash
# Records that have no key, the counts at the end, and --repeats.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# mixed COUNT: every tenth line has no second field, and the others repeat.
mixed() {
    seq "$1" | awk '{ print $1 % 10 ? $1 "\t/page/" $1 * $1 % 30011 : "warning" }'
}

test_a_record_without_a_key_is_passed_on_named_and_counted() {
    printf '1\ta\n\nwarning\n2\t\tx\nwarning\n3\ta\n4\tb\n' >list
    exits 0 bloom-dedup -f 2 "$F" <(printf '0\tz\n') list
    equal "$(cat out)" $'0\tz\n1\ta\nwarning\n2\t\tx\nwarning\n4\tb'
    has err '^bloom-dedup: list: line 3 has no key: .*field 2'
    equal "$(tail -n +2 err)" 'bloom-dedup: 3 of 7 records had no key'
    exits 0 bloom-dedup -f 2 "$F" list
    equal "$(cat out)" $'warning\n2\t\tx\nwarning'
}

stores_nothing_marks_a_record_without_a_key() {
    printf '1\ta\nwarning\n2\t\n3\tb\n' >list
    bloom-add --variant scalable-counting -f 2 "$F" list
    equal "$(printf 'a\n\nwarning\nb\n' | bloom-check --raw "$F")" $'a\nb'
    equal "$(bloom-check -f 2 "$F" list)" $'1\ta\n3\tb'
    equal "$(bloom-check -v -f 2 "$F" list)" $'warning\n2\t'
    equal "$(bloom-check -vc -f 2 "$F" list)" 2
    exits 0 bloom-remove -f 2 "$F" list
    has err '2 removed, 0 absent'
}

test_it_is_an_error_if_no_record_has_the_key() {
    bloom-create --variant scalable-counting "$F"
    for tool in add remove check 'check -vq' 'check -v' dedup; do
        # shellcheck disable=SC2086 # a tool and its option
        exits 2 bloom-$tool -f 2 "$F" <<<$'a\nb'
        has err 'no record had the key, of 2 read'
    done
    equal "$(cat out)" $'a\nb'
    exits 0 bloom-dedup -f 2 "$F" </dev/null
}

test_keys_stay_with_their_records_through_growth_and_a_stalled_consumer() {
    mixed 100000 >list
    bloom-dedup -n 100 -p 1e-12 -f 2 "$F" list | { sleep 0.1 && cat; } >printed
    awk '!$2 || !seen[$2]++' list | cmp - printed
    bloom-check -f 2 "$F" list | cmp - <(grep -v warning list)
}

test_repeats_prints_what_is_held_back_and_still_marks_the_rest() {
    mixed 100000 >list
    bloom-dedup --repeats -n 100 -p 1e-12 -f 2 "$F" list | { sleep 0.1 && cat; } >printed
    awk '$2 && seen[$2]++' list | cmp - printed
    equal "$(bloom-check -c -f 2 "$F" list)" 90000
}

test_a_long_record_without_a_key_does_not_mark_the_next_key() {
    { head -c 3000000 /dev/zero | tr '\0' x && printf '\n1\ta\n'; } >list
    bloom-dedup -f 2 "$F" list | { sleep 0.1 && cat; } | cmp - list
}

test_the_summary_adds_up() {
    printf '1\ta\n2\ta\n3\ta\nwarning\n\n4\tb\n5\tc\n' >list
    exits 0 bloom-dedup --summary -f 2 "$F" list
    equal "$(tail -n +2 err)" 'bloom-dedup: 6 records read, 3 passed, 2 held back, 1 without a key'
    exits 0 bloom-check --summary -q -f 2 "$F" list
    has err ': 6 records read, 5 passed, 0 held back, 1 without a key$'
    exits 0 bloom-add --summary "$F" <<<a
    equal "$(cat err)" 'bloom-add: 1 record read, 0 without a key'
}

run_tests
