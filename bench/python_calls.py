"""python_calls.py PRESENT_FILE ABSENT_FILE set|single|batch|column [FILTER]

Takes a turn for each line of standard input, as measure.h describes, and prints nanoseconds per
key. FILTER is a new file to use in place of memory. `column` takes as many integers as lines.
"""

import json
import random
import sys
import time
from pathlib import Path
from typing import Any, Callable

import everbloom
import numpy


def add_singly(seen: Any, keys: list[str]) -> None:
    for key in keys:
        seen.add(key)


def look_up_singly(seen: Any, keys: list[str]) -> None:
    for key in keys:
        if key in seen:
            pass


def timed(call: Callable[[Any, Any], object], seen: Any, keys: Any) -> float:
    if isinstance(keys, list):
        keys = [line.decode() for line in keys]  # fresh, as from a parser: str caches its hash
    start = time.perf_counter_ns()
    call(seen, keys)
    return (time.perf_counter_ns() - start) / len(keys)


def main(present_file: str, absent_file: str, subject: str, location: str | None = None) -> None:
    present: Any = Path(present_file).read_bytes().splitlines()
    absent = Path(absent_file).read_bytes().splitlines()
    random.seed(1)
    lookups: Any = [random.choice(pair) for pair in zip(present, absent)]
    if subject == "column":
        present = numpy.arange(len(present))
        lookups = present + [random.choice((0, len(present))) for _ in present]
    calls: list[Callable[[Any, Any], object]] = [add_singly, look_up_singly]
    if subject in ("batch", "column"):
        calls = [everbloom.Filter.add_many, everbloom.Filter.contains_many]
    for _ in sys.stdin:
        seen: Any = set() if subject == "set" else everbloom.open(location)
        times = {"add": timed(calls[0], seen, present), "lookup": timed(calls[1], seen, lookups)}
        if location:
            seen.close()
            Path(location).unlink()
        del seen
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
