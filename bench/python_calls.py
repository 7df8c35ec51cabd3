"""python_calls.py set|single|batch PRESENT_FILE ABSENT_FILE REPEATS [FILTER]

Prints nanoseconds per key. FILTER is a new file to use in place of memory.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any, Callable

import everbloom

MOST_LOOKUPS = 5_000_000


def add_singly(seen: Any, keys: list[str]) -> None:
    for key in keys:
        seen.add(key)


def look_up_singly(seen: Any, keys: list[str]) -> None:
    for key in keys:
        if key in seen:
            pass


def timed(call: Callable[[Any, list[str]], object], seen: Any, lines: list[bytes]) -> float:
    keys = [line.decode() for line in lines]  # fresh, as from a parser: str caches its hash
    start = time.perf_counter_ns()
    call(seen, keys)
    return (time.perf_counter_ns() - start) / len(keys)


def main(subject: str, present_file: str, absent_file: str, repeats: str,
         location: str | None = None) -> None:
    present = Path(present_file).read_bytes().splitlines()
    step = max(1, len(present) // MOST_LOOKUPS)
    absent = Path(absent_file).read_bytes().splitlines()[::step]
    calls: list[Callable[[Any, list[str]], object]] = [add_singly, look_up_singly]
    if subject == "batch":
        calls = [everbloom.Filter.add_many, everbloom.Filter.contains_many]
    rounds = []
    for _ in range(int(repeats)):
        seen: Any = set() if subject == "set" else everbloom.open(location, variant="scalable")
        rounds.append([timed(calls[0], seen, present), timed(calls[1], seen, present[::step]),
                       timed(calls[1], seen, absent)])
        if location:
            seen.close()
            Path(location).unlink()
    print(json.dumps({name: min(times[i] for times in rounds)
                      for i, name in enumerate(("add", "hit", "miss"))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
