"""A filter beside py-lmdb in one process."""

import pytest

import everbloom

lmdb = pytest.importorskip("lmdb")

LOCATION = "lmdb:env#seen"

OVERWRITE = """
    import lmdb
    env = lmdb.open("env")
    env.reader_check()
    for number in range(20):
        with env.begin(write=True) as txn:
            txn.put(b"key", b"%03d" % number)
"""


@pytest.mark.parametrize("filter_first", [False, True])
def test_py_lmdb_keeps_its_snapshot(python, filter_first):
    seen = everbloom.open(LOCATION)
    seen.add("a")
    seen.commit()
    if not filter_first:
        seen.close()
    with lmdb.open("env") as env:
        with env.begin(write=True) as txn:
            txn.put(b"key", b"old")
        with env.begin() as snapshot:
            seen.close()
            with pytest.raises(OSError, match="py-lmdb"):
                everbloom.open(LOCATION)
            assert python(OVERWRITE).wait() == 0
            assert snapshot.get(b"key") == b"old"
    with everbloom.open(LOCATION) as seen:
        assert "a" in seen
