"""A reader that follows docs/format.md and shares no code with the library, to prove that page.

usage: reader.py FILTER MILLISECONDS < KEYS

Prints each key's count at that time, in hexadecimal. It checks checksums and lengths, but not
that every value is within its limits.
"""

import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import lmdb  # type: ignore[import]
import xxhash

MASK = 2**64 - 1
PAGE = 4096
CHUNK = 262144
ADD, REMOVE, TIER, DROP, ORIGIN, COMMIT, TIME, ERASE, INDEX = range(1, 10)
UNORDERED = 2


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"damaged: {what}")


def checksum(data: bytes, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(data, seed)


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def scale(x: int, n: int) -> int:
    return x * n >> 64


def draw(s: int, i: int) -> int:
    x = (s + i * 0x9E3779B97F4A7C15) & MASK
    p = x * (x ^ 0xB7E151628AED2A6B)
    return (p & MASK) ^ (p >> 64)


@dataclass
class Entry:
    cells: int
    layout: int
    cell_bits: int
    probes: int
    id: int
    flags: int
    expires: int


class Tier:
    def __init__(self, entry: bytes) -> None:
        self.set_entry(entry)
        self.data = bytearray(round_up(self.entry.cells * self.entry.cell_bits, 512) // 8)
        self.most = 2**self.entry.cell_bits - 1

    def set_entry(self, entry: bytes) -> None:
        self.entry = Entry(*struct.unpack("<QBBB5xII32xq", entry))

    def positions(self, low: int, high: int) -> Iterator[int]:
        per_word = 64 // self.entry.cell_bits
        for p in range(self.entry.probes):
            if self.entry.layout == 2:
                yield scale(draw(low ^ high if p % 2 else low, p + 1), self.entry.cells)
                continue
            line = scale(draw(low, 2 * p) if p else low, len(self.data) // 64)
            choices = draw(low ^ high, 2 * p + 1)
            for w in range(8):
                yield (8 * line + w) * per_word + (choices >> 8 * w) % per_word

    def cell(self, position: int) -> int:
        byte, shift = divmod(position * self.entry.cell_bits, 8)
        return int(self.data[byte] >> shift & self.most)

    def move(self, low: int, high: int, step: int) -> None:
        for position in self.positions(low, high):
            value = self.cell(position)
            if value != self.most and value + step >= 0:
                byte, shift = divmod(position * self.entry.cell_bits, 8)
                self.data[byte] += step << shift


class Tiers:
    """The contents in format 1."""

    def __init__(self, data: bytes, table: bytes) -> None:
        self.wide, self.seed, tiers, origins = struct.unpack_from("<18xB5xQ40xII", data)
        self.tiers = [Tier(table[64 * i:64 * i + 64]) for i in range(tiers)]
        self.end = self.read_cells(data, 3 * PAGE + len(table), table[64 * tiers + 8 * origins:])

    def read_cells(self, data: bytes, end: int, checksums: bytes) -> int:
        expected = struct.iter_unpack("<Q", checksums)
        for tier in self.tiers:
            start = round_up(end, 2 << 20 if len(tier.data) >= 32 << 20 else PAGE)
            end = start + len(tier.data)
            tier.data[:] = data[start:end]
            for at in range(start, end, CHUNK):
                chunk = data[at:min(at + CHUNK, end)]
                actual = checksum(chunk) | 1 if chunk.strip(b"\0") else 0
                require((actual,) == next(expected), "chunk")
        require(next(expected, None) is None, "table length")
        return end

    def apply(self, kind: int, tier_id: int, payload: bytes) -> None:
        tier = next((tier for tier in self.tiers if tier.entry.id == tier_id), None)
        if kind == TIER and tier:
            tier.set_entry(payload)
        elif kind == TIER:
            self.tiers.append(Tier(payload))
        elif kind == DROP and tier:
            self.tiers.remove(tier)
        elif kind in (ADD, REMOVE) and tier:
            for digest in struct.iter_unpack("<QQ" if self.wide else "<Q", payload):
                tier.move(digest[0], digest[1] if self.wide else 0, 1 if kind == ADD else -1)
        else:
            require(kind in (ORIGIN, COMMIT), "record")

    def count(self, key: bytes, now: int) -> int:
        digest = xxhash.xxh3_128_intdigest if self.wide else xxhash.xxh3_64_intdigest
        high, low = divmod(digest(key, self.seed), 2**64)
        total = 0
        for tier in self.tiers:
            if 0 < tier.entry.expires <= now:
                continue
            least = min(map(tier.cell, tier.positions(low, high)))
            total = min(total + least, tier.most)
            if least and not tier.entry.flags & UNORDERED:
                break
        return total


@dataclass
class Part:
    lines: bytes
    spill: dict[int, int]  # each rest's label
    expiries: list[int]

    def find(self, rest: int) -> int | None:
        """Returns the digest's expiry, which is 0 if there is no TTL, or None."""
        total = len(self.lines) // 64
        if not total:
            return None
        width = 7 if total < 256 else 6 if total < 65536 else 5
        size = width + bool(self.expiries)
        home = rest * total >> 56
        line = self.lines[64 * home:64 * home + 64]
        label = self.spill.get(rest) if line[62] >> rest % 8 & 1 else None
        least = -(-(home << 56) // total)
        for at in range(0, line[63] * size, size):
            entry = int.from_bytes(line[at + size - width:at + size], "little")
            if least + (entry - least) % 256**width == rest:
                label = line[at]
        return None if label is None else self.expiries[label] if self.expiries else 0


class Parts:
    """The contents in format 2."""

    def __init__(self, data: bytes, table: bytes) -> None:
        self.seed, self.ttl, self.nonce = struct.unpack_from("<24xQ16xQQ", data)
        self.erased = struct.unpack_from("<q", table, 4096)[0]
        self.end = 17216
        self.parts = []
        for lines, spilled, keys in struct.iter_unpack("<IIQ", table[:4096]):
            own = self.read_section(data, 64 * lines)
            spill = struct.iter_unpack("<Q", self.read_section(data, 8 * spilled))
            labels = self.read_section(data, 256 if self.ttl and lines else 0)
            require(sum(own[63::64]) + spilled == keys, "part")
            self.parts.append(Part(own, {item >> 8: item & 255 for item, in spill},
                                   [time for time, _ in struct.iter_unpack("<qQ", labels)]))
            self.end = round_up(self.end, 64)
        self.changed: dict[int, int | None] = {}
        self.time = 0
        self.listed: list[int] = []  # what the last index says of the records still to come

    def read_section(self, data: bytes, size: int) -> bytes:
        start = self.end
        self.end += size
        for at in range(start, start + size, PAGE):
            actual = checksum(data[at:min(at + PAGE, start + size)], (self.nonce + at) & MASK)
            require(struct.pack("<Q", actual) == data[self.end:self.end + 8], "block")
            self.end += 8
        return data[start:start + size]

    def find(self, digest: int) -> int | None:
        return self.changed.get(digest, self.parts[digest >> 56].find(digest % 2**56))

    def apply(self, kind: int, _: int, payload: bytes) -> None:
        numbers = [number for number, in struct.iter_unpack("<Q", payload)]
        if self.listed:
            first, last, said = struct.unpack("<BB2xI", struct.pack("<Q", self.listed.pop(0)))
            require(said == len(payload) << 8 | kind
                    and all(first <= number >> 56 <= last for number in numbers), "index")
        if kind == INDEX:
            self.listed = numbers
        elif kind == ADD and (self.time or not self.ttl):
            self.changed.update((n, max(self.find(n) or 0, self.time)) for n in numbers)
        elif kind == REMOVE:
            self.changed.update(dict.fromkeys(numbers))
        elif kind == TIME and self.ttl:
            self.time, = numbers
        elif kind == ERASE and self.ttl:
            self.erased = max(self.erased, *numbers)
        else:
            require(kind == COMMIT, "record")

    def count(self, key: bytes, now: int) -> int:
        expiry = self.find(checksum(key, self.seed))
        return int(expiry is not None and (not self.ttl or expiry > max(now, self.erased)))


class Filter:
    def __init__(self, data: bytes, all_synced: bool) -> None:
        require(data[:8] == b"\x89EVB\r\n\x1a\n" and len(data) >= 3 * PAGE, "magic")
        (version, flags, nonce, table_bytes, image_bytes, table_sum,
         header_sum) = struct.unpack_from("<8xII40xQ24xQQQQ", data)
        require(checksum(data[:112]) == header_sum and version in (1, 2) and not flags, "header")
        slots = [struct.unpack_from("<QQ", data, at)[0] for at in (PAGE, 2 * PAGE)
                 if struct.pack("<Q", checksum(data[at:at + 8], nonce)) == data[at + 8:at + 16]]
        require(bool(slots), "slots")
        synced = len(data) if all_synced else max(slots)

        table = data[3 * PAGE:3 * PAGE + table_bytes]
        require(checksum(table) == table_sum, "table")
        self.contents: Tiers | Parts = Tiers(data, table) if version == 1 else Parts(data, table)
        padding = 8 if version == 2 else 0
        require(round_up(self.contents.end, PAGE) + padding == image_bytes <= len(data),
                "image length")
        require(self.read_journal(data, image_bytes, nonce) >= synced, "journal")

    def read_journal(self, data: bytes, at: int, chain: int) -> int:
        """Returns where the last whole commit ends."""
        committed = at
        pending = []
        while at + 16 <= len(data):
            stated, tier, word = struct.unpack_from("<QII", data, at)
            kind, size = word & 255, word >> 8
            end = at + 16 + size
            chain = checksum(data[at + 8:end], chain)
            if size > CHUNK or size % 8 or end > len(data) or chain != stated:
                break
            pending.append((kind, tier, data[at + 16:end]))
            at = end
            if kind == COMMIT:
                for record in pending:
                    self.contents.apply(*record)
                committed, pending = end, []
        return committed


def bytes_in_lmdb(path: str, name: str) -> bytes:
    prefix = name.encode() + b"\0"
    with lmdb.open(path, readonly=True, max_dbs=1) as env:
        with env.begin(env.open_db(b"everbloom", create=False)) as txn:
            head = txn.get(prefix)
            run, size, stated = struct.unpack("<QQQ", head)
            require(checksum(head[:16]) == stated, "head")
            data = bytearray(size)
            prefix += struct.pack(">Q", run)
            cursor = txn.cursor()
            cursor.set_range(prefix)
            for key, value in cursor:
                if not key.startswith(prefix):
                    break
                offset = int.from_bytes(key[-8:], "big")
                data[offset:offset + len(value)] = value
    return bytes(data)


def main(location: str, now: str) -> None:
    if location.startswith("lmdb:"):
        stored = Filter(bytes_in_lmdb(*location[5:].rsplit("#", 1)), all_synced=True)
    else:
        with open(location, "rb") as file:
            stored = Filter(file.read(), all_synced=False)
    for line in sys.stdin.buffer:
        print(f"{stored.contents.count(line[:-1], int(now)):x}")


if __name__ == "__main__":
    main(*sys.argv[1:])
