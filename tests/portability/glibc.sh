#!/bin/bash
# Fails if a program or library uses anything that glibc 2.28 lacks. Usage: glibc.sh FILE...
#
# A binary asks for the newest version of each function, so the version that it names says little.
# What counts is the oldest version that this machine's glibc has of that function.
set -euo pipefail
oldest_glibc=2.28

# symbols OPTION FILE...: a line of NAME VERSION for each symbol of glibc's.
symbols() {
    nm -D "$@" | sed -nE 's/.* ([^ @]+)@+GLIBC_([0-9.]+)$/\1 \2/p'
}

known=$(
    symbols --defined-only "$(gcc -print-file-name=libc.so.6)" "$(gcc -print-file-name=libm.so.6)" |
        awk -v oldest="$oldest_glibc" '{ split($2, have, "."); split(oldest, want, ".") }
                                       have[2] <= want[2] { print $1 }'
    # Until 2.33 these were inline functions, with no symbols of their own.
    printf '%s\n' {stat,fstat,lstat,fstatat}{,64}
    echo __tls_get_addr # of the dynamic linker
)
used=$(symbols --undefined-only "$@" | cut -d ' ' -f 1 | sort -u)
if grep -vxFf <(echo "$known") <<<"$used"; then
    echo "glibc $oldest_glibc lacks the above" >&2
    exit 1
fi
echo "glibc $oldest_glibc has all $(wc -l <<<"$used") symbols that are used"
