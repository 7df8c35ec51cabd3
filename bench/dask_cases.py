"""A case that times dedup against shards beside Dask's own drop_duplicates."""

import shlex
from statistics import median

from session import SOURCE, Cases, Session, WrongResult, faster, within

TURNS = 3
SIDES = "shards", "drop_duplicates"


def dask(session: Session) -> Cases:
    """20M URLs of which 30% are repeats, in 40 Parquet files, on a local cluster with a worker for
    each core. Both sides read them, and count the rows that they keep. Dask, pandas and pyarrow are
    conda-forge's newest. Memory is the peak of all processes together, marking included."""
    def case() -> None:
        peers, package = (shlex.quote(str(path)) for path in (
            session.build / "bench" / "peers" / "dask", session.work / "python-dask"))
        source = shlex.quote(str(SOURCE))
        session.run(f"[ -e {peers} ] || micromamba create --quiet --yes --prefix {peers} "
                    "-c conda-forge dask-core distributed pandas pyarrow setuptools")
        session.run(f"cd {source}/../python; CC=cc LDSHARED='cc -shared' {peers}/bin/python "
                    f"setup.py build --build-base {package} --build-lib {package}/lib")
        script = f"PYTHONPATH={package}/lib {peers}/bin/python {source}/dask_dedup.py"
        lines, distinct = session.lines(session.scaled(20_000_000), 30)
        session.run(f"{script} convert {lines} urls")
        turns = [[session.report(f"{script} {side} urls 2>log") for side in SIDES]
                 for _ in range(TURNS)]
        if any(report["records"] != distinct for turn in turns for report in turn):
            raise WrongResult(f"there are {distinct} distinct URLs: {turns}")
        for name, field, unit, target in (("20M URLs, new()", "seconds", "s", faster(2)),
                                          ("new() and add()", "with_add", "s", faster()),
                                          ("memory", "megabytes", "MB", within(0.5))):
            ours, theirs = (median(report[field] for report in side) for side in zip(*turns))
            session.row(name, ours, "drop_duplicates", theirs, unit, target)

    yield "dedup", case
