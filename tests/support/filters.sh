# shellcheck shell=bash
# Naming, feeding and examining filters.

# filter NAME: the location of a filter in this case's store.
filter() {
    if [[ $STORE == lmdb ]]; then echo "lmdb:$PWD/env#$1"; else echo "$PWD/$1.bloom"; fi
}

# keys FIRST LAST: distinct URLs, one a line.
keys() {
    seq -f 'https://example.org/page/%.0f' "$1" "$2"
}

# feed FILTER FIRST LAST [OPTION...]: adds those keys, creating the filter if need be.
feed() {
    keys "$2" "$3" | bloom-add --no-sync "${@:4}" "$1"
}

# hits FILTER FIRST LAST: how many of those keys test present.
hits() {
    keys "$2" "$3" | bloom-check -c "$1" || (($? == 1))
}

# health FILTER QUERY, structure FILTER QUERY [OPTION...]: jq's answer from the tool's JSON.
health() {
    bloom-stats --json "$1" | jq -rc "$2"
}
structure() {
    bloom-inspect --json "${@:3}" "$1" | jq -rc "$2"
}

# fold_journal FILTER: moves every key into the image.
fold_journal() {
    bloom-merge -q --no-sync -o "$1" "$1"
}
