"""The scheduler does what Scrapy's does, in crawls that nothing stops."""

import threading
from pathlib import Path

import pytest
from scrapy import FormRequest, Request

from crawling import Spider
from everbloom.scrapy import DupeFilter

SCRAPYS = {"SCHEDULER": "scrapy.core.scheduler.Scheduler"}
PLACES = pytest.mark.parametrize("stored", [False, True], ids=["memory", "jobdir"])


def place(stored, name):
    return {"JOBDIR": name} if stored else {}


@PLACES
def test_retries_redirects_and_stats_are_scrapys(site, stored):
    site.obstacles = True
    ours = site.crawl(**place(stored, "ours"))
    site.refused.clear()
    theirs = site.crawl(**place(stored, "theirs"), **SCRAPYS)
    assert ours.pages == site.every_page and sorted(ours.paths) == sorted(theirs.paths)
    stats = [{name: value for name, value in crawl.stats.items()
              if name.startswith(("scheduler", "dupefilter", "retry", "item_scraped", "finish_r"))}
             for crawl in (ours, theirs)]
    assert stats[0] == stats[1] and stats[0]["retry/count"] == 4


class Ranked(Spider):
    def parse(self, response):
        """The engine is paused, so that all the requests are queued before the first is taken."""
        self.crawler.engine.pause()
        for page, priority in enumerate([0, 5, -3, 0, 5, 10**30], 1):
            yield Request(f"{self.url}/{page}", self.leaf, priority=priority)
        for dont_filter in False, True, True:
            yield Request(f"{self.url}/0", self.leaf, priority=-9, dont_filter=dont_filter)
        self.crawler.engine.unpause()

    def leaf(self, response):
        pass


@PLACES
@pytest.mark.parametrize("order, pages", [("Lifo", "065241300"), ("Fifo", "062514300")])
def test_priorities_order_and_dont_filter(site, stored, order, pages):
    crawl = site.crawl(Ranked, **place(stored, "job"), CONCURRENT_REQUESTS=1,
                       SCHEDULER_DISK_QUEUE=f"scrapy.squeues.Pickle{order}DiskQueue",
                       SCHEDULER_MEMORY_QUEUE=f"scrapy.squeues.{order}MemoryQueue")
    assert crawl.paths == [f"/{page}" for page in pages]


class TwoHosts(Ranked):
    def parse(self, response):
        self.crawler.engine.pause()
        for page in range(1, 7):
            yield Request(f"{self.url}/{page}", self.leaf, meta={"download_slot": str(page > 3)})
        self.crawler.engine.unpause()


def test_hosts_take_turns(site):
    crawl = site.crawl(TwoHosts, JOBDIR="job", CONCURRENT_REQUESTS=1,
                       SCHEDULER_PRIORITY_QUEUE="scrapy.pqueues.DownloaderAwarePriorityQueue")
    assert crawl.paths == [f"/{page}" for page in "0362514"]


class Carrying(Spider):
    def first_requests(self):
        yield FormRequest(f"{self.url}/1", self.check, method="GET", formdata={"q": "x"},
                          meta={"kept": {1, 2}}, cb_kwargs={"word": "caf\xe9"})

    def check(self, response, word):
        self.crawler.stats.set_value("got", [type(response.request).__name__, word,
                                             sorted(response.meta["kept"])])


def test_a_request_comes_back_as_it_went_in(site):
    crawl = site.crawl(Carrying, JOBDIR="job ?#%")
    assert crawl.paths == ["/1?q=x"] and crawl.stats["got"] == ["FormRequest", "caf\xe9", [1, 2]]


class ByLastDigit(DupeFilter):
    def request_fingerprint(self, request):
        return request.url[-1]


def test_a_subclass_of_our_dupefilter_is_used_and_any_other_is_refused(site):
    crawl = site.crawl(JOBDIR="job", DUPEFILTER_CLASS=ByLastDigit)
    assert sorted(page % 10 for page in crawl.pages) == list(range(10))
    crawl = site.crawl(DUPEFILTER_CLASS="scrapy.dupefilters.BaseDupeFilter", errors=True)
    assert "cannot keep BaseDupeFilter in step" in crawl.log


class EveryPage(Spider):
    name = "every/page"

    def first_requests(self):
        return (Request(f"{self.url}/{page}") for page in range(200))


class EveryPageToo(EveryPage):
    name = "too"


def test_crawlers_that_share_a_filter_fetch_each_page_once(site):
    site.size = 200
    crawls = [site.start(spider, EVERBLOOM_LOCATION="seen.bloom")
              for spider in (EveryPage, EveryPageToo)]
    stats = [crawl.wait().stats for crawl in crawls]
    assert sorted(site.served) == site.every_page
    assert sum(each.get("scheduler/enqueued", 0) for each in stats) == site.size
    assert Path("seen.bloom.every%2Fpage.sqlite").exists()


def test_a_queue_serves_one_crawl_at_a_time(site):
    asked, go_on = threading.Event(), threading.Event()
    site.on_request = lambda path: (asked.set(), go_on.wait())
    first = site.start(JOBDIR="job")
    try:
        assert asked.wait(30)
        assert "another crawl is using" in site.crawl(JOBDIR="job", errors=True).log
    finally:
        go_on.set()
    assert first.wait().pages == site.every_page


def test_a_file_that_is_no_queue_is_refused_and_kept(site):
    Path("requests.sqlite").write_text("notes\n" * 100)
    assert "requests.sqlite: file is not a database" in site.crawl(JOBDIR=".", errors=True).log
    assert Path("requests.sqlite").read_text() == "notes\n" * 100
