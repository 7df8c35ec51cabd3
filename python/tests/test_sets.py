"""Filters as sets, and the merges that only quotient filters allow."""

import itertools
import operator
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import everbloom

ALL = [str(number) for number in range(3000)]
BLOOMS = [
    {"variant": "classic", "capacity": 5000, "fpr": 1e-4, "layout": "textbook"},
    {"variant": "counting", "capacity": 5000, "seed": 7},
    {"variant": "scalable", "capacity": 100, "ttl": "1d", "shards": 3},
    {"variant": "scalable-counting", "fpr": 1e-12, "capacity": 100},
    {"bits": 1 << 16, "hashes": 3},
]


def holding(keys, location=None, **options):
    seen = everbloom.open(location, **options)
    seen.update(keys)
    return seen


def members(seen):
    return {key for key, held in zip(ALL, seen.contains_many(ALL)) if held}


def test_follows_a_set(anywhere):
    chance = random.Random(1)
    seen, model = everbloom.open(anywhere), set()
    original = seen
    for change in [operator.ior, operator.ior, operator.isub, operator.ior, operator.iand] * 2:
        keys = set(chance.sample(ALL, chance.choice([5, 1500])))
        other = holding(keys)
        for combine in operator.or_, operator.and_, operator.sub:
            result = combine(seen, other)
            assert result.location is None and members(result) == combine(model, keys)
        seen, model = change(seen, other), change(model, keys)
        for key in chance.sample(ALL, 20):
            assert seen.discard(key) is model.discard(key)
        assert seen is original and members(seen) == model and len(seen) == len(model)
        assert members(other) == keys
    seen -= seen
    assert len(seen) == 0 and seen


def test_stats_give_the_size_of_the_file_and_len_reads_no_run(tmp_path):
    path = tmp_path / "seen.bloom"
    holding(map(str, range(50000))).save(path)
    with everbloom.open(path) as seen:
        stats = seen.stats()
    assert (stats["runs"], stats["stored_bytes"]) == (1, path.stat().st_size)
    assert stats["fill"] is stats["capacity"] is None
    assert stats["bytes"] == pytest.approx(stats["stored_bytes"], rel=0.1)
    with open(path, "r+b") as file:
        file.seek(200000)
        file.write(b"damage")
    with everbloom.open(path) as seen:
        assert len(seen) == 50000
        with pytest.raises(everbloom.Error, match="damaged"):
            seen.stats()


@pytest.mark.parametrize("options", [{}, {"ttl": 60, "seed": 1}, *BLOOMS])
def test_copy_and_clear(anywhere, options):
    seen = holding(ALL[:500], anywhere, **options)
    copy = seen.copy()
    seen.clear()
    assert seen.stats() | {"stored_bytes": None} == everbloom.open(**options).stats()
    assert seen.add("new") and "new" not in copy and copy.location is None
    assert all(copy.contains_many(ALL[:500]))
    if anywhere:
        assert everbloom.open(anywhere).contains_many(["0", "new"]) == [False, True]


@pytest.mark.parametrize("options", BLOOMS)
def test_bloom_filters_refuse_what_cannot_be_exact(options):
    seen = holding(["0"], **options)
    with pytest.raises(TypeError, match="no exact len"):
        len(seen)
    with pytest.raises(everbloom.MisuseError):
        seen.discard("0")
    for combine in operator.and_, operator.sub, operator.iand, operator.isub:
        with pytest.raises(everbloom.MergeError, match="only quotient"):
            combine(seen, holding(["0"], **options))
    seen |= holding(["1"], **options)
    assert seen and members(seen) == {"0", "1"}


def test_a_quotient_filter_does_not_become_a_bloom_filter_in_place(anywhere):
    seen, bloom = holding(["0"], anywhere), holding(["1"], variant="scalable")
    with pytest.raises(everbloom.MergeError, match="for good"):
        seen |= bloom
    assert len(seen) == 1 and members(seen | bloom) == {"0", "1"}
    with pytest.raises(TypeError):
        seen |= {"1"}


@pytest.mark.parametrize("change", [everbloom.Filter.clear, lambda seen: operator.isub(seen, seen)])
def test_replacing_needs_a_writer_outside_a_transaction(location, change):
    seen = holding(["0"], location)
    with pytest.raises(everbloom.MisuseError, match="read-only"):
        change(everbloom.open(location, "r"))
    with seen.transaction(), pytest.raises(everbloom.MisuseError, match="transaction"):
        change(seen)
    assert len(seen) == 1


def test_a_union_in_place_loses_no_other_threads_key(anywhere):
    seen, other = everbloom.open(anywhere, sync=False), holding(ALL[:1000])
    with ThreadPoolExecutor(2) as pool:
        unions = [pool.submit(operator.ior, seen, other) for _ in range(6)]
        for start in range(1000, len(ALL), 10):
            seen.add_many(ALL[start:start + 10])
    assert all(union.result() is seen for union in unions) and len(seen) == len(ALL)


def test_merge_intersects_and_subtracts(anywhere):
    inputs = [holding(ALL[:2000]), holding(ALL[1000:], "stored").location, holding(ALL[:1500])]
    assert members(everbloom.merge(inputs, anywhere, intersect=True)) == set(ALL[1000:1500])
    assert members(everbloom.merge(inputs[:2], subtract=True)) == set(ALL[:1000])
    with pytest.raises(everbloom.OptionError, match="both"):
        everbloom.merge(inputs, intersect=True, subtract=True)


def test_merge_sets_a_ttl_and_len_leaves_out_expired_keys():
    brief = everbloom.merge([holding(ALL)], ttl="1s")
    lasting = everbloom.merge([brief], ttl="none")
    assert (brief.stats()["ttl"], lasting.stats()["ttl"]) == (1, None)
    while "0" in brief:
        time.sleep(0.05)
    assert (len(brief), len(lasting)) == (0, len(ALL))


def test_merge_converts(anywhere):
    bloom = everbloom.merge([holding(ALL)], anywhere, variant="classic", fpr="1%")
    stats = bloom.stats()
    assert (stats["variant"], stats["capacity"], stats["fpr_target"]) == ("classic", 3000, 0.01)
    assert members(bloom) == set(ALL)
    with pytest.raises(everbloom.MergeError):
        everbloom.merge([bloom], variant="quotient")
    with pytest.raises(everbloom.OptionError, match="variant"):
        everbloom.merge([holding(ALL)], capacity=5000)


def test_getsizeof_counts_the_keys(anywhere, urls):
    seen = holding(urls(100_000), anywhere)
    assert 600_000 < sys.getsizeof(seen) < 3_000_000
    seen.close()
    assert sys.getsizeof(seen) < 1000


def test_a_key_that_a_signal_handler_adds_during_a_union_is_kept_or_refused():
    def handle(frame, event, _):
        if event in ("call", "c_return"):  # where the interpreter looks for signals
            key = next(keys)
            try:
                seen.add(key)
                added.append(key)
            except everbloom.MisuseError:
                pass

    seen, other, keys, added = everbloom.open(), holding(ALL), itertools.count(), []
    sys.setprofile(handle)
    try:
        seen |= other
    finally:
        sys.setprofile(None)
    assert added and all(seen.contains_many(added + ALL)) and seen.add("later")
