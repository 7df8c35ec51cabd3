"""Cases that time bloom-dedup into a pipe, with pacing, with --ack and among many writers."""

import shlex
import sys
from functools import partial
from statistics import median
from typing import Callable

from session import REPEATS, Cases, Session, WrongResult, within
from tool_cases import FRESH, LINES, REPEAT_PERCENT

# Consumers, each of which prints how many lines it got.
LATE = "{ sleep 1; wc -l; }"
BURSTS = """
import sys, time
for count, line in enumerate(sys.stdin.buffer, 1):
    if count % 10000 == 0:
        time.sleep(0.05)
print(count)"""
POLLING = """
import os, time
count = 0
while text := os.read(0, 65536):
    count += text.count(b"\\n")
    time.sleep(0.02)
print(count)"""
SLOW = """
import sys, time
for count, line in enumerate(sys.stdin.buffer, 1):
    time.sleep(0.001)
sys.stdout.write(f"{count}\\n")  # in one piece, as eight of these share a file"""
SLOW_LINES = 1500
CROWD, CROWD_KEYS = 32, 8_000_000


def _python(program: str) -> str:
    return shlex.join([sys.executable, "-c", program])


def _take_turns(session: Session, commands: list[str], turns: int = REPEATS) -> list[float]:
    """The median time of each command, into a new filter."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(turns):
        for command, seconds in zip(commands, times):
            session.run(FRESH)
            seconds.append(session.run(command).seconds)
    return [median(seconds) for seconds in times]


def pacing(session: Session) -> Cases:
    """bloom-dedup with default options into a pipe, on URLs of which 30% are repeats. The two sides
    take turns, and the figures are medians of wall time."""
    def stream(lines: int) -> tuple[str, int]:
        return session.lines(session.scaled(lines), REPEAT_PERCENT)

    def into_cat() -> None:
        dedup = f"bloom-dedup seen {stream(LINES)[0]}"
        ours, theirs = _take_turns(session, [f"{dedup} | cat >/dev/null", f"{dedup} >/dev/null"])
        session.row("20M lines into cat", ours, "into /dev/null", theirs, "s", within(1.25))

    def short() -> None:
        path = session.lines(1000)[0]
        ours, theirs = _take_turns(session, [f"bloom-dedup {option} seen {path} | cat >/dev/null"
                                             for option in ("", "--no-pace")], 41)
        session.row("1,000 lines into cat", ours, "--no-pace, + 10 ms", theirs + 0.01, "s",
                    within(1), f"{1e3 * (ours - theirs):.1f} ms more than with --no-pace")

    def beside_no_pace(name: str, command: Callable[[str], str], distinct: int) -> None:
        ours, theirs = _take_turns(session, [command(""), command("--no-pace")], 3)
        got = session.run("cat got; rm got").output.split()
        if {int(count) for count in got} != {distinct}:
            raise WrongResult(f"the consumers got {got} of {distinct:,} distinct lines")
        session.row(name, ours, "--no-pace", theirs, "s", within(), f"{distinct:,} new lines")

    def consumer(name: str, lines: int, program: str) -> None:
        path, distinct = stream(lines)
        beside_no_pace(name, lambda option: f"bloom-dedup {option} seen {path} | {program} >>got",
                       distinct)

    def writers() -> None:
        path, distinct = stream(SLOW_LINES)
        beside_no_pace("8 writers of one filter, with consumers that take 1 ms a line",
                       lambda option: f"for i in {{1..8}}; do sed s/^/$i/ {path} | bloom-dedup "
                       f"{option} seen | {_python(SLOW)} >>got & done; wait", distinct)

    def ack() -> None:
        path = stream(LINES)[0]
        ours, theirs = _take_turns(session, [
            f"bloom-dedup --ack seen {path} | cat | bloom-add --ack seen",
            f"bloom-dedup seen {path} | cat >/dev/null"], 3)
        session.row("20M lines through both ends of --ack", ours, "into cat", theirs, "s", within())

    def crowd() -> None:
        path, distinct = session.lines(session.scaled(CROWD_KEYS))
        session.run(f"split -n l/{CROWD} {path} part.")
        theirs, ours = _take_turns(session, [
            f"bloom-add seen {path}", "for part in part.*; do bloom-add seen $part & done; wait"])
        found = int(session.run(f"rm part.*; bloom-check -c seen {path}").output)
        if found != distinct:
            raise WrongResult(f"the writers added {found:,} of {distinct:,} keys")
        session.row(f"8M keys from {CROWD} writers of one filter", ours, "from one writer", theirs,
                    "s", within(2))

    yield "cat", into_cat
    yield "short", short
    yield "late", partial(consumer, "a consumer that starts after 1 s", LINES, LATE)
    yield "bursts", partial(consumer, "a consumer that pauses 50 ms after each 10,000 lines",
                            300_000, _python(BURSTS))
    yield "polling", partial(consumer, "a consumer that reads what there is every 20 ms", 300_000,
                             _python(POLLING))
    yield "slow", partial(consumer, "a consumer that takes 1 ms a line", SLOW_LINES, _python(SLOW))
    yield "writers", writers
    yield "ack", ack
    yield "crowd", crowd
