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

test_under_a_header_every_separator_has_the_same_quoting() {
    for s in ',' ';' '\t' '|' : ' '; do
        local table="url${s}text\n/a$s\"one\nMore\nend\"\n\"/b\"$s\"two\nMore\nend\"\n"
        has_keys "$table" '/a\n/b\n' -f url -d "$s"
        has_keys "$table" '/a\n/b\n' -f 1 --header -d "$s"
        keeps "$table" --header -d "$s"
        [[ $s == [:\ ] ]] || { keeps "$table" -f url && keeps "$table" --header; }
    done
    has_keys '"x\t"/a"\n' '"/a"\n' -f 2
}

test_lines_that_quotes_join_are_passed_if_each_may_be_a_whole_row() {
    local table
    for s in '\t' '|'; do
        table="url${s}title\n/a${s}x\n/a$s\"Heroes\n/b${s}y\n\n/c${s}12\"\n"
        dedups "$table/a${s}z\n" "$table" -f url
        has err 'line 3 has no key: its quotes may join cells or rows by chance.*--plain-split'
        has_keys "$table" '/a\n/a\n/b\n/c\n' -f url --plain-split
    done
    keeps 'url,text\n/a,"one\ntwo, three"\n' -f url
}

test_rows_of_uneven_width_are_not_lost_between_stray_quotes() {
    local rows table
    for rows in '/a\t"Heroes\n/b\ty\t2\n/c\t12"\t3\n' '/a\t"Heroes\n/b\n/c\t12"\n' \
        '/a\tx\t"Heroes\n/b\n/c"\ty\n'; do
        table="url\ttitle\tn\n/a\tx\t1\n$rows/d\tz\n$rows"
        dedups "$table" "$table" -f url
        has err 'line 3 has no key: .*--plain-split'
    done
}

test_a_row_that_could_be_chance_does_not_end_the_doubt_about_quotes() {
    local table
    for table in 'url\ttitle\n/a\tx\n/a\t"Heroes\n/b\t""\n/c\t12"\n' \
        'url\ttitle\n/a\t"roses\nviolets"\n/a\t"Heroes\n/b\ty\n/c\t12"\n' \
        'a\tb\turl\tn\nx\ty\t/0\t5\n"x\t12"\t/1\t5\n"y\t7"\t/2\t5\n'; do
        dedups "$table" "$table" -f url
        has err 'has no key: .*--plain-split'
    done
}

test_a_joined_file_is_in_doubt_again() {
    local first='url\ttitle\n/a\t"say ""hi"""\n' rows='/a\t"Heroes\n/b\ty\n/c\t12"\n'
    dedups "${first}url\ttitle\n$rows" "$first$rows" -f url
}

# As Python's csv module writes them.
test_quotes_between_tabs_are_otherwise_as_between_commas() {
    has_keys 'url\ttext\n/a\t"one\ntwo"\n/b\t"one\ttwo"\n' '/a\n/b\n' -f url
    has_keys '"url"\t"text"\n"/a"\t"one\n\ttwo"\n' '/a\n' -f url
    has_keys 'url\ttext\tn\n/a\t"one\ntwo"\t1\n/b\t"x\ty"\t"one\ntwo"\n/c\t"short"\n' '/a\n/b\n/c\n' -f url
    has_keys 'url\ttext\r\n/a\t"x\ty"\r\n/b\t"one\n""two""\nend"\r\n' '/a\n/b\n' -f url
    has_keys 'url\ttext\n/a\t"say ""hi"""\n/b\t"one\n\ttwo"\n' '/a\n/b\n' -f url
}

test_raw_gives_an_empty_row_a_key_as_it_does_an_empty_line() {
    dedups 'url\n\n/a\n\n' 'url\n\n/a\n' --raw --header
}

test_the_name_of_a_file_makes_it_a_table_whose_rows_are_keys() {
    printf 'url,text\n/a,"one\nMore"\n/b,"two\nMore"\n' >once
    for name in 'x.csv:,' 'X.CSV:,' semicolons.csv:\; 'x.tsv:\t'; do
        tr , "${name#*:}" <once >expected
        cat expected expected >"${name%:*}"
        bloom-dedup - "${name%:*}" | cmp - expected
    done
    gzip -k x.csv
    bloom-dedup - x.csv.gz | cmp - once
    bloom-dedup -d , <x.csv | cmp - once
    bloom-dedup --raw - x.csv | cmp - <(awk '!seen[$0]++' x.csv)
}

test_a_row_on_one_line_has_the_key_of_that_line() {
    printf 'url,n\n"/a", 1 \r\n"/b"x,2\n/c,"open\n,\n' | tee list >x.csv
    bloom-add "$F" list
    equal "$(bloom-check -c "$F" x.csv)" 5
}

test_numbered_fields_of_a_csv_file_have_commas_and_no_header() {
    printf 'url,n\n/a,1\n/a,2\n' >x.csv
    printf '/a\t3\nurl\t4\n/b\t5\n' >y.tsv
    equal "$(bloom-dedup -f 1 - x.csv y.tsv)" $'url,n\n/a,1\n/b\t5'
    equal "$(bloom-dedup -f 1 -d ';' - x.csv)" "$(<x.csv)"
}

test_numbered_fields_need_d_if_the_separator_is_in_doubt() {
    for table in 'price;url\n1,5;/a\n' '\n1,5;/a\n' '"/a";"x"\n'; do
        printf %b "$table" >x.csv
        refuses "line . may or may not have ';' between its cells; give -d" bloom-dedup -f 1 - x.csv
        bloom-dedup -f 1 -d ';' - x.csv | cmp - <(grep . x.csv)
    done
    printf 'url;price, EUR\n/a;1,5\n/b;2,5\n' >x.csv
    refuses "line 1 .* ';'" bloom-dedup --header -f 2 - x.csv
    printf 'title\nHome | A\nHome | B\nHome | C\n' >x.csv
    refuses "line 2 .* '|'" bloom-dedup --header -f 1 - x.csv
    bloom-dedup --header -f 1 -d , - x.csv | cmp - x.csv
    refuses "line 1 .* ','" bloom-dedup --header -f 1 <<<$'url,n\n/a,1'
}

test_a_separator_within_a_cell_raises_no_doubt() {
    for table in 'url;n\n/a;1,5\n' 'url,a;b,n\n/a,1,2\n' 'sep=;\nurl;n\n/a;1\n' 'url\n/a\n'; do
        printf %b "$table" >x.csv
        equal "$(bloom-dedup --header -f 1 - x.csv)" "$(<x.csv)"
        equal "$(bloom-add --header -f 1 keys x.csv && bloom-check keys <<</a && rm keys)" /a
    done
    has_keys 'url\tsize, in bytes, rounded\n/a\t1\n' '/a\n' --header -f 1
    has_keys '/a,b\n' '/a,b\n' -f 1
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
}

test_a_key_of_several_fields_may_have_empty_ones() {
    dedups 'host,path,q\nh,/a,\nh,/a,\nh,/a\nh,,/a\n' 'host,path,q\nh,/a,\nh,,/a\n' -f host,path,q
    dedups 'a,\na,\n,a\n,a\n,\n,\n' 'a,\n,a\n,\n,\n' -d , -f 1,2
    has err 'line 5 has no key: field 1 is missing or empty'
    # Without a header, nothing else shows that a number is mistyped.
    exits 2 bloom-dedup -d , -f 1,3 <<<$'a,1\na,2'
}

stores_each_run_has_its_own_header() {
    dedups 'url,n\n/a,1\n' 'url,n\n/a,1\n' -f url "$F"
    dedups 'n,URL\n2,/a\n3,/b\n' 'n,URL\n3,/b\n' -f url "$F"
    dedups 'url,n\n/a,1\n' 'url,n\n' -f url "$F"
    exits 1 bloom-check "$F" <<<$'url\nURL'
}

test_the_header_is_printed_once() {
    printf 'Monday\nurl,n\n/a,1\n' >a
    printf '\xef\xbb\xbfTuesday\n"URL","n"\r\n/a,2\n/b,3\n' >b
    equal "$(bloom-dedup -f url - a b a)" $'Monday\nurl,n\n/a,1\n/b,3'
    equal "$(sed s/Tuesday// b | cat a - | bloom-dedup -f url)" $'Monday\nurl,n\n/a,1\n/b,3'
    dedups 'url,n\n/a,1\nurl,n\r\n/b,2\n' 'url,n\n/a,1\n/b,2\n' -f url
    dedups 'url,n\n/a,1\nurl,n\n/b,2\n' 'url,n\n/a,1\n/b,2\n' --header
}

test_a_line_between_a_byte_order_mark_and_a_header_is_refused() {
    for line in /b,2 '/b,' Tuesday; do
        printf 'url,n\n/a,1\n\xef\xbb\xbf%s\nurl,n\n/c,3\n' "$line" >joined
        refuses 'line 3 lies between a byte order mark and a header' bloom-dedup -f url - joined
        equal "$(cat out)" $'url,n\n/a,1'
    done
    has_keys '#Fields: uri n\n/a 1\n\xef\xbb\xbf#Software: x\n#Fields: uri n\n/b 1\n' '/a\n/b\n' -f uri
}

test_lines_above_the_header_of_a_later_file_are_not_lost_if_they_may_be_rows() {
    printf 'url,n\n/a,1\n' >a
    printf '/b,2\nurl,n\n/c,3\n' >b
    equal "$(bloom-dedup -f url - a b | xargs)" 'url,n /a,1 /b,2 /c,3'
    printf 'url\n/a\n' >a
    printf '/b\nurl\n/c\n' >b
    equal "$(bloom-dedup -f url - a b | xargs)" 'url /a /b /c'
}

test_files_may_have_other_columns_only_if_no_record_is_printed() {
    printf 'url,n\n/a,1\n' >first
    for other in 'n,url\n2,/b' 'url,n,x\n/b,2,3' 'url;n\n/b;2'; do
        printf '\xef\xbb\xbf%b\n' "$other" >second
        refuses 'second: line 1: the columns are not those of first' bloom-dedup -f url - first second
        cmp out first
        refuses 'line 3: the columns' bloom-dedup -f url < <(cat first second)
        has_keys "$(cat first second)" '/a\n/b\n' -f url
        equal "$(bloom-check -c -f url keys.bloom first second)" 2
    done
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

test_the_header_s_names_in_another_order_stop_the_input() {
    for row in to,from '"to", from' To,FROM; do
        refuses "line 3 has the header's names in another order" \
            bloom-dedup -f from <<<$'from,to\nann,x\n'"$row"$'\nbo,y\ncy,y'
        equal "$(cat out)" $'from,to\nann,x'
    done
}

test_every_other_row_is_data() {
    dedups 'word\nWord\nWord\n' 'word\nWord\n' -f word
    has_keys 'from,to\nFrom,To\nto,to\n"from",to\nx,from\n' 'From\nto\nfrom\nx\n' -f from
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

test_a_number_past_the_header_suggests_the_separator() {
    refuses "no header has 2 columns; line 1 has 'id,url'; to split at ',', give -d ','$" \
        bloom-dedup --header -f 2 <<<$'id,url\n1,/a'
    refuses "no header has 3 columns; line 1 has 'id,url'$" bloom-dedup --header -f 3 <<<$'id,url\n1,/a'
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
    # As sort leaves a table, here one with a column that is empty.
    refuses 'no row is a header' bloom-dedup -f url <<<$'http://a/,x,\nhttp://b/,y,\nurl,title,note'
    has_keys 'Site,http://a/,\nurl,title,note\n/a,x,\n' '/a\n' -f url
    has_keys 'word,type\ntype,noun\nrun,verb\n' 'noun\nverb\n' -f type
}

test_header_says_the_same_for_numbered_fields() {
    for _ in 1 2; do
        printf 'Links\nid\turl\n1\t/a\n' | bloom-dedup --header -f 2 "$F" >out
    done
    equal "$(cat out)" $'Links\nid\turl'
    has_keys 'Links,\n\nurl,id\n/a,1\n' '/a\n' --header -d , -f 1
    has_keys '# By me\n# On Monday\nurl\tid\n/a\t1\n' '/a\n' --header -f 1
    has_keys ',Links,\nid,url,n\n1,/a,2\n' '/a\n' --header -d , -f 2
    has_keys ',url\n0,/a\n' '/a\n' --header -d , -f 2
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
