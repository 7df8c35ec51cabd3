"""Commits, transactions, threads, processes and signals."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import everbloom


@pytest.mark.parametrize("ending", ["", "os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_no_key_is_lost_without_close(location, python, ending):
    python(f"seen = everbloom.open(location); seen.add('a'); seen.update(['b']); {ending}",
           location).wait()
    assert everbloom.open(location, "r").contains_many(["a", "b"]) == [True, True]


def test_an_open_filter_blocks_no_writer_and_sees_its_keys(location, python):
    with everbloom.open(location) as seen:
        seen.add("mine")
        assert python("everbloom.open(location).add('theirs')", location).wait() == 0
        assert "theirs" in seen


def test_a_transaction_is_whole_or_nothing(location):
    seen, reader = everbloom.open(location), everbloom.open(location, "r")
    with seen.transaction():
        seen.add("a")
        seen.add_many(["b"])
        assert "a" in seen and "a" not in reader
        with pytest.raises(everbloom.MisuseError, match="already"), seen.transaction():
            pass
    with pytest.raises(KeyError), seen.transaction():
        seen.add("c")
        seen.commit()
        seen.add("undone")
        raise KeyError
    with pytest.raises(everbloom.MisuseError, match="undid"), seen.transaction():
        seen.add("closed")
        seen.close()
    assert reader.contains_many("a b c undone closed".split()) == [True] * 3 + [False] * 2


def test_an_unfinished_transaction_is_not_committed_at_exit(location, python):
    script = "seen = everbloom.open(location); seen.transaction().__enter__(); seen.add('a')"
    assert python(script, location).wait() == 0
    assert "a" not in everbloom.open(location, "r")


def test_memory_has_no_transactions():
    with pytest.raises(everbloom.MisuseError), everbloom.open().transaction():
        pass


@pytest.mark.parametrize("spelling", ["", "/.", "/link"])
def test_waiting_for_ones_own_transaction_is_refused(location, tmp_path, spelling):
    os.symlink(".", "link")
    alias = location.replace(str(tmp_path), f"{tmp_path}{spelling}")
    first, second = everbloom.open(location), everbloom.open(alias)
    with first.transaction():
        first.add("a")
        with pytest.raises(everbloom.MisuseError, match="transaction"):
            second.add("b")
        with pytest.raises(everbloom.MisuseError, match="transaction"):
            everbloom.open().save(alias, force=True)
        assert everbloom.open(alias + "2").add("b")
    assert second.add("b") and "a" in second


def test_a_merge_does_not_leave_out_uncommitted_keys(location):
    with everbloom.open(location) as seen, seen.transaction():
        seen.add("a")
        assert "a" in everbloom.merge([seen])
        with pytest.raises(everbloom.MisuseError, match="commit"):
            everbloom.merge([seen], "union")
        seen.commit()
        assert "a" in everbloom.merge([seen], "union")
    with pytest.raises(everbloom.MisuseError, match="closed"):
        everbloom.merge([seen], "another")


def test_exit_does_not_wait_for_a_daemon_thread(location, python):
    assert python("""
        import threading, time
        class Owner:
            def __del__(self, write=os.write, refusal=everbloom.MisuseError):
                try:
                    self.seen.close()
                except refusal:
                    write(1, b"refused")
        owner, held = Owner(), threading.Event()
        owner.seen = everbloom.open(location)
        # With globals of its own, so that the thread does not keep `owner` alive.
        names = {"seen": owner.seen, "held": held, "time": time}
        hold = "with seen.transaction(): held.set(); time.sleep(1000)"
        threading.Thread(target=exec, args=[hold, names], daemon=True).start()
        held.wait()
        """, location).stdout.read() == "refused"


def test_each_key_is_new_to_one_thread(anywhere, urls):
    def feed(number):
        new = sum(map(seen.add, keys[:300])) + sum(seen.add_many(keys))
        return new + (everbloom.merge([seen]).stats()["keys"] < 1000)

    keys = urls(5000)
    with everbloom.open(anywhere, capacity=100, fpr=1e-9) as seen, ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(feed, range(8))) == len(keys)


def test_closing_under_other_threads(anywhere):
    def use():
        while True:
            seen.add_many(["a", "b"])
            seen.stats()
            busy.set()

    seen, busy = everbloom.open(anywhere, capacity=1000), threading.Event()
    with ThreadPoolExecutor(3) as pool:
        users = [pool.submit(use) for _ in range(3)]
        busy.wait()
        seen.close()
        assert all(isinstance(user.exception(), everbloom.MisuseError) for user in users)


def feed(seen, keys):
    return sum(map(seen.add, keys))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_key_is_new_to_one_process(location, urls, method):
    with everbloom.open(location, capacity=100, fpr=1e-9) as seen:
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert sum(pool.starmap(feed, [(seen, urls(500))] * 4)) == 500
        assert all(seen.contains_many(urls(500)))


def test_a_child_uses_an_inherited_filter(anywhere):
    with everbloom.open(anywhere) as seen:
        seen.add("parent")
        child = os.fork()
        if child == 0:
            try:
                os._exit(0 if "parent" in seen and seen.add("child") else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert ("child" in seen) == (anywhere is not None)


def test_a_child_neither_commits_nor_undoes_the_parents_transaction(location, python):
    assert python("""
        seen = everbloom.open(location)
        with seen.transaction():
            seen.add("a")
            if os.fork() == 0:
                sys.exit("a" in seen)
            assert os.wait()[1] == 0 and "a" not in everbloom.open(location)
        assert "a" in everbloom.open(location)
        """, location).wait() == 0


@pytest.mark.parametrize("wait", ["seen.add('b')", "seen.transaction().__enter__()",
                                  "everbloom.merge([location], location)"])
def test_ctrl_c_ends_the_wait_for_the_lock(location, python, wait):
    """The signals come from another Python thread, which can run only if the GIL is free."""
    with everbloom.open(location) as holder, holder.transaction():
        waiter = python(f"""
            import threading, time
            def interrupt():
                while time.sleep(0.05) or True:
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            def on_signal(number, frame):
                signals.append(number)
                if len(signals) == 3:
                    raise KeyboardInterrupt
            signals, seen = [], everbloom.open(location)
            signal.signal(signal.SIGINT, on_signal)
            threading.Thread(target=interrupt, daemon=True).start()
            try:
                {wait}
            except KeyboardInterrupt:
                print("interrupted", "b" in seen)
                os._exit(0)
            """, location)
        assert waiter.stdout.read() == "interrupted False\n"


def test_a_signal_handler_may_close_a_waiting_filter(location, python):
    holder = python("everbloom.open(location).transaction().__enter__().add(print() or input())",
                    location)
    holder.stdout.readline()
    seen = everbloom.open(location)
    before = signal.signal(signal.SIGALRM, lambda *_: seen.close())
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        with pytest.raises(everbloom.MisuseError, match="closed"):
            seen.add("a")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_commit_folds_a_long_journal(urls):
    with everbloom.open("seen.bloom", variant="scalable", capacity=2_000_000) as seen:
        seen.update(urls(700_000))
        before = os.stat("seen.bloom")
        seen.commit()
        assert os.stat("seen.bloom").st_size < before.st_size - 4_000_000


def test_a_checkpoint_that_cannot_run_warns_once(urls):
    seen = everbloom.open("seen.bloom", capacity=1000)
    os.mkdir("seen.bloom.evb-draft")
    with pytest.warns(RuntimeWarning, match="no checkpoint can run.*evb-draft") as caught:
        for key in urls(20_000):
            seen.add(key)
        seen.close()
    assert len(caught) == 1
    with everbloom.open("seen.bloom") as seen, pytest.warns(RuntimeWarning):
        assert all(seen.contains_many(urls(20_000)))
        seen.add("one more")
