"""Keys that are added only when the work on them is done."""

import itertools
import operator
import os
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import everbloom


def test_a_key_is_held_back_during_the_block_and_added_at_its_end(location):
    seen, other = everbloom.open(location), everbloom.open(location)
    with seen.lease("a") as new:
        assert new is True
        for each in seen, other:
            with each.lease("a") as again:
                assert again is False
        assert not other.add_new("a")
        assert "a" not in other
    assert "a" in other
    with seen.lease("a") as new:
        assert new is False


@pytest.mark.parametrize("stored", [True, False])
def test_an_exception_releases_the_keys(location, stored):
    seen = everbloom.open(location if stored else None)
    seen.add("old")
    with pytest.raises(KeyboardInterrupt), seen.lease_many(["a", "old", 5, "a"]) as new:
        assert new == [True, False, True, False]
        raise KeyboardInterrupt
    assert len(seen) == 1
    with seen.lease_many(iter(["a", 5, *range(10, 20000)])) as new:
        assert all(new)
    assert len(seen) == 19993


def test_a_crash_in_the_block_loses_no_key(location, python):
    python("with everbloom.open(location).lease('a'): os.kill(os.getpid(), signal.SIGKILL)",
           location).wait()
    with everbloom.open(location).lease("a") as new:
        assert new


def test_a_forked_child_leaves_its_parents_lease_alone(location):
    seen = everbloom.open(location)
    with seen.lease("a"):
        lease = seen.lease("b")
        assert lease.__enter__()
        pid = os.fork()
        if pid == 0:
            lease.__exit__(None, None, None)
            os._exit(seen.add_new("a"))
        assert os.waitpid(pid, 0)[1] == 0
        assert "b" not in seen
    assert "a" in seen


def test_a_batch_that_fails_leases_nothing():
    seen = everbloom.open(variant="classic", capacity=100)
    with pytest.raises(everbloom.FullError), seen.lease_many(range(10000)):
        pytest.fail("the block ran")
    with pytest.raises(TypeError), seen.lease_many("abc"):
        pytest.fail("the block ran")
    assert seen.add_new(0)


def waits_for_a_lock(path):
    with open("/proc/locks") as locks:
        return any("->" in line and f":{os.stat(path).st_ino} " in line for line in locks)


def test_reading_a_line_does_not_mark_its_retry():
    """The consumer reads and removes a line while bloom-dedup waits for the lock with its retry."""
    seen = everbloom.open("seen.bloom")
    with subprocess.Popen(["bloom-dedup", "seen.bloom"], bufsize=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dedup:
        dedup.stdin.write(b"a\n")
        select.select([dedup.stdout], [], [])
        with seen.transaction():
            assert seen.remove("a")
            dedup.stdin.write(b"a\n")
            while not waits_for_a_lock("seen.bloom"):
                time.sleep(0.01)
            assert dedup.stdout.read(2) == b"a\n"
        select.select([dedup.stdout], [], [])
        dedup.terminate()
        dedup.wait()
        assert dedup.stdout.read() == b"a\n"
    assert "a" not in seen


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_key_that_is_removed_and_leased_again_belongs_to_the_second_block(anywhere, first_fails):
    seen = everbloom.open(anywhere)
    first = seen.lease_many(["a", "b"])
    first.__enter__()
    assert seen.remove("a")
    with seen.lease("a") as new:
        assert new
        first.__exit__(*((KeyError, KeyError(), None) if first_fails else (None, None, None)))
        assert ("a" in seen, "b" in seen) == (False, not first_fails)
        assert not seen.add_new("a")
    assert "a" in seen


@pytest.mark.parametrize("change", [operator.ior, operator.iand, operator.isub,
                                    lambda seen, _: seen.clear()])
def test_leases_outlast_a_change_in_place(anywhere, change):
    seen, other = everbloom.open(anywhere), everbloom.open()
    other.add("other")
    with seen.lease_many(["a", "retried"]):
        with pytest.raises(KeyError), seen.lease("failed"):
            assert seen.remove("retried")
            change(seen, other)
            assert seen.add_new_many(["a", "failed"]) == [False, False]
            raise KeyError
    assert seen.contains_many(["a", "retried", "failed"]) == [True, False, False]
    assert seen.add_new("failed")


def test_ctrl_c_at_any_call_leaves_no_lease_behind():
    def interrupt(frame, event, _):
        nonlocal left
        left -= event in ("call", "c_return")  # where the interpreter looks for signals
        if left == 0:
            raise KeyboardInterrupt

    seen = everbloom.open()
    for key in itertools.count(1):
        left = key
        try:
            sys.setprofile(interrupt)
            with seen.lease(key):
                pass
            sys.setprofile(None)
            break
        except KeyboardInterrupt:
            pass
        assert key in seen or seen.add_new(key)
    assert key > 10


def test_a_column_is_leased(anywhere):
    seen = everbloom.open(anywhere)
    seen.add(1)
    with seen.lease_many(numpy.array([0, 1, 2, 0])) as new:
        assert new == [True, False, True, False] and not seen.add_new(2)
    assert len(seen) == 3


def test_a_union_in_place_lets_no_other_thread_lease_a_key_twice():
    def work(_):
        fetched = 0
        for key in range(500):
            with seen.lease(key) as new:
                fetched += new
                if key % 10 == 0:
                    operator.ior(seen, other)
        return fetched

    seen, other = everbloom.open(), everbloom.open()
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) == len(seen) == 500
