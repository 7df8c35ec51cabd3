#!/bin/bash
# What can happen to an LMDB environment's files while a tool writes to it.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

# Adds a to FILTER, runs the command, and adds b through the same bloom-add.
add_around() {
    local filter=$1
    shift
    {
        echo a
        eventually bloom-check -q "$filter" a.txt
        "$@"
        echo b
    } | bloom-add "$filter"
}

keeps_both_writers_keys() {
    echo a >a.txt
    echo c >c.txt
    add_around "$1" bloom-add "$2" c.txt
    equal "$(printf '%s\n' a b c | bloom-check -c "$1")" 3
}

test_the_data_file_names_its_folder() {
    bloom-create -n 100 'lmdb:env#seen'
    keeps_both_writers_keys 'lmdb:env#seen' 'lmdb:env/data.mdb#seen'
}

test_a_link_names_its_single_file() {
    bloom-create -n 100 'lmdb:env#seen'
    mv env/data.mdb single
    ln -s single link
    keeps_both_writers_keys 'lmdb:single#seen' 'lmdb:link#seen'
}

replace_data_file() {
    cp env/data.mdb copy
    mv copy env/data.mdb
}

test_a_writer_stops_when_the_data_file_is_replaced() {
    echo a >a.txt
    bloom-create -n 100 'lmdb:env#seen'
    exits 2 add_around 'lmdb:env#seen' replace_data_file
    has err 'replaced while open'
}

read_without_the_lock_file() {
    chmod a-w env/lock.mdb
    refuses 'in use.*lock file' unprivileged bloom-stats 'lmdb:env#seen'
}

test_a_reader_that_writers_cannot_see_is_refused_until_they_end() {
    echo a >a.txt
    bloom-create -n 100 'lmdb:env#seen'
    add_around 'lmdb:env#seen' read_without_the_lock_file
    equal "$(printf 'a\nb\n' | unprivileged bloom-check -c 'lmdb:env#seen')" 2
}

test_a_reader_that_cannot_look_for_writers_is_refused() {
    bloom-create -n 100 'lmdb:env#seen'
    chmod 0 env/lock.mdb
    refuses 'lock file.*Permission denied' unprivileged bloom-stats 'lmdb:env#seen'
}

# Its magic number is 8 bytes further on.
test_an_environment_of_lmdb_1_0_is_refused_with_a_way_out() {
    mkdir newer
    printf '%24s\xde\xc0\xef\xbe' '' >newer/data.mdb
    refuses 'LMDB 1.0.*an environment of its own$' bloom-stats 'lmdb:newer#seen'
}

# As process 1 of a PID namespace of its own.
contained() {
    unshare --map-root-user --pid --fork "$@"
}

test_a_second_container_with_the_same_process_id_is_told_why_not() {
    contained true || skip 'needs PID namespaces'
    echo a >a.txt
    bloom-create -n 100 'lmdb:env#seen'
    {
        echo a
        eventually bloom-check -q 'lmdb:env#seen' a.txt
        refuses 'container.*same process ID \(1\)' contained bloom-add 'lmdb:env#seen' a.txt
        touch refused
        echo b
    } | contained bloom-add 'lmdb:env#seen'
    test -e refused
    equal "$(printf 'a\nb\n' | contained bloom-check -c 'lmdb:env#seen')" 2
}

run_tests
