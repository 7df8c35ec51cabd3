#!/bin/bash
# Builds the libFuzzer targets with ASan and UBSan, and runs each in turn for so many seconds.
#
#   tests/fuzz/run.sh SECONDS [file] [lines] [records] [urls]
#
# Programs, corpora and findings stay in build/fuzz, or $FUZZ_DIR. To replay a finding, give its
# path to the program, in an empty folder: build/fuzz/file build/fuzz/file-crash-...
set -euo pipefail

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || {
    echo "usage: $0 SECONDS [file] [lines] [records] [urls]" >&2
    exit 2
}
seconds=$1
shift
(($#)) || set -- file lines records urls
root=$(realpath "$(dirname "$0")/../..")
out=$(realpath -m "${FUZZ_DIR:-$root/build/fuzz}")
# In memory, where a sync costs nothing.
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

read -ra headers <<<"$(pkg-config --cflags libxxhash lmdb json-c libisal libzstd liblzma)"
read -ra libraries <<<"$(pkg-config --libs lmdb) -lm"
read -ra codecs <<<"$(pkg-config --libs libisal libzstd liblzma) -lbz2"
compile() {
    clang-22 -std=c23 -D_GNU_SOURCE -I"$root" -I"$root/include" "${headers[@]}" -O1 -g1 -pthread \
        -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all "$@"
}

build_file() {
    local source
    for source in $(cd "$root" && find core variants storage filter -name '*.c'); do
        compile -c -Dsysconf=sketch_sysconf -o "${source//\//-}.o" "$root/$source"
    done
    compile -c "$root"/tests/fuzz/sketch{,_parts,_runs}.c
    compile -o "$out/file" -fsanitize=fuzzer "$root/tests/fuzz/file.c" ./*.o "${libraries[@]}"
    compile -o "$out/file_seeds" "$root/tests/fuzz/file_seeds.c" ./*.o "${libraries[@]}"
    (cd "$out/file-corpus" && ../file_seeds)
}

compile_with_reader() {
    compile -o "$out/$1" -fsanitize=fuzzer "$root/tests/fuzz/$1.c" "${@:2}" "${codecs[@]}" \
        "$root"/tools/input/{block,cutter,decoder,header,json,key,layout,lines}.c \
        "$root"/tools/input/{note,parser,reader,rules,source,table}.c
}

# A seed is its settings (mode, field, separator, size of a read), then the input.
build_lines() {
    compile_with_reader lines
    local settings encoding seed=0
    for settings in '\0\0\t\0' '\0\2\t\40' '\0\2,\1' '\0\2 \7' '\2\1,\10' '\3\0\t\377'; do
        for encoding in UTF-8 UTF-{16,32}{LE,BE}; do
            {
                printf %b "$settings"
                printf '\xef\xbb\xbfa\tb \r\n\n \r\nc,"1,\n""",\0\t\xf0\x9f\x8c\xb8\r\r\n%070d\td\re' 1 |
                    iconv -f UTF-8 -t "$encoding"
            } >"$out/lines-corpus/seed-$((++seed))"
        done
    done
}

build_records() {
    local json_c settings text seed=0
    read -ra json_c < <(pkg-config --libs json-c)
    compile_with_reader records "${json_c[@]}"
    for settings in '\0\0\0\0' '\0\2\0\20' '\0\3\0\40' '\4\4,\10'; do
        for text in 'Title\n\na;"URL"\r\n"1\n2";"/a""b"\n3;\n\xef\xbb\xbfurl, a\n/b, 4\na, url\n' \
            '#Date: 1\n#Fields: a url\n1 /a\n# x\n#Fields: url a\n/b\t2\n' '# url a\n/a 1\n#,url\n' \
            '{"a":{"url":"\\/\\u00e9","a":{"url":-2e3}},"url":true,"2":[null,{}]}\nx\n'; do
            seed=$((seed + 1))
            printf %b "$settings$text" >"$out/records-corpus/seed-$seed"
        done
    done
    { printf '\0\0\0\0' && printf 'url\n/a\n' | gzip; } >"$out/records-corpus/seed-gzip"
}

build_urls() {
    compile -o "$out/urls" -fsanitize=fuzzer "$root/tests/fuzz/urls.c" "$root/core/url.c"
    local key seed=0
    while IFS=$'\t' read -r key _; do
        seed=$((seed + 1))
        printf %s "$key" >"$out/urls-corpus/seed-$seed"
    done <"$root/tests/storage/format/golden/urls/spellings.tsv"
}

for target; do
    mkdir -p "$out/$target-corpus"
    "build_$target"
    # A few bytes of zstd or xz may ask for a window of gigabytes.
    [[ $target == records ]] && most_mb=4200 || most_mb=64
    "$out/$target" -max_total_time="$seconds" -max_len=4096 -timeout=30 -malloc_limit_mb="$most_mb" \
        -artifact_prefix="$out/$target-" "$out/$target-corpus" 2>"$out/$target.log" || {
        tail -n 60 "$out/$target.log"
        exit 1
    }
    echo "$target: no finding. $(tail -n 1 "$out/$target.log")"
done
