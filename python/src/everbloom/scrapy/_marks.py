"""Keeps the filter behind the queue, so that it never has the key of a request that could be lost.

A key goes through three steps. It is claimed when its request arrives, and from then on repeats
are refused. It is recorded in the queue, in the same commit as its request. It is marked in the
filter once that commit is on the disk. The next run marks what a killed one had recorded.
"""

import time

import everbloom
from ._queue import Key, Queue

# Each round of marking waits for the disk. The filter syncs itself at the same pace.
_MARK_SECONDS = 1.0


class Marks:
    def __init__(self, seen: everbloom.Filter, queue: Queue) -> None:
        self._seen, self._queue = seen, queue
        self._recorded: dict[Key, int | None] = dict.fromkeys(queue.unmarked())
        self._claimed: set[Key] = set()
        self.mark()

    def claim(self, key: Key) -> bool:
        """Says whether the key is new."""
        if key in self._claimed or key in self._seen:
            return False
        self._claimed.add(key)
        return True

    def record(self, key: Key, row: int | None) -> None:
        self._queue.add_unmarked(key)
        self._recorded[key] = row

    def is_due(self) -> bool:
        return time.monotonic() - self._marked_at >= _MARK_SECONDS

    def mark(self) -> list[int]:
        """Withdraws the waiting rows whose keys another crawler marked first, and lists them."""
        withdrawn = []
        if self._recorded:
            self._queue.sync()
            for row, new in zip(self._recorded.values(), self._seen.add_new_many(self._recorded)):
                if not new and row is not None and self._queue.withdraw(row):
                    withdrawn.append(row)
            self._queue.clear_unmarked()
            self._queue.commit()
            self._claimed.difference_update(self._recorded)
            self._recorded.clear()
        self._marked_at = time.monotonic()
        return withdrawn
