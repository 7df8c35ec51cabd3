"""The with blocks of Filter.lease() and lease_many().

To the library, all the blocks of a filter are one owner. But a key may be removed while its block
runs, as for a retry, and be leased again by a second block. The first block must then neither add
nor release that key, so each filter notes which block leased a key last.
"""

from itertools import compress
from typing import Iterator

from . import _native

_DIGEST_BYTES = 16


class Block:
    """The digests of a block's keys, and a flag for each that says whether it has the lease."""

    __slots__ = ("digests", "leased")

    def __init__(self, digests: bytes) -> None:
        self.digests = digests
        self.leased = bytearray(len(digests) // _DIGEST_BYTES)

    def leased_rows(self) -> Iterator[tuple[int, int]]:
        """Each with the low half of its digest."""
        return compress(enumerate(memoryview(self.digests).cast("Q")[::2].tolist()), self.leased)


class Leases:
    """One filter's open blocks. Call the methods within a hold() of the filter."""

    def __init__(self) -> None:
        self._blocks: set[Block] = set()
        # Only a block that starts beside another can take a key from it, so only those are here.
        self._latest: dict[int, Block] = {}

    def start(self, seen: _native.Handle, block: Block) -> None:
        try:
            seen._take_leases(block.digests, block.leased)
        finally:
            if 1 in block.leased:
                if self._blocks:
                    self._latest.update({low: block for _, low in block.leased_rows()})
                self._blocks.add(block)

    def end(self, seen: _native.Handle, block: Block, add: bool) -> None:
        """If adding fails or Ctrl-C stops it, the block stays open, to be released."""
        rows = list(block.leased_rows()) if self._latest else []
        for row, low in rows:
            block.leased[row] = self._latest.get(low, block) is block
        seen._end_leases(block.digests, block.leased, _native.OP_ADD if add else 0)
        for row, low in rows:
            if block.leased[row]:
                self._latest.pop(low, None)
        self._blocks.discard(block)

    def carry(self, old: _native.Handle, new: _native.Handle) -> None:
        """Leases the keys that are in flight again, in a filter that is to replace the old one."""
        for block in self._blocks:
            leased = block.leased.copy()
            old._check_leases(block.digests, leased)
            starts = compress(range(0, len(block.digests), _DIGEST_BYTES), leased)
            again = Block(b"".join(block.digests[at:at + _DIGEST_BYTES] for at in starts))
            new._take_leases(again.digests, again.leased)
