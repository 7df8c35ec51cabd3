"""Filters that grow, delete, merge, expire and persist.

    with everbloom.open("seen.bloom") as seen:
        with seen.lease(url) as new:
            if new:
                fetch(url)
"""

from datetime import timedelta
from typing import Iterable

from . import _native
from ._filter import Filter, _reopen, from_bytes, merge_in_memory, merge_to, open_at
from ._native import Transaction
from ._options import Location, absolute, numbers
from ._types import (
    Error, FormatError, FullError, MergeError, MisuseError, OptionError, Removal, Stats,
)

__all__ = [
    "Error", "Filter", "FormatError", "FullError", "Location", "MergeError", "MisuseError",
    "OptionError", "Removal", "Stats", "Transaction", "from_bytes", "merge", "open",
]
__version__ = _native.VERSION

# Tracebacks and pickles give the public names.
for _each in Error, *Error.__subclasses__(), Filter, Removal, Stats, _reopen, from_bytes:
    _each.__module__ = __name__

_MODES = {"c": _native.CREATE, "r": _native.READ_ONLY, "w": 0, "x": 0, "n": _native.REPLACE}


def open(
    location: Location | None = None,
    mode: str = "c",
    *,
    variant: str | None = None,
    capacity: float | str | None = None,
    fpr: float | str | None = None,
    shards: int | None = None,
    seed: int | None = None,
    keys: str | None = None,
    ttl: float | str | timedelta | None = None,
    layout: str | None = None,
    bits: float | str | None = None,
    hashes: int | None = None,
    sync: bool = True,
) -> Filter:
    """Open the filter at a path or at "lmdb:PATH#NAME", or make one in memory.

    Mode "c" creates the filter if it is missing. "w" and "r" (read-only) need it to exist, "x"
    needs it not to, and "n" replaces it. The options are bloom-create's; one that contradicts
    an existing filter raises OptionError.
    """
    if mode not in _MODES:
        raise OptionError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if location is None and mode in ("r", "w"):
        raise OptionError(f"mode {mode!r} needs a location")
    flags = _native.HAS_SEED * (seed is not None) | _native.NO_SYNC * (not sync)
    options = numbers(flags if location is None else flags | _MODES[mode], variant=variant,
                      capacity=capacity, fpr=fpr, shards=shards, seed=seed, keys=keys, ttl=ttl,
                      layout=layout, bits=bits, hashes=hashes)
    if location is None:
        return open_at(None, options, new=True)
    return open_at(absolute(location), options, new=mode in ("x", "n"))


def merge(
    inputs: Iterable[Filter | Location],
    output: Location | None = None,
    *,
    intersect: bool = False,
    subtract: bool = False,
    since: Filter | Location | None = None,
    route: tuple[int, int] | None = None,
    ttl: float | str | timedelta | None = None,
    variant: str | None = None,
    capacity: float | str | None = None,
    layout: str | None = None,
    shards: int | None = None,
    fpr: float | str | None = None,
    grow: bool = False,
    force: bool = False,
) -> Filter:
    """The union of filters, open or stored: in memory, or written to `output` and opened.

    `output` may be one of the inputs; to replace any other filter, pass `force`. `fpr` accepts a
    looser rate than the inputs' own, and `grow` makes a Bloom result scalable.

    For quotient filters alone: `intersect` keeps the keys that all inputs hold, and `subtract`
    those of the first that no other holds. `ttl`, a time or "none", gives the result a new TTL.
    `variant` makes it a Bloom filter of that `capacity`, `fpr`, `layout` and `shards`.
    `since` keeps what a union with that filter needs to catch up with the one input. `route=(i, n)`
    keeps the keys that bloom-route sends to output i of n, counted from 1.
    """
    if isinstance(inputs, (str, bytes)):
        raise TypeError("expected an iterable of filters or locations, not one location")
    flags = (_native.INTERSECT * bool(intersect) | _native.SUBTRACT * bool(subtract)
             | _native.SET_TTL * (ttl is not None) | _native.CONVERT * (variant is not None)
             | _native.GROW * bool(grow) | _native.REPLACE * bool(force)
             | _native.SINCE * (since is not None))
    options = numbers(flags, variant=variant, capacity=capacity, layout=layout, shards=shards,
                      fpr=fpr, ttl=None if ttl == "none" else ttl)
    if variant is None and (options.capacity or options.layout or options.shards):
        raise OptionError("capacity, layout and shards describe a conversion, which needs variant")
    match route:
        case None:
            pass
        case (int(number), int(count)) if 1 <= number <= count <= 65536:
            options = options._replace(route=number, routes=count)
        case _:
            raise OptionError(f"route must be (i, n) with 1 <= i <= n <= 65536, not {route!r}")
    if since is not None:
        inputs = [*inputs, since]
        if len(inputs) != 2:
            raise OptionError("since takes one input")
    if output is None:
        return merge_in_memory(inputs, options)
    merge_to(output, inputs, options)
    return open(output, "w")
