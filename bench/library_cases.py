"""Cases that time calls from C on filters in memory. Adding includes making the filter, and lookups
are of present and absent keys in random order, half of each."""

import itertools
from functools import partial
from typing import NamedTuple

from session import Cases, Report, Session, Target, accuracy, faster, power, short, within

IN_CACHE, OUT_OF_CACHE, SET_KEYS = 1_000_000, 50_000_000, 14_000_000
# everbloom asks for huge pages. This makes a peer's malloc() do so too.
HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"


class Workload(NamedTuple):
    kind: str
    keys: int
    fpr: float = 1e-6

    def __str__(self) -> str:
        return f"{self.kind}-{short(self.keys)}-{power(self.fpr)}"

    def options(self, session: Session) -> str:
        return f"-k {self.kind} -n {session.scaled(self.keys)} -p {self.fpr}"

    def turns(self) -> int:
        return 21 if self.keys <= IN_CACHE else 5


WORKLOADS = [Workload(kind, keys, fpr) for keys in (IN_CACHE, OUT_OF_CACHE)
             for kind in ("url", "domain", "integer") for fpr in (1e-3, 1e-6)]


def _accuracy(report: Report) -> str:
    return accuracy(report["bits_per_key"], report["false_positives"], report["probes"])


def _rows(session: Session, case: str, ours: Report, other: str, theirs: Report,
          **targets: Target) -> None:
    """A row for each operation that has a target."""
    details = f"{_accuracy(ours)} against {_accuracy(theirs)}, as `{theirs['name']}`"
    for operation, target in targets.items():
        session.row(f"{case}, {operation}", ours[operation], other, theirs[operation], "ns", target,
                    details)
        details = ""


def _kernels(session: Session) -> list[str]:
    """The kernel that is chosen here, and AVX2 too if the processor has something better."""
    kernel = session.run("filters --version").output.split()[-2]
    return [kernel, "avx2"] if kernel == "avx512" else [kernel]


def sets(session: Session) -> Cases:
    """The default filter on one thread, grown from empty to 14M keys, beside the Bloom variants
    that grow and beside hash sets of the same 64-bit digests. Batch calls start from digests, and
    Abseil's set prefetches for them. Single calls start from URLs, which all hash with XXH3."""
    def case(calls: str, work: Workload, variants: dict[str, dict[str, Target]],
             **targets: Target) -> None:
        options, kernels = work.options(session), _kernels(session)
        peers = {f"{name}{pages}": f"{prefix} sets {options} {name.split(':')[0]}"
                 for name in ("absl::flat_hash_set", "boost::unordered_flat_set")
                 for pages, prefix in (("", ""), (" on huge pages", HUGE_PAGES))}
        reports = session.take_turns_in_memory({
            f"{variant} {kernel}": f"EVERBLOOM_KERNEL={kernel} filters {options} {variant} {calls}"
            for kernel in kernels for variant in ["quotient", *variants]} | peers, work.turns())
        for kernel in kernels:
            rows = partial(_rows, session, f"14M {calls}, {kernel}", reports[f"quotient {kernel}"])
            for variant, its_targets in variants.items():
                rows(variant, reports[f"{variant} {kernel}"], **its_targets)
            for name in peers:
                rows(name, reports[name], **targets)

    def crowded() -> None:
        reports = session.take_turns_in_memory({
            kind: f"filters {Workload(kind, IN_CACHE).options(session)} quotient"
            for kind in ("crowded", "digest")})
        name, ours, theirs = "1M digests with the same top 32 bits", *reports.values()
        _rows(session, name, ours, "random ones", theirs, add=within(3), lookup=within(3),
              remove=within(3))
        session.row(f"{name}, space", ours["bits_per_key"], "random ones", theirs["bits_per_key"],
                    "bits", within(2))

    yield "batch", partial(case, "batch", Workload("digest", SET_KEYS), {
        "scalable": {"add": faster(), "lookup": faster(2)},
        "scalable-counting": {"add": faster(3), "remove": faster(3)},
    }, add=faster(1.5), lookup=faster(1.8), remove=faster(1.8))
    yield "single", partial(case, "single", Workload("url", SET_KEYS), {}, add=faster(1),
                            lookup=faster(1), remove=faster(1))
    yield "crowded", crowded


def _boost(session: Session, work: Workload) -> str:
    """The command for Boost.Bloom within 1.1x the memory of our classic filter."""
    bits = session.report(f"bloom-create --dry-run --json --variant classic -p {work.fpr} "
                          f"-n {session.scaled(work.keys)}")["bytes"] * 8
    return f"{HUGE_PAGES} boost {work.options(session)} " \
           f"-b {1.1 * bits / session.scaled(work.keys):.2f}"


def boost(session: Session) -> Cases:
    """Batch calls on a classic filter, one thread, beside Boost.Bloom's bulk calls in the
    configuration that is fastest, at adds and lookups together, within 1.1x our memory. Both have
    huge pages, and both take integers as a plain array."""
    def case(work: Workload) -> None:
        peer = _boost(session, work)
        reports = session.take_turns_in_memory({
            "ours": f"filters {work.options(session)} classic", "XXH3": f"{peer} xxh3",
            "its default hash": f"{peer} default"}, work.turns())
        for name, bound in ("XXH3", 1), ("its default hash", 2 if work.kind == "url" else None):
            _rows(session, str(work), reports["ours"], f"Boost.Bloom with {name}", reports[name],
                  add=faster(bound), lookup=faster(bound))

    for work in WORKLOADS:
        yield str(work), partial(case, work)


def threads(session: Session) -> Cases:
    """Batch calls on URLs with two threads, beside the same calls on one and beside peers. A peer's
    lookups are also split between two threads. Its adds cannot be, as none lets two threads change
    one filter or set."""
    def case(variant: str, work: Workload) -> None:
        ours, is_classic = f"filters {work.options(session)}", variant == "classic"
        name, peer, argument = (
            ("Boost.Bloom with XXH3", _boost(session, work), "xxh3") if is_classic else
            ("boost::unordered_flat_set", f"{HUGE_PAGES} sets {work.options(session)}", "boost"))
        two, one, peer_on_one, peer_on_two = session.take_turns_in_memory({
            "two": f"{ours} -t 2 {variant}", "one": f"{ours} {variant}",
            "peer on one": f"{peer} {argument}", "peer on two": f"{peer} -t 2 {argument}",
        }, work.turns(), cores=2).values()
        rows = partial(_rows, session, f"{work} {variant}, two threads", two)
        rows("one thread", one, add=faster(1.4), lookup=faster(1.7))
        rows(f"{name}, one thread", peer_on_one, add=faster(1.2 if is_classic else None),
             lookup=faster(2 if is_classic else None))
        rows(f"{name}, two threads", peer_on_two, lookup=faster(1))

    for keys, fpr in itertools.product((IN_CACHE, SET_KEYS), (1e-3, 1e-6)):
        work = Workload("url", keys, fpr)
        yield f"classic-{work}", partial(case, "classic", work)
    work = Workload("url", SET_KEYS)
    yield f"quotient-{work}", partial(case, "quotient", work)


def libbloom(session: Session) -> Cases:
    """One call per key on each Bloom variant, beside libbloom's fixed filter. The scalable ones
    grow 100x."""
    def case(work: Workload) -> None:
        variants = "classic", "counting", "scalable", "scalable-counting"
        options = f"{work.options(session)} -c {session.scaled(work.keys) // 100}"
        reports = session.take_turns_in_memory(
            {name: f"filters {options} {name} single" for name in (*variants, "libbloom")}, 5)
        for name in variants:
            _rows(session, f"{work} {name}", reports[name], "libbloom", reports["libbloom"],
                  add=faster(), lookup=faster())

    for keys, fpr in itertools.product((IN_CACHE, SET_KEYS), (1e-3, 1e-6)):
        work = Workload("url", keys, fpr)
        yield str(work), partial(case, work)


def merged(session: Session) -> Cases:
    """Lookups in a merge of 8 scalable shards, beside one scalable filter that began at the same
    capacity, grew 100x and holds the same keys."""
    def case(work: Workload, calls: str) -> None:
        options = f"{work.options(session)} -c {session.scaled(work.keys) // 100}"
        ours, theirs = session.take_turns_in_memory(
            {name: f"filters {options} {name} {calls}" for name in ("merged", "scalable")},
            work.turns()).values()
        _rows(session, f"{work} {calls}", ours, "one filter", theirs, lookup=within(5))

    for keys, calls in itertools.product((IN_CACHE, SET_KEYS), ("batch", "single")):
        work = Workload("url", keys)
        yield f"{work}-{calls}", partial(case, work, calls)
