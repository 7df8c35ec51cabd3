"""Cases that time bloom-dedup on CSV, JSON Lines and compressed files."""

import shlex
from functools import partial

from session import Cases, Session, Side, Target, WrongResult, faster, within

RECORDS = 3_000_000
REPEAT_PERCENT = 30
DOCUMENTS, DOCUMENT_FILES = 320_000, 8
TURNS = 5
FRESH = "rm -rf seen*"

# Each turns a list of URLs into a crawler's records. Titles vary in length, and some need escapes.
_VALUES = r"""
BEGIN { srand(1); split("maps of the old town harbour annual report library weather", words) }
{
    title = words[1 + NR % 10] ","
    for (n = TITLE_WORDS + int(rand() * 5); n > 0; n--)
        title = title " " words[1 + int(rand() * 10)]
    if (rand() < 0.1) title = title " " QUOTE "new" QUOTE
    status = rand() < 0.9 ? 200 : 404
    size = int(rand() * rand() * 200000)
    time = sprintf("2026-03-%02dT%02d:%02d:%02dZ", 1 + NR / 86400 % 28, NR / 3600 % 24,
                   NR / 60 % 60, NR % 60)
}
"""
_PROGRAMS = {
    "csv": r"""
BEGIN { TITLE_WORDS = 10; QUOTE = "\"\""; print "id,time,title,url,status,type,bytes" }
""" + _VALUES + r"""
{ printf "%d,%s,\"%s\",%s,%d,\"text/html; charset=utf-8\",%d\n", NR, time, title, $0, status, size }
""",
    "jsonl": r"""
BEGIN { TITLE_WORDS = 1; QUOTE = "\\\"" }
""" + _VALUES + r"""
{ printf "{\"time\":\"%s\",\"title\":\"%s\",\"response\":{\"status\":%d,\"bytes\":%d," \
         "\"tags\":[\"html\"]},\"url\":\"%s\",\"id\":%d}\n", time, title, status, size, $0, NR }
""",
}
# Prints the documents from `first` to `last`. A text is 20 of 50,000 sentences, in which a few
# words are frequent and most are rare, so gzip shrinks it about as much as it does prose.
_DOCUMENTS = r"""
BEGIN {
    srand(1)
    for (w = 0; w < 30000; w++)
        for (n = 1 + int(log(w + 2) / 2 + rand() * 3); n > 0; n--)
            words[w] = words[w] substr("eeettaaooiinnsshrdlcumwfgypbvk", 1 + int(rand() * 30), 1)
    for (s = 0; s < 50000; s++) {
        while (length(sentences[s]) < 92)
            sentences[s] = sentences[s] " " words[int(exp(rand() * log(30000))) - 1]
        end = rand()
        end = end < 0.25 ? ".\\n" : end < 0.3 ? ".\\\"" : end < 0.4 ? "\\u2019s." : "."
        sentences[s] = sentences[s] end
    }
    for (id = first; id <= last; id++) {
        original = id % 10 < 7 ? id : int(id / 20) * 10 + id % 7
        srand(original)
        text = original
        for (n = 0; n < 20; n++)
            text = text sentences[int(rand() * 50000)]
        printf "{\"id\":%d,\"url\":\"https://example.org/%d\",\"text\":\"%s\"}\n", id, id, text
    }
}
"""


def _duckdb(query: str, options: str) -> str:
    return "duckdb -c " + shlex.quote(f"COPY ({query}) TO '/dev/stdout' ({options})")


def _peers(kind: str, path: str) -> dict[str, str]:
    if kind == "csv":
        return {"DuckDB": _duckdb(f"SELECT DISTINCT ON (url) * FROM '{path}'", "FORMAT csv"),
                "qsv dedup": f"qsv dedup --quiet --select url {path}",
                "qsv extdedup": f"qsv extdedup --quiet --select url {path}",
                "Miller": f"mlr --csv head -n 1 -g url {path}"}
    return {"DuckDB": _duckdb(f"SELECT DISTINCT ON (url) * FROM '{path}'", "FORMAT json"),
            "DuckDB, as text": _duckdb(
                f"SELECT DISTINCT ON (json->>'url') json FROM read_ndjson_objects('{path}')",
                "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''"),
            "qsv": f"qsv jsonl {path} | qsv extdedup --quiet --select url",
            "Miller": f"mlr --jsonl head -n 1 -g url {path}"}


def _input(session: Session, kind: str) -> tuple[str, int]:
    """The file, and how many lines are left of it without repeats."""
    count = session.scaled(RECORDS)
    urls, distinct = session.lines(count, REPEAT_PERCENT)
    if kind == "list":
        return urls, distinct
    path = session.input(f"records-{count}.{kind}", f"mawk {shlex.quote(_PROGRAMS[kind])} {urls}")
    return path, distinct + (kind == "csv")


def _documents(session: Session, suffix: str) -> tuple[list[str], int]:
    """The files, and how many of their texts are distinct."""
    each = session.scaled(DOCUMENTS) // DOCUMENT_FILES
    paths = []
    for first in range(0, each * DOCUMENT_FILES, each):
        name = f"documents-{each}-{first}.jsonl"
        path = session.input(name, f"mawk -v first={first} -v last={first + each - 1} "
                                   + shlex.quote(_DOCUMENTS))
        paths.append(session.input(name + suffix, f"gzip <{path}") if suffix else path)
    return paths, sum(number % 10 < 7 for number in range(each * DOCUMENT_FILES))


def _dedup(kind: str, path: str) -> str:
    return f"bloom-dedup {'' if kind == 'list' else '-f url'} seen {path}"


def _check(session: Session, command: str, expected: int) -> None:
    printed = int(session.run(f"{FRESH}; {command} | wc -l").output)
    # A filter may hold back a few by chance, and qsv turns JSON into CSV with a header.
    if not -1 <= expected - printed <= 10:
        raise WrongResult(f"{command} printed {printed:,} lines, not {expected:,}")


def _compare(session: Session, case: str, ours: str, peers: dict[str, str], target: Target) -> None:
    """One row, beside the fastest peer."""
    runs = session.take_turns({name: Side(f"{command} >/dev/null", FRESH)
                               for name, command in {"ours": ours, **peers}.items()}, TURNS)
    medians = {name: runs[name].seconds for name in peers}
    best, *others = sorted(medians, key=lambda name: medians[name])
    session.row(case, runs["ours"].seconds, best, medians[best], "s", target,
                ", ".join(f"{name} {medians[name]:.3g} s" for name in others))


def records(session: Session) -> Cases:
    """bloom-dedup -f url into a new stored filter, on 3M records of about 200 bytes with quoted and
    nested fields, 30% of them repeats, written to /dev/null. Beside it, the fastest of DuckDB, qsv
    and Miller doing the same, or a decompressor alone. Wall time; all take turns, 5 times, and
    the figures are medians. The documents are 320,000 of 2 KB in eight files, with 30% repeats, for
    -f text. DuckDB uses every core."""
    def parse(kind: str, case: str, bound: float) -> None:
        path, distinct = _input(session, kind)
        ours, peers = _dedup(kind, path), _peers(kind, path)
        for command in [ours, *peers.values()]:
            _check(session, command, distinct)
        _compare(session, case, ours, peers, faster(bound))

    def decompress(kind: str, program: str) -> None:
        plain, distinct = _input(session, kind)
        # With xz's default level, making the input would take a quarter of an hour.
        level = "-1 -T0" if program == "xz" else ""
        name = f"{plain.removeprefix('../')}.{program}"
        path = session.input(name, f"{program} {level} <{plain}")
        _check(session, _dedup(kind, path), distinct)
        # The system's program, which has the version of the library that we link.
        _compare(session, f"{program}, {kind}", _dedup(kind, path),
                 {f"{program} -dc": f"command -p {program} -dc <{path}"}, within(1.2))

    def documents(suffix: str, case: str, bound: float) -> None:
        paths, distinct = _documents(session, suffix)
        arguments = f"-f text seen {' '.join(paths)}"
        ours = f"bloom-dedup {arguments}"
        peers = {"DuckDB": _duckdb(f"SELECT DISTINCT ON (text) * FROM read_ndjson({paths})",
                                   "FORMAT json"),
                 "DuckDB, as text": _duckdb(
                     f"SELECT DISTINCT ON (json->>'text') json FROM read_ndjson_objects({paths})",
                     "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''")}
        for command in [ours, *peers.values()]:
            _check(session, command, distinct)
        _compare(session, case, ours, peers, faster())
        if session.baseline:
            old = f"{shlex.quote(str(session.baseline / 'bloom-dedup'))} {arguments}"
            _check(session, old, distinct)
            _compare(session, case, ours, {"the baseline": old}, faster(bound))

    yield "jsonl", partial(parse, "jsonl", "JSON Lines", 2)
    yield "csv", partial(parse, "csv", "CSV", 4)
    yield "documents", partial(documents, "", "Documents", 1.6)
    yield "documents-gzip", partial(documents, ".gz", "Documents, gzip", 2.5)
    for program in "gzip", "zstd", "xz", "bzip2":
        yield f"{program}-list", partial(decompress, "list", program)
    for program in "gzip", "zstd":
        yield f"{program}-jsonl", partial(decompress, "jsonl", program)
