"""The dupefilter, which keeps the fingerprints of requests in a filter."""

import io
from itertools import islice
from pathlib import Path
from typing import Any, Iterator

from scrapy import Request  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.dupefilters import RFPDupeFilter  # type: ignore[import]
from scrapy.utils.job import job_dir  # type: ignore[import]

import everbloom

# Enough to make a commit's cost vanish, and a few megabytes of strings.
_IMPORT_KEYS = 65536


class DupeFilter(RFPDupeFilter):  # type: ignore[misc]  # Scrapy 2.8 ships no types
    """Keeps request fingerprints in a filter: in JOBDIR if that is set, else in memory.

    The setting EVERBLOOM_LOCATION puts the filter elsewhere, and EVERBLOOM_OPTIONS is a dict of
    options for everbloom.open().
    """

    def __init__(self, seen: everbloom.Filter, debug: bool = False, **arguments: Any) -> None:
        super().__init__(None, debug, **arguments)
        self.seen = seen

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "DupeFilter":
        settings = crawler.settings
        folder = job_dir(settings)
        location = settings.get("EVERBLOOM_LOCATION") or (folder and Path(folder, "requests.bloom"))
        seen = everbloom.open(location or None, **settings.getdict("EVERBLOOM_OPTIONS"))
        if folder:
            _take_over(Path(folder, "requests.seen"), seen)
        return cls(seen, settings.getbool("DUPEFILTER_DEBUG"),
                   fingerprinter=crawler.request_fingerprinter)

    def request_seen(self, request: Request) -> bool:
        return not self.seen.add_new(self.request_fingerprint(request))

    def close(self, reason: str) -> None:
        self.seen.close()


def _take_over(path: Path, seen: everbloom.Filter) -> None:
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
    path.rename(path.with_name(path.name + ".imported"))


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
