"""Serves a folder on a free loopback port, for the tests of crawl.sh.

Usage: loopback_site.py FOLDER. It prints the port, and then the path of each request.
While PAGE.fails exists, PAGE gets a 503. While PAGE.hangs exists, PAGE gets no answer.
A request with the query utm_source=moved is redirected to the same page without the query.
"""
import functools
import os
import sys
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        print(self.path, flush=True)
        page = self.translate_path(self.path)
        while os.path.exists(page + ".hangs"):
            time.sleep(0.01)
        if os.path.exists(page + ".fails"):
            self.send_error(503)
        elif self.path.endswith("?utm_source=moved"):
            self.send_response(301)
            self.send_header("Location", self.path.partition("?")[0])
            self.end_headers()
        else:
            super().do_GET()


if __name__ == "__main__":
    handler = functools.partial(Handler, directory=sys.argv[1])
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    print(server.server_port, flush=True)
    server.serve_forever()
