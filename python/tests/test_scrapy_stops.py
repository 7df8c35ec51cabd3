"""The scheduler loses no request, however a crawl is stopped."""

import json
import os
import random
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest
import scrapy
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

import everbloom
from crawling import Spider, page_of

JOB = {"JOBDIR": "job"}
FEED = {"FEEDS": {"items.jsonl": {"format": "jsonlines"}}}


def exported(pattern="items.jsonl"):
    return sorted({json.loads(line)["page"] for path in Path().glob(pattern)
                   for line in path.read_text().splitlines()})


def assert_repeats_only_those_in_flight(site):
    assert sorted(set(site.served)) == site.every_page
    allowed = Counter(site.every_page)
    for crawl in site.crawls:
        allowed.update(crawl.in_flight or [])
    assert not Counter(site.served) - allowed


def test_killed_from_outside(site):
    """At most 16 requests are downloading, and 17 responses of 1 KiB are being scraped."""
    site.size, site.obstacles, seeded = 600, True, random.Random(1)
    settings = {**JOB, **FEED, "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 16 * 1024}
    for _ in range(4):
        site.kill_after(seeded.randrange(1, 130), seconds=seeded.random() / 50)
        assert site.crawl(**settings).killed
    assert site.crawl(**JOB, **FEED).stats["finish_reason"] == "finished"
    assert sorted(set(site.served)) == exported() == site.every_page
    assert len(site.served) <= site.size + 4 * (16 + 17)


@pytest.mark.parametrize("place", [JOB, {"EVERBLOOM_LOCATION": "seen.bloom"}],
                         ids=["jobdir", "location"])
def test_killed_at_any_line(site, place):
    site.size, site.obstacles, seeded = 130, True, random.Random(2)
    for _ in range(5):
        assert site.crawl(**place, **FEED, DIE_AT=("", seeded.randrange(1, 3000))).killed
    site.crawl(**place, **FEED)
    assert_repeats_only_those_in_flight(site)
    assert exported() == site.every_page
    assert site.crawl(**place).paths == []


def test_killed_at_each_step_between_the_queue_and_the_filter(site):
    """The first lines of mark() are run at the start, on what the previous kill left."""
    place = {"EVERBLOOM_LOCATION": "lmdb:env#seen"}
    for line in 8, 4, 5, 7, 13, 16, 20:
        assert site.crawl(**place, DIE_AT=("mark", line)).killed
    site.crawl(**place)
    assert_repeats_only_those_in_flight(site)
    assert site.crawl(**place).paths == []


class WatchingSyncs(Spider):
    def first_requests(self):
        def note(file):
            with everbloom.open("seen.bloom", "r") as seen:
                self.crawler.stats.set_value("synced", [Path(file.name).name, key in seen])

        request = scrapy.Request(f"{self.url}/0")
        key = self.crawler.request_fingerprinter.fingerprint(request).hex()
        os.fdatasync = note
        yield request


def test_the_queue_is_on_the_disk_before_the_filter_has_its_keys(site):
    site.size = 1
    stats = site.crawl(WatchingSyncs, EVERBLOOM_LOCATION="seen.bloom").stats
    assert stats["synced"] == ["seen.bloom.site.sqlite-wal", False]


def test_stopped_cleanly_with_no_jobdir(site):
    site.size, place = 200, {"EVERBLOOM_LOCATION": "seen.bloom"}
    first = site.crawl(**place, CLOSESPIDER_PAGECOUNT=40)
    assert 40 <= len(first.pages) < site.size
    second = site.crawl(**place)
    assert sorted(first.pages + second.pages) == site.every_page
    assert "Resuming crawl" in second.log


def test_a_download_that_fails_during_a_stop_is_tried_again(site):
    def stop_and_stall(path):
        if path == "/2":
            site.crawls[0].signal(signal.SIGTERM)
            ended.wait()

    site.on_request, ended = stop_and_stall, threading.Event()
    try:
        site.crawl(**JOB, RETRY_ENABLED=False, DOWNLOAD_TIMEOUT=1.5, errors=True)
    finally:
        site.on_request = lambda path: None
        ended.set()
    assert "/2" in site.crawl(**JOB).paths
    assert sorted(set(site.served)) == site.every_page


class StallOnPage2:
    async def process_item(self, item, spider=None):
        if item["page"] == 2:
            self.never = Deferred()
            await maybe_deferred_to_future(self.never)
        return item


def test_a_request_stays_until_its_items_are_through_the_pipelines(site):
    site.signal_at("/22")  # a grandchild of page 2
    feeds = {"FEEDS": {"%(batch_time)s-%(batch_id)d.jsonl": {"format": "jsonlines",
                                                             "batch_item_count": 1}}}
    assert site.crawl(**JOB, **feeds, ITEM_PIPELINES={StallOnPage2: 1}).killed
    assert 0 in exported("*.jsonl") and 2 not in exported("*.jsonl")
    assert 2 in site.crawl(**JOB, **FEED).pages
    assert exported("*.jsonl") == site.every_page


class WithLambdas(Spider):
    """The requests for pages 2, 7 and 22, each the parent of the next, cannot be pickled."""

    def parse(self, response):
        for request in response.follow_all(css="a"):
            if page_of(request.url) in (2, 7, 22):
                request.callback = lambda response: self.parse(response)
            yield request


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_requests_that_cannot_be_pickled_are_made_again(site, number):
    site.size = 70
    site.signal_at("/22" if number == signal.SIGKILL else "/7", number)
    assert not {67, 68, 69} & set(site.crawl(WithLambdas, **JOB).pages)
    second = site.crawl(WithLambdas, **JOB)
    assert second.stats["scheduler/unserializable"] == 3
    assert sorted(set(site.served)) == site.every_page
    assert site.crawl(WithLambdas, **JOB).paths == []
