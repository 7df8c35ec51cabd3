#!/bin/bash
# Any number of threads gives the output, messages and status of one thread.
# shellcheck source=tests/tools/records.bash
. "$(dirname "$0")/records.bash"

# agrees STATUS ARGUMENT...: leaves what one thread printed in `out` and `err`.
agrees() {
    local threads
    for threads in 64 5 2 1; do
        exits "$1" bloom-dedup --summary --threads $threads "${@:2}"
        cat out err | cksum
    done >sums
    equal "$(uniq sums | wc -l)" 1
}

# rows FIRST LAST FORMAT: the format gets the row's number, a number that repeats from row 20001 on,
# and 100 bytes of filler. So 30,000 rows make a dozen blocks.
rows() {
    seq "$1" "$2" | awk -v format="$3" '{ printf format, $1, ($1 - 1) % 20000, sprintf("%100s", "x") }'
}

test_lists_and_numbered_fields() {
    rows 1 30000 '%d\t/%d\t%s\n' >list
    agrees 0 - list list
    cmp out list
    agrees 0 -f 2 - list
    head -n 20000 list | cmp - out
    tr '\n' '\r' <list >mac
    bloom-dedup --threads 5 -f 2 <mac | cmp - out
}

test_workers_look_keys_up_in_a_stored_filter_while_it_changes() {
    seq 1 2 400000 | bloom-dedup --no-sync "$F" >/dev/null
    seq 400000 | bloom-dedup --no-sync --threads 5 "$F" | cmp - <(seq 2 2 400000)
}

test_the_first_record_without_a_key_is_named() {
    local json='{"n":%d,"url":"\\/%d","x":"%s"}\n'
    { rows 1 25000 "$json" && echo '{"n":' && rows 25001 30000 "$json" && echo '{}'; } >items
    agrees 0 -f url - items
    has err 'items: line 25001 has no key: it is not valid JSON'
    has err '30002 records read, 20000 passed, 10000 held back, 2 without a key'
}

# A thread that starts within a cell finds rows there that are none, and even a header's names.
test_cells_with_line_breaks_cross_the_ends_of_blocks() {
    local row
    for row in '%d,/%d,"\nurl,n,text\n1,/0,%s\n"\n' '%d,/%d,"\n"\n0,/0,%s\n'; do
        { echo n,url,text && rows 1 30000 "$row"; } >table
        agrees 0 -f url - table
        has err ' 20000 passed, .* 0 without a key'
    done
}

test_a_quote_that_stays_open_for_several_blocks() {
    { echo n,url,text && rows 1 9000 '%d,/%d,%s\n' && echo '0,/,"open' && rows 9001 30000 '%d,/%d,%s\n'; } >table
    agrees 0 -f url - table
    has err 'line 9002 has no key: a quote is not closed'
    has err '30001 records read, 20000 passed'
}

test_a_new_header_applies_to_the_blocks_after_it() {
    { echo '#Fields: n uri x' && rows 1 15000 '%d /%d %s\n'; } >log
    { echo '#Fields: n x uri' && rows 15001 30000 '%d - /%d %s\n'; } >>log
    agrees 0 -f uri - log
    has err '30000 records read, 20000 passed'
}

test_an_error_comes_after_all_the_records_before_it_and_no_others() {
    { echo n,url,x && rows 1 19000 '%d,/%d,%s\n'; } >start
    rows 19001 30000 '%d,/%d,%s\n' >rest
    for row in url,n,x '\xef\xbb\xbfurl,x' '\xef\xbb\xbf0,/,x\nn,url,x'; do
        { cat start && printf '%b\n' "$row" && cat rest; } >joined
        agrees 2 -f url - joined start
        has err 'joined: .*line 19002'
        cmp out start
    done
}

test_files_of_all_kinds_keep_their_order() {
    local file=0 program threads
    for program in gzip cat 'gzip -1' zstd gzip 'bzip2 -1' 'xz -0' gzip; do
        rows $((file * 4000 + 1)) $((file * 4000 + 4000)) '{"n":%d,"url":"/%d","x":"%s"}\n' |
            tee -a whole | $program >part$((file + 1))
        file=$((file + 1))
    done
    : >empty
    agrees 0 -f url - part{1..4} empty part{5..8}
    head -n 20000 whole | cmp - out
    for threads in 1 5; do
        bloom-dedup --threads $threads -f url - part1 <(cat part2) part3 - part{5..8} <part4 | cmp - out
    done
    truncate -s -4 part3
    agrees 2 -f url - part{1..8}
    has err 'part3: the gzip data is truncated'
    head -n 12000 whole | cmp - out
}

test_a_file_is_not_read_before_a_pipe_in_front_of_it_has_ended() {
    echo a >first
    : >later
    equal "$({ echo b && sleep 0.2 && echo c >later; } | bloom-dedup --threads 5 - first - later | xargs)" 'a b c'
}

threads_of() {
    awk '/^Threads:/ { print $2 }' "/proc/$1/status"
}

test_a_trickle_starts_one_thread_and_is_not_held_back() {
    mkfifo pipe
    bloom-dedup --threads 64 - pipe >out &
    exec 3<>pipe
    for line in a b c; do
        echo $line | gzip >&3
        eventually grep -q $line out
    done
    [[ ${TSAN_OPTIONS:-} ]] || equal "$(threads_of $!)" 2 # ThreadSanitizer starts one of its own
}

# threads_for_a_list COMMAND...: how many there are once the first line has been printed.
threads_for_a_list() {
    seq 100000 >list
    exec 3< <(exec "$@" - list)
    read -ru 3
    threads_of $!
    exec 3<&-
}

# Stands in for the kernel's files, for either version of cgroups.
count_threads_under_quotas() {
    local quota
    mount -t tmpfs none /sys/fs/cgroup
    mkdir /sys/fs/cgroup/cpu
    echo 100000 >/sys/fs/cgroup/cpu/cpu.cfs_period_us
    for quota in 50000:1 150000:2 max:2; do
        echo "${quota%:*} 100000" >/sys/fs/cgroup/cpu.max
        echo "${quota/max/-1}" | cut -d : -f 1 >/sys/fs/cgroup/cpu/cpu.cfs_quota_us
        equal "$(threads_for_a_list bloom-dedup)" "${quota#*:}"
    done
}

test_the_input_the_option_the_affinity_and_the_quota_limit_the_threads() {
    equal "$(threads_for_a_list bloom-dedup --threads 1)" 1
    equal "$(threads_for_a_list bloom-dedup --threads 64)" 2
    refuses "threads: '0'" bloom-dedup --threads 0
    (($(nproc) > 1)) || skip 'one processor'
    equal "$(threads_for_a_list taskset -c "$(taskset -pc $$ | grep -o '[0-9]*$')" bloom-dedup)" 1
    grep -Eq '^0::|[:,]cpu[:,]' /proc/self/cgroup || skip 'no cgroups here'
    with_mounts count_threads_under_quotas
}

test_64_threads_share_one_budget_of_memory() {
    (ulimit -d 500000 && bloom-dedup --version) >/dev/null 2>&1 || skip 'built with a sanitizer'
    yes | head -c 4000000 | gzip -1 >short.gz
    rows 1 30000 '%d,/%d,%s\n' | gzip -1 >long.gz
    xz --lzma2=preset=0,dict=48MiB <<<z >large.xz
    ulimit -d 131072
    # shellcheck disable=SC2046 # many names
    bloom-add --threads 64 -f 1 -d , "$F" $(yes long.gz short.gz long.gz | head -n 12) large.xz{,,}
    equal "$(health "$F" .keys)" 30002
}

test_long_lines_are_not_read_beyond_the_budget() {
    (ulimit -d 500000 && bloom-dedup --version) >/dev/null 2>&1 || skip 'built with a sanitizer'
    rows 1 90000 '%d,/%d,%s\n' >list # enough to start several threads
    head -c 40000000 /dev/zero | gzip -1 >long.gz
    ulimit -d 131072
    bloom-add --no-sync --threads 64 "$F" list long.gz{,,,,,,,}
    equal "$(health "$F" .keys)" 90001
}

test_only_a_pipe_needs_a_second_thread() {
    local alone=(prlimit --nproc=1)
    ((EUID != 0)) || alone=(setpriv --ruid 65534 --bounding-set -all "${alone[@]}") # root has no limit
    seq 100000 >list
    chmod a+rx . list
    "${alone[@]}" bloom-dedup --version >/dev/null 2>&1 || skip 'cannot run without other threads'
    "${alone[@]}" bloom-dedup --threads 5 - list | cmp - list
    exits 2 "${alone[@]}" bloom-dedup < <(echo a)
    has err 'cannot start the reading thread'
}

run_tests
