#!/bin/bash
# Keys in CSV, TSV and logs: quoting, headers and tuples.
# shellcheck source=tests/tools/records.bash
. "$(dirname "$0")/records.bash"

test_a_separator_in_quotes_is_part_of_the_cell() {
    keeps '"Maps, old",/a\n"Books, old",/b\n' -d , -f 2
    keeps '"Maps; old";/a\n"Books; old";/b\n' -d ';' -f 2
    keeps '1, "Maps, old",/a\n2, "Books, old",/b\n' -d , -f 3
    dedups '"/m?at=1,2",x\n"/m?at=1,3",y\n/m,z\n"/m",w\n' '"/m?at=1,2",x\n"/m?at=1,3",y\n/m,z\n' -d , -f 1
}

test_the_key_is_the_decoded_and_trimmed_value() {
    has_keys '1,"say ""hi"" "\r\n2,5" disk\r\n3,"/c" \r\n4, /d \n' 'say "hi"\n5" disk\n/c\n /d\n' -d , -f 2
}

test_a_cell_may_hold_line_breaks() {
    keeps '/a,"one\nend"\n/b,"two\nend"\n' -d , -f 1
    dedups '"x\r\n\r\ny",/a\r\n"z\n",/a\n"",/b' '"x\r\n\r\ny",/a\r\n"",/b\n' -d , -f 2
    equal "$(printf '/a,"one\nend"\n' | bloom-dedup --summary -d , -f 1 2>&1 >out)" \
        'bloom-dedup: 1 record read, 1 passed, 0 held back, 0 without a key'
}

test_rows_of_many_lines_cross_the_ends_of_reads() {
    seq 60000 | awk '{ printf "\"%d\n\"\"\n\",/%d\n", $1, $1 % 40000 }' >table
    bloom-dedup -d , -f 2 - table | cmp - <(head -n 120000 table)
}

test_a_row_is_printed_once_it_is_whole() {
    mkfifo pipe
    bloom-dedup -f url - pipe >out &
    exec 3<>pipe
    printf 'url,text\n/a,x\n/b,"one\n' >&3
    eventually grep -q /a out
    printf 'two"\n' >&3
    eventually grep -q two out
    equal "$(cat out)" $'url,text\n/a,x\n/b,"one\ntwo"'
}

test_a_row_with_bad_quoting_is_its_first_line_and_has_no_key() {
    dedups '/a,"x"y\n/a,1\n/a,2\n' '/a,"x"y\n/a,1\n' -d , -f 1
    has err 'line 1 has no key: text follows a closing quote.*--plain-split'
    dedups '/a,"open\n/b,1\n/b,2\n/c,"one\ntwo"\n/c,3\n' '/a,"open\n/b,1\n/c,"one\ntwo"\n' -d , -f 1
    dedups '/a,1\n/a,"open\n/a,2\n/b,3\n' '/a,1\n/a,"open\n/b,3\n' -d , -f 1
    has err 'line 2 has no key: a quote is not closed'
}

test_a_quote_may_stay_open_for_1_MiB() {
    row() { printf '/a,"' && yes x | head -c $(($1 - 5)) && printf '"\n'; }
    equal "$(row $((1 << 20)) | bloom-dedup --summary -d , -f 1 2>&1 >out | grep -c ' 1 record read')" 1
    equal "$(row $(((1 << 20) + 1)) | bloom-dedup -d , -f 1 2>err)" $'/a,"x\nx\n"'
    has err 'line 1 has no key: a quote is not closed'
    # Within one line there is nothing to hold back.
    { printf '"' && filler 2000000 && printf '",/a\n1,/a\n'; } >long
    bloom-dedup -d , -f 2 - long | cmp - <(head -n 1 long)
}

test_lines_that_each_open_a_quote_are_not_searched_again_and_again() {
    yes 'x","y' | head -n 2000000 >table
    exits 2 bloom-dedup -d , -f 1 - table
    cmp out table
}

test_with_tab_or_bar_a_cell_never_spans_lines() {
    dedups 'title\turl\n"Open\t/a\nshut"\t/b\nx\t"/b"\n' 'title\turl\n"Open\t/a\nshut"\t/b\n' -f url
    dedups 'title|url\n"a|b"|/a\n"c\nd"|/a\n' 'title|url\n"a|b"|/a\n"c\n' -f url
    has_keys '"x\t"/a"\n' '"/a"\n' -f 2
}

test_a_space_stands_for_runs_of_blanks() {
    keeps 't1   200 /a\nt2   200 /b\n' -d ' ' -f 3
    printf '  t1 \t200 /a x\nt2 -1\t/b\nt3     404  /a\n"t4 200 /c\n' >log
    bloom-dedup -d ' ' -f 3 - log | cmp - <(awk '!seen[$3]++' log)
    has_keys 'agent  url\n"a b"  /a\n' '/a\n' -d ' ' -f url
}

test_plain_split_cuts_at_every_separator() {
    has_keys '"Maps, old",/a\n1,"/b" \n' ' old"\n"/b"\n' -d , -f 2 --plain-split
    has_keys 't1  200\n' '200\n' -d ' ' -f 3 --plain-split
}

test_several_fields_make_one_key() {
    keeps 'GET\t/a\nPOST\t/a\n' -f 1 -f 2
    has_keys 'url,method\n/a ,"GET"\n' 'GET\t/a\n' -f method,url
    has_keys 'a\tb,c\na,b\tc\na\\tb,c\n"a\nb",c\n' 'a\\tb\tc\na\tb\\tc\na\\\\tb\tc\na\\nb\tc\n' -d , -f 1,2
    dedups 'a,b\na,\na,\n,b\n,b\na\na\na,b\n' 'a,b\na,\na,\n,b\n,b\na\na\n' -d , -f 1,2
    has err 'line 2 has no key: field 2 is missing or empty'
}

stores_each_run_has_its_own_header() {
    dedups 'url,n\n/a,1\n' 'url,n\n/a,1\n' -f url "$F"
    dedups 'n,URL\n2,/a\n3,/b\n' 'n,URL\n3,/b\n' -f url "$F"
    dedups 'url,n\n/a,1\n' 'url,n\n' -f url "$F"
    exits 1 bloom-check "$F" <<<$'url\nURL'
}

test_each_file_has_its_own_header_even_through_cat() {
    printf 'url,n\n/a,1\n' >a
    printf 'N,URL\n2,/a\n3,/b\n' >b
    printf '\xef\xbb\xbfx;y;url\n4;5;/b\n6;7;/c\n' >c
    expected=$'url,n\n/a,1\nN,URL\n3,/b\nurl,n\nx;y;url\n6;7;/c'
    equal "$(bloom-dedup -f url - a b a c)" "$expected"
    equal "$(cat a b a c | bloom-dedup -f url)" "$expected"
}

test_titles_and_empty_rows_may_stand_above_the_header() {
    dedups 'Links\n\nId;URL\n1;/a\n2;/a\n' 'Links\nId;URL\n1;/a\n' -f url
    for title in 'Links, March\n' 'URL\n' '"Open\n' '[draft]\n' 'sep=,\n' 'Links,\n,\n' 'By,me\nOn,Monday\n,\n'; do
        dedups "${title}id,url\n1,/a\n2,/a\n" "${title}id,url\n1,/a\n" -f url
        equal "$(cat err)" ''
    done
}

test_output_with_a_title_as_wide_as_the_header_can_be_read_again() {
    keeps 'Report,2026,all\n\nid,url,n\n1,/a,2\n' -f url
    equal "$(bloom-dedup -f url <out)" "$(<out)"
}

test_a_header_that_comes_again_may_be_quoted_differently() {
    keeps 'id,url\n1,/a\n"URL","Id"\n/b,7\n/c,7\nid,url\r\n7,/d\n7,/e\n' -f url
}

test_the_first_URL_of_a_single_column_is_no_header() {
    has_keys 'url\nhttp://a/?fields=id,url\n/b\n' 'http://a/?fields=id,url\n/b\n' -f url
}

test_the_header_shows_the_separator() {
    for separator in ',' ';' '\t' '|'; do
        has_keys "id$separator Url ${separator}x\n1$separator/a$separator,;|\n" '/a\n' -f URL
    done
    has_keys 'url\n/m?at=1,2;3\n"/a,b"\n' '/m?at=1,2;3\n/a,b\n' -f url
    has_keys 'id:url\n1:/a,b\n' '/a,b\n' -f url -d :
    has_keys 'url, id\n/a, 1\n' '1\t/a\n' -f id,url
}

test_names_may_be_unusual() {
    has_keys '"Name, full",2024,"two\nlines"\na,b,c\n' 'a\tb\n' -f 'name\, full,\2024'
    has_keys 'n,\xd0\x90\xd0\x94\xd0\xa0\n1,/a\n' '/a\n' -f $'\xd0\xb0\xd0\xb4\xd1\x80'
    has_keys 'URL,url,Url\n/a,/b,/c\n' '/b\n' -f url
    refuses "columns 1 and 3 are both called 'url'" bloom-dedup -f url <<<$'url,n,url\n/a,1,/b'
}

test_a_name_that_is_not_found_is_an_error_that_lists_the_names() {
    { printf 'Links\n\nid;"link";size\n' && seq -f '%g;https://example.org/a,b,c,d;1' 5000; } >table
    refuses "table: no header has the column 'url'; line 3 has 'id', 'link', 'size'$" \
        bloom-dedup -f id,url "$F" table
    equal "$(cat out)" ''
    refuses "line 1 has 'y'" bloom-dedup -f url < <(yes)
}

test_a_cell_that_happens_to_hold_the_name_is_no_header() {
    refuses "line 1 has 'id', 'kind', 'value'" bloom-dedup -f url <<<$'id,kind,value\n1,url,/a\n2,url,/b'
    has_keys 'word,type\ntype,noun\nrun,verb\n' 'noun\nverb\n' -f type
}

test_header_says_the_same_for_numbered_fields() {
    for _ in 1 2; do
        printf 'Links\nid\turl\n1\t/a\n' | bloom-dedup --header -f 2 "$F" >out
    done
    equal "$(cat out)" $'Links\nid\turl'
    has_keys 'Links,\n\nurl,id\n/a,1\n' '/a\n' --header -d , -f 1
    has_keys 'my list\n/a,b\n' '/a,b\n' --header
}

test_bloom_check_prints_the_header_but_does_not_count_it() {
    echo /a | bloom-add "$F"
    printf 'id,url\n1,/a\n2,/b\n' >table
    equal "$(bloom-check -f url "$F" table)" $'id,url\n1,/a'
    equal "$(bloom-check -v -f url "$F" table)" $'id,url\n2,/b'
    equal "$(bloom-check -c -f url "$F" table)" 1
    exits 1 bloom-check -f url "$F" <<<$'id,url\n2,/b'
    equal "$(bloom-dedup --repeats -f url "$F" table)" $'id,url\n1,/a'
}

test_a_table_may_be_saved_with_CR_or_in_UTF16() {
    has_keys 'url,text\r/a,"one\ntwo"\r/b,x\r' '/a\n/b\n' -f url
    printf '\xef\xbb\xbfid\turl\r\n1\t/a\r\n' | iconv -f UTF-8 -t UTF-16LE | bloom-add -f url "$F"
    echo /a | bloom-check -q "$F"
}

test_a_bad_list_of_fields_is_refused() {
    refuses "'a,,b' is not a whole number" bloom-dedup -f a,,b
    refuses 'more than 16 fields' bloom-dedup -f "$(seq -s , 17)"
    refuses 'more than 255 bytes' bloom-dedup -f "$(filler 256)"
}

run_tests
