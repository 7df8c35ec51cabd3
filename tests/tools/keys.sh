#!/bin/bash
# What a line and its key are, in files as people save them.
# shellcheck source=tests/tools/records.bash
. "$(dirname "$0")/records.bash"

test_files_are_not_joined_when_one_lacks_its_last_newline() {
    printf '1\n2\n3' >a
    printf '3\n4\n' >b
    equal "$(bloom-dedup "$F" a b)" "$(seq 4)"
    equal "$(printf '4\n5' | bloom-dedup - a - b)" "$(seq 5)"
}

test_trailing_CRs_and_spaces_are_no_part_of_a_key_but_are_printed() {
    dedups 'a\r\r\na\na \r\nb\nb\r' 'a\r\r\nb\n'
    dedups 'a\n a\na\t\n' 'a\n a\na\t\n'
}

test_blank_lines_are_skipped() {
    dedups '\n\r\n  \na\n\n ' 'a\n'
    dedups '' ''
}

test_NUL_and_invalid_UTF8_are_ordinary_bytes() {
    dedups 'a\0b\na\0c\na\0b\n\xff\n\xfe\n\xff\n' 'a\0b\na\0c\n\xff\n\xfe\n'
    dedups '\xef\xbb' '\xef\xbb\n'
}

test_a_BOM_is_dropped_at_the_start_of_each_file() {
    printf '\xef\xbb\xbfa\nb\n' >a
    printf '\xef\xbb\xbfb\na\nc\n' >b
    equal "$(bloom-dedup - a b)" $'a\nb\nc'
    equal "$(cat a b | bloom-dedup)" $'a\nb\nc'
    dedups '\xef\xbb\xbf' ''
}

test_wide_text_gives_the_same_keys() {
    { keys 1 9000 && printf 'caf\xc3\xa9\n\xf0\x9f\x8c\xb8\n'; } >plain
    bloom-add "$F" plain
    for encoding in UTF-16LE UTF-16BE UTF-32LE UTF-32BE; do
        { printf '\xef\xbb\xbf' && sed 's/$/\r/' plain; } | iconv -f UTF-8 -t $encoding >wide
        bloom-check "$F" wide | tr -d '\r' | cmp - plain
    done
}

test_broken_UTF16_is_refused_after_the_lines_before_it() {
    printf '\xff\xfea\0\n\0\0\xd8b\0\n\0' >lone
    refuses 'lone: line 2: invalid UTF-16LE' bloom-dedup - lone
    equal "$(cat out)" a
    printf '\xfe\xff\0a\0\n\0' >odd
    refuses 'odd: line 2: truncated UTF-16BE' bloom-dedup - odd
}

test_another_filter_is_not_taken_for_a_list() {
    keys 1 1000 | bloom-add -n 1000 other.bloom
    bloom-create -n 1000 "$F"
    cp "$F" before
    refuses 'other.bloom: this is a filter.*bloom-merge' bloom-add "$F" other.bloom
    cmp "$F" before
}

test_lines_may_end_in_CR_alone() {
    for text in 'a\rb' 'a\rb\r' 'a\rb\ra\r' 'a\rb\ra\n' '\xff\xfea\0\r\0b\0' 'a\nb\ra\rb\r'; do
        dedups "$text" 'a\nb\n'
    done
    keys 1 30000 | tr '\n' '\r' | bloom-dedup -p 1e-12 | cmp - <(keys 1 30000)
}

test_a_stray_CR_is_an_ordinary_byte() {
    dedups 'a\rb\nc\rd\re\na\rb\n' 'a\rb\nc\rd\re\n'
}

test_raw_matches_awk() {
    printf '\xef\xbb\xbfa\na\na \na\r\n\n\nb\rc\rd\n\x1f\x8b\na' >list
    bloom-dedup --raw - list | cmp - <(awk '!s[$0]++' list)
    dedups '\x1f\x8b\n\xff\xfe\n' '\x1f\x8b\n\xff\xfe\n' --raw
}

test_zero_terminated_lines_are_raw() {
    dedups 'a\nb\0a\nb\0a\nb \0\0\0c' 'a\nb\0a\nb \0\0c\0' -z
}

test_a_field_can_be_the_key() {
    dedups '1\ta\tx\n2\ta\r\n\n3\tb\n4\t\n5\t\tz\n' '1\ta\tx\n3\tb\n4\t\n5\t\tz\n' -f 2
    dedups 'a,1\na ,2\nb\n' 'a,1\nb\n' -f 1 -d ,
    dedups 'a\t1\na \t2\n' 'a\t1\na \t2\n' -f 1 -d '\t' --raw
    printf '1,a\n' | bloom-add "$F" -f 2 -d ,
    echo a | bloom-check -q "$F"
}

test_long_lines_that_differ_in_the_last_byte_both_print() {
    for last in a b; do filler $((1048576 - 1)) && echo $last; done >long
    cat long long | bloom-dedup "$F" | cmp - long
    bloom-check "$F" long | cmp - long
}

test_a_line_may_have_64_MiB_and_no_more() {
    equal "$({ filler $((64 << 20)) && echo; } | bloom-dedup | wc -c)" $(((64 << 20) + 1))
    refuses 'line 2 is longer than 64 MiB' bloom-dedup < <(echo a && filler $(((64 << 20) + 1)))
    equal "$(cat out)" a
    refuses 'line 1 is longer than 64 MiB' bloom-dedup - /dev/zero
}

run_tests
