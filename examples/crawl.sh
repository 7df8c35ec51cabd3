#!/bin/bash
# Saves every page of one site in FOLDER/pages, and lists the pages in FOLDER/index.
# Usage: examples/crawl.sh URL FOLDER
#
# After any stop, even kill -9, run it again to resume. If pages still fail at the end, it prints
# their URLs and exits with 1. It neither reads robots.txt nor pauses, so crawl a site of your own.
set -euo pipefail
[[ $# == 2 && $1 =~ ^https?://[^/?#]+ ]] || { echo "usage: $0 URL FOLDER" >&2 && exit 2; }
site=${BASH_REMATCH[0],,}
mkdir -p "$2/pages" && cd "$2"
exec 9>>links && flock 9 # one crawl at a time
printf '\n%s\n' "$1" >>links

# links_of URL: prints the links of the HTML on standard input, as absolute URLs.
links_of() {
    local path=${1%%[?#]*} href='<a\s([^>]*?\s)?href\s*=\s*("\K[^"]*|\x27\K[^\x27]*|\K[^\s>]+)'
    tr '\r\n' '  ' | { LC_ALL=C grep -aoiP "$href" || true; } | sed -E 's/^\s+|\s+$//g; s/&amp;/\&/g; s/ /%20/g' |
        while read -r link; do
            if [[ $link =~ ^[[:alpha:]][[:alnum:]+.-]*: ]]; then echo "$link"
            elif [[ $link == //* ]]; then echo "${site%%//*}$link"
            elif [[ $link == /* ]]; then echo "$site$link"
            elif [[ $link == \?* ]]; then echo "$path$link"
            elif [[ $link != \#* ]]; then echo "${path%/*}/$link"; fi
        done
}

# Prints each URL only once its page and its links are on the disk. After a timeout or a server's
# error the URL is not printed, so it stays unmarked and is tried again. A URL that redirects is
# listed in "moved" instead: its target may be another spelling of it, which a mark would hide.
fetch() {
    while read -r url; do
        reply=$(curl -gsS -m 60 -o body -w '%{http_code} %{url_effective} %{redirect_url}' "$url") || continue
        read -r status base redirect <<<"$reply"
        page=pages/$(sha1sum <<<"$url" | cut -c 1-40)
        case $status in
        2??) links_of "$base" <body >>links; mv body "$page"; echo "$page $url" >>index; sync "$page" ;;
        3??) echo "$redirect" >>links; sync links; echo "$url" >>moved; continue ;;
        408 | 429 | 5??) continue ;;
        esac
        sync links index pages .
        echo "$url"
    done
}

# Each round fetches the site's unmarked links, and so finds more. The last round finds none.
wanted() { awk -F '[/?#]' -v site="$site" 'tolower($1 "/" $2 "/" $3) == site' links | grep -avxFf moved; }
touch index moved && rm -f round
until cmp -s round <(wanted); do
    wanted >round || (($? == 1))
    bloom-dedup --ack --keys url fetched.bloom round | fetch | bloom-add --ack fetched.bloom
done
bloom-dedup --ack fetched.bloom round >failed
[[ ! -s failed ]] || { sed 's/^/failed: /' failed >&2 && exit 1; }
[[ -s index ]] || { echo "no page at $1: it is missing, or redirects to another site" >&2 && exit 1; }
