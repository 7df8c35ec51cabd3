#!/bin/bash
# Builds everything with musl, in build/musl, and runs the tests.
# Usage: musl.sh [WORD...], for the tests whose paths hold one of the words; with none, all of them.
# Run ./autogen.sh first, and install what the file "packages" beside this one lists.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
root=$(git -C "$here" rev-parse --show-toplevel)
mkdir -p "$root"/build/musl/borrowed/{include,lib}
cd "$root/build/musl"
borrowed=$PWD/borrowed
export REALGCC=gcc # or musl-gcc would call the compiler that it was packaged with

# Debian's headers and static libraries, without glibc's. libpng needs zlib, and check subunit.
{ grep -x 'lib.*-dev' "$root/packages" && echo check libsubunit-dev zlib1g-dev; } |
    grep -vx libc6-dev | xargs dpkg -L >borrowed/files
grep -x '/usr/include/[^/]*' borrowed/files | sort -u | xargs ln -sf -t borrowed/include
grep -x '/usr/lib/[^/]*/[^/]*\.a' borrowed/files | xargs ln -sf -t borrowed/lib
# ISA-L comes only as a shared library.
grep '/libisal\.so$' borrowed/files | xargs realpath | xargs -I '{}' cp '{}' borrowed/lib/libisal.so.2
ln -sf libisal.so.2 borrowed/lib/libisal.so
musl-gcc -D_GNU_SOURCE -fno-builtin -c "$here/glibc_names.c" -o borrowed/glibc_names.o
ar rc borrowed/lib/libglibc_names.a borrowed/glibc_names.o

"$root/configure" --quiet --enable-werror --disable-shared CC=musl-gcc CFLAGS=-O1 \
    PKG_CONFIG='pkg-config --static' CPPFLAGS="-isystem $borrowed/include" \
    LDFLAGS="-L$borrowed/lib -Wl,-rpath,$borrowed/lib" LIBS=-lglibc_names

make -s Makefile # or what it prints on remaking itself would land in the list
# shellcheck disable=SC2016 # make expands it
tests=$(make -s --eval='list: ; @printf "%s\n" $(TESTS)' list |
    grep -Ff <(printf '%s\n' "$@") | xargs)
EVB_OTHER_LIBC=1 make -s -j"$(nproc)" check VERBOSE=1 TESTS="$tests"
