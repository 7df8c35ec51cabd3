"""The scheduler's queue, in SQLite. Nothing here knows Scrapy or the filter."""

import enum
import os
import sqlite3
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import everbloom

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS requests (
        id INTEGER PRIMARY KEY,
        taken INTEGER NOT NULL,  -- 1 once this run has handed it to the engine
        host TEXT NOT NULL,      -- hosts take turns
        rank INTEGER NOT NULL,   -- the priority, negated
        turn INTEGER NOT NULL,   -- the order within a rank
        data BLOB                -- NULL if the request is only in the memory of this run
    );
    CREATE INDEX IF NOT EXISTS in_order ON requests (taken, host, rank, turn);
    CREATE INDEX IF NOT EXISTS in_memory ON requests (id) WHERE data IS NULL;
    -- Keys of accepted requests that the filter may not have yet.
    CREATE TABLE IF NOT EXISTS unmarked (key NOT NULL);
    -- Has a row while Scrapy's own queue has been copied in, but not yet moved away.
    CREATE TABLE IF NOT EXISTS imported (flag);
    DELETE FROM requests WHERE data IS NULL;
    UPDATE requests SET taken = 0 WHERE taken = 1;
    COMMIT;
"""
_LARGEST_INTEGER = 2**63 - 1  # of SQLite

Key = str | bytes


class Order(enum.Enum):
    """Where a request goes among those of its priority."""

    NEWEST_FIRST = enum.auto()
    OLDEST_FIRST = enum.auto()
    AFTER_OTHERS = enum.auto()

    def turn(self, id: int) -> int:
        if self is Order.AFTER_OTHERS:
            return _LARGEST_INTEGER // 2 + id
        return -id if self is Order.NEWEST_FIRST else id


class Row(NamedTuple):
    id: int
    host: str
    data: bytes | None


class Queue:
    """A row that was taken and not deleted is waiting again the next time the file is opened.

    Changes are all kept by commit(), or all lost. With no path, the queue is in memory.
    """

    def __init__(self, path: Path | None, sync: bool) -> None:
        self._log = f"{path.resolve()}-wal" if path and sync else None
        try:
            self._db = sqlite3.connect(path.absolute() if path else ":memory:", timeout=0)
            self._db.executescript(_SCHEMA)
            self._waiting: dict[str, int] = dict(self._db.execute(
                "SELECT host, count(*) FROM requests WHERE taken = 0 GROUP BY host"))
            self._last_id: int = self._db.execute("SELECT max(id) FROM requests").fetchone()[0] or 0
        except sqlite3.Error as error:
            if "locked" in str(error):
                raise everbloom.MisuseError(f"{path}: another crawl is using this queue; give "
                                            "each crawl its own JOBDIR") from error
            raise everbloom.Error(f"{path}: {error}") from error
        self._size = sum(self._waiting.values())
        self._active: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._size

    def push(self, host: str, priority: int, order: Order, data: bytes | None) -> int:
        id = self._last_id = self._last_id + 1
        rank = max(-_LARGEST_INTEGER, min(-priority, _LARGEST_INTEGER))
        self._db.execute("INSERT INTO requests VALUES (?, 0, ?, ?, ?, ?)",
                         (id, host, rank, order.turn(id), data))
        self._waiting[host] = self._waiting.get(host, 0) + 1
        self._size += 1
        return id

    def take(self) -> Row:
        """The next row of the host with the fewest rows in use. The queue must not be empty."""
        host = next((each for each in self._waiting if each not in self._active), None)
        if host is None:
            host = min(self._waiting, key=self._active.__getitem__)
        row = Row(*self._db.execute("SELECT id, host, data FROM requests WHERE taken = 0 AND "
                                    "host = ? ORDER BY rank, turn LIMIT 1", (host,)).fetchone())
        self._db.execute("UPDATE requests SET taken = 1 WHERE id = ?", (row.id,))
        self._count_out(host)
        self._active[host] += 1
        return row

    def release(self, row: Row) -> None:
        """Says that a taken row no longer keeps its host busy."""
        self._active[row.host] -= 1
        if not self._active[row.host]:
            del self._active[row.host]

    def delete(self, id: int) -> None:
        self._db.execute("DELETE FROM requests WHERE id = ?", (id,))

    def withdraw(self, id: int) -> bool:
        """Deletes a row if it is still waiting, and says whether it was."""
        found = self._db.execute("SELECT host FROM requests WHERE id = ? AND taken = 0",
                                 (id,)).fetchone()
        if found:
            self.delete(id)
            self._count_out(found[0])
        return bool(found)

    def _count_out(self, host: str) -> None:
        """Also sends the host to the back of the line."""
        if left := self._waiting.pop(host) - 1:
            self._waiting[host] = left
        self._size -= 1

    def add_unmarked(self, key: Key) -> None:
        self._db.execute("INSERT INTO unmarked VALUES (?)", (key,))

    def unmarked(self) -> list[Key]:
        return [key for key, in self._db.execute("SELECT key FROM unmarked")]

    def clear_unmarked(self) -> None:
        self._db.execute("DELETE FROM unmarked")

    def is_imported(self) -> bool:
        return self._db.execute("SELECT 1 FROM imported").fetchone() is not None

    def set_imported(self, flag: bool) -> None:
        self._db.execute("INSERT INTO imported VALUES (1)" if flag else "DELETE FROM imported")

    def commit(self) -> None:
        """What is committed survives a kill."""
        self._db.commit()

    def sync(self) -> None:
        """Commits, so as to survive power loss too. Syncing the log is all that SQLite's
        synchronous=FULL adds to a commit, and that cannot be chosen once a transaction is open."""
        self.commit()
        if self._log:
            with open(self._log, "rb", buffering=0) as log:
                os.fdatasync(log)

    def shrink(self) -> None:
        """Gives back the space of a finished crawl. With no rows to copy, that takes no time."""
        if not self._db.execute("SELECT 1 FROM requests LIMIT 1").fetchone():
            self._db.execute("VACUUM")

    def close(self) -> None:
        """Loses what was not committed."""
        self._db.close()
