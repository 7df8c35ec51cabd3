"""A site on loopback, and Scrapy processes that crawl it."""

import itertools
import json
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import scrapy
from scrapy.crawler import CrawlerProcess

import everbloom.scrapy

# A fork of a process that has imported Scrapy starts several times faster than a new one.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([
    "pytest", "everbloom.scrapy", "scrapy.crawler", "scrapy.core.downloader.handlers.http11"])

SETTINGS = {
    "SCHEDULER": "everbloom.scrapy.Scheduler", "LOG_LEVEL": "INFO",
    "TELNETCONSOLE_ENABLED": False, "HTTPPROXY_ENABLED": False,
    # Old versions warn unless this is set, and new ones if it is.
    **({"REQUEST_FINGERPRINTER_IMPLEMENTATION": "2.7"} if scrapy.version_info < (2, 12) else {}),
}


class Spider(scrapy.Spider):
    """Follows every link, and gives an item for each page."""

    name = "site"

    def first_requests(self):
        yield scrapy.Request(f"{self.url}/0")

    def start_requests(self):
        return self.first_requests()

    async def start(self):
        for request in self.first_requests():
            yield request

    def parse(self, response):
        yield from response.follow_all(css="a")
        yield {"page": page_of(response.url)}


def page_of(url):
    return int(url.rpartition("/")[2].partition("?")[0])


class Page(BaseHTTPRequestHandler):
    """Pages are a tree, with links back as well: one lost request loses a whole branch."""

    def do_GET(self):
        site, page = self.server, page_of(self.path)
        site.paths.append(self.path)
        site.on_request(self.path)
        if site.obstacles and page % 7 == 3 and not self.path.startswith("/moved"):
            return self.answer(302, Location=f"/moved/{page}")
        if site.obstacles and page % 11 == 5 and page not in site.refused:
            site.refused.add(page)
            return self.answer(503)
        if self.path in site.broken:
            return site.broken[self.path] and self.answer(site.broken[self.path])
        site.served.append(page)
        links = [0, page, page // 2, *range(3 * page + 1, min(3 * page + 4, site.size))]
        self.answer(200, "".join(f'<a href="/{link}">link</a>' for link in links).encode())

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", "Content-Length": len(body),
                            **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Page)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.size = 40
        self.obstacles = False  # redirects, and errors that a retry overcomes
        self.broken = {}  # the status that a path always gives, or None to hang up
        self.on_request = lambda path: None
        self.paths, self.served, self.refused, self.crawls = [], [], set(), []
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        for crawl in self.crawls:
            crawl.process.kill()
            crawl.process.join()
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # from a killed crawler
            super().handle_error(*arguments)

    @property
    def every_page(self):
        return list(range(self.size))

    def start(self, spider=Spider, **settings):
        self.crawls.append(Crawl(self, spider, settings))
        self.crawls[-1].process.start()
        return self.crawls[-1]

    def crawl(self, spider=Spider, errors=False, **settings):
        return self.start(spider, **settings).wait(errors)

    def signal_at(self, path, number=signal.SIGKILL):
        """Signals the latest crawl when it asks for the path, once."""
        def on_request(asked):
            if asked == path:
                self.on_request = lambda path: None
                self.crawls[-1].signal(number)
        self.on_request = on_request

    def kill_after(self, requests, seconds=0):
        def on_request(_):
            if next(counted) == requests:
                time.sleep(seconds)
                self.crawls[-1].signal(signal.SIGKILL)
        self.on_request, counted = on_request, itertools.count(1)


class Crawl:
    def __init__(self, site, spider, settings):
        self.site, self.name = site, f"crawl{len(site.crawls)}"
        self.paths_before, self.served_before = len(site.paths), len(site.served)
        self.process = PROCESSES.Process(target=run, args=[self.name, spider, site.url, settings])

    def signal(self, number):
        os.kill(self.process.pid, number)

    def wait(self, errors=False):
        """Fills in what the site saw since the start, and what the crawl left."""
        self.process.join()
        self.killed = self.process.exitcode == -signal.SIGKILL
        self.paths = self.site.paths[self.paths_before:]
        self.pages = sorted(self.site.served[self.served_before:])
        self.log = Path(f"{self.name}.log").read_text()
        report = Path(f"{self.name}.json")
        report = json.loads(report.read_text()) if report.exists() else {}
        self.stats, self.in_flight = report.get("stats"), report.get("in_flight")
        assert self.killed or self.process.exitcode == 0, self.log
        assert ("ERROR" in self.log or "CRITICAL" in self.log) == errors, self.log
        return self


def run(name, spider, url, settings):
    warnings.simplefilter("error", scrapy.exceptions.ScrapyDeprecationWarning)
    process = CrawlerProcess({**SETTINGS, "LOG_FILE": f"{name}.log", **settings})
    crawler = process.create_crawler(spider)

    def report(**facts):
        Path(f"{name}.json").write_text(json.dumps(facts, default=str))

    def die():
        slot = getattr(crawler.engine, "_slot", None) or getattr(crawler.engine, "slot", None)
        report(in_flight=[page_of(request.url) for request in slot.inprogress] if slot else [])
        os.kill(os.getpid(), signal.SIGKILL)

    if "DIE_AT" in settings:
        at_line(*settings["DIE_AT"], die)
    process.crawl(crawler, url=url).addErrback(lambda failure: logging.critical("%s", failure))
    process.start()
    report(stats=crawler.stats.get_stats())


def at_line(function, count, act):
    """Acts once our functions of that name ("" for all) have run `count` lines and returns."""
    folder = os.path.dirname(everbloom.scrapy.__file__)

    def trace(frame, event, _):
        nonlocal count
        code = frame.f_code
        if not code.co_filename.startswith(folder) or function not in ("", code.co_name):
            return None
        count -= event != "call"
        if count == 0:
            act()
        return trace

    sys.settrace(trace)
