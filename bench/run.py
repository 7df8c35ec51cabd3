"""Runs everbloom and its peers in turn on the same keys, and prints Markdown tables.

Run it from the build folder, as `make bench BENCH='ARGUMENTS'` does.
"""

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

import dask_cases
import disk_cases
import library_cases as library
import pacing_cases
import python_cases
import record_cases
import redis_cases
import space_cases
import tool_cases as tools
from session import HEADING, SOURCE, Cases, Session, WrongResult

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
GROUPS: dict[str, Callable[[Session], Cases]] = {
    "tools": tools.tools, "disk": disk_cases.disk, "large": disk_cases.large,
    "options": tools.options, "dask": dask_cases.dask,
    "records": record_cases.records, "pacing": pacing_cases.pacing,
    "sets": library.sets, "boost": library.boost, "libbloom": library.libbloom,
    "threads": library.threads,
    "merged": library.merged, "space": space_cases.space, "rates": space_cases.rates,
    "python": python_cases.python, "redis": redis_cases.redis,
}
# What docs/performance.md is made from.
DEFAULT = ["tools", "disk", "sets", "boost:1M|(url|integer)-50M-1e-6", "threads:classic-url-1M",
           "space", "python"]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP[:PATTERN]", default=DEFAULT,
                        help=f"{', '.join(GROUPS)} or all; PATTERN is a regular expression that "
                        f"picks cases by name. The default is {' '.join(DEFAULT)}")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    parser.add_argument("--scale", type=float, default=1,
                        help="multiply every size by this; 0.002 makes a quick trial")
    parser.add_argument("--turns", type=int, help="run each side of a ratio so often; an even "
                        "number lets each go first as often as last")
    parser.add_argument("--baseline", type=lambda name: Path(name).resolve(), metavar="FOLDER",
                        help="the tools of a build of release 2.0, for `disk`, `large` and "
                        "`records`")
    arguments = parser.parse_args()
    if arguments.turns is not None and arguments.turns < 1:
        parser.error("--turns must be at least 1")
    if arguments.baseline and not (arguments.baseline / "bloom-dedup").exists():
        parser.error(f"there is no bloom-dedup in {arguments.baseline}")
    if "all" in arguments.groups:
        arguments.groups = [*GROUPS]
    for group in arguments.groups:
        if group.partition(":")[0] not in GROUPS:
            parser.error(f"no group is called {group}")
    return arguments


def describe_software(session: Session) -> None:
    settings = dict(re.findall(r"^(CC|CFLAGS) = (.*)", (session.build / "Makefile").read_text(),
                               re.MULTILINE))
    compiler = session.run(f"{settings['CC']} --version").output.splitlines()[0]
    print(f"{session.run('filters --version').output.strip()}, built by {compiler} with "
          f"`{settings['CFLAGS']}`.")
    packages = re.sub(r"#.*", "", (SOURCE / "packages").read_text()).split()
    debian = session.run(f"dpkg-query -W {shlex.join(packages)} 2>/dev/null || true").output
    conda = (session.build / "bench" / "peers" / "conda-meta").glob("*.json")
    versions = [line.split() for line in debian.splitlines()] + [
        record.name.rsplit("-", 2)[:2] for record in sorted(conda)
        if record.name.startswith(("libboost", "runiq", "duckdb", "qsv", "miller"))]
    print(f"Beside {', '.join(' '.join(version) for version in versions)}.")


def describe(session: Session) -> None:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(f"{models[0] if models else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
          f"{memory:.0f} GiB, Linux {platform.release()}.")
    if HUGE_PAGES.exists():
        print(f"Transparent huge pages: {HUGE_PAGES.read_text().strip()}. everbloom asks for them.")
    describe_software(session)
    if session.baseline:
        version = session.run(shlex.join([str(session.baseline / "bloom-dedup"), "--version"]))
        print(f"The baseline is {version.output.splitlines()[0]}.")
    print("The sides of a ratio take turns and run equally often. Times are medians.")
    if session.scale != 1:
        print(f"Every size is {session.scale:g} times what its row says; the targets do not apply.")


def main() -> int:
    arguments = read_arguments()
    session = Session(Path.cwd(), arguments.scale, arguments.turns, arguments.baseline)
    started, failures = time.monotonic(), 0
    describe(session)
    for choice in arguments.groups:
        name, _, pattern = choice.partition(":")
        cases = {case: work for case, work in GROUPS[name](session) if re.search(pattern, case)}
        if arguments.list:
            print(f"{name}: {' '.join(cases)}")
            continue
        if not cases:
            sys.exit(f"no case matches {choice}; --list names them")
        about = " ".join(str(GROUPS[name].__doc__).split())
        print(f"\n## {name}\n\n{about}\n\n{HEADING}", flush=True)
        for case, work in cases.items():
            try:
                work()
            except subprocess.CalledProcessError as error:
                print(f"{name}:{case} FAILED: {error} {error.output.strip()}", file=sys.stderr)
                failures += 1
            except WrongResult as error:
                print(f"{name}:{case} FAILED: {error}", file=sys.stderr)
                failures += 1
        session.clear()
        print(f"\n{time.monotonic() - started:.0f} s so far.", flush=True)
    if not arguments.list:
        print(f"\n{sum(session.verdicts)} of {len(session.verdicts)} targets met, and {failures} "
              f"cases failed to run, in {time.monotonic() - started:.0f} s.")
        partial = [name for name in GROUPS if name not in arguments.groups]
        if partial:
            print(f"Groups not run, or not in full: {', '.join(partial)}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
