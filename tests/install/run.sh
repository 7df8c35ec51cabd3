#!/bin/bash
# Installs everbloom outside the checkout, deletes the source, and uses what was installed.
# Usage: tests/install/run.sh TARBALL | GIT-URL
set -euo pipefail

here=$(dirname "$(realpath "$0")")
origin=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/prefix
manual=$prefix/share/doc/everbloom

install_everbloom() {
    mkdir "$scratch/source"
    if [ -f "$origin" ]; then
        tar -xf "$origin" -C "$scratch/source" --strip-components=1
        # The tarball brings its man pages.
        set -- HELP2MAN=false
    else
        git clone -q "$origin" "$scratch/source"
        "$scratch/source/autogen.sh"
    fi
    cd "$scratch/source"
    ./configure --enable-werror --prefix="$prefix" CFLAGS=-O0 # which builds fastest
    make "$@" install
    cd /
    rm -rf "$scratch/source"
}

dedup_resumes() {
    head -n 200 "$manual/docs/sample-urls.txt" | bloom-dedup seen.bloom >new
    bloom-dedup seen.bloom "$manual/docs/sample-urls.txt" >>new
    awk '!seen[$0]++' "$manual/docs/sample-urls.txt" | cmp - new
}

# Only building the library needs C23. Its header must go on serving older programs.
readme_example_runs() {
    local flags
    awk '/^```/ { keep = $0 == "```c"; next } keep' "$manual/README.md" >example.c
    read -ra flags < <(pkg-config --cflags --libs everbloom)
    cc -std=c11 -Wall -Wextra -Werror example.c "${flags[@]}" -o shared
    read -ra flags < <(pkg-config --static --cflags --libs everbloom)
    cc -static example.c "${flags[@]}" -o static
    [ "$(./shared https://example.org/a https://example.org/a)" = https://example.org/a ]
    [ "$(./static https://example.org/a https://example.org/b)" = https://example.org/b ]
    [ "$(echo https://example.org/b | bloom-check -c seen.bloom)" = 1 ]
}

header_serves_cxx() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs everbloom)
    c++ -std=c++11 -Wall -Wextra -Wpedantic -Werror "$here/header.cpp" "${flags[@]}" -o header
    ./header
}

library_exports_its_header_alone() {
    objdump -p "$prefix/lib/libeverbloom.so" | grep -E 'SONAME +libeverbloom\.so\.1$'
    # Type A is the name of a symbol version.
    nm -D --defined-only --without-symbol-versions "$prefix/lib/libeverbloom.so" |
        awk '$2 != "A" { print $3 }' | sort >exported
    cc -E -P "$prefix/include/everbloom.h" | grep -v '^typedef' |
        grep -oP '\bevb_\w+(?=\()' | sort -u | diff - exported
}

tools_have_manuals() {
    local tool option
    for tool in "$prefix"/bin/*; do
        "$tool" --help >help
        grep -i '^example' help
        MANWIDTH=1000 LC_ALL=C man --warnings -M "$prefix/share/man" "${tool##*/}" >page 2>warnings
        diff /dev/null warnings
        grep -oE -- '--[a-z][a-z-]+' help | while read -r option; do
            grep -qe "$option" page
        done
    done
}

# Prints what bash would offer for the last of the words.
offers() (
    set +eu
    # shellcheck source=/dev/null
    . /usr/share/bash-completion/bash_completion
    # shellcheck source=/dev/null
    . "$prefix/share/bash-completion/completions/$1"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$* COMP_POINT=${#COMP_LINE}
    "$(complete -p "$1" | awk '{ print $(NF - 1) }')" "$1"
    echo "${COMPREPLY[*]}"
)

bash_completes() {
    local tool
    for tool in "$prefix"/bin/*; do
        [ "$(offers "${tool##*/}" --hel)" = --help ]
    done
    [ "$(offers bloom-create --variant scalable-)" = scalable-counting ]
    [ "$(offers bloom-merge --variant q)" = quotient ]
    [ "$(offers bloom-merge --sub)" = --subtract ]
    touch seen.bloom
    [ "$(offers bloom-stats se)" = seen.bloom ]
}

manual_commands_run() {
    "$here/run-pages.sh" "$manual"
}

# Runs a check in a folder of its own, and shows its trace only if it fails.
check() {
    local log=$scratch/$1.log
    (
        [ "$1" = install_everbloom ] || cd "$(mktemp -d -p "$scratch")"
        set -x
        "$1"
    ) >"$log" 2>&1 &
    # Testing the subshell itself would switch off "set -e" inside it.
    if ! wait $!; then
        tail -n 60 "$log"
        echo "FAIL: $1 ($origin)"
        exit 1
    fi
    echo "PASS: $1 ($origin)"
}

check install_everbloom
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
check dedup_resumes
check readme_example_runs
check header_serves_cxx
check library_exports_its_header_alone
check tools_have_manuals
check bash_completes
check manual_commands_run
