#!/bin/bash
# Filters of URLs, and the golden files that freeze their rule.
# shellcheck source=tests/storage/format/lib.sh
. "$(dirname "$0")/../storage/format/lib.sh"
golden=$golden/urls

spellings() { cut -f 1 "$golden/spellings.tsv"; }
normal_forms() { cut -f 2 "$golden/spellings.tsv"; }

test_each_golden_spelling_has_its_normal_form() {
    local options
    mapfile -t options < <({ spellings && normal_forms; } | sed 's/^/--key=/')
    structure "$golden/quotient.bloom" '.lookups[].normal_form' --raw "${options[@]}" >said
    diff <(normal_forms && normal_forms) said
}

test_the_golden_filters_hold_the_normal_forms_with_every_kernel() {
    local file kernel
    for file in "$golden"/*.bloom; do
        equal "$(structure "$file" .key_rule --verify)" url
        for kernel in baseline avx2 avx512; do
            { spellings && normal_forms; } | EVERBLOOM_KERNEL=$kernel exits 1 bloom-check --raw -v "$file"
        done
        exits 1 bloom-check "$file" <<<http://a.example/absent
    done
    equal "$(health "$golden/quotient.bloom" .keys)" "$(normal_forms | LC_ALL=C sort -u | wc -l)"
}

# Releases 1.0 and 2.0 call a filter with any flag a later format.
test_only_a_filter_of_urls_has_a_flag_in_its_header() {
    local variant
    for variant in quotient classic; do
        bloom-create --force --variant $variant -n 100 --keys url urls
        bloom-create --force --variant $variant -n 100 --keys bytes bytes
        equal "$(od -An -tu4 -j12 -N4 urls | xargs) $(od -An -tu4 -j12 -N4 bytes | xargs)" '1 0'
    done
}

stores_later_tools_need_no_option_and_print_records_as_they_are() {
    printf '%s\n' 'HTTP://A.example:80?utm_id=1' 'http://a.example/' 'http://a.example/b#c' >list
    equal "$(bloom-dedup --keys url "$F" list)" "$(sed 2d list)"
    equal "$(bloom-dedup --keys url - list)" "$(sed 2d list)"
    equal "$(bloom-dedup "$F" <<<'http://a.example/./b')" ''
    equal "$(bloom-check "$F" <<<'http://a.example/%62')" 'http://a.example/%62'
    bloom-remove "$F" <<<'http://A.EXAMPLE/b'
    equal "$(bloom-check "$F" list)" "$(sed 3d list)"
    refuses 'key rule url, not bytes' bloom-add --keys bytes "$F" list
    refuses 'is not bytes or url' bloom-add --keys uri "$F" list
}

test_one_field_is_a_url_and_several_are_bytes() {
    printf 'url,n\nhttp://a.example,1\nhttp://A.example/,1\n' >table.csv
    equal "$(bloom-dedup --keys url -f url - table.csv)" "$(head -n 2 table.csv)"
    equal "$(bloom-dedup --keys url -f url,n - table.csv)" "$(cat table.csv)"
}

test_the_rule_is_shown_and_copied() {
    local variant tool
    for variant in quotient scalable; do
        bloom-create --force --variant $variant --keys url model
        bloom-create --force --like model "$F"
        equal "$(health "$F" .key_rule)" url
        for tool in bloom-stats bloom-inspect 'bloom-create --dry-run --like'; do
            $tool "$F" >out
            has out '^  key rule +url$'
        done
        exits 0 bloom-inspect --key 'http://A.example/a longer one' --key http://A.example "$F"
        has out '^  hashed as +http://a.example/$'
    done
    bloom-create --force --like model --keys bytes "$F"
    equal "$(structure "$F" '[.key_rule, .lookups[0].normal_form]' --key HTTP://A)" '["bytes","HTTP://A"]'
}

test_every_kind_of_merge_keeps_the_rule() {
    local options
    bloom-add --keys url page <<<http://a.example
    bloom-add --keys url other <<<http://b.example
    bloom-create --keys url --variant scalable bloom
    bloom-create bytes
    for options in other bloom '--variant classic' '--ttl 1d' '--intersect page' '--subtract other' \
        '--since other' '--route 1/1' '--keys url'; do
        # shellcheck disable=SC2086 # several words
        bloom-merge -q --force -o "$F" page $options
        equal "$(health "$F" .key_rule) $(bloom-check -c "$F" <<<HTTP://A.example/#top)" 'url 1'
    done
    for options in '' --intersect --subtract --since; do
        refuses 'key rules differ' bloom-merge -o mixed page $options bytes
    done
    refuses 'key rule is bytes' bloom-merge -o mixed --keys url bytes
}

test_the_spellings_of_a_url_have_one_owner() {
    seq -f 'http://a.example/%g' 100 >normal
    seq -f 'HTTP://A.example:80/%g#top' 100 | bloom-route --keys url a b
    bloom-route c d <normal
    equal "$(grep -o '[0-9]*#' a | tr -d '#')" "$(cut -d / -f 4 c)"
    [[ -s a && -s b ]]
}

run_tests
