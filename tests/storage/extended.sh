#!/bin/bash
# The storage tests that need a build of their own: ThreadSanitizer, other processors, and fuzzing.
# Run ./autogen.sh first, and install what the files named "packages" under tests/ list.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD

mkdir -p build/threads
(
    cd build/threads
    "$root/configure" --quiet --enable-werror --disable-shared CFLAGS='-g1 -O1 -fsanitize=thread'
    make -s -j"$(nproc)" tests/storage/concurrency
    TSAN_OPTIONS=halt_on_error=1 tests/storage/concurrency
)
tests/storage/format/cross.sh
tests/fuzz/run.sh 10
