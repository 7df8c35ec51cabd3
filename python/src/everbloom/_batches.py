"""Batches that are not lists: any iterable, or a NumPy, pandas or Arrow column."""

import importlib
from typing import Any, Iterable

from . import _native
from ._types import Key, Removal

# update() commits this many keys at a time. In memory it takes as many as stay in the cache.
_STORED_KEYS, _MEMORY_KEYS = 65536, 1024
_IS_REMOVED = bytes(result == Removal.REMOVED for result in range(256))


class Batches(_native.Handle):
    __slots__ = ()

    def update(self, keys: Iterable[Key], /) -> None:
        """Add a stream of keys of any length, committing as it goes."""
        if is_column(keys):
            self._apply_column(_native.OP_ADD, prepare(keys))
            return
        iterator, limit = iter(keys), _STORED_KEYS if self._location else _MEMORY_KEYS
        while True:
            batch: list[Key] = []
            try:
                _native.take_keys(iterator, limit, batch)
            finally:  # the keys before a failure are added too
                self.add_many(batch)
            if len(batch) < limit:
                return

    def _answer_column(self, operation: int, keys: Any) -> Any:
        """For add_many() and the like: a column's results, or None if the keys are no column."""
        if not is_column(keys):
            return None
        results = self._apply_column(operation, prepare(keys))
        if operation == _native.OP_REMOVE:
            results = results.translate(_IS_REMOVED)
        counts = operation == _native.OP_COUNT
        try:
            numpy = importlib.import_module("numpy")
        except ImportError:  # Arrow can be had without it
            return list(results if counts else map(bool, results))
        return numpy.frombuffer(results, "uint8" if counts else "bool")


def is_column(keys: object) -> bool:
    """Refuses one key in the place of many: its characters or bytes would be taken for keys."""
    if type(keys) in (list, tuple):
        return False
    if isinstance(keys, (str, bytes, bytearray)) or (type(keys) is memoryview
                                                     and keys.itemsize == 1):
        raise TypeError("expected an iterable of keys, not one key")
    return (hasattr(keys, "__array__") or hasattr(keys, "__arrow_c_array__")
            or hasattr(keys, "__arrow_c_stream__"))


def prepare(keys: Any) -> "_native.Prepared":
    """A column as C reads it: a tuple of keys, a view of a NumPy array, or Arrow's capsules."""
    dtype: Any = getattr(keys, "dtype", None)
    values = getattr(keys, "array", keys)
    # polars would give Arrow the addresses of its Python objects, as if they were bytes.
    if hasattr(dtype, "is_object") and dtype.is_object():
        return tuple(keys.to_list())
    # Only some pandas columns hold Arrow arrays. Asked for one, the others would need pyarrow.
    if getattr(dtype, "storage", "").startswith("pyarrow") and hasattr(values, "__arrow_array__"):
        keys = values.__arrow_array__()
    if not hasattr(keys, "isna") and hasattr(keys, "__arrow_c_array__"):
        schema, data = keys.__arrow_c_array__()
        return [schema, data]
    if not hasattr(keys, "isna") and hasattr(keys, "__arrow_c_stream__"):
        return [keys.__arrow_c_stream__()]
    numpy = importlib.import_module("numpy")
    array = numpy.asarray(keys)
    if array.ndim != 1:
        raise TypeError(f"a column has one dimension, not {array.ndim}")
    if array.dtype.kind in "iuSO" and not numpy.ma.is_masked(keys):
        return memoryview(numpy.ascontiguousarray(array, array.dtype.newbyteorder("=")))
    if array.dtype.kind in "UT" and not numpy.ma.is_masked(keys) or not len(array):
        return tuple(array.tolist())
    # pandas turns integers into floats when one is missing.
    nulls = numpy.flatnonzero(numpy.ma.getmask(keys) | (array != array))
    raise TypeError(f"row {nulls[0]} is null, which is no key" if len(nulls) else
                    f"a column holds strings, bytes or integers, not {array.dtype}")
