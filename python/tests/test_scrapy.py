"""The dupefilter, under Scrapy's own scheduler."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy.settings import Settings
from scrapy.utils.request import fingerprint

import everbloom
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


def test_a_filter_that_fails_stops_the_crawl_and_loses_no_request(site):
    site.size = 100
    everbloom.open("small", variant="classic", capacity=10).close()
    first = site.crawl(**OURS, JOBDIR="job", EVERBLOOM_LOCATION="small", errors=True)
    assert first.stats["finish_reason"] == "everbloom_error" and "full" in first.log
    everbloom.merge(["small"], "large", grow=True, fpr=1e-4).close()
    second = site.crawl(**OURS, JOBDIR="job", EVERBLOOM_LOCATION="large")
    assert sorted({*first.pages, *second.pages}) == site.every_page


def dupefilter(kind=DupeFilter):
    return kind.from_crawler(SimpleNamespace(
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
