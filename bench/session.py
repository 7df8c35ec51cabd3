"""What every case uses: running and timing commands, cached inputs, and table rows."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, TypeVar

Result = TypeVar("Result")
Cases = Iterator[tuple[str, Callable[[], None]]]

SOURCE = Path(__file__).resolve().parent
FIRST_ABSENT_KEY = 2**34  # as in keys.h
REPEATS = 7
SLOW_SECONDS = 3
HEADING = ("| case | everbloom | beside | its figure | ratio | target | met | details |\n"
           "|---|--:|---|--:|--:|--:|---|---|")


class WrongResult(Exception):
    """A run whose time must not be reported."""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


class Timing(NamedTuple):
    """A peer's fastest run, of `runs`."""

    seconds: float
    cpu_seconds: float
    runs: int


@dataclass(frozen=True)
class Target:
    """A bound on their figure over ours if `faster`, and else on ours over theirs."""

    bound: float | None
    faster: bool


def faster(bound: float | None = None) -> Target:
    return Target(bound, True)


def within(bound: float | None = None) -> Target:
    return Target(bound, False)


def short(count: float) -> str:
    return f"{count / 1e6:.4g}M" if count >= 1e6 else f"{count / 1e3:.4g}k"


def power(rate: float) -> str:
    return f"{rate:.0e}".replace("e-0", "e-")


def accuracy(bits_per_key: float, false_positives: int, probes: int) -> str:
    return f"{bits_per_key:.1f} bits/key, rate {false_positives / probes:.2g} in {short(probes)}"


def _figure(value: float, unit: str) -> str:
    if unit == "s" and value < 0.1:
        value, unit = (value * 1e3, "ms") if value >= 1e-4 else (value * 1e6, "µs")
    return f"{value:.{3 if value < 1000 else 4}g} {unit}".strip()


def effort(ours: Run, theirs: Timing) -> str:
    return (f"CPU {_figure(ours.cpu_seconds, 's')} against {_figure(theirs.cpu_seconds, 's')}; "
            f"best of {REPEATS} against {'one run' if theirs.runs == 1 else 'as many'}")


class Session:
    """Commands run in a scratch folder beside the inputs, with our tools and the peers on PATH."""

    def __init__(self, build: Path, scale: float, reuse_peers: bool) -> None:
        self.build = build
        self.scale = scale
        self.reuse_peers = reuse_peers
        self.work = build / "bench" / "work"
        self.scratch = self.work / "scratch"
        self.clear()
        self.verdicts: list[bool] = []
        self._results: dict[str, Any] = {}
        self._saved_path = self.work / "saved.json"
        self.saved: dict[str, Any] = (
            json.loads(self._saved_path.read_text()) if self._saved_path.exists() else {})
        folders = [build / "tools", build / "bench", build / "bench" / "peers" / "bin"]
        os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)

    def scaled(self, count: float) -> int:
        return max(1000, round(count * self.scale))

    def save(self, key: str, value: Result) -> Result:
        """Keeps a value for later runs."""
        self.saved[key] = value
        self._saved_path.write_text(json.dumps(self.saved, indent=1))
        return value

    def once(self, key: str, work: Callable[[], Result]) -> Result:
        """Does work that several cases share, once in this run."""
        if key not in self._results:
            self._results[key] = work()
        result: Result = self._results[key]
        return result

    def peer(self, key: str, work: Callable[[], Result]) -> Result:
        """once() for a peer's measurement, which --reuse-peers takes from an earlier run."""
        key = f"{key} at scale {self.scale}"
        if self.reuse_peers and key in self.saved:
            self._results.setdefault(key, self.saved[key])
        return self.once(key, lambda: self.save(key, work()))

    def start(self, command: str, feed: bool = False) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(["bash", "-eo", "pipefail", "-c", command], cwd=self.scratch,
                                stdin=subprocess.PIPE if feed else subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def run(self, command: str) -> Run:
        start = time.perf_counter()
        with self.start(command) as process:
            assert process.stdout
            output = process.stdout.read().decode(errors="replace")
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command, output)
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output)

    def best(self, command: str, setup: str = "", repeats: int = REPEATS) -> Run:
        """The fastest of some runs, each after `setup`, with the highest peak of memory."""
        runs = []
        for _ in range(repeats):
            self.run(setup)
            runs.append(self.run(command))
        return min(runs)._replace(peak_bytes=max(run.peak_bytes for run in runs))

    def time_peer(self, command: str, setup: str = "") -> Timing:
        """best() for a peer, which runs only once if it is slow."""
        def work() -> Timing:
            first = self.best(command, setup, 1)
            if first.seconds >= SLOW_SECONDS:
                return Timing(first.seconds, first.cpu_seconds, 1)
            fastest = min(first, self.best(command, setup, REPEATS - 1))
            return Timing(fastest.seconds, fastest.cpu_seconds, REPEATS)
        return Timing(*self.peer(command, work))

    def report(self, command: str) -> dict[str, Any]:
        result: dict[str, Any] = json.loads(self.run(command).output)
        return result

    def input(self, name: str, command: str) -> str:
        """A file that `command` prints, made once and then only read into the page cache."""
        if not (self.work / name).exists():
            self.run(f"{command} >part; sync part; mv part ../{name}")
        self.run(f"cat ../{name} >/dev/null")
        return f"../{name}"

    def lines(self, count: int, repeat_percent: int = 0, first: int = 0) -> tuple[str, int]:
        """A file of URLs, and how many of them are distinct."""
        name = f"lines-{count}-{repeat_percent}-{first}"
        path = self.input(name, f"lines {count} {repeat_percent} {first} 2>../{name}.distinct")
        return path, int((self.work / f"{name}.distinct").read_text())

    def row(self, case: str, ours: float, other: str, theirs: float, unit: str, target: Target,
            details: str = "") -> None:
        ratio = theirs / ours if target.faster else ours / theirs
        wording = "as fast" if target.faster else "as much"
        goal = verdict = ""
        if target.bound is not None and self.scale == 1:
            self.verdicts.append(ratio >= target.bound if target.faster else ratio <= target.bound)
            goal = f"{'≥' if target.faster else '≤'} {target.bound:g}x"
            verdict = "yes" if self.verdicts[-1] else "**no**"
        cells = [case, _figure(ours, unit), other, _figure(theirs, unit), f"{ratio:.2f}x {wording}",
                 goal, verdict, details]
        print("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |", flush=True)
