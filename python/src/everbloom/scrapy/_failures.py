"""Tells which requests have failed, so that a later run can try them again."""

from typing import Any, Callable

from scrapy import Request, signals  # type: ignore[import]
from scrapy.crawler import Crawler  # type: ignore[import]
from scrapy.exceptions import IgnoreRequest, StopDownload  # type: ignore[import]
from twisted.python.failure import Failure


class Failures:
    """Calls call(request) if the last try at a download fails, or gives a server error or one of
    RETRY_HTTP_CODES, or if a callback or an item pipeline raises. CloseSpider does not count: a
    request that ends a crawl on purpose would end each later run too.

    Scrapy's signals refer to this object weakly, so the caller must keep it.
    """

    def __init__(self, crawler: Crawler, call: Callable[[Request], None]) -> None:
        self._crawler, self._call = crawler, call
        self._codes = {int(code) for code in crawler.settings.getlist("RETRY_HTTP_CODES")}
        crawler.signals.connect(self._watch_downloads, signals.spider_opened)
        crawler.signals.connect(self._raised, signals.spider_error)
        crawler.signals.connect(self._raised, signals.item_error)

    def _watch_downloads(self) -> None:
        """No signal tells of a download that has failed for good. But the scraper is given each
        result that did not become a retry or a redirect."""
        scraper = self._crawler.engine.scraper
        enqueue_scrape = scraper.enqueue_scrape

        def note_and_enqueue(result: Any, request: Request, *others: Any) -> Any:
            if isinstance(result, Failure):
                # These two are on purpose, as when robots.txt forbids the page.
                if not isinstance(result.value, (IgnoreRequest, StopDownload)):
                    self._call(request)
            elif 500 <= result.status < 600 or result.status in self._codes:
                self._call(request)
            return enqueue_scrape(result, request, *others)

        scraper.enqueue_scrape = note_and_enqueue

    def _raised(self, response: Any) -> None:
        if response is not None:  # an item that the spider's start method gave has none
            self._call(response.request)


def with_redirects(request: Request) -> list[Request]:
    """The request, and those that were redirected to it, which links to its page may name."""
    return [request, *(request.replace(url=url) for url in request.meta.get("redirect_urls", ()))]
