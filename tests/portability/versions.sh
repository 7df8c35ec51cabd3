#!/bin/bash
# configure refuses an LMDB that is too new and a compiler that is too old, and says why.
# Run ./autogen.sh first.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

printf '%s\n' 'Name: lmdb' 'Description: a later LMDB' 'Version: 1.0.0' >lmdb.pc
if PKG_CONFIG_PATH=$scratch "$root/configure" --quiet 2>err; then
    echo "configure accepted LMDB 1.0.0" >&2
    exit 1
fi
grep -o 'LMDB 1.0 and later have another data format' err || { cat err >&2 && exit 1; }

if "$root/configure" --quiet CC=gcc CPPFLAGS='-U__GNUC__ -D__GNUC__=15' 2>err; then
    echo "configure accepted GCC 15" >&2
    exit 1
fi
grep -o 'needs GCC 16' err || { cat err >&2 && exit 1; }
