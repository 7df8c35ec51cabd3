"""The class Filter, and the ways to get one. extension/binding.h says how it is kept safe."""

import atexit
import os
import tempfile
import weakref
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterable, Iterator, TypeVar, final

from . import _native
from ._batches import Batches, is_column, prepare
from ._leases import Block, Leases
from ._options import Location, Options, absolute
from ._types import Info, Key, Measures, MergeError, MisuseError, Removal, Stats, make_exception

_Result = TypeVar("_Result")
_UNLIMITED = 2**64 - 1
_stored: "weakref.WeakSet[Filter]" = weakref.WeakSet()


@final
class Filter(Batches):
    """A filter, from everbloom.open(). Keys are bytes, str as UTF-8, or integers."""

    __slots__ = ("_leases", "_counts", "__weakref__")
    _leases: Leases
    _counts: bool | None  # whether it is a counting filter, which never changes; None until asked

    def __init__(self) -> None:
        raise TypeError("filters come from everbloom.open()")

    @property
    def location(self) -> str | None:
        """Where the filter is stored; None in memory."""
        return None if self._location is None else os.fsdecode(self._location)

    def __repr__(self) -> str:
        return f"<everbloom.Filter {self.location or 'in memory'}>"

    def __enter__(self) -> "Filter":
        self._is_locked()  # fails if it is closed
        return self

    def transaction(self) -> _native.Transaction:
        """A with block that holds the writer lock, and commits wholly or not at all."""
        return _native.Transaction(self)

    # ---- Leases ----

    @contextmanager
    def lease(self, key: Key, /) -> Iterator[bool]:
        """A with block that says whether the key is new, and adds it on success."""
        block = Block(self._hash((key,)))
        try:
            _native.hold((self,), self._leases.start, self, block)
            yield block.leased[0] == 1
            self._end_block(block, add=True)
        except BaseException:
            self._end_block(block, add=False)
            raise

    @contextmanager
    def lease_many(self, keys: Iterable[Key], /) -> Iterator[list[bool]]:
        """lease() for each key, in one block."""
        block = Block(self._hash(prepare(keys) if is_column(keys) else tuple(keys)))
        try:
            _native.hold((self,), self._leases.start, self, block)
            new: list[Any] = memoryview(block.leased).cast("?").tolist()
            yield new
            self._end_block(block, add=True)
        except BaseException:
            self._end_block(block, add=False)
            raise

    def _end_block(self, block: Block, add: bool) -> None:
        # Closing has released the keys already, and a second error would hide the block's own.
        if 1 in block.leased and (add or not self.closed):
            _native.hold((self,), self._leases.end, self, block, add)

    # ---- Size and health ----

    def _info(self) -> Info:
        return Info._make(self._describe())

    def __len__(self) -> int:
        info = self._info()
        if info.variant != "quotient":  # code that probes for a length expects TypeError
            raise TypeError(f'a {info.variant} filter has no exact len(); stats()["keys"] '
                            "estimates it")
        # Only a measurement leaves out the keys that have expired.
        return int(Measures._make(self._measure()).keys) if info.ttl else info.keys

    def __bool__(self) -> bool:
        """Even an empty filter is true, since `if seen:` is how programs ask if they have one."""
        return True

    def __sizeof__(self) -> int:
        return super().__sizeof__() + (0 if self.closed else self._info().bytes)

    def stats(self) -> Stats:
        """The filter's health, measured from its cells."""
        info, now = _holding([self], lambda: (self._info(), Measures._make(self._measure())))
        return Stats(
            variant=info.variant, layout=info.layout, keys=int(now.keys + 0.5),
            keys_upper_bound=bool(now.keys_upper_bound), capacity=now.capacity or None,
            room=None if now.room == _UNLIMITED else now.room, fpr=now.fpr,
            fpr_target=now.fpr_target or None,
            fill=None if info.variant == "quotient" else now.fill, notices=now.notices,
            stuck=now.stuck, tiers=now.tiers, runs=info.runs, bytes=now.bytes,
            stored_bytes=info.stored_bytes or None, shards=info.shards, seed=info.seed,
            ttl=info.ttl or None, key_rule=info.key_rule)

    # ---- Copies ----

    def save(self, location: Location, *, force: bool = False) -> None:
        """Write a copy to another location."""
        flags = self._flags & _native.NO_SYNC | _native.REPLACE * bool(force)
        self._save(os.fsencode(location), Options(flags))

    def copy(self) -> "Filter":
        """A filter in memory with the same options and keys."""
        return from_bytes(self.to_bytes())

    def __reduce__(self) -> tuple[Callable[..., "Filter"], tuple[object, ...]]:
        if self.closed:
            raise MisuseError("the filter is closed")
        if self._location is None:
            return from_bytes, (self.to_bytes(),)
        return _reopen, (self._location, self._flags)

    # ---- As a set ----

    def discard(self, key: Key, /) -> None:
        """Forget the key, whether or not it is there."""
        if self._counts is None:
            self._counts = self._info().variant.endswith("counting")
        if self._counts:
            raise MisuseError("a counting filter cannot discard, since taking out a key that was "
                              "never added harms others; remove() takes one count")
        self.remove(key)

    def clear(self) -> None:
        """Forget every key, and keep the options."""
        def make_empty() -> Filter:
            options = Options(self._flags | _native.REPLACE)
            return _new()._open(self._location, options, True, self)

        self._check_writable()
        if self._location is None:
            _holding([self], lambda: self._become(make_empty))
        else:  # every handle follows a filter that is replaced where it lies
            make_empty().close()

    def __or__(self, other: "Filter", /) -> "Filter":
        return self._combine(other, 0)

    def __and__(self, other: "Filter", /) -> "Filter":
        return self._combine(other, _native.INTERSECT)

    def __sub__(self, other: "Filter", /) -> "Filter":
        return self._combine(other, _native.SUBTRACT)

    def __ior__(self, other: "Filter", /) -> "Filter":
        return self._combine(other, 0, in_place=True)

    def __iand__(self, other: "Filter", /) -> "Filter":
        return self._combine(other, _native.INTERSECT, in_place=True)

    def __isub__(self, other: "Filter", /) -> "Filter":
        return self._combine(other, _native.SUBTRACT, in_place=True)

    def _combine(self, other: object, flags: int, in_place: bool = False) -> "Filter":
        if not isinstance(other, Filter):
            return NotImplemented
        inputs, options = [self, other], Options(flags | self._flags & _native.NO_SYNC)
        if not in_place:
            return merge_in_memory(inputs, options)
        self._check_writable()
        if self._location is None:
            _holding(inputs, lambda: self._become(lambda: merge_in_memory(inputs, options)))
        else:
            merge_to(self._location, inputs, options)
        return self

    def _check_writable(self) -> None:
        if self._flags & _native.READ_ONLY:
            raise MisuseError("the filter is open read-only")

    def _become(self, make: Callable[[], "Filter"]) -> None:
        """Takes the contents of a new filter, while other threads are held out of this one."""
        self._freeze()
        with make() as result:
            if self._info().variant == "quotient" != result._info().variant:
                raise MergeError("this would turn a quotient filter into a Bloom filter for good; "
                                 "| makes a new filter")
            self._leases.carry(self, result)
            self._swap(result)


_TRUTHS, _REMOVALS = (False, True), tuple(Removal)
_ANSWERS = {
    _native.OP_CONTAINS: _TRUTHS, _native.OP_COUNT: tuple(range(_native.COUNT_MAX + 1)),
    _native.OP_ADD: _TRUTHS, _native.OP_ADD_NEW: _TRUTHS,
    _native.OP_REMOVE: _REMOVALS, _native.OP_REMOVE_EVERYWHERE: _REMOVALS,
}
_native.setup(Filter, make_exception, tuple(_ANSWERS[number] for number in sorted(_ANSWERS)))


def _holding(filters: Iterable[Filter], work: Callable[[], _Result]) -> _Result:
    """Keeps other threads out. All take filters in one order, so no two wait for each other."""
    return _native.hold(tuple(sorted(filters, key=id)), work)


def _new() -> Filter:
    made = Filter.__new__(Filter)
    made._leases, made._counts = Leases(), None
    return made


def open_at(location: bytes | None, options: Options, new: bool) -> Filter:
    opened = _new()._open(location, options, new)
    if location is not None:
        _stored.add(opened)
    return opened


def _reopen(location: bytes, flags: int) -> Filter:
    """Pickles of stored filters name this function."""
    return open_at(location, Options(flags), new=False)


def from_bytes(data: bytes | bytearray | memoryview) -> Filter:
    """A filter in memory, from Filter.to_bytes() or from the contents of a filter's file."""
    return _new()._from_bytes(data if isinstance(data, bytes) else bytes(memoryview(data)))


def merge_in_memory(inputs: Iterable[Filter | Location], options: Options) -> Filter:
    with ExitStack() as stack:
        filters = tuple(each if isinstance(each, Filter)
                        else stack.enter_context(_reopen(absolute(each), _native.READ_ONLY))
                        for each in inputs)
        result = _holding(filters, lambda: _new()._unite(filters, options))
    return result


def merge_to(output: Location, inputs: Iterable[Filter | Location], options: Options) -> None:
    with ExitStack() as stack:
        locations = tuple(_location_of(each, stack) for each in inputs)
        _native.merge(absolute(output), locations, options)


def _location_of(source: Filter | Location, stack: ExitStack) -> bytes:
    """Only a merge of locations keeps its output's live commits, so memory goes through a file."""
    if not isinstance(source, Filter):
        return absolute(source)
    if source._location is not None:
        if source._is_locked():
            raise MisuseError("commit the filter's transaction first")
        return source._location
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "memory.bloom")
    source._save(absolute(path), Options(_native.NO_SYNC))
    return absolute(path)


@atexit.register
def _sync_all() -> None:
    """Filters stay open, for exit handlers that run later."""
    with ExitStack() as stack:
        for each in list(_stored):
            stack.callback(each._sync_if_free)
