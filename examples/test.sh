#!/bin/bash
# The examples do what their comments say.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../tests/support/lib.sh"
PATH=$EVB_BUILDDIR/examples:$PATH

pages() {
    keys "$1" "$2" | xargs -n 100
}

test_the_frontier_enqueues_each_URL_once_in_order() {
    mkdir crawl
    echo a b a c | frontier crawl push
    equal "$(frontier crawl pop 2 | xargs)" 'a b'
    printf 'b d\nc a e' | frontier crawl push
    exits 1 bash -c 'frontier crawl pop 9 >/dev/full'
    equal "$(frontier crawl pop 9 | xargs)" 'c d e'
    equal "$(frontier crawl pop 9)" ''
}

# A URL that was marked and not enqueued would be missing, and one the other way round repeated.
test_the_frontier_loses_and_repeats_nothing_when_a_commit_fails() {
    mkdir crawl
    pages 1 100 | frontier crawl push
    pages 1 5000 >links
    (
        trap '' XFSZ
        ulimit -f $(($(stat -c %s crawl/data.mdb) / 1024 + 64))
        exits 1 frontier crawl push <links
    )
    frontier crawl pop 9999 >fetched
    holds "$(wc -l <fetched) > 100 && $(wc -l <fetched) < 5000"
    frontier crawl push <links
    frontier crawl pop 9999 >>fetched
    keys 1 5000 | cmp - fetched
}

test_frontiers_that_push_at_once_share_the_URLs() {
    mkdir crawl
    pages 1 2000 >links
    frontier crawl push <links &
    frontier crawl push <links
    wait $!
    frontier crawl pop 9999 | cmp - <(keys 1 2000)
}

test_the_lookup_is_exact_and_says_how_many_it_saved() {
    keys 1 3000 >list
    keys 2901 22900 | exits 0 lookup list
    keys 2901 3000 | cmp - out
    has err '^saved [0-9]+ of 20000 lookups$'
    read -r _ saved _ <err
    holds "$saved >= 0.99 * 19900 && $saved <= 19900"
}

run_tests
