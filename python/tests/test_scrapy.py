"""The dupefilter, under Scrapy's own scheduler."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy.core.scheduler import BaseScheduler
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.spiders import CrawlSpider
from scrapy.utils.request import fingerprint

import everbloom
from crawling import SETTINGS, Spider
from everbloom.scrapy import DupeFilter

SCRAPYS = {"SCHEDULER": "scrapy.core.scheduler.Scheduler", "CONCURRENT_REQUESTS": 4}
OURS = {**SCRAPYS, "DUPEFILTER_CLASS": "everbloom.scrapy.DupeFilter"}


def test_in_memory(site):
    assert site.crawl(**OURS).pages == site.every_page


@pytest.mark.parametrize("first_dupefilter", [OURS, SCRAPYS], ids=["ours", "scrapys"])
def test_a_stopped_job_resumes(site, first_dupefilter):
    first = site.crawl(**first_dupefilter, JOBDIR="job", CLOSESPIDER_PAGECOUNT=6).pages
    assert 6 <= len(first) < site.size
    assert sorted(first + site.crawl(**OURS, JOBDIR="job").pages) == site.every_page
    assert Path("job/requests.bloom").exists() and not Path("job/requests.seen").exists()


def test_a_removed_page_is_crawled_again(site):
    settings = {**OURS, "EVERBLOOM_LOCATION": "lmdb:env#site",
                "EVERBLOOM_OPTIONS": {"variant": "scalable-counting", "capacity": 1000}}
    assert site.crawl(**settings).pages == site.every_page
    with everbloom.open("lmdb:env#site", "w") as seen:
        assert seen.remove(fingerprint(Request(f"{site.url}/0")).hex())
    assert site.crawl(**settings).pages == [0]


class FromTheTop(Spider):
    def first_requests(self):
        yield Request(f"{self.url}/0", dont_filter=True)


def test_a_page_that_failed_passes_again_in_the_next_crawl(site):
    settings = {**OURS, "EVERBLOOM_LOCATION": "seen.bloom"}
    site.size, site.obstacles, site.broken = 4, True, {"/1": None, "/2": 404, "/moved/3": 503}
    assert site.crawl(FromTheTop, **settings, errors=True).paths.count("/1") == 3
    site.broken = {}
    assert site.crawl(FromTheTop, **settings).pages == [0, 1, 3]


def test_a_filter_that_fails_stops_the_crawl_and_loses_no_request(site):
    site.size = 100
    everbloom.open("small", variant="classic", capacity=10).close()
    first = site.crawl(**OURS, JOBDIR="job", EVERBLOOM_LOCATION="small", errors=True)
    assert first.stats["finish_reason"] == "everbloom_error" and "full" in first.log
    everbloom.merge(["small"], "large", grow=True, fpr=1e-4).close()
    second = site.crawl(**OURS, JOBDIR="job", EVERBLOOM_LOCATION="large")
    assert sorted({*first.pages, *second.pages}) == site.every_page


class LikeScrapyRedis(BaseScheduler):
    """Treats its dupefilter as scrapy-redis 0.9 does: it neither opens nor closes it."""

    @classmethod
    def from_crawler(cls, crawler):
        return cls()

    def open(self, spider):
        self.spider, self.queue = spider, []
        self.df = DupeFilter.from_spider(spider)

    def close(self, reason):
        if not self.spider.settings.getbool("SCHEDULER_PERSIST"):
            self.df.clear()

    def enqueue_request(self, request):
        if not request.dont_filter and self.df.request_seen(request):
            self.df.log(request, self.spider)
            return False
        self.queue.append(request)
        return True

    def next_request(self):
        return self.queue.pop() if self.queue else None

    def has_pending_requests(self):
        return bool(self.queue)


def test_under_a_scheduler_like_scrapy_redis(site):
    settings = {"SCHEDULER": LikeScrapyRedis, "EVERBLOOM_LOCATION": "seen.bloom"}
    assert site.crawl(**settings, SCHEDULER_PERSIST=True).pages == site.every_page
    assert len(everbloom.open("seen.bloom")) == site.size
    assert "set SCHEDULER_PERSIST" in site.crawl(**settings, errors=True).log
    assert len(everbloom.open("seen.bloom")) == site.size
    assert site.crawl(SCHEDULER=LikeScrapyRedis, JOBDIR="job").pages == site.every_page
    assert len(everbloom.open("job/requests.bloom")) == 0


def test_settings_alone_give_the_same_keys(site):
    site.size = 1
    site.crawl(EVERBLOOM_LOCATION="seen.bloom")
    made = DupeFilter.from_settings(Settings({**SETTINGS, "EVERBLOOM_LOCATION": "seen.bloom"}))
    assert [made.request_seen(Request(f"{site.url}/{page}")) for page in "011"] == [
        True, False, True]


@pytest.mark.parametrize("scheduler", [{}, OURS], ids=["ours", "scrapys"])
def test_listed_urls_are_fetched_again(site, scheduler):
    site.size = 13
    settings = {**scheduler, "JOBDIR": "job"}
    site.crawl(**settings)
    site.size = 14  # page 4 now links to a new page
    Path("again.txt").write_text(f"\ufeff{site.url}/4\r\n\r\n{site.url}/9\r\n{site.url}/4")
    crawl = site.crawl(**settings, EVERBLOOM_RECRAWL="again.txt")
    assert crawl.pages == [4, 9, 13] and crawl.stats["item_scraped_count"] == 3


class Ruled(CrawlSpider):
    name = "ruled"

    def parse_page(self, response):
        yield {"url": response.url}


def test_a_recrawl_needs_urls_and_a_callback(site):
    Path("again.txt").write_text(f"{site.url}/4\n")
    Path("paths.txt").write_text(f"{site.url}/4\n/5\n")
    for spider, path, callback, cause in [
        (Spider, "paths.txt", None, "paths.txt: Missing scheme in request url: /5"),
        (Ruled, "again.txt", None, "set EVERBLOOM_RECRAWL_CALLBACK"),
        (Ruled, "again.txt", "absent", "no method absent"),
    ]:
        crawl = site.crawl(spider, EVERBLOOM_RECRAWL=path, EVERBLOOM_RECRAWL_CALLBACK=callback,
                           errors=True)
        assert crawl.paths == [] and cause in crawl.log
    crawl = site.crawl(Ruled, EVERBLOOM_RECRAWL="again.txt",
                       EVERBLOOM_RECRAWL_CALLBACK="parse_page")
    assert crawl.pages == [4] and crawl.stats["item_scraped_count"] == 1


def dupefilter(kind=DupeFilter):
    return kind.from_crawler(SimpleNamespace(
        signals=SignalManager(),
        settings=Settings({"JOBDIR": "."}),
        request_fingerprinter=SimpleNamespace(fingerprint=fingerprint)))


def test_a_subclass_chooses_the_fingerprint():
    class WithoutQuery(DupeFilter):
        def request_fingerprint(self, request):
            return request.url.partition("?")[0]

    made = dupefilter(WithoutQuery)
    assert [made.request_seen(Request(f"https://a.example/?{i}")) for i in "12"] == [False, True]
    assert "https://a.example/" in made.seen


@pytest.mark.parametrize("record", [lambda key: key.hex().encode() + b"\n",
                                    lambda key: b"\0\x14" + key], ids=["lines", "sized"])
def test_both_forms_of_requests_seen_are_taken_in_up_to_a_torn_end(record, urls):
    requests = [Request(url) for url in urls(4)]
    Path("requests.seen").write_bytes(b"".join(record(fingerprint(r)) for r in requests)[:-5])
    made = dupefilter()
    assert made.seen.stats()["keys"] == 3
    assert [made.request_seen(request) for request in requests] == [True, True, True, False]
    assert not Path("requests.seen").exists()


@pytest.mark.parametrize("data", [bytes(100), b"ab12\n\0\0\0\n", b"\x1f\x8b\x08\n", b"ab12",
                                  b"\0\2ab\x7f\x7fcd", b"\0\x14ab"])
def test_a_requests_seen_that_cannot_be_read_is_an_error_and_is_kept(data):
    Path("requests.seen").write_bytes(data)
    with pytest.raises(everbloom.FormatError, match="requests.seen"):
        dupefilter()
    assert Path("requests.seen").read_bytes() == data


def test_a_crawl_says_why_it_cannot_start(site):
    Path("requests.seen").write_bytes(bytes(100))
    crawl = site.crawl(**OURS, JOBDIR=".", errors=True)
    assert crawl.paths == [] and "requests.seen: no request fingerprint" in crawl.log
