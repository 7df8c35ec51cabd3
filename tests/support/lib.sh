# shellcheck shell=bash
# What the shell tests share. A test file sources this, defines a function for each case,
# and ends with run_tests. Each case runs under `set -e` in an empty folder of its own:
#
#   test_NAME     runs once
#   stores_NAME   runs once on files and once on LMDB; $F and $(filter NAME) are locations
#
# To run some cases alone: PATH=$PWD/build/tools:$PATH bash tests/tools/FILE.sh PATTERN

export LC_ALL=C
# shellcheck source=tests/support/assertions.sh
. "$(dirname "${BASH_SOURCE[0]}")/assertions.sh"
# shellcheck source=tests/support/filters.sh
. "$(dirname "${BASH_SOURCE[0]}")/filters.sh"
# shellcheck source=tests/support/runner.sh
. "$(dirname "${BASH_SOURCE[0]}")/runner.sh"
# shellcheck source=tests/support/system.sh
. "$(dirname "${BASH_SOURCE[0]}")/system.sh"
