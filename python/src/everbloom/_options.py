"""Options, written as for the tools, turned into the numbers that the library takes."""

import itertools
import os
from datetime import timedelta
from typing import Any, Callable, NamedTuple

from . import _native
from ._types import OptionError

Location = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Options(NamedTuple):
    """The library's evb_options, in the order that the extension reads them. 0 is "not given"."""

    flags: int = 0
    variant: int = 0
    layout: int = 0
    shards: int = 0
    capacity: int = 0
    fpr: float = 0
    ttl: int = 0
    seed: int = 0
    bits: int = 0
    hashes: int = 0
    keys: int = 0
    route: int = 0
    routes: int = 0


def absolute(location: Location) -> bytes:
    """A location that means the same after a change of folder, and in another process."""
    return _native.absolute(os.fsencode(location))


def _named(kind: int) -> tuple[Callable[[Any], float], str]:
    """For the variants (0), the layouts (1) or the key rules (2), which are numbered from 1."""
    names = itertools.takewhile(bool, (_native.names_of(n)[kind] for n in itertools.count(1)))
    known = {str(name): number for number, name in enumerate(names, 1)}
    return known.__getitem__, "one of " + ", ".join(known)


def _count(least: int = 1, bits: int = 64) -> Callable[[object], int]:
    return lambda value: _native.parse_count(str(value), least, 2**bits - 1)


def _duration(value: object) -> int:
    return _native.parse_duration(
        str(value.total_seconds() if isinstance(value, timedelta) else value))


_COUNT = (_count(), "a positive whole number, such as 5000000, 5e6 or '5M'")
_OPTIONS: dict[str, tuple[Callable[[Any], float], str]] = {
    "variant": _named(0),
    "layout": _named(1),
    "keys": _named(2),
    "capacity": _COUNT,
    "bits": _COUNT,
    "hashes": (_count(), "a whole number from 1 to 64"),
    "shards": (_count(bits=32), "a whole number from 1 to 65536"),
    "seed": (_count(least=0), "a whole number from 0 to 2**64 - 1"),
    "fpr": (lambda value: _native.parse_rate(str(value)),
            "a rate from 1e-15 to 0.5, such as 1e-6 or '0.1%'"),
    "ttl": (_duration, "whole seconds, a timedelta, or a time such as '30d'"),
}


def numbers(flags: int = 0, /, **options: object) -> Options:
    """The options that are not None. The library reads 0 as "not given", so 0 is refused here."""
    result: dict[str, Any] = {}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise TypeError(f"unknown option {name!r}")
        convert, expected = _OPTIONS[name]
        try:
            if value is not None:
                result[name] = convert(value)
        except (LookupError, ValueError):
            raise OptionError(f"{name} must be {expected}, not {value!r}") from None
    return Options(flags, **result)
