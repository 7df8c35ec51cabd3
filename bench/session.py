"""What every case uses: running and timing commands, cached inputs, and table rows."""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Callable, Iterator, Mapping, NamedTuple, TypeVar

Result = TypeVar("Result")
Report = dict[str, Any]
Cases = Iterator[tuple[str, Callable[[], None]]]

SOURCE = Path(__file__).resolve().parent
FIRST_ABSENT_KEY = 2**34  # as in keys.h
REPEATS = 7
HEADING = ("| case | everbloom | beside | its figure | ratio | target | met | details |\n"
           "|---|--:|---|--:|--:|--:|---|---|")


class WrongResult(Exception):
    """A run whose time must not be reported."""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float
    written_bytes: float
    output: str


class Side(NamedTuple):
    """A command to time, and one that prepares each of its runs."""

    command: str
    setup: str = ""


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


def effort(ours: Run, theirs: Run) -> str:
    return f"CPU {_figure(ours.cpu_seconds, 's')} against {_figure(theirs.cpu_seconds, 's')}"


def _medians(reports: list[Report]) -> Report:
    return {field: value if isinstance(value, str) else median(each[field] for each in reports)
            for field, value in reports[0].items()}


class Session:
    """Commands run in a scratch folder beside the inputs, with our tools and the peers on PATH."""

    def __init__(self, build: Path, scale: float, turns: int | None, baseline: Path | None) -> None:
        self.build = build
        self.scale = scale
        self.turns = turns  # if given, in place of what each case asks for
        self.baseline = baseline  # the folder of an older build's tools
        self.work = build / "bench" / "work"
        self.scratch = self.work / "scratch"
        self.clear()
        self.verdicts: list[bool] = []
        self._results: dict[str, Any] = {}
        folders = [build / "tools", build / "bench", build / "bench" / "peers" / "bin"]
        os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)

    def scaled(self, count: float) -> int:
        return max(1000, round(count * self.scale))

    def once(self, key: str, work: Callable[[], Result]) -> Result:
        """Does work that several cases share, once in this run."""
        if key not in self._results:
            self._results[key] = work()
        result: Result = self._results[key]
        return result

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
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024,
                   usage.ru_oublock * 512, output)

    def run_briefly(self, command: str) -> Run:
        """For a command of a few milliseconds. The shell times it, to leave out its own start."""
        run = self.run(f"start=$EPOCHREALTIME; {command}; echo; echo $start $EPOCHREALTIME")
        output, _, times = run.output.rstrip().rpartition("\n")
        start, end = map(float, times.replace(",", ".").split())
        return run._replace(seconds=end - start, output=output)

    def take_turns(self, sides: Mapping[str, Side], turns: int = REPEATS,
                   brief: bool = False) -> dict[str, Run]:
        """Runs each side once in each turn, so that a slow spell of the machine falls on all of
        them, and every other turn in reverse. Gives the medians of each, with its last output."""
        runs: dict[str, list[Run]] = {name: [] for name in sides}
        for turn in range(self.turns or turns):
            for name, side in reversed([*sides.items()]) if turn % 2 else sides.items():
                self.run(side.setup)
                runs[name].append((self.run_briefly if brief else self.run)(side.command))
        return {name: Run(**_medians([run._asdict() for run in reversed(each)]))
                for name, each in runs.items()}

    def take_turns_in_memory(self, commands: Mapping[str, str],
                             turns: int = REPEATS, cores: int = 1) -> dict[str, Report]:
        """The same for programs that time their own calls, as measure.h describes. All stay alive,
        on the same processors, and each has a first turn that does not count."""
        def turn(name: str) -> Report:
            process = processes[name]
            assert process.stdin and process.stdout
            os.write(process.stdin.fileno(), b"\n")
            line = process.stdout.readline()
            if not line.startswith(b"{"):
                raise WrongResult(f"{commands[name]}: {(line + process.stdout.read()).decode()}")
            return dict(json.loads(line))

        processes = {}
        processors = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
        with ExitStack() as stack:
            for name, command in commands.items():
                processes[name] = stack.enter_context(self.start(
                    f"exec taskset -c {processors} env {command}", feed=True))
                turn(name)
            rounds = [{name: turn(name) for name in commands} for _ in range(self.turns or turns)]
        return {name: _medians([each[name] for each in rounds]) for name in commands}

    def report(self, command: str) -> Report:
        return dict(json.loads(self.run(command).output))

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

    def limit(self, case: str, ours: float, bound: float | None, unit: str,
              details: str = "") -> None:
        """A row for a figure that has no peer, but may have a bound."""
        if bound is None:
            print(f"| {case} | {_figure(ours, unit)} | | | | | | {details} |", flush=True)
        else:
            self.row(case, ours, "the limit", bound, unit, within(1), details)
