"""NumPy, pandas and Arrow columns, and integers as keys."""

import os
import threading
import uuid

import numpy
import pandas
import pytest

import everbloom

WORDS = ["", "a", "caf\xe9", "twelve bytes", *(f"https://a.example/{n}" for n in range(2500))]
NUMBERS = list(range(-128, 128))


def require_keys(column, keys, location=None):
    seen = everbloom.open(location, "n")
    seen.update(keys[::2])
    found = seen.contains_many(column)
    assert found.dtype == bool and found.tolist() == seen.contains_many(keys)
    assert seen.add_new_many(column).tolist() == (~found).tolist()
    assert len(seen) == len(keys) and all(seen.contains_many(keys))
    assert seen.count_many(column).sum() == len(keys)
    assert seen.remove_many(column).all() and len(seen) == 0


def require_null(column, row):
    seen = everbloom.open()
    with pytest.raises(TypeError, match=f"row {row}\\b"):
        seen.update(column)
    assert len(seen) == 0


def test_an_integer_is_its_eight_bytes(anywhere):
    seen = everbloom.open(anywhere)
    for number in 0, 5, -2, -2**63, 2**64 - 1:
        assert seen.add(number) and (number % 2**64).to_bytes(8, "little") in seen
    assert "5" not in seen and numpy.int8(-2) in seen and numpy.uint64(2**64 - 1) in seen
    for number in 2**64, -2**63 - 1:
        with pytest.raises(OverflowError):
            seen.add(number)
    for keys in [numpy.True_], bytearray(b"a"), numpy.ones(2), numpy.ones((2, 2), int):
        with pytest.raises(TypeError):
            seen.add_many(keys)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4", "O"])
def test_numpy_integers(dtype):
    array = numpy.array(NUMBERS).astype(dtype)
    require_keys(array, array.tolist())
    require_keys(array[::-3], array.tolist()[::-3])


def test_numpy_strings(anywhere):
    for array in numpy.array(WORDS), numpy.array([word.encode() for word in WORDS]):
        require_keys(array, WORDS, anywhere)
    require_keys(numpy.array([]), [])
    require_null(numpy.ma.array([1, 2, 3], mask=[0, 1, 0]), 1)


@pytest.mark.parametrize("keys, dtype", [
    *((WORDS, dtype) for dtype in (None, object, "string", "category")),
    *((NUMBERS, dtype) for dtype in (None, "Int16", "category")),
])
def test_pandas(keys, dtype):
    require_keys(pandas.Series(keys, dtype=dtype)[1:], keys[1:])
    require_keys(pandas.Index(keys, dtype=dtype), keys)
    require_null(pandas.Series([*keys, None], dtype=dtype), len(keys))


@pytest.mark.parametrize("kind", ["string", "large_string", "binary", "large_binary", "string_view",
                                  "binary_view", "int8", "int32", "int64"])
def test_arrow(kind):
    arrow = pytest.importorskip("pyarrow")
    keys = NUMBERS if "int" in kind else WORDS
    array = arrow.array([None, *keys, None], getattr(arrow, kind)())
    require_keys(array[1:-1], keys)
    require_keys(arrow.chunked_array([array[1:9], array[:0], array[9:-1]]), keys)
    require_null(arrow.chunked_array([array[1:9], array[9:]]), len(keys))
    if "view" not in kind:
        require_keys(array.dictionary_encode()[3:-1], keys[2:])
        require_null(array.dictionary_encode(null_encoding="encode")[1:], len(keys))


def test_other_arrow_types():
    arrow = pytest.importorskip("pyarrow")
    require_keys(arrow.array([b"ab", b"c\0", b"de"], arrow.binary(2))[1:], [b"c\0", b"de"])
    require_null(arrow.array([None]), 0)
    for column in arrow.array([1.5]), arrow.table({"url": ["a"]}):
        with pytest.raises(TypeError, match="strings, bytes or integers"):
            everbloom.open().add_many(column)


def test_an_arrow_dictionary_of_a_dictionary_is_refused():
    arrow = pytest.importorskip("pyarrow")
    nested = arrow.DictionaryArray.from_arrays([1, 0], arrow.array(["a", "b"]).dictionary_encode())
    for column in nested, arrow.chunked_array([nested]):
        with pytest.raises(TypeError, match="dictionary of a dictionary"):
            everbloom.open().add_many(column)


@pytest.mark.parametrize("kind", ["String", "Categorical", "Binary", "Int16", "Object"])
def test_polars(kind):
    polars = pytest.importorskip("polars")
    keys = {"Int16": NUMBERS, "Binary": [word.encode() for word in WORDS]}.get(kind, WORDS)
    series = polars.Series([*keys, None], dtype=getattr(polars, kind))
    require_keys(series[1:-1], keys[1:])
    require_null(series, len(keys))


def test_polars_objects_are_not_keyed_by_address():
    polars = pytest.importorskip("polars")
    with pytest.raises(TypeError, match="row 0: .* not UUID"):
        everbloom.open().add_many(polars.Series([uuid.UUID(int=1)], dtype=polars.Object))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_or_a_thread_sees_all_of_a_column_or_none():
    def add():
        for column in columns:
            seen.add_many(column)

    seen, columns = everbloom.open(), numpy.arange(4_000_000).reshape(8, -1)
    adder = threading.Thread(target=add)
    adder.start()
    while True:
        child = os.fork()
        if child == 0:
            os._exit(len(seen) % 500_000 != 0)
        assert len(seen) % 500_000 == 0 and os.waitpid(child, 0)[1] == 0
        if not adder.is_alive():
            break
    assert len(seen) == columns.size


@pytest.mark.parametrize("dtype", ["i8", "i4", "S", "O"])
def test_a_column_for_several_threads_answers_as_short_lists_do(dtype):
    column = numpy.random.default_rng(1).integers(0, 250_000, 300_000).astype(dtype)
    keys, seen, model = column.tolist(), everbloom.open(), everbloom.open()
    expected = [new for at in range(0, len(keys), 1000)
                for new in model.add_many(keys[at:at + 1000])]
    assert seen.add_many(column).tolist() == expected
    seen.remove_many(keys[:1000])
    assert seen.contains_many(column).tolist() == [key in seen for key in keys]
