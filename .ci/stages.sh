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
