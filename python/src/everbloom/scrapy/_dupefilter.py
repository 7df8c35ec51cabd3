"""The dupefilter, which keeps the fingerprints of requests in a filter."""

from pathlib import Path
from typing import Any, Callable

from scrapy import Request  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.dupefilters import RFPDupeFilter  # type: ignore[import]
from scrapy.utils.job import job_dir  # type: ignore[import]

import everbloom
from ._engine import logging_failure, stop_crawl
from ._takeover import take_over_seen


class DupeFilter(RFPDupeFilter):  # type: ignore[misc]  # Scrapy 2.8 ships no types
    """Keeps request fingerprints in a filter: in JOBDIR if that is set, else in memory.

    The setting EVERBLOOM_LOCATION puts the filter elsewhere, and EVERBLOOM_OPTIONS is a dict of
    options for everbloom.open().
    """

    def __init__(self, seen: everbloom.Filter, debug: bool = False, **arguments: Any) -> None:
        super().__init__(None, debug, **arguments)
        self.seen = seen
        # Says whether a key is new, and makes it old. Our scheduler puts its own function here.
        self.claim: Callable[[str], bool] = seen.add_new
        self._crawler: Crawler | None = None
        self._failed = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "DupeFilter":
        settings = crawler.settings
        folder = job_dir(settings)
        location = settings.get("EVERBLOOM_LOCATION") or (folder and Path(folder, "requests.bloom"))
        with logging_failure():
            seen = everbloom.open(location or None, **settings.getdict("EVERBLOOM_OPTIONS"))
            if folder:
                take_over_seen(Path(folder, "requests.seen"), seen)
        made = cls(seen, settings.getbool("DUPEFILTER_DEBUG"),
                   fingerprinter=crawler.request_fingerprinter)
        made._crawler = crawler
        return made

    def request_seen(self, request: Request) -> bool:
        """If the filter fails, the crawl stops, and the request passes so that it is not lost."""
        key = self.request_fingerprint(request)
        try:
            return not self.claim(key)
        except (OSError, MemoryError, everbloom.Error) as error:
            if self._crawler is None:
                raise
            if not self._failed:
                self._failed = True
                stop_crawl(self._crawler, error)
            return False

    def close(self, reason: str) -> None:
        self.seen.close()
