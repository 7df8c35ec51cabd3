# shellcheck shell=bash
# What .ci/run and .ci/release share. A stage is a function named stage_NAME.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck disable=SC2034 # for the stages
root=$PWD jobs=$(nproc)

run_stages() {
    for stage; do
        echo "==== $stage (at $SECONDS s)"
        ("stage_$stage")
    done
}

# Runs every test but those named, under AddressSanitizer and UndefinedBehaviorSanitizer.
check_sanitized_except() {
    local tests
    mkdir -p build/sanitize
    cd build/sanitize
    "$root/configure" --quiet --enable-werror --enable-assertions --disable-shared \
        CFLAGS='-g1 -O1 -fsanitize=address,undefined -fno-sanitize-recover=all'
    make -s Makefile # or what it prints on remaking itself would land in the list
    tests=$(make -s --eval="list: ; @echo \$(filter-out $*,\$(TESTS))" list)
    make -s -j"$jobs" check VERBOSE=1 TESTS="${tests:?}"
}
