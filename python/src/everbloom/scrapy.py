"""A Scrapy dupefilter: DUPEFILTER_CLASS = "everbloom.scrapy.DupeFilter"."""

from pathlib import Path
from typing import Any

from scrapy import Request  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.dupefilters import RFPDupeFilter  # type: ignore[import]
from scrapy.utils.job import job_dir  # type: ignore[import]

import everbloom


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
        return not self.seen.add_new(self.fingerprinter.fingerprint(request).hex())

    def close(self, reason: str) -> None:
        self.seen.close()


def _take_over(path: Path, seen: everbloom.Filter) -> None:
    """Adds what Scrapy's own dupefilter saw in this job. The old file is renamed afterwards, so
    that a key which expires or is removed does not come back at the next start."""
    if path.exists():
        old = RFPDupeFilter(str(path.parent))  # the file's format varies with Scrapy's version
        old.close("imported")
        seen.update(old.fingerprints)
        seen.commit()
        path.rename(path.with_name(path.name + ".imported"))
