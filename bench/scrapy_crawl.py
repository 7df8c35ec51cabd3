"""scrapy_crawl.py [PAGES [ROUNDS]]

Crawls a site on loopback with Scrapy's scheduler and with ours, taking turns, and prints the median
time per request. The jobs are kept under the current folder, so run it on the disk of interest.
"""

import asyncio
import multiprocessing
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, AsyncIterator, Iterator

import scrapy  # type: ignore[import]
from scrapy.crawler import CrawlerProcess  # type: ignore[import]

OURS = {"SCHEDULER": "everbloom.scrapy.Scheduler"}
# The settings of each subject, and the one that is given a place on the disk.
SUBJECTS: dict[str, tuple[dict[str, str], str]] = {
    "Scrapy, JOBDIR": ({}, "JOBDIR"),
    "everbloom, JOBDIR": (OURS, "JOBDIR"),
    "everbloom, EVERBLOOM_LOCATION": (OURS, "EVERBLOOM_LOCATION"),
}
# Pages are tiny and links few, so that parsing hides little of the scheduler's cost.
NEW_LINKS = 4


def serve(listener: socket.socket, pages: int) -> None:
    """Answers at once and keeps connections open, so that the crawler sets the pace."""
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            await reader.readuntil(b"\r\n\r\n")
            page = int(line.split()[1][1:])
            first = NEW_LINKS * page + 1
            links = [0, page // 2, *range(first, min(first + NEW_LINKS, pages))]
            body = b"".join(b'<a href="/%d">link</a>' % link for link in links)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
                         b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        writer.close()

    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(run())


class Spider(scrapy.Spider):  # type: ignore[misc]  # Scrapy 2.8 ships no types
    name = "bench"

    def start_requests(self) -> Iterator[Any]:
        yield scrapy.Request(self.url)

    async def start(self) -> AsyncIterator[Any]:
        yield scrapy.Request(self.url)

    def parse(self, response: Any) -> Iterator[Any]:
        yield from response.follow_all(css="a")


def crawl(url: str, pages: int, settings: dict[str, str]) -> tuple[float, float]:
    """Seconds from the spider's opening to its close: by the clock, and on the processor."""
    process = CrawlerProcess({**settings, "LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False,
                              "HTTPPROXY_ENABLED": False})
    crawler = process.create_crawler(Spider)
    times = []

    def note() -> None:
        times.append((time.perf_counter(), time.process_time()))

    crawler.signals.connect(note, scrapy.signals.spider_opened)
    crawler.signals.connect(note, scrapy.signals.spider_closed)
    process.crawl(crawler, url=url)
    process.start(install_signal_handlers=False)
    if (fetched := crawler.stats.get_value("response_received_count")) != pages:
        raise RuntimeError(f"fetched {fetched} of {pages} pages")
    return times[1][0] - times[0][0], times[1][1] - times[0][1]


def main(pages: int = 1000, rounds: int = 5) -> None:
    forks = multiprocessing.get_context("fork")
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/0"
    forks.Process(target=serve, args=[listener, pages], daemon=True).start()
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in SUBJECTS}
    for _ in range(rounds):
        for name, (settings, place) in SUBJECTS.items():
            # A process can run only one crawl.
            with tempfile.TemporaryDirectory(dir=".") as job, ProcessPoolExecutor(1, forks) as pool:
                runs[name].append(
                    pool.submit(crawl, url, pages, {**settings, place: f"{job}/job"}).result())

    medians = {name: [statistics.median(each) / pages * 1e3 for each in zip(*times)]
               for name, times in runs.items()}
    print(f"Scrapy {scrapy.__version__}, {pages} pages, medians of {rounds}, per request")
    for name, (clock, processor) in medians.items():
        print(f"{name:30} {clock:5.2f} ms  {clock / medians['Scrapy, JOBDIR'][0]:4.2f}x  "
              f"(processor {processor:.2f} ms)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
