#!/bin/bash
# What bloom-dedup leaves marked when its consumer is slow, leaves early or is killed.
# shellcheck source=tests/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
# shellcheck source=tests/support/pipes.sh
. "$(dirname "$0")/../support/pipes.sh"

# Prints each line after 10 ms of work. Like most programs, it reads all that the pipe holds.
slow_consumer() {
    local lines line
    while lines=$(dd bs=1M count=1 status=none) && [[ $lines ]]; do
        for line in $lines; do sleep 0.01 && echo "$line"; done
    done
}

never_reads() {
    sleep 0.1
}

stores_a_consumer_that_never_reads_leaves_nothing_marked() {
    keys 1 500 >list
    env --default-signal bloom-dedup "$F" list | never_reads
    equal "${PIPESTATUS[0]} $(count_marked)" '141 0'
    head -1 list | env --ignore-signal=PIPE bloom-dedup "$F" 2>err | never_reads
    equal "${PIPESTATUS[1]} $(count_marked)" '2 0'
    equal "$(cat err)" 'bloom-dedup: standard output: Broken pipe'
}

stores_head_gets_the_next_lines_in_each_run() {
    keys 1 5000 >list
    for line in 1 2 3; do
        equal "$(env --default-signal bloom-dedup "$F" list | head -1)" "$(keys $line $line)"
    done
    equal "$(env --default-signal bloom-dedup "$F" list | head -5)" "$(keys 4 8)"
    holds "$(count_marked) <= 3 + 10"
}

# The consumer is fast for long enough to earn a large window, and leaves in the middle of a line.
stores_exactly_the_lines_that_were_read_to_their_ends_stay_marked() {
    awk 'BEGIN { print "n\turl"; for (i = 0; i < 200000; i++) print i "\t" (i % 7 ? int(i / 2) : "") }' >list
    start bloom-dedup -f url "$F" list 2>/dev/null
    dd bs=500003 count=1 iflag=fullblock status=none <&4 >printed
    exec 4<&-
    ends_with 141
    head -n "$(wc -l <printed)" printed >whole
    bloom-dedup -f url "$F" list 2>/dev/null | tail -n +2 >rest
    cat whole rest | awk '$2 != ""' | cmp - <(awk '$2 != "" && !seen[$2]++' list)
}

stores_a_signal_marks_exactly_what_was_read() {
    keys 1 20000 >list
    for signal in INT TERM HUP; do
        F=$(filter $signal)
        start bloom-dedup "$F" list
        take 1000 >printed
        eventually unread
        kill -$signal "$pid"
        ends_with $((128 + $(kill -l $signal)))
        bloom-check "$F" list | cmp - printed
    done
}

test_a_consumer_that_goes_is_noticed_while_the_input_is_idle() {
    start bloom-dedup "$F"
    answers a a
    echo b >&3
    eventually unread
    exec 4<&-
    ends_with 141
    equal "$(bloom-check "$F" <<<$'a\nb')" a
}

test_an_unread_repeat_leaves_its_key_marked() {
    bloom-add "$F" <<<a
    env --default-signal bloom-dedup --repeats "$F" <<<$'b\na' | never_reads
    equal "${PIPESTATUS[0]} $(bloom-check -c "$F" <<<$'a\nb')" '141 2'
}

test_a_line_too_long_for_any_pipe_is_not_marked_until_its_end_is_read() {
    printf '%03000000d\n' 1 >list
    start bloom-dedup "$F" list
    dd bs=3000000 count=1 iflag=fullblock status=none <&4 >/dev/null
    eventually unread
    exec 4<&-
    ends_with 141
    equal "$(count_marked)" 0
}

stores_killing_the_pipeline_loses_at_most_five_lines() {
    keys 1 5000 >list
    export -f slow_consumer
    for signal in TERM KILL; do
        F=$(filter $signal)
        : >finished
        start_pipeline "bloom-dedup '$F' list | slow_consumer >finished"
        eventually has_lines finished 30
        kill -$signal -- "-$pid"
        pipeline_ends
        holds "$(bloom-check "$F" list | grep -cvxFf finished) <= 5"
    done
}

test_two_writers_print_each_long_line_once() {
    for line in {1..4}; do printf '%01048575d\n' "$line"; done >list
    for line in {1..100}; do printf '%020000d\n' "$line"; done >>list
    for writer in 1 2; do
        bloom-dedup "$F" list |
            while [[ $(dd bs=100k count=1 status=none | tee -a "printed$writer" | wc -c) != 0 ]]; do
                sleep 0.01
            done &
    done
    wait
    sort printed? | cmp - <(sort list)
}

test_a_consumer_that_pauses_between_reads_gets_more_than_a_line_a_read() {
    keys 1 600 >list
    bloom-dedup "$F" list |
        while lines=$(dd bs=1M count=1 status=none) && [[ $lines ]]; do
            echo "$lines" && echo >>reads && sleep 0.04
        done | cmp - list
    holds "$(wc -l <reads) < 300"
}

test_the_last_line_must_be_read_for_success() {
    start bloom-dedup "$F"
    answers a a
    echo b >&3
    exec 3>&-
    eventually unread
    kill -0 "$pid"
    equal "$(take 1)" b
    ends_with 0
}

test_without_pacing_or_a_stored_filter_a_parent_can_wait_before_it_reads() {
    keys 1 500 >list
    for arguments in "--no-pace $F" -; do
        # shellcheck disable=SC2086 # an option and an operand
        start timeout 60 bloom-dedup $arguments list
        ends_with 0
        cmp - list <&4
    done
}

# on_socket TYPE BYTES COMMAND...: runs it with a socket pair for its output, as Node does. Copies so
# many bytes from the other end, closes that end a little later, and exits as the command did.
on_socket() {
    # shellcheck disable=SC2016 # Perl's variables
    perl -MSocket -e '
        my ($type, $left) = splice @ARGV, 0, 2;
        socketpair my $near, my $far, AF_UNIX, Socket->can($type)->(), 0 or die;
        unless (fork) { open STDOUT, ">&", $near; exec "env", "--default-signal", @ARGV }
        close $near;
        while ($left && sysread $far, my $text, $left) { print $text; $left -= length $text }
        select undef, undef, undef, 0.1;
        close $far;
        wait;
        exit($? & 127 ? 128 + ($? & 127) : $? >> 8)' "$@"
}

test_a_line_is_marked_only_once_it_is_read_from_a_socket() {
    keys 1 50000 >list
    exits 141 on_socket SOCK_STREAM 0 bloom-dedup "$F" list
    equal "$(count_marked)" 0
    exits 141 on_socket SOCK_STREAM "$(keys 1 1 | wc -c)" bloom-dedup "$F" list
    equal "$(bloom-check "$F" list)" "$(keys 1 1)"

    exits 141 on_socket SOCK_STREAM 500003 bloom-dedup "$F" list
    local count
    count=$(count_marked)
    holds "$count > 1 && $count <= 1 + $(wc -l <out)"
    exits 0 on_socket SOCK_STREAM 5000000 bloom-dedup "$F" list
    cmp out <(keys $((count + 1)) 50000)
    equal "$(count_marked)" 50000
}

test_a_socket_that_cannot_tell_what_was_read_needs_an_option() {
    refuses 'datagram socket.*--no-pace' on_socket SOCK_DGRAM 0 bloom-dedup "$F" <<<a
    test ! -e "$F"
    for option in --ack --no-pace; do
        equal "$(on_socket SOCK_DGRAM 2 bloom-dedup $option "$F" <<<a)" a
    done
}

run_tests
