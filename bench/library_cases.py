"""Cases that time calls on filters in memory, from C and from Python."""

import itertools
import math
import shlex
import sys
from functools import partial
from typing import Any, NamedTuple

from session import (
    FIRST_ABSENT_KEY, SOURCE, Cases, Session, Target, accuracy, faster, power, short, within,
)

Report = dict[str, Any]
IN_CACHE, OUT_OF_CACHE = 1_000_000, 50_000_000


class Workload(NamedTuple):
    kind: str
    keys: int
    fpr: float

    def __str__(self) -> str:
        return f"{self.kind}-{short(self.keys)}-{power(self.fpr)}"

    def options(self, session: Session) -> str:
        repeats = 7 if self.keys <= IN_CACHE else 2
        return f"-k {self.kind} -n {session.scaled(self.keys)} -p {self.fpr} -r {repeats}"


WORKLOADS = [Workload(kind, keys, fpr) for keys in (IN_CACHE, OUT_OF_CACHE)
             for kind in ("url", "domain", "integer") for fpr in (1e-3, 1e-6)]


def _ours(session: Session, work: Workload, arguments: str) -> Report:
    command = f"filters {work.options(session)} {arguments}"
    return session.once(command, partial(session.report, command))


def _accuracy(report: Report) -> str:
    return accuracy(report["bits_per_key"], report["false_positives"], report["probes"])


def _lookup(report: Report) -> float:
    return float(report["hit"] + report["miss"]) / 2


def _lookup_row(session: Session, case: str, ours: Report, other: str, theirs: Report,
                target: Target) -> None:
    session.row(f"{case} lookup", _lookup(ours), other, _lookup(theirs), "ns", target,
                " against ".join(f"{each['hit']:.1f} present, {each['miss']:.1f} absent"
                                 for each in (ours, theirs)))


def _rows(session: Session, case: str, ours: Report, other: str, theirs: Report, target: Target,
          remark: str = "") -> None:
    session.row(f"{case} add", ours["add"], other, theirs["add"], "ns", target,
                f"{_accuracy(ours)} against {_accuracy(theirs)}{remark}")
    _lookup_row(session, case, ours, other, theirs, target)
    if "remove" in ours:
        session.row(f"{case} remove", ours["remove"], f"{other} add", theirs["add"], "ns", target)


def _boost(session: Session, work: Workload, hash_name: str, our_bits: float,
           prefix: str = "") -> Report:
    command = f"{prefix}boost {work.options(session)} -b {1.1 * our_bits:.2f} {hash_name}"
    return session.peer(command, partial(session.report, command))


def classic(session: Session) -> Cases:
    """Batch calls on a classic filter, one thread, beside Boost.Bloom's bulk calls in the
    configuration that is fastest, at adds and lookups together, within 1.1x our memory. Adding
    includes making the filter; lookups are the mean of present and absent keys. Boost does not ask
    for huge pages, so the 50M cases also run it with a malloc that does."""
    def case(work: Workload) -> None:
        ours = _ours(session, work, "classic batch")

        def beside(name: str, hash_name: str, bound: float | None, prefix: str = "") -> None:
            theirs = _boost(session, work, hash_name, ours["bits_per_key"], prefix)
            _rows(session, str(work), ours, name, theirs, faster(bound), f" as `{theirs['name']}`")

        beside("Boost, default hash", "default", 2)
        beside("Boost, xxh3 hash", "xxh3", 1 if work.keys == IN_CACHE else 1.5)
        if work.keys == OUT_OF_CACHE:
            beside("Boost, xxh3 hash, huge pages", "xxh3", None,
                   "GLIBC_TUNABLES=glibc.malloc.hugetlb=1 ")

    for work in WORKLOADS:
        yield str(work), partial(case, work)


def _beside_libbloom(session: Session, workloads: list[Workload]) -> Cases:
    def case(work: Workload, subject: str, bound: float) -> None:
        command = f"filters {work.options(session)} libbloom"
        _rows(session, f"{work} {subject}", _ours(session, work, subject), "libbloom",
              session.peer(command, partial(session.report, command)), faster(bound))

    bounds = {"classic single": 4, "counting single": 2, "scalable single": 2,
              "scalable-counting single": 2, "counting batch": 6, "scalable batch": 6,
              "scalable-counting batch": 6}
    for work, (subject, bound) in itertools.product(workloads, bounds.items()):
        yield f"{work}-{subject.replace(' ', '-')}", partial(case, work, subject, bound)


def _is_usual(work: Workload) -> bool:
    return work.keys == IN_CACHE or work.kind == "url"


def single(session: Session) -> Cases:
    """One call per key, and the other variants' batch calls, beside libbloom's fixed filter.
    Scalable filters grow 100x."""
    return _beside_libbloom(session, [work for work in WORKLOADS if _is_usual(work)])


def single_rest(session: Session) -> Cases:
    """The group `single` on 50M domains and integers."""
    return _beside_libbloom(session, [work for work in WORKLOADS if not _is_usual(work)])


def merged(session: Session) -> Cases:
    """Lookups in a merge of 8 grown shards, beside one scalable filter that began at the same
    capacity and holds the same keys."""
    def case(work: Workload, calls: str) -> None:
        _lookup_row(session, f"{work} {calls}", _ours(session, work, f"merged {calls}"),
                    "one filter", _ours(session, work, f"scalable {calls}"), within(5))

    for keys, calls in itertools.product((IN_CACHE, 20_000_000), ("batch", "single")):
        work = Workload("url", keys, 1e-6)
        yield f"{work}-{calls}", partial(case, work, calls)


def space(session: Session) -> Cases:
    """Bits per key of a classic filter for 50M keys."""
    def case(fpr: float) -> None:
        plan = session.report(f"bloom-create --dry-run --json --variant classic -n {OUT_OF_CACHE} "
                              f"-p {fpr}")
        session.row(power(fpr), plan["bytes"] * 8 / OUT_OF_CACHE, "textbook",
                    -math.log(fpr) / math.log(2)**2, "bits", within(1.12))

    for fpr in [1e-2] + [float(f"{digit}e-{exponent}") for exponent in range(3, 10)
                         for digit in (6, 3, 1)]:
        yield power(fpr), partial(case, fpr)


def rates(session: Session) -> Cases:
    """False positives among absent integers, in filters that are full, or grown 100x, with 1M
    keys. The count may pass what the target rate predicts by three standard deviations."""
    def case(subject: str, fpr: float) -> None:
        work = Workload("integer", IN_CACHE, fpr)
        probes = session.scaled(max(2e7, 25 / fpr))
        report = _ours(session, work, f"-r 1 -a {probes} {subject}")
        margin = round(1 + 3 / math.sqrt(fpr * report["probes"]), 2)
        session.row(f"{subject} {power(fpr)}", report["false_positives"] / report["probes"],
                    "target rate", fpr, "", within(margin), _accuracy(report))

    for subject in "classic", "textbook", "counting", "scalable", "scalable-counting", "merged":
        for fpr in 1e-5, 1e-6, 1e-7:
            yield f"{subject}-{power(fpr)}", partial(case, subject, fpr)


def python(session: Session) -> Cases:
    """A scalable filter in memory, from Python, on strings whose hash is not cached yet. Times
    include the interpreter's loop. The stored cases use a file, where each call that adds is a
    commit, and leave out the sync at closing."""
    interpreter, package = shlex.quote(sys.executable), shlex.quote(str(session.work / "python"))
    source = shlex.quote(str(SOURCE))

    def timed(subject: str, keys: int, location: str = "") -> Report:
        session.once("python", partial(
            session.run, f"cd {source}/../python; {interpreter} setup.py build "
            f"--build-base {package} --build-lib {package}/lib"))
        count = session.scaled(keys)
        files = [session.lines(count, first=first)[0] for first in (0, FIRST_ABSENT_KEY)]
        repeats = 3 if keys <= IN_CACHE else 1
        return session.report(f"PYTHONPATH={package}/lib {interpreter} {source}/python_calls.py "
                              f"{subject} {' '.join(files)} {repeats} {location}")

    def rows(name: str, ours: Report, other: str, theirs: Report, target: Target) -> None:
        session.row(f"{name} add", ours["add"], other, theirs["add"], "ns", target)
        _lookup_row(session, name, ours, other, theirs, target)

    def stored() -> None:
        for subject, keys in ("single", 100_000), ("batch", IN_CACHE):
            rows(f"{short(keys)} {subject}, stored", timed(subject, keys, "seen"), "in memory",
                 timed(subject, keys), within())

    def case(keys: int, bound: float) -> None:
        for subject, other, theirs, limit in (
            ("single", "set", session.peer(f"set {keys}", partial(timed, "set", keys)), bound),
            ("batch", "C", _ours(session, Workload("url", keys, 1e-6), "-c 1e6 scalable batch"), 2),
        ):
            rows(f"{short(keys)} {subject}", timed(subject, keys), other, theirs, within(limit))

    for keys, bound in (IN_CACHE, 1.5), (20_000_000, 1):
        yield short(keys), partial(case, keys, bound)
    yield "stored", stored
