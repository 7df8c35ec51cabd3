#!/bin/bash
# Runs the tests of threads that share a filter, a call or a tool's input under ThreadSanitizer.
# Run ./autogen.sh first.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")

mkdir -p "$root/build/threads"
cd "$root/build/threads"
"$root/configure" --quiet --enable-werror --enable-assertions --disable-shared \
    CFLAGS='-g1 -O1 -fsanitize=thread'
tests=(tests/storage/concurrency tests/filter/threads)
make -s -j"$(nproc)" "${tests[@]}" tools/bloom-dedup
export TSAN_OPTIONS=halt_on_error=1
for test in "${tests[@]}"; do
    "$test"
done
PATH=$PWD/tools:$PATH "$root/tests/tools/threads.sh" 'cells|all_kinds|stored|trickle' |
    awk '{ print } /^not ok/ { failed = 1 } END { exit failed }'
