"""Build one filter from many partitions with Dask."""

import codecs
import io
import os
import re
from functools import partial
from typing import Any, Iterable, Iterator

from dask.bag.core import Bag, from_sequence

import everbloom
from ._options import Location, absolute, numbers

_FAN_IN = 8
_DEFAULT_SHARDS = 8
_MOST_SHARDS = 65536
_LONGEST_LINE = 64 << 20
_NOT_LINES = {
    b"\x1f\x8b": "gzip data", b"\\(\xb5/\xfd": "zstd data", b"\xfd7zXZ\0": "xz data",
    b"BZh[1-9]1AY&SY": "bzip2 data", b"PK\3\4": "a zip archive", b"\x89EVB\r": "a filter",
}
# The first that matches decides: UTF-32's little-endian mark begins with UTF-16's.
_MARKS = [
    (codecs.BOM_UTF32_LE, "UTF-32LE", "strict"), (codecs.BOM_UTF32_BE, "UTF-32BE", "strict"),
    (codecs.BOM_UTF16_LE, "UTF-16LE", "strict"), (codecs.BOM_UTF16_BE, "UTF-16BE", "strict"),
    (codecs.BOM_UTF8, "UTF-8", "surrogateescape"), (b"", "UTF-8", "surrogateescape"),
]


def from_bag(bag: Bag, **options: Any) -> everbloom.Filter:
    """A filter in memory that holds every key of the bag. Options are everbloom.open()'s.

    Each partition fills a filter on a worker, and those are merged as a tree.
    """
    options = {name: value for name, value in options.items() if value is not None}
    checked = numbers(**options)
    if options.get("variant") not in ("classic", "counting") and "bits" not in options:
        # The parts of a growing filter divide its share of the rate between them. Those of a
        # fixed one are each sized for the union, and fold into one tier.
        shards = int(checked.get("shards", _DEFAULT_SHARDS))
        most = max(1, _MOST_SHARDS // shards)
        if bag.npartitions > most:
            bag = bag.repartition(npartitions=most)  # type: ignore[no-untyped-call]
        options["shards"] = shards * bag.npartitions
    result: everbloom.Filter = bag.reduction(  # type: ignore[no-untyped-call]
        partial(_fill, options), partial(_unite, options), split_every=_FAN_IN).compute()
    return result


def from_files(paths: Iterable[Location], **options: Any) -> everbloom.Filter:
    """from_bag() on the lines of files that every worker can read, taken as bloom-add would."""
    if isinstance(paths, (str, bytes)):
        raise TypeError("expected an iterable of paths, not one path")
    names = [os.fsdecode(absolute(path)) for path in paths]
    if not names:
        return everbloom.open(**options)
    files = from_sequence(names, partition_size=1)  # type: ignore[no-untyped-call]
    return from_bag(files.map(_keys_in).flatten(), **options)


def _fill(options: dict[str, Any], keys: Iterable[str | bytes]) -> everbloom.Filter:
    part = everbloom.open(**options)
    part.update(keys)
    return part


def _unite(options: dict[str, Any], parts: Iterable[everbloom.Filter]) -> everbloom.Filter:
    """Dask leaves out the parts of empty partitions, which may be all of them."""
    return everbloom.merge(list(parts) or [everbloom.open(**options)])


def _keys_in(path: str) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            yield from _keys_of(_as_text(file))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _as_text(file: io.BufferedReader) -> io.TextIOWrapper:
    start = file.peek()
    for signature, kind in _NOT_LINES.items():
        if re.match(signature, start):
            raise ValueError(f"this is {kind}, not a list of keys")
    for mark, encoding, errors in _MARKS:
        if start.startswith(mark):
            break
    file.read(len(mark))
    return io.TextIOWrapper(file, encoding, errors, newline="\n")


def _keys_of(text: io.TextIOWrapper) -> Iterator[bytes]:
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE + 1), ""), 1):
        key = line.rstrip("\n\r ").encode("utf-8", "surrogateescape")
        # One stray CR is part of the key, unless the file has no LF at all.
        doubts = (number == 1) + (not line.endswith("\n"))
        if doubts and doubts + len(re.findall(b"\r+", key)) > 2:
            raise ValueError("CR-only line ends; convert them to LF")
        if len(line) > _LONGEST_LINE and not line.endswith("\n"):
            raise ValueError(f"line {number} is longer than 64 MiB")
        if key:
            yield key
