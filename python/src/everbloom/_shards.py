"""Dedup with Dask against a folder of stored shards.

Each partition's keys are hashed where they lie. One task for each shard takes its digests from all
partitions, so no process holds more than a shard for each of its threads.
"""

import importlib
import os
import re
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Callable

import everbloom
from . import _native
from ._batches import prepare
from ._options import Location, absolute, numbers

# Dask has few annotations.
dask: Any = importlib.import_module("dask")
bags: Any = importlib.import_module("dask.bag")

# Enough to keep a few machines busy. Each shard costs a small task for each partition.
_DEFAULT_COUNT = 16
_NAME = re.compile(r"\d+-of-(\d+)\.bloom")
_TO_DIGITS, _FROM_DIGITS = bytes.maketrans(b"\0\1", b"01"), bytes.maketrans(b"01", b"\0\1")

# A partition's digests for one shard, and the shard's answer, a bit for each. Both begin with the
# checksum of the partition's keys.
_Question = tuple[bytes, bytes]
_Answer = tuple[bytes, int]


class Shards:
    """A folder of quotient filters that share the keys by digest. It is created if need be.

    The calls take a bag, a dataframe or a series. `key` is a function of a bag's record, or the
    name of a dataframe's column; without it the record is the key. A list of names, or a tuple
    from a bag, gives the tools' key of several fields.
    """

    def __init__(self, folder: Location, count: int | None = None, *,
                 ttl: float | str | timedelta | None = None, keys: str | None = None) -> None:
        numbers(shards=count, ttl=ttl, keys=keys)
        path = Path(os.fsdecode(absolute(folder)))
        path.mkdir(parents=True, exist_ok=True)
        # Once all shards have been made, one that is missing is an error and not a new start.
        complete = path / "complete"
        mode = "r" if complete.exists() else "c"
        total = _count_in(path, count)
        self.locations = [str(path / f"{number}-of-{total}.bloom") for number in range(total)]
        for location in self.locations:
            with _open(location, mode, ttl=ttl, keys=keys) as shard:
                keys = shard._info().key_rule  # the first shard's holds for the others
        self._key_rule = keys
        if mode == "c":
            _count_in(path, total)  # another process may have begun with another count
            complete.touch()

    def new(self, records: Any, key: Any = None) -> Any:
        """The first record with each key that the shards lack, in a collection of the same kind.

        This changes nothing. It decides now, so the result stays the same whenever it is computed.
        """
        partitions, by_shard = self._ask(_find_new, records, key)
        select = partial(_select, self._key_rule, key)
        kept = [dask.delayed(partial(select, answers), pure=False)(partition)
                for partition, answers in zip(partitions, zip(*by_shard))]
        if isinstance(records, bags.Bag):
            return bags.from_delayed(kept)
        frames = importlib.import_module("dask.dataframe")
        # Dask would take every column of objects for strings, and turn lists into their repr().
        with dask.config.set({"dataframe.convert-string": False}):
            return frames.from_delayed(kept, meta=records._meta, verify_meta=False)

    def add(self, records: Any, key: Any = None) -> None:
        """Marks the keys as seen, and syncs. After a failure, call it again."""
        self._ask(partial(_change, _native.OP_ADD), records, key)

    def remove(self, records: Any, key: Any = None) -> None:
        """Forgets the keys, and syncs. After a failure, call it again."""
        self._ask(partial(_change, _native.OP_REMOVE), records, key)

    def _ask(self, work: Callable[..., Any], records: Any, key: Any) -> tuple[Any, Any]:
        if (key is None or key == []) and getattr(records, "ndim", 1) > 1:
            raise TypeError("a dataframe needs the name of its key column")
        partitions = records.to_delayed()
        route = dask.delayed(partial(_route, self._key_rule, key, len(self.locations)), pure=False)
        routed = [route(partition) for partition in partitions]
        return partitions, dask.compute(*(
            dask.delayed(partial(work, location, self._key_rule), pure=False)(
                *(each[number] for each in routed))
            for number, location in enumerate(self.locations)))


def _count_in(folder: Path, asked: int | None) -> int:
    counts = {int(name[1]) for name in map(_NAME.fullmatch, os.listdir(folder)) if name}
    if len(counts | ({int(asked)} if asked else set())) > 1:
        raise everbloom.OptionError(f"{folder} has {' and '.join(map(str, sorted(counts)))} shards"
                                    + (f", not {asked}" if asked else ""))
    return counts.pop() if counts else int(asked or _DEFAULT_COUNT)


def _open(location: str, mode: str, **options: Any) -> everbloom.Filter:
    """Refuses a filter to which our digests would mean something else."""
    return everbloom.open(location, mode, variant="quotient", seed=0, **options)


def _keys_of(key: Any, partition: Any) -> Any:
    if not hasattr(partition, "iloc"):
        return tuple(_native.join_fields(partition if key is None else map(key, partition)))
    if not isinstance(key, list):
        return prepare(partition if key is None else partition[key])
    if len(key) == 1:
        return prepare(partition[key[0]])
    return tuple(_native.join_fields(zip(*(_values_of(partition[name]) for name in key))))


def _values_of(column: Any) -> list[object]:
    """pandas has several nulls: NaN, NA and NaT."""
    return [None if null else value for value, null in zip(column.tolist(), column.isna().tolist())]


def _hash(rule: str | None, key: Any, partition: Any) -> tuple[bytes, bytes]:
    """The checksum of a partition's keys, and their digests."""
    with everbloom.open(keys=rule) as hasher:
        digests = hasher._hash(_keys_of(key, partition))
        return hasher._hash((digests,)), digests


def _route(rule: str | None, key: Any, count: int, partition: Any) -> list[_Question]:
    checksum, digests = _hash(rule, key, partition)
    lows, packed_ends = _native.sort_by_shard(digests, count)
    ends = memoryview(packed_ends).cast("Q").tolist()
    return [(checksum, lows[8 * start:8 * end]) for start, end in zip([0, *ends], ends)]


def _apply(seen: everbloom.Filter, operation: int, lows: bytes) -> bytes:
    results = bytearray(len(lows) // 8)
    seen._apply_lows(lows, results, operation)
    return bytes(results)


def _bits(results: bytes) -> int:
    return int(b"0" + results.translate(_TO_DIGITS), 2)


def _find_new(location: str, rule: str | None, *questions: _Question) -> list[_Answer]:
    """An answer has a leading 1, which keeps its length."""
    with _open(location, "r", keys=rule) as shard, everbloom.open() as met:
        return [(checksum, _bits(b"\1" + _apply(met, _native.OP_ADD_NEW, digests))
                 & ~_bits(_apply(shard, _native.OP_CONTAINS, digests)))
                for checksum, digests in questions]


def _change(operation: int, location: str, rule: str | None, *questions: _Question) -> None:
    with _open(location, "w", keys=rule) as shard, shard.transaction():
        for _, digests in questions:
            _apply(shard, operation, digests)


def _select(rule: str | None, key: Any, answers: tuple[_Answer, ...], partition: Any) -> Any:
    """The partition has been computed a second time, so that none had to be kept in memory."""
    is_table = hasattr(partition, "iloc")
    partition = partition if is_table else list(partition)
    checksum, digests = _hash(rule, key, partition)
    if any(asked != checksum for asked, _ in answers):
        raise everbloom.Error("a partition gave other keys, or another order, when it was computed "
                              "again; persist the records, or write them to files, before new()")
    by_shard = "".join(bin(bits)[3:] for _, bits in answers).encode().translate(_FROM_DIGITS)
    mask, _ = _native.sort_by_shard(digests, len(answers), by_shard)
    if is_table:
        return partition[importlib.import_module("numpy").frombuffer(mask, "bool")]
    return [record for record, is_new in zip(partition, mask) if is_new]
