"""Takes in what Scrapy's own dupefilter and scheduler left in JOBDIR."""

import io
import shutil
from itertools import islice
from pathlib import Path
from typing import Callable, Iterator

from scrapy import Request  # type: ignore[import]
from scrapy.core.scheduler import Scheduler  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.dupefilters import BaseDupeFilter  # type: ignore[import]
from scrapy.statscollectors import DummyStatsCollector  # type: ignore[import]
from scrapy.utils.job import job_dir  # type: ignore[import]
from scrapy.utils.misc import load_object  # type: ignore[import]

import everbloom
from ._queue import Queue

# Enough to make a commit's cost vanish, and a few megabytes of strings.
_IMPORT_KEYS = 65536
# The size of one of Scrapy's queue files that holds no request: just its count.
_EMPTY_QUEUE_BYTES = 4


def _retire(path: Path) -> None:
    """Moves a file or folder that has been taken in to a name that is free."""
    retired = path
    while retired.exists():
        retired = retired.with_name(retired.name + ".imported")
    path.rename(retired)


# ---- requests.seen ----

def take_over_seen(path: Path, seen: everbloom.Filter) -> None:
    """Adds what Scrapy's own dupefilter saw in this job. The old file is renamed afterwards, so
    that a key which expires or is removed does not come back at the next start."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        # Scrapy 2.19 and later write a two-byte size, whose first byte is 0, before a fingerprint.
        keys = _sized_keys(file) if file.peek().startswith(b"\0") else _line_keys(file)
        while batch := list(islice(keys, _IMPORT_KEYS)):
            seen.add_new_many(batch)
    seen.commit()
    _retire(path)


def _line_keys(file: io.BufferedReader) -> Iterator[str]:
    """A last line with no end is what a kill left of a fingerprint, and is skipped."""
    for number, line in enumerate(file, 1):
        key, whole = line.rstrip().decode(errors="surrogateescape"), line.endswith(b"\n")
        if not key.isprintable() or (number == 1 and not whole):
            raise _unreadable(file, f"line {number}")
        if whole:
            yield key


def _sized_keys(file: io.BufferedReader) -> Iterator[str]:
    """A kill may cut the last record short. A large size that runs past the end is damage."""
    while len(head := file.read(2)) == 2:
        start, size = file.tell() - 2, int.from_bytes(head, "big")
        fingerprint = file.read(size)
        whole = len(fingerprint) == size
        if size == 0 or (not whole and (start == 0 or size > 255)):
            raise _unreadable(file, f"byte {start}")
        if whole:
            yield fingerprint.hex()


def _unreadable(file: io.BufferedReader, where: str) -> everbloom.FormatError:
    return everbloom.FormatError(f"{file.name}: no request fingerprint at {where}; repair the "
                                 "file, or move it away to crawl its pages again")


# ---- requests.queue ----

def take_over_queue(crawler: Crawler, queue: Queue, push: Callable[[Request], None]) -> None:
    """Pushes the job's requests in their order: all of them once, wherever a kill comes."""
    job = job_dir(crawler.settings)
    if job and (folder := Path(job, "requests.queue")).exists():
        if not queue.is_imported():
            for request in _requests_in(folder, crawler):
                push(request)
            queue.set_imported(True)
            queue.sync()
        _retire(folder)
    queue.set_imported(False)
    queue.commit()


def _requests_in(folder: Path, crawler: Crawler) -> Iterator[Request]:
    """Scrapy destroys its queue as it reads it, so it is given a copy."""
    job = folder.with_name("requests.importing")
    if job.exists():  # left by a kill
        shutil.rmtree(job)
    copy = Path(shutil.copytree(folder, job / folder.name))
    settings = crawler.settings
    try:
        # Scrapy lists its queue's files only at a clean stop.
        if not Path(copy, "active.json").exists() and _file_sizes(copy):
            raise ValueError("the job was not stopped cleanly")
        old = Scheduler(BaseDupeFilter(), jobdir=str(job), crawler=crawler,
                        stats=DummyStatsCollector(crawler),
                        dqclass=load_object(settings["SCHEDULER_DISK_QUEUE"]),
                        mqclass=load_object(settings["SCHEDULER_MEMORY_QUEUE"]),
                        pqclass=load_object(settings["SCHEDULER_PRIORITY_QUEUE"]))
        old.open(crawler.spider)
        for _ in range(len(old)):
            if (request := old.next_request()) is None:
                raise ValueError("it has fewer requests than it lists")
            yield request
        old.close("imported")
        if max(_file_sizes(copy), default=0) > _EMPTY_QUEUE_BYTES:
            raise ValueError("it has more requests than it lists")
    except Exception as error:  # unpickling may raise anything
        raise everbloom.FormatError(
            f"{folder}: cannot read Scrapy's queue: {error}. Start a new job, or move this folder "
            "away to go on without its requests") from error
    finally:
        shutil.rmtree(job)


def _file_sizes(folder: Path) -> list[int]:
    return [path.stat().st_size for path in folder.rglob("*")
            if path.is_file() and path.name != "active.json"]
