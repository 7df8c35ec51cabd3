"""Cases that time the command-line tools on files of URLs."""

import os
import time
from functools import partial

from session import (
    FIRST_ABSENT_KEY, Cases, Run, Session, Timing, WrongResult, accuracy, effort, faster, within,
)

LINES = 20_000_000
REPEAT_PERCENT = 30
FRESH = "rm -rf seen*"
MAWK = "mawk '!s[$0]++'"
ECHO_CAT = "echo | cat"


def _stream(session: Session, lines: int = LINES) -> tuple[str, int]:
    return session.lines(session.scaled(lines), REPEAT_PERCENT)


def _absent(session: Session) -> tuple[str, int]:
    return session.lines(session.scaled(5_000_000), first=FIRST_ABSENT_KEY)


def _accuracy(session: Session, location: str, keys: int) -> str:
    absent, probes = _absent(session)
    found = session.run(f"bloom-check -c {location} {absent} || test $? = 1").output
    size = session.report(f"bloom-stats --json {location}")["bytes"]
    return accuracy(8 * size / keys, int(found), probes)


def _dedup(session: Session, arguments: str, output: str = ">/dev/null") -> Run:
    return session.best(f"bloom-dedup {arguments} <{_stream(session)[0]} {output}", FRESH)


def _plain_dedup(session: Session) -> tuple[Run, str]:
    """The run that most rows compare with, and how accurate it was."""
    def work() -> tuple[Run, str]:
        distinct = _stream(session)[1]
        printed = int(session.run(
            f"{FRESH}; bloom-dedup seen <{_stream(session)[0]} | wc -l").output)
        if not 0 <= distinct - printed <= 10 + 3e-6 * distinct:
            raise WrongResult(f"bloom-dedup printed {printed:,} of {distinct:,} distinct lines")
        return _dedup(session, "seen"), (f"{_accuracy(session, 'seen', distinct)}; "
                                         f"printed {printed:,} of {distinct:,} distinct lines")
    return session.once("plain dedup", work)


def _beside_plain(session: Session, case: str, run: Run, bound: float | None = None) -> None:
    session.row(case, run.seconds, "plain bloom-dedup", _plain_dedup(session)[0].seconds, "s",
                within(bound))


def _beside_peer(session: Session, case: str, run: Run, name: str, theirs: Timing, bound: float,
                 *details: str) -> None:
    session.row(case, run.seconds, name, theirs.seconds, "s", faster(bound),
                "; ".join([effort(run, theirs), *details]))


def _memory_row(session: Session, case: str, run: Run, distinct: int) -> None:
    session.row(case, run.peak_bytes / 2**20, "12 bytes a key + 32 MiB", 12 * distinct / 2**20 + 32,
                "MiB", within(1))


def dedup(session: Session) -> Cases:
    """bloom-dedup with default options, into a new stored filter: 20M URLs, 30% of them repeats,
    written to /dev/null. Wall time, best of 7; a peer that takes over 3 s runs once. runiq uses
    its default filter."""
    def beside(name: str, command: str, bound: float) -> None:
        run, details = _plain_dedup(session)
        theirs = session.time_peer(f"{command} {_stream(session)[0]} >/dev/null")
        _beside_peer(session, "20M lines", run, name, theirs, bound, details)

    yield "mawk", partial(beside, "mawk", MAWK, 35)
    yield "runiq", partial(beside, "runiq", "runiq", 12)
    yield "memory", lambda: _memory_row(session, "peak memory", _plain_dedup(session)[0],
                                        _stream(session)[1])
    yield "pipe", lambda: _beside_plain(session, "into a pipe",
                                        _dedup(session, "seen", "| cat >/dev/null"), 1.5)
    yield "lmdb", lambda: _beside_plain(session, "LMDB", _dedup(session, "lmdb:seen#urls"), 1.5)


def large(session: Session) -> Cases:
    """bloom-dedup's time per line at 200M lines, with default options and into a classic filter
    of 4 GB. The input takes 12 GB of disk."""
    def case(name: str, options: str) -> None:
        base = _plain_dedup(session)[0].seconds / session.scaled(LINES)
        path, distinct = _stream(session, 10 * LINES)
        run = session.best(f"bloom-dedup {options} seen <{path} >/dev/null", FRESH, 1)
        session.row(name, 1e9 * run.seconds / session.scaled(10 * LINES), "20M lines", 1e9 * base,
                    "ns", within(2), _accuracy(session, "seen", distinct))
        if not options:
            _memory_row(session, f"{name}, peak memory", run, distinct)

    yield "200M", partial(case, "200M lines", "")
    yield "4GB", partial(case, "4 GB filter", f"--variant classic -n {session.scaled(1.02e9)}")


def add_check_merge(session: Session) -> Cases:
    """bloom-add and bloom-check on 20M distinct URLs, and bloom-merge --no-sync on two filters of
    50 MB, beside DCSO's `bloom` at the same capacity and a rate of 1e-6. Wall time, best of 7; a
    peer that takes over 3 s runs once."""
    count = session.scaled(LINES)

    def dcso() -> tuple[Timing, Timing, str]:
        path, (absent, probes) = session.lines(count)[0], _absent(session)

        def measure_accuracy() -> str:
            found = int(session.run(f"bloom check dcso <{absent} | wc -l").output)
            return accuracy(8 * (session.scratch / "dcso").stat().st_size / count, found, probes)

        return (session.time_peer(f"bloom insert dcso <{path}",
                                  f"bloom create -p 1e-6 -n {count} dcso"),
                session.time_peer(f"bloom check dcso <{path} >/dev/null"),
                session.peer("DCSO accuracy", measure_accuracy))

    def add_and_check(variant: str, options: str) -> None:
        insert, check, theirs = dcso()
        path = session.lines(count)[0]
        run = session.best(f"bloom-add seen <{path}", f"{FRESH}; bloom-create seen {options}")
        _beside_peer(session, f"bloom-add, {variant}", run, "bloom insert", insert, 20,
                     f"{_accuracy(session, 'seen', count)} against {theirs}")
        _beside_peer(session, f"bloom-check, {variant}",
                     session.best(f"bloom-check seen <{path} >/dev/null"), "bloom check", check, 40)

    def merge() -> None:
        capacity = session.scaled(14_000_000)
        a, b = (session.lines(capacity // 4, first=first)[0] for first in (0, capacity))
        fill = f"bloom-add --variant classic -n {capacity}"
        ours = session.best("bloom-merge --no-sync -o a a b",
                            f"rm -f a b; {fill} a {a}; {fill} b {b}")
        fill = f"bloom create -p 1e-6 -n {capacity}"
        theirs = session.time_peer(
            "bloom join e d", f"test -e d || ({fill} c <{a}; {fill} d <{b}); cp c e; sync d e")
        _beside_peer(session, "bloom-merge", ours, "bloom join", theirs, 4)

    yield "classic", partial(add_and_check, "classic", f"--variant classic -n {count}")
    yield "scalable", partial(add_and_check, "scalable", "--variant scalable")
    yield "merge", merge


def _each(session: Session, command: str, times: int = 30) -> float:
    """Seconds for a short command, without the shell's start. $i differs each time."""
    loop = f"for i in $$-{{1..{times}}}; do {command}; done >/dev/null"
    return (session.best(loop).seconds - session.best(":").seconds) / times


def big_file(session: Session) -> Cases:
    """A classic filter of 1 GiB that holds 20M keys and is in the page cache."""
    def prepare() -> None:
        if not (session.scratch / "big").exists():
            session.run(f"bloom-add --variant classic -n {session.scaled(272e6)} big "
                        f"{session.lines(session.scaled(LINES))[0]}; cat big >/dev/null")

    def one_key(name: str, command: str) -> None:
        prepare()
        session.row(name, _each(session, command), f"`{ECHO_CAT}`", _each(session, ECHO_CAT), "s",
                    within(20))

    def whole(command: str) -> None:
        prepare()
        session.row(command, session.best(f"{command} big").seconds, "cat",
                    session.best("cat big >/dev/null").seconds, "s", within(2))

    yield "check", partial(one_key, "check one key", "echo absent$i | bloom-check -v big")
    yield "add", partial(one_key, "add one key, --no-sync", "echo $i | bloom-add --no-sync big")
    yield "stats", partial(whole, "bloom-stats")
    yield "verify", partial(whole, "bloom-inspect --verify")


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


def other(session: Session) -> Cases:
    """Uses of the tools that have no target."""
    def variation(name: str, arguments: str, convert: str = "") -> None:
        path = _stream(session)[0]
        if convert:
            path = session.input(f"{os.path.basename(path)}.{name}", f"{convert} <{path}")
        _beside_plain(session, f"`bloom-dedup {arguments}`",
                      session.best(f"bloom-dedup {arguments} <{path} >/dev/null", FRESH, 2))

    def small(lines: int, name: str, command: str) -> None:
        path = session.lines(lines, REPEAT_PERCENT)[0]
        session.row(f"{lines:,} lines, {name}", _each(session, f"{command} <{path}", 10), "mawk",
                    _each(session, f"{MAWK} <{path}", 10), "s", faster())
        session.run(FRESH)

    def remove() -> None:
        path = session.lines(session.scaled(5_000_000))[0]
        add = f"bloom-add --variant scalable-counting seen {path}"
        session.row("bloom-remove, 5M keys",
                    session.best(f"bloom-remove seen {path}", f"{FRESH}; {add}", 2).seconds,
                    "bloom-add", session.best(add, FRESH, 2).seconds, "s", within())

    def after_kill() -> None:
        path = _stream(session)[0]
        feed = f"{FRESH}; mkfifo seen.in; bloom-dedup seen <seen.in >/dev/null & exec 3>seen.in"
        for tool in "bloom-check -v", "bloom-dedup --no-sync":
            killed, clean = (session.best(f"echo absent | {tool} seen",
                                          f"{feed}; cat {path} >&3; {end}", 2).seconds
                             for end in ("kill -9 $!; wait $! || true", "exec 3>&-; wait $!"))
            session.row(f"`{tool}`, one key after kill -9", killed, "after a clean exit", clean,
                        "s", within())

    def trickle() -> None:
        session.row("a trickle, line in to line out",
                    _round_trip(session, f"{FRESH}; exec bloom-dedup seen"), "cat",
                    _round_trip(session, "exec cat"), "s", within())

    for lines in 10, 100_000:
        for name, command in (("in memory", "bloom-dedup"), ("new filter", "bloom-dedup seen$i")):
            yield f"small-{lines}-{name.split()[-1]}", partial(small, lines, name, command)
    yield "field", partial(variation, "field", "-f 2 seen",
                           r"""mawk '{print NR "\t" $0 "\t200"}'""")
    yield "nul", partial(variation, "nul", "-z seen", r"tr '\n' '\0'")
    yield "expiry", partial(variation, "expiry", "--ttl 30d seen")
    yield "counting", partial(variation, "counting", "--variant scalable-counting seen")
    yield "file", lambda: _beside_plain(session, "into a file",
                                        _dedup(session, "seen", ">seen.out"))
    yield "remove", remove
    yield "kill", after_kill
    yield "trickle", trickle
