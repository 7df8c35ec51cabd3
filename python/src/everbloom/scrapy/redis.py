"""For scrapy-redis's scheduler: DUPEFILTER_CLASS = "everbloom.scrapy.redis.DupeFilter"."""

import contextlib
from datetime import timedelta
from typing import Any

from redis import RedisError, ResponseError
from scrapy import Request, Spider, signals  # type: ignore[import]
from scrapy_redis.dupefilter import RFPDupeFilter  # type: ignore[import]

from ._engine import Stopper, logging_failure
from ._failures import Failures, with_redirects


class DupeFilter(RFPDupeFilter):  # type: ignore[misc]  # scrapy-redis ships no types
    """Keeps scrapy-redis's fingerprints in a filter of our module, in place of its set.

    The setting EVERBLOOM_OPTIONS is a dict of options for EVB.CREATE.
    """

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._options: dict[str, Any] = {}
        self._stopper = Stopper()
        self._created = False
        self._failures: Failures | None = None
        self._failed_keys: set[str] = set()

    @classmethod
    def from_spider(cls, spider: Spider) -> "DupeFilter":
        made: DupeFilter = super().from_spider(spider)
        made._stopper = Stopper(spider.crawler)
        made._options = spider.settings.getdict("EVERBLOOM_OPTIONS")
        made._failures = Failures(spider.crawler, made._unmark_at_close)
        spider.crawler.signals.connect(made._unmark, signals.spider_closed)
        # A set that is about to be flushed is no obstacle.
        if not spider.settings.getbool("SCHEDULER_FLUSH_ON_START"):
            with logging_failure():
                made._create()
        return made

    def _create(self) -> None:
        words = [word.total_seconds() if isinstance(word, timedelta) else word
                 for option in self._options.items() if option[1] is not None for word in option]
        try:
            self.server.execute_command("EVB.CREATE", self.key, *words)
        except ResponseError as error:
            if str(error).startswith("WRONGTYPE"):
                raise ResponseError(f"{self.key} holds no filter, but perhaps an earlier crawl's "
                                    "set: delete it, or set SCHEDULER_DUPEFILTER_KEY") from error
            if str(error) != "item exists":
                raise
        self._created = True

    def request_seen(self, request: Request) -> bool:
        try:
            if not self._created:
                self._create()
            new, = self.server.execute_command("EVB.ADDNEW", self.key,
                                               self.request_fingerprint(request))
            if isinstance(new, RedisError):
                raise new
            return not new
        except RedisError as error:
            self._stopper.stop(error)
            return False

    def _unmark_at_close(self, request: Request) -> None:
        self._failed_keys.update(map(self.request_fingerprint, with_redirects(request)))

    def _unmark(self) -> None:
        if self._failed_keys:
            with contextlib.suppress(ResponseError):  # a Bloom filter refuses to forget a key
                self.server.execute_command("EVB.REMOVE", self.key, *self._failed_keys)

    def clear(self) -> None:
        super().clear()
        self._created = False
