"""Real crawls of a site served on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import scrapy
from scrapy import Request
from scrapy.settings import Settings
from scrapy.utils.request import fingerprint

import everbloom
from everbloom.scrapy import DupeFilter

PAGES = 30
OURS = {"DUPEFILTER_CLASS": "everbloom.scrapy.DupeFilter"}
# Old versions warn unless this is set, and new ones if it is.
CURRENT = {"REQUEST_FINGERPRINTER_IMPLEMENTATION": "2.7"} if scrapy.version_info < (2, 12) else {}
EVERY_PAGE = sorted(f"/{page}" for page in range(PAGES))

CRAWL = """
    import scrapy, scrapy.crawler, warnings
    warnings.simplefilter("error", scrapy.exceptions.ScrapyDeprecationWarning)
    class Spider(scrapy.Spider):
        name = "site"
        def start_requests(self):
            yield scrapy.Request({start!r})
        async def start(self):
            yield scrapy.Request({start!r})
        def parse(self, response):
            yield from response.follow_all(css="a")
    process = scrapy.crawler.CrawlerProcess({settings!r})
    process.crawl(Spider)
    process.start()
"""


@pytest.fixture
def crawl(python):
    """Runs one crawl, and returns the paths that the site served to it."""
    served = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            served.append(self.path)
            page = int(self.path[1:])
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            for link in (0, page, page + 1, 2 * page, page // 2):
                self.wfile.write(b'<a href="/%d">link</a>' % (link % PAGES))

    def run(**settings):
        served.clear()
        settings.update(LOG_LEVEL="ERROR", TELNETCONSOLE_ENABLED=False, HTTPPROXY_ENABLED=False,
                        CONCURRENT_REQUESTS=2, **CURRENT)
        assert python(CRAWL.format(start=run.start, settings=settings)).wait() == 0
        return sorted(served)

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        run.start = f"http://127.0.0.1:{server.server_port}/0"
        yield run
        server.shutdown()


def test_in_memory(crawl):
    assert crawl(**OURS) == EVERY_PAGE


@pytest.mark.parametrize("first_dupefilter", [OURS, {}], ids=["ours", "scrapys"])
def test_a_stopped_job_resumes(crawl, first_dupefilter):
    first = crawl(**first_dupefilter, JOBDIR="job", CLOSESPIDER_PAGECOUNT=8)
    assert 8 <= len(first) < PAGES
    assert sorted(first + crawl(**OURS, JOBDIR="job")) == EVERY_PAGE
    assert Path("job/requests.bloom").exists() and not Path("job/requests.seen").exists()


def test_a_removed_page_is_crawled_again(crawl):
    settings = {**OURS, "EVERBLOOM_LOCATION": "lmdb:env#site",
                "EVERBLOOM_OPTIONS": {"variant": "scalable-counting", "capacity": 1000}}
    assert crawl(**settings) == EVERY_PAGE
    with everbloom.open("lmdb:env#site", "w") as seen:
        assert seen.remove(fingerprint(Request(crawl.start)).hex())
    assert crawl(**settings) == ["/0"]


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
