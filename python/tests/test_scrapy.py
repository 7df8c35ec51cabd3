"""Real crawls of a site served on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from scrapy import Request
from scrapy.utils.request import fingerprint

import everbloom

PAGES = 30
OURS = {"DUPEFILTER_CLASS": "everbloom.scrapy.DupeFilter"}
EVERY_PAGE = sorted(f"/{page}" for page in range(PAGES))

CRAWL = """
    import scrapy, scrapy.crawler
    class Spider(scrapy.Spider):
        name = "site"
        def start_requests(self):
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
                        CONCURRENT_REQUESTS=2, REQUEST_FINGERPRINTER_IMPLEMENTATION="2.7")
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
