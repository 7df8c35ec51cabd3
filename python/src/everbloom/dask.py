"""With Dask: dedup against stored shards, or build one filter from many partitions."""

import os
from functools import partial
from typing import Any, Iterable

from dask.bag.core import Bag, from_sequence

import everbloom
from ._options import Location, absolute, numbers
from ._records import Fields, keys_in, make_rules
from ._shards import Shards

__all__ = ["Shards", "from_bag", "from_files"]

_FAN_IN = 8
_DEFAULT_SHARDS = 8
_MOST_SHARDS = 65536


def from_bag(bag: Bag, **options: Any) -> everbloom.Filter:
    """A filter in memory that holds every key of the bag. Options are everbloom.open()'s.

    Each partition fills a filter on a worker, and those are merged as a tree.
    """
    options = {name: value for name, value in options.items() if value is not None}
    numbers(**options)
    if _is_scalable(options):
        bag, options["shards"] = _share_rate(bag, int(options.get("shards", _DEFAULT_SHARDS)))
    result: everbloom.Filter = bag.reduction(  # type: ignore[no-untyped-call]
        partial(_fill, options), partial(_unite, options), split_every=_FAN_IN).compute()
    return result


def from_files(paths: Iterable[Location], *, fields: Fields = None, delimiter: str | None = None,
               header: bool = False, plain_split: bool = False, raw: bool = False,
               zero_terminated: bool = False, **options: Any) -> everbloom.Filter:
    """from_bag() on the keys in files that every worker can read.

    The named arguments are bloom-add's options, and give the same keys.
    """
    rules = make_rules(fields, delimiter, header, plain_split, raw, zero_terminated)
    if isinstance(paths, (str, bytes)):
        raise TypeError("expected an iterable of paths, not one path")
    names = [os.fsdecode(absolute(path)) for path in paths]
    if not names:
        return everbloom.open(**options)
    files = from_sequence(names, partition_size=1)  # type: ignore[no-untyped-call]
    return from_bag(files.map(partial(keys_in, rules)).flatten(), **options)


def _is_scalable(options: dict[str, Any]) -> bool:
    if "variant" in options:
        return options["variant"] in ("scalable", "scalable-counting")
    return "bits" not in options and ("fpr" in options or "layout" in options)


def _share_rate(bag: Bag, shards: int) -> tuple[Bag, int]:
    """Parts of a growing Bloom filter divide its share of the rate. Other parts need no share."""
    most = max(1, _MOST_SHARDS // shards)
    if bag.npartitions > most:
        bag = bag.repartition(npartitions=most)  # type: ignore[no-untyped-call]
    return bag, shards * bag.npartitions


def _fill(options: dict[str, Any], keys: Iterable[str | bytes]) -> everbloom.Filter:
    part = everbloom.open(**options)
    part.update(keys)
    return part


def _unite(options: dict[str, Any], parts: Iterable[everbloom.Filter]) -> everbloom.Filter:
    """Dask leaves out the parts of empty partitions, which may be all of them."""
    return everbloom.merge(list(parts) or [everbloom.open(**options)])
