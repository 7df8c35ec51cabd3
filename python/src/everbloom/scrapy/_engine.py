"""What we need of a running crawl that Scrapy's versions spell differently, or do not publish."""

import contextlib
import logging
import sys
import threading
import traceback
from typing import Any, Callable, Iterator

from scrapy import Request, signals  # type: ignore[import]
from scrapy.commands import ScrapyCommand  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.extensions.feedexport import FeedExporter  # type: ignore[import]
from scrapy.utils.defer import deferred_from_coro  # type: ignore[import]

logger = logging.getLogger(__package__)

# These commands run the engine with the project's settings, but keep nothing that they fetch.
_TRIAL_COMMANDS = {f"scrapy.commands.{name}"
                   for name in ("bench", "check", "fetch", "parse", "shell", "view")}


def is_trial() -> bool:
    """Whether this process is `scrapy parse` or the like, which must leave a crawl's state alone.

    Scrapy does not tell a crawler which command made it. But a command stays on the main thread's
    stack for as long as it runs.
    """
    top = sys._current_frames().get(threading.main_thread().ident or 0)
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(top)
              if frame.f_code.co_name == "run")
    return any(kind.__module__ in _TRIAL_COMMANDS
               for owner in owners if isinstance(owner, ScrapyCommand)
               for kind in type(owner).__mro__)


def on_request_ended(crawler: Crawler, call: Callable[[Request], None]) -> None:
    """Calls call(request) when the engine lets go of a request.

    By then its retry or redirect has been scheduled, or its callback or errback has ended and all
    the items have been through the pipelines. No signal marks that moment.
    """
    engine = crawler.engine
    slot = getattr(engine, "_slot", None) or engine.slot  # renamed in Scrapy 2.13
    remove_request = slot.remove_request

    def call_and_remove(request: Request) -> None:
        try:
            call(request)
        finally:
            remove_request(request)  # last, since it may close the scheduler

    slot.remove_request = call_and_remove


@contextlib.contextmanager
def logging_failure() -> Iterator[None]:
    """When it cannot make a scheduler, Scrapy 2.14 reports only "Engine slot not assigned"."""
    try:
        yield
    except Exception as error:
        logger.error("Cannot start the crawl: %s", error)
        raise


def stop_crawl(crawler: Crawler, error: Exception, where: str = "") -> None:
    """Scrapy would log an exception of ours, drop the request, and report a finished crawl."""
    logger.error("Stopping the crawl: %s%s", where, error, exc_info=error,
                 extra={"spider": crawler.spider})
    engine, reason = crawler.engine, "everbloom_error"

    def close() -> None:
        if engine.spider is None:
            return
        if hasattr(engine, "close_spider_async"):
            deferred_from_coro(engine.close_spider_async(reason=reason))
        else:
            engine.close_spider(engine.spider, reason)

    # The engine is in the middle of a call to us, and expects to be open when that returns.
    if hasattr(engine, "close_spider_async"):  # Scrapy 2.14, which may run without a reactor
        from scrapy.utils.asyncio import call_later  # type: ignore[import]
        call_later(0, close)
    else:
        from twisted.internet import reactor
        reactor.callLater(0, close)  # type: ignore[attr-defined]


class Stopper:
    """For a dupefilter whose filter has failed. The request then passes, so that it is not lost."""

    def __init__(self, crawler: Crawler | None = None) -> None:
        self._crawler, self._stopped = crawler, False

    def stop(self, error: Exception) -> None:
        """Stops the crawl at the first failure. With no crawler to stop, raises the error."""
        if self._crawler is None:
            raise error
        if not self._stopped:
            self._stopped = True
            stop_crawl(self._crawler, error)


class Feeds:
    """The files of the FEEDS setting, whose buffers would take items with them in a kill."""

    def __init__(self, crawler: Crawler) -> None:
        self._exporters = [extension for extension in crawler.extensions.middlewares
                           if isinstance(extension, FeedExporter)]
        self._slots: set[Any] = set()
        if self._exporters:
            # A full batch is replaced during an item's export, and may stay open long after.
            crawler.signals.connect(self._note_slots, signals.spider_opened)
            crawler.signals.connect(self._note_slots, signals.item_scraped)

    def _note_slots(self) -> None:
        for exporter in self._exporters:
            self._slots.update(exporter.slots)

    def flush(self) -> None:
        for slot in self._slots:
            if slot.file is not None and not getattr(slot.file, "closed", False):
                slot.file.flush()
        self._slots.clear()
        self._note_slots()
