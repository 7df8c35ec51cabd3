"""Persistence, replication, transactions, access and memory."""

import os
import resource
import signal
import time
from pathlib import Path

import pytest
import redis
from redis import ResponseError
from servers import urls, wait_for
from test_dumps import split

KEYS = "exact", "timed", "bloom", "fixed", "counting", "merged", "loaded"


def write_some(server, host):
    """Uses every command that writes. The first call also makes the filters."""
    if not server("EXISTS", "timed"):
        server("EVB.CREATE", "timed", "TTL", "1h", "KEYS", "url")
        server("BF.RESERVE", "bloom", 0.001, 100, "EXPANSION", 5)
        server("EVB.CREATE", "counting", "VARIANT", "scalable-counting", "CAPACITY", 100)
    items = urls(500, host)
    for key in "exact", "timed", "bloom", "counting":
        server("BF.ADD", key, items[0])
        server("BF.MADD", key, *items[:400])
        server("EVB.ADDNEW", key, *items)
    server("BF.MADD", "counting", *items[:5])
    server("EVAL", "redis.call('BF.ADD', KEYS[1], 'x')", 1, "counting")
    server("BF.INSERT", "fixed", "CAPACITY", 700, "NONSCALING", "ITEMS", *items)
    for key in "exact", "timed", "counting":
        server("EVB.REMOVE", key, *items[:10])
    server("EVB.MERGE", "merged", "exact")
    server("DEL", "loaded", "refused")
    chunks = split(server.file_of("bloom"), 13000)
    for chunk in chunks:
        server("BF.LOADCHUNK", "loaded", *chunk)
    with pytest.raises(ResponseError, match="damaged"):
        for iterator, data in chunks:
            server("BF.LOADCHUNK", "refused", iterator, data if iterator > 1 else b"?" * len(data))


def state(server):
    items = urls(500, "a") + urls(500, "b") + urls(500, "c")
    return sorted(server("KEYS", "*")), [
        (server("BF.MEXISTS", key, *items), server("BF.CARD", key),
         server("BF.INFO", key, "EXPANSION")) for key in KEYS]


def test_rdb(server):
    write_some(server, "a")
    before = state(server)
    server("BGSAVE")
    wait_for(lambda: not server.client.info()["rdb_bgsave_in_progress"])
    server.restart()
    assert state(server) == before


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_aof_and_its_rewrite(start, preamble):
    server = start("--appendonly", "yes", "--aof-use-rdb-preamble", preamble)
    write_some(server, "a")
    before = state(server)
    logged = b"".join(file.read_bytes() for file in server.folder.rglob("*.incr.aof"))
    assert b"\nEVB.MADD\r" in logged and b"\nBF." not in logged
    server.restart()
    assert state(server) == before
    first, *rest = split(server.file_of("exact"), 13000)
    server("BF.LOADCHUNK", "partly", *first)
    server("BGREWRITEAOF")
    wait_for(lambda: server.client.info()["aof_rewrites"] and
             not server.client.info()["aof_rewrite_in_progress"])
    assert server.client.info()["aof_last_bgrewrite_status"] == "ok"
    for chunk in rest:
        server("BF.LOADCHUNK", "partly", *chunk)
    write_some(server, "b")
    before = state(server)
    server.restart("--everbloom.max-filter-bytes", "64kb")  # which loses nothing that is stored
    assert state(server) == before and server("BF.CARD", "partly") == 490


@pytest.mark.parametrize("diskless", ["disabled", "swapdb"])
def test_a_replica_has_what_its_primary_has(start, diskless):
    primary = start()
    replica = start("--repl-diskless-load", diskless, "--everbloom.max-filter-bytes", "64kb")
    write_some(primary, "a")
    replica.follow(primary)
    write_some(primary, "b")
    primary("CONFIG", "SET", "everbloom.max-filter-bytes", "100kb")
    *done, error = primary("BF.MADD", "limited", *urls(20000))
    assert done and "max-filter-bytes" in str(error)
    done += primary("EVB.MADD", "limited", *urls(20000))[len(done):-1]
    replica.catch_up(primary)
    assert state(replica) == state(primary)
    assert replica("BF.CARD", "limited") == primary("BF.CARD", "limited") == len(done)
    with pytest.raises(redis.ReadOnlyError):
        replica("BF.ADD", "exact", "a")


def test_late_writes_keep_the_primarys_time(start):
    primary, replica = start("--appendonly", "yes"), start()
    replica.follow(primary)
    os.kill(replica.process.pid, signal.SIGSTOP)
    for key in "quotient", "scalable":
        primary("EVB.CREATE", key, "VARIANT", key, "TTL", 1)
        primary("BF.ADD", key, "a")
        primary("EVAL", "return redis.call('BF.ADD', KEYS[1], 'b')", 1, key)
    time.sleep(1.15)
    os.kill(replica.process.pid, signal.SIGCONT)
    replica.catch_up(primary)
    primary.restart()
    for server in primary, replica:
        for key in "quotient", "scalable":
            assert server("EXISTS", key) and server("BF.MEXISTS", key, "a", "b") == [0, 0]


def test_only_changes_are_passed_on(server):
    server("BF.MADD", "f", "a", "b")
    changes = server.client.info()["rdb_changes_since_last_save"]
    server("BF.MADD", "f", "a", "b")
    server("EVB.REMOVE", "f", "c")
    assert server.client.info()["rdb_changes_since_last_save"] == changes > 0


def test_multi_watch_and_lua(server):
    with server.client.pipeline() as transaction:
        transaction.execute_command("BF.ADD", "f", "a").execute_command("EVB.MERGE", "g", "f")
        assert transaction.execute_command("BF.EXISTS", "g", "a").execute() == [1, b"OK", 1]
        transaction.watch("f")
        server("EVB.REMOVE", "f", "a")
        transaction.multi()
        with pytest.raises(redis.WatchError):
            transaction.execute_command("BF.ADD", "f", "b").execute()
    enqueue = """if redis.call('BF.ADD', KEYS[1], ARGV[1]) == 1 then
                     redis.call('RPUSH', KEYS[2], ARGV[1]) end"""
    for url in "xyx":
        server("EVAL", enqueue, 2, "f", "queue", url)
    assert server("LRANGE", "queue", 0, -1) == [b"x", b"y"]
    with pytest.raises(ResponseError, match="Write commands are not allowed"):
        server("EVAL_RO", enqueue, 2, "f", "queue", "z")


def test_acls_see_every_key(server):
    assert server("COMMAND", "GETKEYS", "EVB.MERGE", "a", "b", "c") == [b"a", b"b", b"c"]
    server("BF.ADD", "secret", "a")
    server("ACL", "SETUSER", "worker", "on", "nopass", "+@all", "~own:*", "%R~secret")
    worker = redis.Redis("127.0.0.1", server.port, username="worker", password="any")
    assert worker.execute_command("BF.ADD", "own:f", "secret")
    assert worker.execute_command("BF.EXISTS", "secret", "a")
    assert worker.execute_command("EVB.MERGE", "own:f", "secret")
    for command in ("BF.ADD secret b", "BF.CARD other", "EVB.MERGE own:f secret other",
                    "EVB.MERGE secret own:f"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            worker.execute_command(*command.split())


def test_acl_categories(server):
    if server.client.info()["redis_version"].startswith("7.0"):
        pytest.skip("a module's commands have categories from Redis 7.2")
    assert b"bf.add" in server("ACL", "CAT", "write")
    assert b"evb.mexists" in server("ACL", "CAT", "read")


@pytest.mark.parametrize("options", ["", "TTL 1d", "FPR 1e-6 CAPACITY 50000"])
def test_the_server_counts_a_filters_memory(server, options):
    def used():
        server("CLIENT", "KILL", "TYPE", "normal", "SKIPME", "no")  # with its buffers
        server.client.connection_pool.disconnect()
        return server.client.info("memory")["used_memory"]

    server("CONFIG", "SET", "latency-tracking", "no", "slowlog-log-slower-than", -1)
    empty = used()
    server("EVB.CREATE", "f", *options.split())
    server.fill("f", urls(150_000))
    usage = server("MEMORY", "USAGE", "f")
    assert 4 * 150_000 < usage < 14 * 150_000
    assert 0.95 * usage < used() - empty < 1.35 * usage
    server("UNLINK", "f")
    wait_for(lambda: used() - empty < 0.1 * usage)


def test_what_a_tiny_filter_costs(server):
    server("BF.ADD", "exact", "a")
    server("BF.INSERT", "bloom", "CAPACITY", 100, "ITEMS", "a")
    assert server("MEMORY", "USAGE", "exact") < 17000 and server("MEMORY", "USAGE", "bloom") < 3000


def test_maxmemory_refuses_and_evicts(start):
    server = start("--maxmemory", "8mb")
    server("BF.ADD", "small", "a")
    server("BF.RESERVE", "large", 1e-6, 3_000_000)
    with pytest.raises(ResponseError, match="maxmemory"):
        server("BF.ADD", "small", "b")
    assert server("EVB.REMOVE", "small", "a") == [1]
    server("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    wait_for(lambda: not server("EXISTS", "large"))


def test_a_size_past_the_setting_is_refused(server):
    def refused(*words):
        with pytest.raises(ResponseError, match="max-filter-bytes"):
            server(*words)

    assert server("CONFIG", "GET", "everbloom.max-filter-bytes")[1] == b"1073741824"
    refused("BF.RESERVE", "f", 1e-9, 2**30)
    refused("EVB.CREATE", "f", "CAPACITY", "1G")
    refused("EVB.CREATE", "f", "BITS", "1e15", "HASHES", 1)
    server.fill("a", urls(20000, "a"))
    server.fill("b", urls(20000, "b"))
    dump, payload = server.file_of("a"), server("DUMP", "a")
    refused("BF.LOADCHUNK", "f", 2**31, dump[:5000])
    server("CONFIG", "SET", "everbloom.max-filter-bytes", len(dump) + 1)  # less than in memory
    refused("BF.LOADCHUNK", "f", 1, dump)
    refused("EVB.MERGE", "a", "b")
    with pytest.raises(ResponseError):
        server("RESTORE", "f", 0, payload)
    assert not server("EXISTS", "f") and server("BF.CARD", "a") == 20000
    server("BF.RESERVE", "f", 0.001, 100)
    *done, error = server("BF.MADD", "f", *urls(60000))
    assert "max-filter-bytes" in str(error) and server.has_all("f", urls(len(done)))
    assert server("BF.INFO", "f", "SIZE")[0] < len(dump) + 200


def test_an_add_past_the_limit_leaves_nothing_that_the_aof_lacks(start):
    server = start("--appendonly", "yes")
    items = [f"u{i}" for i in range(20000)]
    server("CONFIG", "SET", "everbloom.max-filter-bytes", "100kb")
    server("BF.RESERVE", "a", "0.01", 20000)
    server("BF.RESERVE", "b", "0.01", 5000)
    server("BF.ADD", "b", "x")
    assert not isinstance(server("BF.MADD", "a", *range(40000))[-1], int)
    server("EVB.MERGE", "b", "a")
    server("CONFIG", "SET", "everbloom.max-filter-bytes", "1gb")
    each = server.client.pipeline(transaction=False)
    for item in items:
        each.execute_command("BF.ADD", "b", item)
    each.execute()
    server.restart()
    assert server.has_all("b", items)


@pytest.mark.parametrize("limit", [300_000, 3_000_000])
@pytest.mark.parametrize("options", ["", "TTL 1d", "BITS {} HASHES 3"])
def test_a_filter_at_the_limit_can_be_moved(server, limit, options):
    """A quotient filter loads larger than it grew, and a Bloom filter's file is the larger."""
    server("CONFIG", "SET", "everbloom.max-filter-bytes", limit)
    server("EVB.CREATE", "full", *options.format(8 * (limit - 6000)).split())
    fill = """for first = 0, 400000, 1000 do
                  local items = {}
                  for i = 1, 1000 do items[i] = first + i end
                  if type(redis.pcall('BF.MADD', KEYS[1], unpack(items))[1000]) ~= 'number' then
                      return
                  end
              end"""
    server("EVAL", fill, 1, "full")
    assert 0.97 * limit < server("BF.INFO", "full", "SIZE")[0] < limit + 200
    server("RESTORE", "restored", 0, server("DUMP", "full"))
    for chunk in split(server.file_of("full"), 50000):
        server("BF.LOADCHUNK", "loaded", *chunk)
    for key in "restored", "loaded":
        assert server("BF.CARD", key) == server("BF.CARD", "full")
        assert server.has_all(key, range(1, 5000))


def test_a_background_save_that_has_no_memory_keeps_the_last_good_file(server):
    server("BF.ADD", "small", "a")
    server("SAVE")
    server("BF.RESERVE", "large", 1e-6, 50_000_000, "NONSCALING")
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0])
    most = pages * resource.getpagesize() + 50_000_000
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (most, most))
    server("CONFIG", "SET", "crash-log-enabled", "no")
    server("BGSAVE")
    wait_for(lambda: server.client.info()["rdb_last_bgsave_status"] == "err")
    assert "cannot save a filter: ERR out of memory" in server.log
    with pytest.raises(ResponseError, match="out of memory"):
        server("BF.SCANDUMP", "large", 0)
    server.restart()
    assert server("KEYS", "*") == [b"small"]
