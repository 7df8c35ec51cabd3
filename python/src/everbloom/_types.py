"""The exceptions and results that filters hand out."""

import enum
import errno
from typing import NamedTuple, SupportsIndex, TypedDict

from . import _native

Key = str | bytes | SupportsIndex


class Error(Exception):
    """Base of everbloom's exceptions. Failures of the system are OSError instead."""


class OptionError(Error, ValueError):
    """An option is out of range, or contradicts the existing filter."""


class FormatError(Error):
    """The data is damaged, is not a filter, or is in a later format."""


class FullError(Error):
    """One more key would break the rate of a filter that cannot grow."""


class MergeError(Error):
    """The filters do not fit together, or their union would break the target rate."""


class MisuseError(Error, ValueError):
    """The call does not suit the filter: it is closed or read-only, say."""


_CLASSES: dict[int, type[Exception]] = {
    **dict.fromkeys([_native.EOPTION, _native.ECONFLICT, _native.ETOOBIG], OptionError),
    **dict.fromkeys([_native.ENOTFILTER, _native.EVERSION, _native.EDAMAGED], FormatError),
    **dict.fromkeys([_native.EMISMATCH, _native.ERATE], MergeError),
    _native.EFULL: FullError,
    _native.EMISUSE: MisuseError,
    -errno.ENOMEM: MemoryError,
}


def make_exception(code: int, message: str, classes: dict[int, type[Exception]] = _CLASSES,
                   first: int = _native.EOPTION, other: type[Error] = Error) -> Exception:
    """For an error of the library. It uses no globals, which exit empties before its last call."""
    if code in classes or code <= first:
        return classes.get(code, other)(message)
    return OSError(-code, message)


class Removal(enum.IntEnum):
    """What Filter.remove() did. Only REMOVED is true."""

    ABSENT = 0
    REMOVED = 1
    AMBIGUOUS = 2
    STUCK = 3

    def __bool__(self) -> bool:
        return self is Removal.REMOVED


class Stats(TypedDict):
    """What Filter.stats() returns."""

    variant: str
    layout: str
    keys: int
    keys_upper_bound: bool
    capacity: int | None
    room: int | None
    fpr: float
    fpr_target: float | None
    fill: float | None
    notices: int
    stuck: int
    tiers: int
    runs: int
    bytes: int
    stored_bytes: int | None
    shards: int
    seed: int
    ttl: int | None
    key_rule: str


class Info(NamedTuple):
    """From the library's evb_info, which costs nothing to get."""

    variant: str
    layout: str
    key_rule: str
    shards: int
    seed: int
    ttl: int
    keys: int
    runs: int
    bytes: int
    stored_bytes: int


class Measures(NamedTuple):
    """From the library's evb_stats, which reads the whole filter."""

    keys: float
    keys_upper_bound: int
    capacity: int
    room: int
    fpr: float
    fpr_target: float
    fill: float
    notices: int
    stuck: int
    tiers: int
    bytes: int
