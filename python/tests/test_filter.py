"""Keys, options, errors, copies and merges, in one process."""

import os
import pickle
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

import everbloom
from everbloom import Removal


def test_add_says_whether_the_key_was_new(anywhere):
    with everbloom.open(anywhere) as seen:
        assert "a" not in seen
        assert seen.add("a") is True
        assert seen.add("a") is False
        assert "a" in seen and "b" not in seen


def test_str_keys_are_utf8_and_exact():
    class Text(str):
        pass

    seen = everbloom.open()
    keys = ["", "plain", "caf\xe9", "\u65e5\u672c", "\U0001f338", "a\0b", Text("subclass")]
    assert seen.add_many(keys) == [True] * len(keys)
    assert all(key.encode() in seen for key in keys)
    assert not any(seen.contains_many([b"caf\xe9", "a\0c", "plain "]))


@pytest.mark.skipif(not shutil.which("bloom-dedup"), reason="the tools are not on PATH")
def test_agrees_with_the_tools(location):
    with everbloom.open(location) as seen:
        seen.add("caf\xe9")
        printed = subprocess.check_output(["bloom-dedup", location],
                                          input="caf\xe9\nth\xe9\n".encode())
        assert printed == "th\xe9\n".encode()
        assert "th\xe9" in seen


def test_grows_and_resumes(location, urls):
    with everbloom.open(location, capacity=100, fpr=0.01) as seen:
        seen.update(iter(urls(70000)))
    with everbloom.open(location) as seen:
        assert all(seen.contains_many(urls(70000)))
        assert sum(seen.contains_many(urls(70000, "b"))) <= 700
        stats = seen.stats()
    assert stats.keys() == everbloom.Stats.__annotations__.keys()
    assert stats["keys"] == pytest.approx(70000, rel=0.05)
    assert stats["tiers"] > 1 and 0 < stats["fpr"] <= stats["fpr_target"] == 0.01


def test_counts_and_removes(anywhere):
    with everbloom.open(anywhere, variant="scalable-counting") as seen:
        assert seen.add_many(["a", "a", "b"]) == [True, False, True]
        assert seen.add_new_many(iter(["b", "c"])) == [False, True]
        assert seen.add_new("c") is False
        assert seen.count_many("a b c d".split()) == [2, 1, 1, 0]
        assert seen.remove_many(("b", "b")) == [Removal.REMOVED, Removal.ABSENT]
        assert seen.remove("a") and seen.count("a") == 1
        seen.update(["d"] * 20)
        assert seen.remove("d") is Removal.STUCK and not seen.remove("d")


def test_options_are_written_as_for_the_tools():
    for ttl in ("2h", 7200, timedelta(hours=2)):
        stats = everbloom.open(fpr="0.1%", ttl=ttl, seed=2**64 - 1, shards=3).stats()
        assert [stats[name] for name in ("fpr_target", "ttl", "seed", "shards")] == [
            0.001, 7200, 2**64 - 1, 3]
    for capacity in (5000, 5e3, "5e3", "5k", "0.005M"):
        assert everbloom.open(variant="classic", capacity=capacity).stats()["capacity"] == 5000
    for seed in "1B", "1G", "1000M":
        assert everbloom.open(seed=seed).stats()["seed"] == 10**9
    assert everbloom.merge([everbloom.open()], variant="classic", capacity="0.001B",
                           fpr="1%").stats()["capacity"] == 10**6
    stats = everbloom.open(bits=4096, hashes=3).stats()
    assert (stats["layout"], stats["bytes"], stats["fpr_target"]) == ("textbook", 512, None)


@pytest.mark.parametrize("name, value", [
    *(("fpr", rate) for rate in (0, 1, 0.7, -1, float("nan"), "abc", "", "1e-999")),
    *(("capacity", count) for count in (0, -5, 1.5, 1e30, "1e999999999", True, "1b", "5\0")),
    ("variant", "cuckoo"), ("variant", "classic"), ("ttl", "3w"), ("ttl", 0.5), ("seed", -1),
    ("shards", 2**32 + 1), ("hashes", 3), ("mode", "a"),
])
def test_bad_options_make_nothing(name, value):
    with pytest.raises(everbloom.OptionError):
        everbloom.open("seen.bloom", **{name: value})
    assert os.listdir() == []


def test_modes(location):
    with pytest.raises(FileNotFoundError):
        everbloom.open(location, "w")
    everbloom.open(location, "x", seed=7).add("a")
    with pytest.raises(FileExistsError):
        everbloom.open(location, "x")
    with pytest.raises(everbloom.OptionError, match="seed"):
        everbloom.open(location, seed=0)
    with everbloom.open(location, "r") as seen:
        with pytest.raises(everbloom.MisuseError):
            seen.add("b")
        assert seen.contains_many(["a", "b"]) == [True, False]
    assert "a" not in everbloom.open(location, "n")


def test_other_data_is_refused_and_left_alone():
    Path("notes").write_text("not a filter\n")
    with pytest.raises(everbloom.FormatError, match="notes"):
        everbloom.open(Path("notes"))
    assert Path("notes").read_text() == "not a filter\n"
    with pytest.raises(everbloom.FormatError):
        everbloom.from_bytes(everbloom.open().to_bytes()[:-4096])


def test_from_bytes_takes_any_buffer():
    seen = everbloom.open(capacity=100)
    seen.add("a")
    for kind in bytearray, memoryview:
        assert "a" in everbloom.from_bytes(kind(seen.to_bytes()))
    with pytest.raises(TypeError):
        everbloom.from_bytes(4096)


def test_bad_keys(anywhere):
    with everbloom.open(anywhere) as seen:
        for key in (5.0, True, None, bytearray(b"a")):
            with pytest.raises(TypeError, match="str or bytes"):
                seen.add(key)
        with pytest.raises(UnicodeEncodeError):
            "\ud800" in seen
        for method in (seen.add_many, seen.update):
            with pytest.raises(TypeError, match="not one key"):
                method("abc")
        with pytest.raises(TypeError):
            seen.add_many(["a", None])
        assert "a" not in seen


def test_update_keeps_the_keys_before_a_failure(anywhere):
    def keys():
        yield "a"
        raise ConnectionError

    with everbloom.open(anywhere) as seen:
        with pytest.raises(ConnectionError):
            seen.update(keys())
        assert "a" in seen


def test_update_stops_at_a_bad_key(anywhere):
    seen, keys = everbloom.open(anywhere), iter(["a", None, "b"])
    with pytest.raises(TypeError):
        seen.update(keys)
    assert "a" in seen and list(keys) == ["b"]


def test_update_hides_neither_of_two_failures(anywhere, urls):
    def keys():
        yield from urls(900)
        raise ConnectionError

    with everbloom.open(anywhere, variant="classic", capacity=10) as seen:
        with pytest.raises(everbloom.FullError) as failure:
            seen.update(keys())
    assert isinstance(failure.value.__context__, ConnectionError)


def test_a_failure_to_undo_does_not_hide_the_first_cause(urls):
    seen = everbloom.open("seen.bloom", variant="classic", capacity=10)
    with open("seen.bloom", "r+b") as file:
        file.write(bytes(8))
    with pytest.raises(everbloom.FullError, match="full"):
        seen.add_many(urls(900))
    for call in (lambda: seen.add("a"), lambda: "a" in seen, seen.close):
        with pytest.raises(everbloom.Error):
            call()


def test_a_refused_batch_tells_what_it_added(anywhere, urls):
    with everbloom.open(anywhere, variant="classic", capacity=2000) as seen:
        seen.add("before")
        with pytest.raises(everbloom.FullError) as failure:
            seen.add_many(urls(9000))
        added = len(failure.value.results)
        assert added == 0 if anywhere else added >= 1999
        assert seen.contains_many(urls(9000)) == [True] * added + [False] * (9000 - added)
        assert "before" in seen


def test_a_closed_filter_refuses_everything(anywhere):
    seen = everbloom.open(anywhere)
    seen.close()
    seen.close()
    assert seen.closed
    for call in (lambda: "a" in seen, lambda: seen.add("a"), lambda: seen.add_many(["a"]),
                 seen.stats, seen.commit, seen.__enter__, lambda: pickle.dumps(seen),
                 lambda: everbloom.merge([seen]), lambda: seen.save("copy")):
        with pytest.raises(everbloom.MisuseError, match="closed"):
            call()


def test_closing_from_the_iterable(anywhere):
    def keys():
        yield "a"
        seen.close()

    for method in ("add_many", "update"):
        seen = everbloom.open(anywhere)
        with pytest.raises(everbloom.MisuseError, match="closed"):
            getattr(seen, method)(keys())


def test_the_classes_cannot_be_made_empty():
    for kind in (everbloom.Filter, everbloom.Transaction):
        with pytest.raises(TypeError):
            kind()


def test_a_pickle_is_a_copy_in_memory_and_a_reference_otherwise(anywhere):
    with everbloom.open(anywhere) as seen:
        seen.add("a")
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        with pickle.loads(pickle.dumps(seen)) as other:
            assert "a" in other and other.add("b")
        assert ("b" in seen) == (anywhere is not None)


def test_save(location):
    seen = everbloom.open()
    seen.add("a")
    seen.save(location)
    seen.add("b")
    with pytest.raises(FileExistsError):
        seen.save(location)
    assert everbloom.open(location).contains_many(["a", "b"]) == [True, False]
    seen.save(location, force=True)
    assert "b" in everbloom.open(location)


def test_merge_takes_filters_and_locations(anywhere):
    memory, stored = everbloom.open(), everbloom.open("stored")
    memory.add("a")
    everbloom.open("stored").add("b")
    everbloom.open("lmdb:other#closed").add("c")
    with everbloom.merge([memory, stored, "lmdb:other#closed", memory], anywhere) as union:
        assert union.contains_many("a b c d".split()) == [True, True, True, False]


def test_merge_into_an_input_or_by_force(location):
    stored, memory = everbloom.open(location), everbloom.open()
    stored.add("a")
    memory.add("b")
    everbloom.merge([stored, memory], location)
    with pytest.raises(FileExistsError):
        everbloom.merge([memory], location)
    assert "a" in stored and "b" in stored
    assert "a" not in everbloom.merge([memory], location, force=True)


def test_merge_keeps_the_rate(urls):
    shards = [everbloom.open(variant="classic", capacity=20000, fpr=0.01) for _ in "abcd"]
    for host, shard in zip("abcd", shards):
        shard.update(urls(20000, host))
    with pytest.raises(everbloom.MergeError):
        everbloom.merge(shards)
    stats = everbloom.merge(shards, fpr="5%", grow=True).stats()
    assert stats["variant"] == "scalable" and stats["fpr"] <= stats["fpr_target"] == 0.05
    with pytest.raises(everbloom.MergeError, match="seed"):
        everbloom.merge([everbloom.open(seed=1), everbloom.open(seed=2)])
    with pytest.raises(everbloom.Error):
        everbloom.merge([])
