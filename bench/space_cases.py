"""Cases that measure space and false positives, which are the same in every run."""

import math
from functools import partial

from session import Cases, Report, Session, accuracy, power, short, within

MILLION = 1_000_000


def space(session: Session) -> Cases:
    """Bits a key in memory. For a filter that grows, the figure is the most that it took at any
    thousandth key of the range. With a TTL, traffic is steady and the keys are those of one TTL."""
    def follow(variant: str, mode: str, first: int, last: int) -> Report:
        command = f"growth {variant} {mode} {session.scaled(first)} {session.scaled(last)}"
        return session.once(command, partial(session.report, command))

    def beside(name: str, other: str, mode: str, first: int, last: int, bound: float) -> None:
        ours, theirs = (follow(variant, mode, first, last) for variant in ("quotient", other))
        session.row(name, ours["most"], other, theirs["most"], "bits", within(),
                    f"at least {ours['least']:.1f} against {theirs['least']:.1f}")
        session.row(name, ours["most"], "the limit", bound, "bits", within(1))

    def peak() -> None:
        ours = follow("quotient", "add", 10 * MILLION, 50 * MILLION)
        session.row("peak memory while growing from 10M to 50M keys", ours["peak"],
                    "the filter's size", 1, "", within(1.15))

    def classic(fpr: float) -> None:
        plan = session.report(f"bloom-create --dry-run --json --variant classic -n 50M -p {fpr}")
        session.row(f"classic, 50M keys at {power(fpr)}", plan["bytes"] * 8 / (50 * MILLION),
                    "textbook", -math.log(fpr) / math.log(2)**2, "bits", within(1.12))

    for first, last, bound in (MILLION, 50 * MILLION, 72), (250 * MILLION, 300 * MILLION, 60):
        yield f"grown-{short(first)}", partial(
            beside, f"{short(first)} to {short(last)} keys", "scalable", "add", first, last, bound)
    yield "ttl", partial(beside, "10M live keys with a TTL", "scalable", "expire", 10 * MILLION,
                         50 * MILLION, 1.5 * 72)
    yield "removed", partial(beside, "while 14M keys become 1M", "scalable-counting", "remove",
                             MILLION, 14 * MILLION, 3 * 72)
    yield "peak", peak
    for fpr in 1e-2, 1e-3, 1e-6, 1e-9:
        yield f"classic-{power(fpr)}", partial(classic, fpr)


def rates(session: Session) -> Cases:
    """False positives among absent integers, in Bloom filters that are full, or grown 100x, with 1M
    keys. The count may pass what the target rate predicts by three standard deviations."""
    def case(subject: str, fpr: float) -> None:
        keys = session.scaled(MILLION)
        report = session.report(f"echo | filters -k integer -n {keys} -c {keys // 100} -p {fpr} "
                                f"-a {session.scaled(max(2e7, 25 / fpr))} {subject}")
        found, probes = report["false_positives"], report["probes"]
        session.row(f"{subject} {power(fpr)}", found / probes, "target rate", fpr, "",
                    within(round(1 + 3 / math.sqrt(fpr * probes), 2)),
                    accuracy(report["bits_per_key"], found, probes))

    for subject in "classic", "textbook", "counting", "scalable", "scalable-counting", "merged":
        for fpr in 1e-5, 1e-6, 1e-7:
            yield f"{subject}-{power(fpr)}", partial(case, subject, fpr)
