"""Cases that time the command-line tools on files of URLs."""

import os
import shlex
import time
from functools import partial
from statistics import median

from session import (
    REPEATS, Cases, Run, Session, Side, Target, WrongResult, effort, faster, within,
)

LINES = 20_000_000
REPEAT_PERCENT = 30
FRESH = "rm -rf seen*"
SLOW_TURNS = 3  # where one side takes ten seconds


def _stream(session: Session, lines: int = LINES) -> tuple[str, int]:
    return session.lines(session.scaled(lines), REPEAT_PERCENT)


def _dedup(path: str, arguments: str = "seen", output: str = ">/dev/null") -> Side:
    return Side(f"bloom-dedup {arguments} <{path} {output}", FRESH)


def _duckdb(path: str, statement: str) -> str:
    """A statement in which {} stands for the lines of the file, as a table."""
    table = f"read_csv('{path}', columns={{'url': 'TEXT'}}, header=false, auto_detect=false)"
    return f"duckdb -c {shlex.quote(statement.format(table))}"


def _rows(session: Session, case: str, ours: Side, others: dict[str, tuple[Side, Target]],
          turns: int = REPEATS) -> dict[str, Run]:
    runs = session.take_turns(
        {"ours": ours} | {name: side for name, (side, _) in others.items()}, turns)
    for name, (_, target) in others.items():
        session.row(case, runs["ours"].seconds, name, runs[name].seconds, "s", target,
                    effort(runs["ours"], runs[name]))
    return runs


def _memory_row(session: Session, case: str, runs: dict[str, Run], other: str,
                bound: float | None = None) -> None:
    session.row(f"{case}, peak memory", runs["ours"].peak_bytes / 2**20, other,
                runs[other].peak_bytes / 2**20, "MiB", within(bound))


def _short_row(session: Session, case: str, ours: Side, other: str, theirs: Side, target: Target,
               turns: int = 21) -> None:
    """For commands of a few milliseconds. The shell times them, so that its start is left out."""
    def seconds(side: Side) -> float:
        session.run(side.setup)
        start, end = session.run(f"start=$EPOCHREALTIME; {side.command} >/dev/null; "
                                 "echo $start $EPOCHREALTIME").output.replace(",", ".").split()[-2:]
        return float(end) - float(start)

    our_times, their_times = zip(*[(seconds(ours), seconds(theirs)) for _ in range(turns)])
    session.row(case, median(our_times), other, median(their_times), "s", target)


def tools(session: Session) -> Cases:
    """The tools with default options, on 20M URLs of which 30% are repeats, written to /dev/null.
    Wall time. bloom-dedup makes a new stored filter, and the others have one with the 14M keys.
    DuckDB uses every core and does not keep the order of the lines. DCSO's `bloom` is sized for the
    keys, at a rate of 1e-6."""
    def dedup() -> None:
        path, distinct = _stream(session)
        duckdb = _duckdb(path, "COPY (SELECT DISTINCT url FROM {}) TO '/dev/stdout' (HEADER false)")
        printed = int(session.run(f"{FRESH}; bloom-dedup seen <{path} | wc -l").output)
        if printed != distinct:
            raise WrongResult(f"bloom-dedup printed {printed:,} of {distinct:,} distinct lines")
        case = "bloom-dedup, no line dropped"
        runs = _rows(session, case, _dedup(path), {
            "--variant scalable": (_dedup(path, "--variant scalable seen"), within(1.1))})
        _memory_row(session, "bloom-dedup", runs, "--variant scalable", 1)
        runs = _rows(session, case, _dedup(path), {
            "DuckDB": (Side(f"{duckdb} >/dev/null"), faster()),
            "runiq": (Side(f"runiq {path} >/dev/null"), faster())}, SLOW_TURNS)
        for peer in "DuckDB", "runiq":
            _memory_row(session, "bloom-dedup", runs, peer)

    def check() -> None:
        path, distinct = _stream(session)
        session.run(f"bloom-add set {path}; bloom-add --variant scalable scalable {path}; "
                    f"bloom create -p 1e-6 -n {distinct} dcso <{path}; "
                    f"{_duckdb(path, 'CREATE TABLE seen AS SELECT DISTINCT url FROM {}')} duck")
        ours = Side(f"bloom-check set <{path} >/dev/null")
        duckdb = _duckdb(path, "COPY (FROM {} SEMI JOIN seen USING (url)) TO '/dev/stdout'")
        _rows(session, "bloom-check", ours, {
            "--variant scalable": (Side(f"bloom-check scalable <{path} >/dev/null"), within(0.7))})
        _rows(session, "bloom-check", ours, {
            "DuckDB": (Side(f"{duckdb} duck >/dev/null"), faster()),
            "DCSO's bloom": (Side(f"bloom check dcso <{path} >/dev/null"), faster())}, SLOW_TURNS)

    def small(lines: int) -> None:
        path = session.lines(lines, REPEAT_PERCENT)[0]
        _short_row(session, f"bloom-dedup, {lines:,} lines",
                   Side(f"bloom-dedup seen {path}", FRESH), "mawk",
                   Side(f"mawk '!s[$0]++' {path}"), faster())

    def after_kill(tool: str) -> None:
        feed = f"{FRESH}; mkfifo seen.in; bloom-dedup seen <seen.in >/dev/null & " \
               f"exec 3>seen.in; cat {_stream(session)[0]} >&3"
        killed, clean = (Side(f"echo absent | {tool} seen", f"{feed}; {end}")
                         for end in ("kill -9 $!; wait $! || true", "exec 3>&-; wait $!"))
        _short_row(session, f"`{tool}`, one key after kill -9", killed, "after a clean exit", clean,
                   within(10), 5)

    yield "dedup", dedup
    yield "check", check
    for lines in 10, 100_000:
        yield f"small-{lines}", partial(small, lines)
    yield "kill-check", partial(after_kill, "bloom-check -v")
    yield "kill-dedup", partial(after_kill, "bloom-dedup --no-sync")


def _longest_pause(session: Session, command: str) -> float:
    """Seconds, between the first byte of the output and the last."""
    times = []
    with session.start(command) as process:
        assert process.stdout
        while os.read(process.stdout.fileno(), 1 << 20):
            times.append(time.perf_counter())
    if process.returncode:
        raise WrongResult(f"{command} ended with status {process.returncode}")
    return max((later - earlier for earlier, later in zip(times, times[1:])), default=0)


def large(session: Session) -> Cases:
    """bloom-dedup with default options on 200M lines, and a default filter of 120M keys that is in
    the page cache. The 1,000 keys are added under `ulimit -d 131072`."""
    def many_lines() -> None:
        many, few = _stream(session, 10 * LINES)[0], _stream(session)[0]
        # The input is read first, because the other side may have pushed it out of the cache.
        runs = session.take_turns({
            name: Side(_dedup(path).command, f"{FRESH}; cat {path} >/dev/null")
            for name, path in (("ours", many), ("20M lines", few))}, SLOW_TURNS)
        session.row("200M lines, per line", 1e9 * runs["ours"].seconds / session.scaled(10 * LINES),
                    "20M lines", 1e9 * runs["20M lines"].seconds / session.scaled(LINES), "ns",
                    within(2), f"peak memory {runs['ours'].peak_bytes / 2**20:.0f} MiB")
        session.run(FRESH)
        session.row("200M lines into a pipe, the longest pause in one run",
                    _longest_pause(session, f"exec bloom-dedup seen {many}"), "the limit", 0.5, "s",
                    within(1))
        session.run(FRESH)

    def beside_cat(case: str, ours: Side, bound: float | None) -> None:
        if not (session.scratch / "big").exists():
            session.run(f"lines {session.scaled(120e6)} 0 0 | bloom-add big")
        _short_row(session, case, ours, "cat", Side("cat big"), within(bound), REPEATS)

    yield "200M", many_lines
    yield "1000-keys", partial(beside_cat, "1,000 new keys into 120M", Side(
        "(ulimit -d 131072; bloom-dedup big new)", "seq 1000 | sed s/^/$$-/ >new"), 0.5)
    yield "stats", partial(beside_cat, "bloom-stats on 120M keys", Side("bloom-stats big"), None)


def _round_trip(session: Session, command: str) -> float:
    """Mean seconds from writing a line to reading it back, when lines come 1 ms apart."""
    waits = []
    with session.start(command, feed=True) as process:
        assert process.stdin and process.stdout
        for number in range(1500):
            start = time.perf_counter()
            os.write(process.stdin.fileno(), b"https://example.org/%d\n" % number)
            process.stdout.readline()
            waits.append(time.perf_counter() - start)
            time.sleep(0.001)
    return sum(waits[1:]) / len(waits[1:])


def options(session: Session) -> Cases:
    """What other uses of the tools cost, on the 20M lines."""
    def variation(name: str, arguments: str, output: str = ">/dev/null", convert: str = "") -> None:
        plain = path = _stream(session)[0]
        if convert:
            path = session.input(f"{os.path.basename(path)}.{name}", f"{convert} <{path}")
        _rows(session, f"`bloom-dedup {arguments} {output}`", _dedup(path, arguments, output),
              {"plain bloom-dedup": (_dedup(plain), within())})

    def remove() -> None:
        path = session.lines(session.scaled(14_000_000))[0]
        add = f"bloom-add seen {path}"
        _rows(session, "bloom-remove, 14M keys",
              Side(f"bloom-remove seen {path}", f"{FRESH}; {add}"),
              {"bloom-add": (Side(add, FRESH), within())})

    def merge() -> None:
        keys = session.scaled(7_000_000)
        a, b = (session.lines(keys, first=first)[0] for first in (0, keys))
        create = f"bloom create -p 1e-6 -n {2 * keys}"
        session.run(f"bloom-add a {a}; bloom-add b {b}; {create} c <{a}; {create} d <{b}")
        _rows(session, "bloom-merge --no-sync, twice 7M keys",
              Side("bloom-merge --no-sync -o seen a b", FRESH),
              {"DCSO's bloom join": (Side("bloom join e d", "cp c e; sync e"), faster())})

    def trickle() -> None:
        ours, theirs = zip(*[(_round_trip(session, f"{FRESH}; exec bloom-dedup seen"),
                              _round_trip(session, "exec cat")) for _ in range(SLOW_TURNS)])
        session.row("a trickle, line in to line out", median(ours), "cat", median(theirs), "s",
                    within())

    yield "field", partial(variation, "field", "-f 2 seen",
                           convert=r"""mawk '{print NR "\t" $0 "\t200"}'""")
    yield "nul", partial(variation, "nul", "-z seen", convert=r"tr '\n' '\0'")
    yield "expiry", partial(variation, "expiry", "--ttl 30d seen")
    yield "lmdb", partial(variation, "lmdb", "lmdb:seen#urls")
    yield "file", partial(variation, "file", "seen", ">seen.out")
    yield "remove", remove
    yield "merge", merge
    yield "trickle", trickle
