#!/bin/bash
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

stores_drop_deletes_only_the_named_filters() {
    for name in a b ab; do feed "$(filter $name)" 1 50 -n 100; done
    exits 0 bloom-drop "$(filter a)" "$(filter b)"
    exits 2 bloom-stats "$(filter a)"
    exits 2 bloom-stats "$(filter b)"
    equal "$(hits "$(filter ab)" 1 50)" 50
}

stores_a_dropped_name_starts_empty() {
    feed "$F" 1 50 -n 100
    bloom-drop "$F"
    feed "$F" 51 60 -n 20
    equal "$(hits "$F" 1 60)" 10
}

stores_a_missing_filter_does_not_stop_the_rest() {
    feed "$F" 1 50 -n 100
    refuses missing bloom-drop "$(filter missing)" "$F"
    exits 2 bloom-stats "$F"
}

test_other_files_are_left_alone() {
    keys 1 1000 >list.txt
    refuses list.txt bloom-drop list.txt
    keys 1 1000 | cmp - list.txt
    refuses 'name the FILTER' bloom-drop
}

run_tests
