"""The scheduler: a request stays in a queue on disk until its callback's output is safe."""

import contextlib
import copy
import logging
import os
import pickle
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator
from urllib.parse import quote

from scrapy import Request, Spider  # type: ignore[import]
from scrapy.core import scheduler as scrapys  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.dupefilters import RFPDupeFilter  # type: ignore[import]
from scrapy.pqueues import DownloaderAwarePriorityQueue  # type: ignore[import]
from scrapy.settings import Settings  # type: ignore[import]
from scrapy.utils.httpobj import urlparse_cached  # type: ignore[import]
from scrapy.utils.job import job_dir  # type: ignore[import]
from scrapy.utils.misc import load_object  # type: ignore[import]
from scrapy.utils.request import request_from_dict  # type: ignore[import]

import everbloom
from ._dupefilter import DupeFilter
from ._engine import Feeds, is_trial, logging_failure, on_request_ended, stop_crawl
from ._marks import Marks
from ._queue import Key, Order, Queue, Row
from ._takeover import take_over_queue

logger = logging.getLogger(__package__)


@dataclass
class _Task:
    """A request that is in flight, or that waits in memory.

    One that cannot be pickled (its callback is a lambda, say) dies with the process. To be made
    again in the next run, it keeps its `parents` in the queue and its `keys` out of the filter,
    until it has ended and so have all the requests of that kind which descend from it.
    """

    id: int
    keys: list[Key] = field(default_factory=list)
    parents: list["_Task"] = field(default_factory=list)
    unfinished: int = 1  # itself, and the tasks that have it as a parent
    failed: bool = False


class Scheduler(scrapys.BaseScheduler):  # type: ignore[misc]  # Scrapy 2.8 ships no types
    """Keeps the queue and the filter in step: in JOBDIR, beside EVERBLOOM_LOCATION, or in memory.

    Stopped or killed and run again, a crawl repeats only the requests that were in flight, and
    those that failed.
    """

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self.crawler, self.spider, self.stats = crawler, crawler.spider, crawler.stats
        self._in_memory: dict[int, tuple[Request, _Task]] = {}
        self._in_flight: dict[Request, tuple[Row, _Task]] = {}
        self._new_keys: list[Key] = []
        self._failed = False
        self._for_next_run: set[int] = set()  # a hash of each failed request that stays queued
        self._log_unserializable = settings.getbool("SCHEDULER_DEBUG")
        self._shared = bool(settings.get("EVERBLOOM_LOCATION"))
        self._feeds = Feeds(crawler)
        self._by_host = issubclass(load_object(settings["SCHEDULER_PRIORITY_QUEUE"]),
                                   DownloaderAwarePriorityQueue)
        kind = "DISK" if job_dir(settings) else "MEMORY"
        self._order = _order_of(settings[f"SCHEDULER_{kind}_QUEUE"])
        self._starts_last = bool(settings[f"SCHEDULER_START_{kind}_QUEUE"])

        self.df = _dupefilter_class(crawler).from_crawler(crawler)
        self.df.claim, self.df.on_failure = self._claim, self._on_failure
        with logging_failure(), contextlib.ExitStack() as stack:
            stack.callback(self.df.seen.close)
            self._path = _queue_path(crawler, self.df.seen.location)
            self._queue = Queue(self._path, settings.getdict("EVERBLOOM_OPTIONS").get("sync", True))
            stack.callback(self._queue.close)
            self._marks = Marks(self.df.seen, self._queue)
            take_over_queue(crawler, self._queue, lambda request: self._push(
                request, Order.OLDEST_FIRST, self._pickled(request)))
            stack.pop_all()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> scrapys.BaseScheduler:
        return _trial_scheduler(crawler) if is_trial() else cls(crawler)

    def open(self, spider: Spider) -> object:
        on_request_ended(self.crawler, self._ended)
        if len(self):
            logger.info("Resuming crawl (%d requests scheduled)", len(self),
                        extra={"spider": spider})
        return self.df.open()

    def close(self, reason: str) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self.df.close, reason)
            stack.callback(self._queue.close)
            if not self._failed:
                self._mark()
                self._queue.commit()
                self._queue.shrink()
        if self._for_next_run:
            logger.info("Failed requests that the next run will try again: %d",
                        len(self._for_next_run), extra={"spider": self.spider})

    def __len__(self) -> int:
        return len(self._queue)

    def has_pending_requests(self) -> bool:
        return self._failed or len(self) > 0  # a failed crawl must not close as "finished"

    # ---- Into the queue ----

    def enqueue_request(self, request: Request) -> bool:
        if self._failed:
            return False
        self._new_keys = []
        if not request.dont_filter and self.df.request_seen(request):
            self.df.log(request, self.spider)
            return False
        last = self._starts_last and request.meta.get("is_start_request")
        data = self._pickled(request)
        with self._stopping_on_failure():
            self._push(request, Order.AFTER_OTHERS if last else self._order, data)
            self._count("enqueued", on_disk=data is not None)
            # A request is committed when its parent ends. One from outside has none to wait for.
            if not any(self._possible_parents()):
                self._queue.commit()
        return not self._failed

    def _claim(self, key: Key) -> bool:
        """Stands in for the filter within the dupefilter, whose subclasses may choose the keys."""
        new = self._marks.claim(key)
        if new:
            self._new_keys.append(key)
        return new

    def _pickled(self, request: Request) -> bytes | None:
        if self._path is None:
            return None
        try:
            return pickle.dumps(request.to_dict(spider=self.spider), protocol=4)
        except Exception as error:  # pickle runs the user's code, which may raise anything
            self.stats.inc_value("scheduler/unserializable")
            if self._log_unserializable:
                self._log_unserializable = False
                logger.warning("Keeping %s in memory, and any more like it: %s", request, error,
                               extra={"spider": self.spider})
            return None

    def _push(self, request: Request, order: Order, data: bytes | None) -> None:
        host = self._by_host and (request.meta.get("download_slot")
                                  or urlparse_cached(request).hostname)
        id = self._queue.push(str(host or ""), request.priority, order, data)
        if data is None:
            task = _Task(id)
            self._in_memory[id] = request, task
            if self._path is not None:
                task.keys, task.parents = self._new_keys, list(self._possible_parents())
                for parent in task.parents:
                    parent.unfinished += 1
                return
        for key in self._new_keys:
            self._marks.record(key, id)

    def _possible_parents(self) -> Iterator[_Task]:
        """Scrapy does not say which request a new one comes from, but it is past its download."""
        downloading = self.crawler.engine.downloader.active
        return (task for request, (_, task) in self._in_flight.items()
                if request not in downloading)

    # ---- Out to the engine ----

    def next_request(self) -> Request | None:
        if self._failed:
            return None
        with self._stopping_on_failure():
            # Of the crawlers that share a filter, the one that marks a key fetches its page.
            if self._shared or self._marks.is_due():
                self._mark()
            while len(self._queue):
                row = self._queue.take()
                if restored := self._restore(row):
                    request, task = restored
                    self._in_flight[request] = row, task
                    self._count("dequeued", on_disk=row.data is not None)
                    return request
                self._queue.release(row)
        return None

    def _restore(self, row: Row) -> tuple[Request, _Task] | None:
        if row.data is None:
            return self._in_memory.pop(row.id)
        try:
            return request_from_dict(pickle.loads(row.data), spider=self.spider), _Task(row.id)
        except Exception as error:  # its callback has been renamed, say
            logger.error("Leaving a request in the queue for the next run: %s", error,
                         exc_info=error, extra={"spider": self.spider})
            return None

    def _mark(self) -> None:
        for id in self._marks.mark():
            self._count("enqueued", on_disk=self._in_memory.pop(id, None) is None, count=-1)
            self.stats.inc_value("dupefilter/filtered")

    # ---- Done ----

    def _on_failure(self, request: Request) -> None:
        if self._path is not None and request in self._in_flight:
            self._in_flight[request][1].failed = True

    def _ended(self, request: Request) -> None:
        if request not in self._in_flight or self._failed:
            return  # robots.txt and media files bypass the scheduler
        row, task = self._in_flight.pop(request)
        self._queue.release(row)
        with self._stopping_on_failure():
            if not (task.failed and self._keep_for_next_run(request)):
                self._finish(task)
            self._feeds.flush()
            self._queue.commit()

    def _keep_for_next_run(self, request: Request) -> bool:
        """False if a copy is kept already. Each run makes a request with dont_filter anew, as for
        start_urls, so the copies of one that always fails would pile up."""
        meta = {**request.meta, "download_latency": None}
        identity = hash((self.df.request_fingerprint(request),
                         repr((request.callback, request.cb_kwargs, meta))))
        new = identity not in self._for_next_run
        self._for_next_run.add(identity)
        return new

    def _finish(self, task: _Task) -> None:
        tasks = [task]
        while tasks:
            task = tasks.pop()
            task.unfinished -= 1
            if not task.unfinished:
                self._queue.delete(task.id)
                for key in task.keys:
                    self._marks.record(key, None)
                tasks += task.parents

    @contextlib.contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        """After a failure nothing more is committed, so the job stays as a kill would leave it."""
        try:
            yield
        except (OSError, MemoryError, sqlite3.Error, everbloom.Error) as error:
            self._failed = True
            where = f"{self._path}: " if isinstance(error, sqlite3.Error) else ""
            stop_crawl(self.crawler, error, where)

    def _count(self, event: str, on_disk: bool, count: int = 1) -> None:
        self.stats.inc_value(f"scheduler/{event}/{'disk' if on_disk else 'memory'}", count)
        self.stats.inc_value(f"scheduler/{event}", count)


def _trial_scheduler(crawler: Crawler) -> scrapys.Scheduler:
    """Scrapy's own, in memory. With JOBDIR it would write files that the next crawl takes in."""
    without_job = copy.copy(crawler)
    without_job.settings = Settings(crawler.settings)
    without_job.settings.set("JOBDIR", None, crawler.settings.maxpriority())
    return scrapys.Scheduler.from_crawler(without_job)


@logging_failure()
def _dupefilter_class(crawler: Crawler) -> type[DupeFilter]:
    chosen: type = load_object(crawler.settings["DUPEFILTER_CLASS"])
    if chosen is RFPDupeFilter:
        return DupeFilter
    if not issubclass(chosen, DupeFilter):
        raise everbloom.OptionError(
            f"everbloom's scheduler cannot keep {chosen.__name__} in step with its queue; unset "
            "DUPEFILTER_CLASS, or derive that class from everbloom.scrapy.DupeFilter")
    return chosen


def _order_of(queue_class: str | type) -> Order:
    """Scrapy's documented way to crawl breadth first is to name one of its FIFO queues."""
    return Order.OLDEST_FIRST if "fifo" in str(queue_class).lower() else Order.NEWEST_FIRST


def _queue_path(crawler: Crawler, location: str | None) -> Path | None:
    """Spiders that share a filter each have a queue, since requests name a spider's methods."""
    if folder := job_dir(crawler.settings):
        return Path(folder, "requests.sqlite")
    if location is None:
        return None
    if location.startswith("lmdb:"):
        path, _, name = location.removeprefix("lmdb:").rpartition("#")
        location = path + ("/" if os.path.isdir(path) else ".") + quote(name, safe="")
    return Path(f"{location}.{quote(crawler.spider.name, safe='')}.sqlite")
