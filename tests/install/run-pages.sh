#!/bin/bash
# Runs the manual's commands with the tools on the PATH, each page in an empty folder.
# Usage: tests/install/run-pages.sh FOLDER, which holds README.md and docs/.
#
# Every "sh" block must succeed. In a "console" block, the commands after "$ " must print just what
# the block shows. Blocks of any other kind, such as "shell" for installing, are left alone.
set -euo pipefail

manual=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The pages' stand-ins for the reader's own programs.
crawl() {
    cat docs/sample-urls.txt
}
fetch() {
    cat
}
# The other machine is a folder.
ssh() {
    mkdir -p "$1" && (cd "$1" && "${@:2}")
}
export -f crawl fetch ssh

script_of() {
    awk '
        /^```/ {
            if (kind == "console")
                print "diff -u - <({\n" commands "} 2>&1) <<\\END\n" shown "END"
            kind = substr($0, 4)
            commands = shown = ""
            next
        }
        kind == "sh" { print }
        kind == "console" && /^\$ / { commands = commands substr($0, 3) "\n"; next }
        kind == "console" { shown = shown $0 "\n" }
    ' "$1"
}

for page in README.md docs/{dedup,recipes,recrawl,sharding,lmdb,tools,records,filters,reliability}.md; do
    echo "Running $page"
    cd "$(mktemp -d -p "$scratch")"
    ln -s "$manual/docs" docs
    script_of "$manual/$page" >"$scratch/script"
    test -s "$scratch/script"
    bash -eo pipefail "$scratch/script" </dev/null >"$scratch/output" || {
        tail -n 40 "$scratch/output"
        exit 1
    }
done
