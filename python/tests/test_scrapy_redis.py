"""Crawls that share a server. They need scrapy-redis, which Debian lacks, and REDIS_MODULE."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest

pytest.importorskip("scrapy_redis")
if "REDIS_MODULE" not in os.environ:
    pytest.skip("REDIS_MODULE is not the path of the module", allow_module_level=True)
sys.path.append(str(Path(__file__).parents[2] / "tests/redis"))

from crawling import Spider  # noqa: E402
from scrapy import Request, signals  # noqa: E402
from scrapy.exceptions import DontCloseSpider  # noqa: E402
from servers import Server  # noqa: E402

KEY = "site:dupefilter"


class Worker(Spider):
    """Waits for pages from the others, until the file `done` is there."""

    def first_requests(self):
        self.crawler.signals.connect(self.wait, signals.spider_idle)
        yield Request(f"{self.url}/0")

    def wait(self):
        if not os.path.exists("done"):
            self.crawler.engine.slot.nextcall.schedule(0.02)
            raise DontCloseSpider


@pytest.fixture
def server(tmp_path):
    started = Server(tmp_path / "server")
    yield started
    started.stop()


@pytest.fixture
def settings(server):
    return {"SCHEDULER": "scrapy_redis.scheduler.Scheduler", "SCHEDULER_PERSIST": True,
            "DUPEFILTER_CLASS": "everbloom.scrapy.redis.DupeFilter",
            "REDIS_URL": f"redis://127.0.0.1:{server.port}"}


def test_two_workers_share_the_pages_and_fetch_each_once(site, server, settings):
    def on_request(_):
        time.sleep(0.02)
        if len(site.paths) >= site.size:
            Path("done").touch()

    site.size, site.on_request = 300, on_request
    workers = [site.start(Worker, CONCURRENT_REQUESTS=2, **settings) for _ in range(2)]
    fetched = [worker.wait().stats["downloader/request_count"] for worker in workers]
    assert sorted(site.served) == site.every_page and min(fetched) > 30
    assert server("TYPE", KEY) == b"everbloom" and server("EVB.CARD", KEY) == site.size


def test_options_hold_after_a_flush(site, server, settings):
    server("SADD", KEY, "old")
    crawl = site.crawl(SCHEDULER_FLUSH_ON_START=True,
                       EVERBLOOM_OPTIONS={"ttl": timedelta(seconds=2)}, **settings)
    assert crawl.pages == site.every_page and server("EVB.CARD", KEY) > 0
    time.sleep(2.3)
    assert server("EVB.CARD", KEY) == 0


def test_an_earlier_crawls_set_is_refused(site, server, settings):
    server("SADD", KEY, "old")
    crawl = site.crawl(errors=True, **settings)
    assert not crawl.pages and "SCHEDULER_DUPEFILTER_KEY" in crawl.log
    assert server("SCARD", KEY) == 1


def test_a_filter_that_fails_stops_the_crawl_and_loses_no_page(site, server, settings):
    crawl = site.crawl(errors=True, EVERBLOOM_OPTIONS={"variant": "classic", "capacity": 10},
                       **settings)
    assert crawl.stats["finish_reason"] == "everbloom_error" and "is full" in crawl.log
    server("DEL", KEY)
    site.crawl(**settings)
    assert set(site.served) == set(site.every_page)


def test_a_page_that_failed_passes_again_in_the_next_crawl(site, settings):
    site.broken = {"/0": 503}
    assert site.crawl(errors=True, **settings).paths == ["/0"] * 3
    site.broken = {}
    assert site.crawl(**settings).pages == site.every_page
