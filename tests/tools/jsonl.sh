#!/bin/bash
# Keys in JSON Lines. The grammar itself is tested in json.c.
# shellcheck source=tests/tools/records.bash
. "$(dirname "$0")/records.bash"

test_the_key_is_the_decoded_member_of_the_outer_object() {
    dedups '{"url":"/a","t":1}\n{"t":2,"url":"\\/a"}\n{"via":{"url":"/a"},"url":"/b"}\n' \
        '{"url":"/a","t":1}\n{"via":{"url":"/a"},"url":"/b"}\n' -f url
    has_keys '{"url":"/caf\\u00e9\\ud83c\\udf38 "}\r\n \n{ "url" : "\\ud83c" }' \
        '/caf\xc3\xa9\xf0\x9f\x8c\xb8\n\xed\xa0\xbc\n' -f url
}

test_one_URL_is_one_key_in_every_format() {
    printf '/a?q="1,2"\n' >list
    printf 'url,n\n"/a?q=""1,2""",1\n' >table
    printf '{"url":"\\/a?q=\\"1,2\\""}\n' >json
    bloom-add "$F" list
    equal "$(bloom-check -c -f url "$F" table json)" 2
}

test_a_dot_leads_into_an_object_or_is_part_of_a_name() {
    has_keys '{"request":{"endpoint":"/a"}}\n{"request.endpoint":"/b"}\n' '/a\n/b\n' -f request.endpoint
    has_keys '{"r":{"url":"/a","method":"GET"},"n":1}\n' 'GET\t/a\t1\n' -f r.method,r.url -f n
}

test_an_array_of_one_value_is_that_value() {
    dedups '{"url":["/a"]}\n{"url":"/a"}\n{"url":[ ["\\/a"] ]}\n' '{"url":["/a"]}\n' -f url
    has_keys '{"m":[{"u":1}]}\n{"m":[[{"u":[2]}]]}\n' '1\n2\n' -f m.u
    exits 2 bloom-dedup -f m.u <<<'{"m":[{"u":1},{"u":2}]}'
}

test_a_path_may_hold_indexes_and_begin_as_in_jq_or_JSONPath() {
    for path in m.1.u .m.1.u '$.m.1.u' '.m[1].u' '$.m[1].u'; do
        has_keys '{"m":[{"u":"/a"},{"u":"/b"}]}\n{"m":{"1":{"u":"/c"}}}\n' '/b\n/c\n' -f "$path"
    done
    has_keys '{"u":["/a","/b"]}\n{"u":["/c"]}\n' '/a\n/c\n' -f u.0
    has_keys '{".u":"/a","tags[0]":"x"}\n' '/a\tx\n' -f '.u,tags[0]'
}

test_one_of_several_members_may_be_empty_but_not_missing() {
    dedups '{"h":"a","q":""}\n{"h":"a","q":null}\n{"h":"a","q":[]}\n' '{"h":"a","q":""}\n' -f h,q
    local others='{"h":"a","q":1}\n{"h":"a","q":[1,2]}\n{"h":"a","q":[3,4]}\n{"h":"a"}\n'
    dedups "$others" "$others" -f h,q
    has err '3 of 4 records had no key'
    exits 2 bloom-dedup -f h,mistyped <<<$'{"h":"a","q":1}\n{"h":"a","q":2}'
}

test_numbers_and_booleans_are_keys_as_written() {
    has_keys '{"id":1.50}\n{"id":1.5}\n{"id":-2E3}\n{"id":true}\n' '1.50\n1.5\n-2E3\ntrue\n' -f id
}

test_other_values_and_broken_lines_have_no_key() {
    for line in '{"url":null}' '{"url":{}}' '{"url":["/a","/b"]}' '{"url":[]}' '{"url":""}' '{"URL":"/a"}' '"/a"' \
        '{"url":"/a","t":' '{"url":"/a"} x' '[INFO] starting' 'warning'; do
        dedups "$line\n$line\n"'{"url":"/a"}\n'"$line\n" "$line\n$line\n"'{"url":"/a"}\n'"$line\n" -f url
        has err 'line 1 has no key'
        has err '3 of 4 records had no key'
    done
}

test_a_name_that_is_not_found_is_an_error_that_lists_the_names() {
    exits 2 bloom-dedup -f request.url <<<'{"time":1,"request":{"endpoint":"/a"}}'
    has err "'request.url' is missing; it has 'time', 'request', 'request.endpoint'$"
    has err 'no record had the key'
}

test_a_member_with_several_values_is_not_called_missing() {
    for value in '[1,2]' '{"a":1}' '[{}]'; do
        exits 2 bloom-dedup -f u <<<"{\"u\":$value}"
        has err "'u' is an object or an array of several values; .* like u.NAME or u.0$"
    done
}

test_JSON_that_is_not_in_lines_is_refused_with_the_way_out() {
    for text in '[{"url":"/a"},{"url":"/b"}]' '[\n{"url":"/a"},\n{"url":"/b"}\n]\n' '\n [{"url":"/a"},\n{"url":"/b"}]'; do
        refuses "one JSON array.*jq -c '\.\[\]'" bloom-dedup -f url < <(printf %b "$text")
        equal "$(cat out)" ''
        equal "$(printf %b "$text" | jq -c '.[]' | bloom-dedup -f url | wc -l)" 2
    done
    refuses 'one JSON array' bloom-dedup -f url < <(printf '[{"a":"' && filler $((65 << 20)))
    refuses 'several lines.*jq -c' bloom-dedup -f url <<<$'{\n  "url": "/a"\n}'
}

test_the_first_record_is_printed_before_the_second_comes() {
    mkfifo pipe
    bloom-dedup -f url - pipe >out &
    exec 3<>pipe
    echo '{"url":"/a"}' >&3
    eventually grep -q /a out
}

run_tests
