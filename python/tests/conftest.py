import faulthandler
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Each test works in its own folder, and a hang ends the run with every thread's stack."""
    monkeypatch.chdir(tmp_path)
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(params=["file", "lmdb"])
def location(request, tmp_path):
    return {"file": f"{tmp_path}/seen.bloom", "lmdb": f"lmdb:{tmp_path}/env#seen"}[request.param]


@pytest.fixture(params=[None, "seen.bloom", "lmdb:env#seen"])
def anywhere(request):
    return request.param


@pytest.fixture
def urls():
    return lambda count, host="a": [f"https://{host}.example/page/{i}" for i in range(count)]


@pytest.fixture
def python():
    """Starts a script, with everbloom imported and `location` set, and pipes to talk to it."""
    started = []

    def start(script, location=None):
        head = f"import os, signal, sys, everbloom\nlocation = {location!r}\n"
        started.append(subprocess.Popen([sys.executable, "-uc", head + textwrap.dedent(script)],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def site():
    """A site on loopback, for real Scrapy crawls."""
    from crawling import Site  # only these tests need Scrapy
    with Site() as served:
        yield served
