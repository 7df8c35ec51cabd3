"""dask_dedup.py convert LINES FOLDER, or dask_dedup.py shards|drop_duplicates FOLDER

Writes lines as Parquet files, or dedups those on a local cluster and prints what it took. Memory is
the peak of the resident sizes of the client, the scheduler and the workers together.
"""

import importlib
import json
import os
import sys
import tempfile
import threading
import time
from typing import Any

# The peers' environment has these, and the one that checks types need not.
frames, distributed, psutil, csv, parquet = map(importlib.import_module, (
    "dask.dataframe", "distributed", "psutil", "pyarrow.csv", "pyarrow.parquet"))

PARTITIONS = 40
SAMPLE_SECONDS = 0.05


def convert(lines: str, folder: str) -> None:
    table = csv.read_csv(lines, csv.ReadOptions(column_names=["url"]),
                         csv.ParseOptions(delimiter="\t", quote_char=False))
    os.mkdir(folder)
    rows = -(-len(table) // PARTITIONS)
    for number in range(PARTITIONS):
        parquet.write_table(table.slice(number * rows, rows), f"{folder}/{number:02}.parquet")


def watch_memory(samples: list[int], done: threading.Event) -> None:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    while not done.wait(SAMPLE_SECONDS):
        samples.append(sum(process.memory_info().rss for process in processes))


def dedup(subject: str, folder: str) -> None:
    from everbloom.dask import Shards

    with tempfile.TemporaryDirectory(dir=".") as scratch, distributed.Client(
            n_workers=len(os.sched_getaffinity(0)), threads_per_worker=1, host="127.0.0.1",
            dashboard_address=None, scheduler_kwargs={"dashboard": False},
            local_directory=scratch) as client:
        client.run(lambda: bool(importlib.import_module("dask.dataframe")))
        samples: list[int] = []
        done = threading.Event()
        watcher = threading.Thread(target=watch_memory, args=(samples, done), daemon=True)
        watcher.start()
        start = time.perf_counter()
        urls = frames.read_parquet(folder)
        seen = Shards(f"{scratch}/seen") if subject == "shards" else None
        new = seen.new(urls, "url") if seen else urls.drop_duplicates("url")
        report: dict[str, Any] = {"records": int(new.map_partitions(len).compute().sum())}
        report["seconds"] = time.perf_counter() - start
        if seen:
            seen.add(new, "url")
        report["with_add"] = time.perf_counter() - start
        done.set()
        watcher.join()
    print(json.dumps({**report, "megabytes": max(samples) / 1e6}))


if __name__ == "__main__":
    if sys.argv[1] == "convert":
        convert(*sys.argv[2:])
    else:
        dedup(*sys.argv[1:])
