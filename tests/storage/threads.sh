#!/bin/bash
# Runs the tests of threads that share a filter or a call under ThreadSanitizer, in its own build.
# Run ./autogen.sh first, and install what the file "packages" beside this one lists.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")

mkdir -p "$root/build/threads"
cd "$root/build/threads"
"$root/configure" --quiet --enable-werror --disable-shared CFLAGS='-g1 -O1 -fsanitize=thread'
tests=(tests/storage/concurrency tests/filter/threads)
make -s -j"$(nproc)" "${tests[@]}"
for test in "${tests[@]}"; do
    TSAN_OPTIONS=halt_on_error=1 "$test"
done
