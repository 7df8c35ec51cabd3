"""Dumps are files of the stored format."""

import os
import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from redis import ResponseError
from servers import CLI, urls, wait_for

ROOT = Path(__file__).parents[2]


def split(data, size):
    return [(1 + max(len(data) - start - size, 0), data[start:start + size])
            for start in range(0, len(data), size)]


def used_memory(server):
    return server.client.info("memory")["used_memory"]


def test_the_guides_commands(server, tmp_path):
    """Every `sh` block must succeed, and a `console` block must print what it shows."""
    def run(script):
        client = f'redis-cli() {{ "{CLI}" -h 127.0.0.1 -p {server.port} "$@"; }}\n'
        return subprocess.run(["bash", "-eo", "pipefail", "-c", client + script], cwd=tmp_path,
                              check=True, text=True, stdout=subprocess.PIPE).stdout

    os.symlink(ROOT / "docs", tmp_path / "docs")
    guide = (ROOT / "docs/redis.md").read_text()
    blocks = re.findall(r"^```(sh|console)\n(.*?)^```", guide, re.M | re.S)
    assert len(blocks) >= 4
    for kind, block in blocks:
        if kind == "sh":
            run(block)
        else:
            shown = re.sub(r"^\$ .*\n", "", block, flags=re.M)
            assert run("".join(re.findall(r"^\$ (.*\n)", block, re.M))) == shown


@pytest.mark.parametrize("file", sorted((ROOT / "tests/storage/format/golden").rglob("*.bloom")),
                         ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_filters_answer_as_in_the_tools(server, tmp_path, file):
    server("EVB.LOADCHUNK", "f", 1, file.read_bytes())
    items = urls(100)
    added = server("EVB.MADD", "f", *items)
    items = [item for item, result in zip(items, added) if result in (0, 1)]
    (tmp_path / "dump").write_bytes(server.file_of("f"))
    found = subprocess.run(["bloom-check", tmp_path / "dump"], input="\n".join(items), text=True,
                           stdout=subprocess.PIPE)
    assert found.returncode < 2 and found.stdout.split() == items


def test_a_large_dump_is_a_snapshot_in_chunks(server):
    server("BF.RESERVE", "f", 1e-6, 7_000_000, "EXPANSION", 7)
    server.fill("f", urls(1000))
    before, size = used_memory(server), server("MEMORY", "USAGE", "f")
    stale, _ = server("BF.SCANDUMP", "f", 0)
    chunks = [server("BF.SCANDUMP", "f", 0)]
    assert 0.9 * size < used_memory(server) - before < 1.9 * size
    with pytest.raises(ResponseError, match="start again"):
        server("BF.SCANDUMP", "f", stale)
    while chunks[-1][0]:
        server("BF.ADD", "f", f"later {len(chunks)}")
        chunks.append(server("BF.SCANDUMP", "f", chunks[-1][0]))
    assert len(chunks) > 3 and used_memory(server) - before < 0.1 * size
    for chunk in chunks[:-1]:
        server("BF.LOADCHUNK", "g", *chunk)
    assert server.has_all("g", urls(1000)) and server("BF.CARD", "g") == 1000
    assert server("BF.INFO", "g", "EXPANSION") == [7]


def test_a_snapshot_goes_with_its_key(server):
    empty = used_memory(server)
    server("BF.RESERVE", "f", 1e-6, 7_000_000)
    assert server("BF.SCANDUMP", "f", 0)[0] > 1
    server("UNLINK", "f")
    wait_for(lambda: used_memory(server) < empty + 5_000_000)


@pytest.mark.skipif("REDIS_CLUSTER" not in os.environ, reason="it waits a minute")
def test_an_abandoned_snapshot_is_freed_though_nothing_is_written(server):
    server("BF.RESERVE", "f", 1e-6, 7_000_000)
    before = used_memory(server)
    iterator, _ = server("BF.SCANDUMP", "f", 0)
    assert used_memory(server) > before + 20_000_000
    wait_for(lambda: used_memory(server) < before + 5_000_000, seconds=90)
    with pytest.raises(ResponseError, match="start again"):
        server("BF.SCANDUMP", "f", iterator)


def test_a_filter_that_is_partly_loaded_gives_no_answers(server):
    server.fill("f", urls(5000))
    first, second, third = split(server.file_of("f"), 20000)
    server("EVB.LOADCHUNK", "g", *first)
    for command in "EXISTS g a", "ADD g a", "SCANDUMP g 0", "MERGE f g":
        with pytest.raises(ResponseError, match="not been loaded to its end"):
            server(*f"EVB.{command}".split())
    for chunk in first, third:
        with pytest.raises(ResponseError, match="not the next chunk"):
            server("EVB.LOADCHUNK", "g", *chunk)
    server("DEBUG", "RELOAD")
    server("EVB.LOADCHUNK", "g", *second)
    server("EVB.LOADCHUNK", "g", *third)
    assert server.has_all("g", urls(5000))


def test_another_products_dump_is_refused(server):
    # A chain of one filter: its items, filters, options and growth, and then that filter's shape.
    header = struct.pack("<QIIIQQQddIQB", 1, 1, 5, 2, 144, 1152, 1, 0.005, 11.0, 8, 100, 0)
    server("BF.ADD", "old", "a")
    for iterator, data in (1, header), (145, bytes(144)), (1, b""), (9, b""):
        with pytest.raises(ResponseError, match="not an? (everbloom )?filter"):
            server("BF.LOADCHUNK", "f", iterator, data)
    with pytest.raises(ResponseError, match="item exists"):
        server("BF.LOADCHUNK", "old", 1, server.file_of("old"))
    assert server("KEYS", "*") == [b"old"] and server("BF.EXISTS", "old", "a")


@pytest.mark.parametrize("options", ["", "TTL 1d", "FPR 0.01 CAPACITY 1000"])
def test_a_damaged_dump_is_refused_or_harmless(server, options):
    """Some bytes of a file are padding."""
    server("EVB.CREATE", "f", *options.split())
    server.fill("f", urls(3000))
    sound, draw, refused = server.file_of("f"), random.Random(3), 0
    for turn in range(60):
        place = draw.choice([draw.randrange(120), draw.randrange(12288, len(sound))])
        data = sound[:place] + (b"" if turn % 3 == 0 else
                                bytes([sound[place] ^ 1 << turn % 8]) + sound[place + 1:])
        try:
            for chunk in split(data, 14000 if turn % 2 else 1 << 20) or [(1, b"")]:
                server("EVB.LOADCHUNK", "g", *chunk)
        except ResponseError:
            refused += 1
            assert not server("EXISTS", "g")
        else:
            assert server.has_all("g", urls(3000)) and server("DEL", "g")
    assert refused > 45


def test_dump_restore_and_copy(server):
    server("BF.RESERVE", "bloom", 0.001, 100, "EXPANSION", 3)
    for key in "bloom", "exact":
        server.fill(key, urls(2000))
        server("RESTORE", "restored", 0, server("DUMP", key), "REPLACE")
        server("COPY", key, "copied", "REPLACE")
        for other in "restored", "copied":
            assert server.has_all(other, urls(2000))
            for field in "ITEMS", "CAPACITY", "EXPANSION":
                assert server("BF.INFO", other, field) == server("BF.INFO", key, field)
            assert server("BF.ADD", other, "own") and not server("BF.EXISTS", key, "own")


def test_a_damaged_payload_is_not_restored(start):
    server = start("--rdbcompression", "no")
    server.fill("f", urls(100))
    sound = server("DUMP", "f")
    server("DEBUG", "SET-SKIP-CHECKSUM-VALIDATION", 1)
    for payload in (sound[:40] + b"\xff" + sound[41:], sound[:5000] + sound[-10:],
                    sound[:12] + sound[-10:]):
        with pytest.raises(ResponseError, match="Bad data"):
            server("RESTORE", "f", 0, payload, "REPLACE")
    assert server.has_all("f", urls(100))
