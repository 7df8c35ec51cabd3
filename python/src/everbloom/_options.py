"""Options, written as for the tools, turned into the numbers that the library takes."""

import os
from datetime import timedelta
from decimal import Decimal
from typing import Any, Callable, Mapping

from . import _native
from ._types import OptionError

Location = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_COUNT_UNITS = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_TIME_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def absolute(location: Location) -> bytes:
    """A location that means the same after a change of folder, and in another process."""
    return _native.absolute(os.fsencode(location))


def _number(value: object, units: Mapping[str, int | Decimal]) -> Decimal:
    text = str(value.total_seconds() if isinstance(value, timedelta) else value)
    return Decimal(text[:-1]) * units[text[-1]] if text[-1:] in units else Decimal(text)


def _whole(units: Mapping[str, int], least: int = 1, bits: int = 64) -> Callable[[object], int]:
    def convert(value: object) -> int:
        number = _number(value, units)
        if not least <= number < 2**bits or number % 1:
            raise ValueError(value)
        return int(number)
    return convert


def _rate(value: object) -> float:
    rate = float(_number(value, {"%": Decimal("0.01")}))
    if not 0 < rate < 1:
        raise ValueError(value)
    return rate


_COUNT = (_whole(_COUNT_UNITS), "a positive whole number, such as 5000000, 5e6 or '5M'")
_OPTIONS: dict[str, tuple[Callable[[Any], float], str]] = {
    "variant": (_native.VARIANTS.__getitem__, "one of " + ", ".join(_native.VARIANTS)),
    "layout": (_native.LAYOUTS.__getitem__, "one of " + ", ".join(_native.LAYOUTS)),
    "capacity": _COUNT,
    "bits": _COUNT,
    "hashes": (_whole({}), "a whole number from 1 to 64"),
    "shards": (_whole({}, bits=32), "a whole number from 1 to 65536"),
    "seed": (_whole({}, least=0), "a whole number from 0 to 2**64 - 1"),
    "fpr": (_rate, "a rate from 1e-15 to 0.5, such as 1e-6 or '0.1%'"),
    "ttl": (_whole(_TIME_UNITS), "whole seconds, a timedelta, or a time such as '30d'"),
}


def numbers(**options: object) -> dict[str, float]:
    """The options that are not None. The library reads 0 as "not given", so 0 is refused here."""
    result = {}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise TypeError(f"unknown option {name!r}")
        convert, expected = _OPTIONS[name]
        try:
            if value is not None:
                result[name] = convert(value)
        except (ArithmeticError, LookupError, ValueError):
            raise OptionError(f"{name} must be {expected}, not {value!r}") from None
    return result
