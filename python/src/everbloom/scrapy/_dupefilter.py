"""The dupefilter, which keeps the fingerprints of requests in a filter."""

import contextlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

from scrapy import Request, Spider, signals  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.dupefilters import RFPDupeFilter  # type: ignore[import]
from scrapy.settings import BaseSettings  # type: ignore[import]
from scrapy.utils.job import job_dir  # type: ignore[import]
from scrapy.utils.misc import load_object  # type: ignore[import]

import everbloom
from ._engine import Stopper, is_trial, logging_failure
from ._failures import Failures, with_redirects
from ._recrawl import Recrawl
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
        # Is told of each request that fails. Our scheduler replaces this function too.
        self.on_failure: Callable[[Request], None] = self._unmark_at_close
        self._failures: Failures | None = None
        self._failed_keys: set[str] = set()
        self._stopper = Stopper()
        self._recrawl: Recrawl | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "DupeFilter":
        with logging_failure():
            path = crawler.settings.get("EVERBLOOM_RECRAWL")
            recrawl = Recrawl(crawler, str(path)) if path and not is_trial() else None
            made = cls._open(crawler.settings, crawler.request_fingerprinter)
        made._stopper, made._recrawl = Stopper(crawler), recrawl
        made._failures = Failures(crawler, lambda request: made.on_failure(request))
        return made

    @classmethod
    def from_spider(cls, spider: Spider) -> "DupeFilter":
        """For scrapy-redis's scheduler, which never closes its dupefilter."""
        settings = spider.settings
        with logging_failure():
            if (settings.get("EVERBLOOM_LOCATION") and not settings.getbool("SCHEDULER_PERSIST")
                    and not is_trial()):
                raise everbloom.OptionError(
                    "set SCHEDULER_PERSIST = True, or scrapy-redis's scheduler would empty the "
                    "filter at EVERBLOOM_LOCATION when this crawl ends")
        made = cls.from_crawler(spider.crawler)
        spider.crawler.signals.connect(made.close, signals.spider_closed)
        return made

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> "DupeFilter":
        """For a scheduler that has no crawler to give. If the filter fails, a request raises."""
        kind = load_object(settings["REQUEST_FINGERPRINTER_CLASS"])
        return cls._open(settings, kind.from_crawler(SimpleNamespace(settings=settings))
                         if hasattr(kind, "from_crawler") else kind())

    @classmethod
    def _open(cls, settings: BaseSettings, fingerprinter: object) -> "DupeFilter":
        seen = everbloom.open() if is_trial() else _open_filter(settings)
        return cls(seen, settings.getbool("DUPEFILTER_DEBUG"), fingerprinter=fingerprinter)

    def request_seen(self, request: Request) -> bool:
        key = self.request_fingerprint(request)
        try:
            return not self.claim(key)
        except (OSError, MemoryError, everbloom.Error) as error:
            self._stopper.stop(error)
            return False

    def _unmark_at_close(self, request: Request) -> None:
        """Not sooner, or this crawl would try the page again for each link to it."""
        self._failed_keys.update(map(self.request_fingerprint, with_redirects(request)))

    def clear(self) -> None:
        """scrapy-redis calls this when it drops its queue, whose pages must then pass again."""
        self.seen.clear()

    def close(self, reason: str) -> None:
        # A Bloom filter refuses to forget a key.
        with contextlib.closing(self.seen), contextlib.suppress(everbloom.MisuseError):
            while self._failed_keys:
                self.seen.discard(self._failed_keys.pop())


def _open_filter(settings: BaseSettings) -> everbloom.Filter:
    folder = job_dir(settings)
    location = settings.get("EVERBLOOM_LOCATION") or (folder and Path(folder, "requests.bloom"))
    seen = everbloom.open(location or None, **settings.getdict("EVERBLOOM_OPTIONS"))
    if folder:
        take_over_seen(Path(folder, "requests.seen"), seen)
    return seen
