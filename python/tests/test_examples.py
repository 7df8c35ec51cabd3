"""The examples that users copy first."""

import re
import textwrap
import time
from pathlib import Path

import pytest

import everbloom

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"
URL = "https://a.example/"
EXAMPLES = {
    "manual": re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1],
    "docstring": textwrap.dedent(everbloom.__doc__.split("\n\n")[1]),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_url_that_keeps_coming_passes_again_after_the_ttl(name):
    everbloom.open("seen.bloom", ttl=1, capacity=1000).close()
    passed, give_up = [], time.monotonic() + 10
    while passed.count(URL) < 2 and time.monotonic() < give_up:
        exec(EXAMPLES[name], {"everbloom": everbloom, "url": URL, "fetch": passed.append,
                              "print": passed.append})
        time.sleep(0.05)
    assert passed.count(URL) == 2
