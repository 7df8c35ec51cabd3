"""The scheduler when its storage fails, and on jobs that it did not begin."""

import resource
from pathlib import Path

import pytest
import scrapy

import everbloom
from crawling import Spider

JOB = {"JOBDIR": "job"}
OLD = {"SCHEDULER": "scrapy.core.scheduler.Scheduler", "CONCURRENT_REQUESTS": 4, **JOB}


class OnASmallDisk(Spider):
    def first_requests(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        return super().first_requests()


def test_a_full_disk_stops_the_crawl(site):
    site.size = 100
    first = site.crawl(OnASmallDisk, **JOB, EVERBLOOM_OPTIONS={"capacity": 1000}, errors=True)
    assert first.stats["finish_reason"] == "everbloom_error"
    assert "requests.sqlite: disk" in first.log and first.log.count("ERROR:") == 1
    assert 0 < len(first.pages) < site.size
    site.crawl(**JOB)
    assert sorted(set(site.served)) == site.every_page


def test_a_full_filter_stops_the_crawl(site):
    site.size = 100
    everbloom.open("small", variant="classic", capacity=10).close()
    first = site.crawl(**JOB, EVERBLOOM_LOCATION="small", errors=True)
    assert first.stats["finish_reason"] == "everbloom_error" and "full" in first.log
    everbloom.merge(["small"], "large", grow=True, fpr=1e-4).close()
    site.crawl(**JOB, EVERBLOOM_LOCATION="large")
    assert sorted(set(site.served)) == site.every_page


class WithOtherCallback(Spider):
    def parse(self, response):
        yield scrapy.Request(f"{self.url}/1", self.other)
        raise scrapy.exceptions.CloseSpider

    def other(self, response):
        pass


def test_a_request_whose_callback_is_gone_waits_for_it(site):
    assert site.crawl(WithOtherCallback, **JOB).pages == [0]
    second = site.crawl(**JOB, errors=True)
    assert second.pages == [] and "'other' not found" in second.log
    assert site.crawl(WithOtherCallback, **JOB).pages == [1]


class RaisingOnPage2(Spider):
    def parse(self, response):
        if response.url.endswith("/2"):
            raise ValueError("a bug")
        return super().parse(response)


def test_a_request_that_failed_waits_for_the_next_run(site):
    site.size, site.broken = 13, {"/1": 503, "/3": None, "/4": 404}
    assert site.crawl(RaisingOnPage2, **JOB, errors=True).pages == [0, 2]
    site.broken = {"/4": 404}
    assert site.crawl(**JOB).pages == [1, 2, 3, *range(5, 13)]
    assert site.crawl(**JOB).paths == []


class FailingOnPage2:
    def process_item(self, item, spider=None):
        if item["page"] == 2:
            raise OSError("the database is down")
        return item


def test_a_request_whose_item_or_server_failed_waits_for_the_next_run(site):
    site.size, site.broken = 4, {"/1": 520}
    assert site.crawl(**JOB, ITEM_PIPELINES={FailingOnPage2: 1}, errors=True).pages == [0, 2, 3]
    site.broken = {}
    assert site.crawl(**JOB).pages == [1, 2]


class Unfiltered(Spider):
    def first_requests(self):
        for name in "ab":
            yield scrapy.Request(f"{self.url}/0", dont_filter=True, meta={"name": name})


def test_copies_of_a_request_that_always_fails_do_not_pile_up(site):
    site.broken = {"/0": 503}
    for _ in range(2):
        assert "will try again: 2\n" in site.crawl(Unfiltered, **JOB, errors=True).log
    site.size, site.broken = 1, {}
    assert site.crawl(**JOB).pages == [0, 0, 0]


@pytest.mark.parametrize("dupefilter", [{"DUPEFILTER_CLASS": "everbloom.scrapy.DupeFilter"}, {}],
                         ids=["ours", "scrapys"])
def test_a_job_begun_with_scrapys_scheduler_goes_on(site, dupefilter):
    assert len(site.crawl(**OLD, **dupefilter, CLOSESPIDER_PAGECOUNT=6).pages) < site.size
    # While reading, before the commit, before the folder is moved away, and after.
    for moment in ("_requests_in", 22), ("set_imported", 2), ("_retire", 1), ("set_imported", 1):
        assert site.crawl(**JOB, DIE_AT=moment).killed
    site.crawl(**JOB)
    assert sorted(site.served) == site.every_page
    assert not Path("job/requests.queue").exists()


def test_scrapys_queue_torn_by_a_kill_is_an_error_and_is_kept(site):
    def files():
        return {path: path.read_bytes() for path in Path("job/requests.queue").rglob("*")
                if path.is_file()}

    site.size = 600
    site.kill_after(30)
    assert site.crawl(**OLD).killed
    before = files()
    assert "not stopped cleanly" in site.crawl(**JOB, errors=True).log
    assert files() == before
