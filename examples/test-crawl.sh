#!/bin/bash
# crawl.sh reaches every page of a site once, whatever stops it, and reaches no other site.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../tests/support/lib.sh"
# shellcheck source=tests/support/pipes.sh
. "$(dirname "$0")/../tests/support/pipes.sh"
examples=$(realpath "$(dirname "$0")")
# No proxy and no .curlrc of the user's may send these requests elsewhere.
export PATH=$examples:$PATH no_proxy='*' CURL_HOME=.

# serve FOLDER: sets $url. The server logs its port, and then each request, in FOLDER.log.
serve() {
    mkdir "$1"
    : >"$1.log"
    python3 "$examples/loopback_site.py" "$1" >>"$1.log" 2>/dev/null &
    eventually has_lines "$1.log" 1
    url=http://127.0.0.1:$(head -n 1 "$1.log")
}

requests() {
    tail -n +2 "$1.log" | sort | xargs
}

# Only b.html leads to the folder "deep", and only its redirect leads to the pages within.
make_site() {
    : >.curlrc
    serve site
    mkdir site/deep
    echo '<a href="a.html">A</a> <a href="b.html">B</a> <a href="c.html">C</a>' >site/index.html
    echo '<a href="/">a cycle</a> <a href="a.html">itself</a>' >site/a.html
    echo '<a href="deep">a redirect</a>' >site/b.html
    echo 'no links' >site/c.html
    echo '<a href="../a.html">up</a> <a href="end.html">beside</a>' >site/deep/index.html
    echo 'the end' >site/deep/end.html
}

all_pages_are_saved() {
    equal "$(cat crawl/pages/* | sort)" "$(cat site/*.html site/deep/*.html | sort)"
    equal "$(cut -d ' ' -f 1 crawl/index | sort -u)" "$(cd crawl && printf '%s\n' pages/*)"
}

test_each_page_is_fetched_once_however_its_links_are_spelled() {
    make_site
    cat >>site/a.html <<END
<A class="x"
   HREF='c.html#top'> <a href=./deep/../c.html> <a href="${url^^}/%63.html?utm_source=a">
<a href="#top"> <a href="$url"> <a href="${url#http:}/d e.html"> <a href=" missing.html ">
<a data-href="no.html" href="/c.html?x=1&amp;y=2"> <a href="/c.html?y=2&x=1">
END
    echo '<a href="?page=2">' >'site/d e.html'
    exits 0 crawl.sh "$url" crawl
    local expected='/ /a.html /b.html /c.html /c.html?x=1&y=2 /d%20e.html /d%20e.html?page=2'
    expected+=' /deep /deep/ /deep/end.html /missing.html'
    equal "$(requests site)" "$expected"
    equal "$(cat "crawl/$(grep /end.html crawl/index | cut -d ' ' -f 1)")" 'the end'

    exits 0 crawl.sh "$url" crawl
    equal "$(requests site)" "$expected"
}

test_a_redirect_to_another_spelling_of_the_same_URL_is_followed() {
    make_site
    exits 0 crawl.sh "$url/?utm_source=moved" crawl
    all_pages_are_saved
}

test_the_crawl_stays_on_its_site() {
    serve other
    local other=$url
    make_site
    echo secret >private
    printf '<a href="%s">\n' "$other/" "${other#http:}/" "$url@${other#http://}/" "file://$PWD/private" \
        >>site/c.html
    exits 0 crawl.sh "$url" crawl
    equal "$(requests other)" ''
    all_pages_are_saved
}

test_a_page_that_fails_is_reported_and_fetched_by_the_next_run() {
    make_site
    touch site/b.html.fails
    exits 1 crawl.sh "$url" crawl
    equal "$(cat err)" "failed: $url/b.html"
    equal "$(wc -l <crawl/index)" 3

    rm site/b.html.fails
    exits 0 crawl.sh "$url" crawl
    all_pages_are_saved
    equal "$(grep -c /a.html site.log)" 1
}

test_a_killed_crawl_resumes_and_loses_no_page() {
    make_site
    touch site/b.html.hangs
    start_pipeline "crawl.sh $url crawl"
    eventually grep -q /b.html site.log
    F=crawl/fetched.bloom eventually marked "$url/a.html"
    kill -KILL -- "-$pid"
    pipeline_ends

    rm site/b.html.hangs
    exits 0 crawl.sh "$url" crawl
    all_pages_are_saved
    equal "$(requests site)" '/ /a.html /b.html /b.html /c.html /deep /deep/ /deep/end.html'
}

test_a_crawl_that_finds_no_page_fails() {
    make_site
    exits 1 crawl.sh "$url/missing.html" crawl
    has err '^no page at '
}

test_a_start_that_is_no_web_address_is_refused() {
    exits 2 crawl.sh page.html crawl
    has err '^usage: '
}

run_tests
