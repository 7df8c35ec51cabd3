"""A reader that follows docs/format.md and shares no code with the library, to prove that page.

usage: reader.py FILTER MILLISECONDS [notices] < KEYS

Prints each key's count at that time, in hexadecimal, or else the time of its notice, or 0. It
checks all checksums, lengths and counts, but not that every value is within its limits.
"""

import re
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import lmdb  # type: ignore[import]
import xxhash

MASK = 2**64 - 1
PAGE = 4096
CHUNK = 262144
ADD, REMOVE, TIER, DROP, ORIGIN, COMMIT, TIME, ERASE, INDEX, LEAVE, PIECE, MANIFEST = range(1, 13)
NEVER = 2**63 - 1
NOTICE_LIFE = 90 * 86400 * 1000
UNORDERED = 2


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"damaged: {what}")


def checksum(data: bytes, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(data, seed)


def words(data: bytes) -> list[int]:
    return [word for word, in struct.iter_unpack("<Q", data)]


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
        end = self.read_cells(data, 3 * PAGE + len(table), table[64 * tiers + 8 * origins:])
        self.end = round_up(end, PAGE)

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


class Quotient:
    """The records and the queries that formats 2 and 3 share."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.seed, self.ttl, self.nonce = struct.unpack_from("<24xQ16xQQ", data)
        self.times: dict[int, int] = {}  # of each digest
        self.erased = 0
        self.time = 0 if self.ttl else NEVER  # for add records

    def verify(self, start: int, end: int, checksum_at: int) -> None:
        actual = checksum(self.data[start:end], (self.nonce + start) & MASK)
        require((actual,) == struct.unpack_from("<Q", self.data, checksum_at), "block")

    def apply(self, kind: int, _: int, payload: bytes) -> None:
        if kind == ADD and self.time:
            self.times.update(dict.fromkeys(words(payload), self.time))
        elif kind == REMOVE:
            self.times.update(dict.fromkeys(words(payload), 0))
        elif kind == TIME and self.ttl:
            self.time, = words(payload)
        elif kind == ERASE and self.ttl:
            self.erased = max(self.erased, *words(payload))
        else:
            require(kind == COMMIT, "record")

    def count(self, key: bytes, now: int) -> int:
        return int(self.times.get(checksum(key, self.seed), 0) > max(now, self.erased))


class Parts(Quotient):
    """The contents in format 2."""

    def __init__(self, data: bytes, table: bytes) -> None:
        super().__init__(data)
        self.erased = struct.unpack_from("<q", table, 4096)[0]
        self.end = 17216
        for part, (lines, overflow, keys) in enumerate(struct.iter_unpack("<IIQ", table[:4096])):
            entries = list(self.read_lines(lines))
            entries += [divmod(item, 256) for item in words(self.read_section(8 * overflow))]
            times = words(self.read_section(256 if self.ttl and lines else 0))[::2]
            require(len(entries) == keys, "part")
            for remainder, label in entries:
                self.times[part << 56 | remainder] = times[label] if self.ttl else NEVER
            self.end = round_up(self.end, 64)
        self.end = round_up(self.end, PAGE) + 8

    def read_section(self, size: int) -> bytes:
        start = self.end
        self.end += size
        for at in range(start, start + size, PAGE):
            self.verify(at, min(at + PAGE, start + size), self.end)
            self.end += 8
        return self.data[start:start + size]

    def read_lines(self, lines: int) -> Iterator[tuple[int, int]]:
        """Yields each entry's remainder and label."""
        section = self.read_section(64 * lines)
        width = 7 if lines < 256 else 6 if lines < 65536 else 5
        size = width + bool(self.ttl)
        for i in range(lines):
            least = -(-(i << 56) // lines)
            for at in range(64 * i, 64 * i + section[64 * i + 63] * size, size):
                entry = int.from_bytes(section[at + size - width:at + size], "little")
                yield least + (entry - least) % 256**width, section[at]

    def apply(self, kind: int, tier: int, payload: bytes) -> None:
        if kind != INDEX:
            super().apply(kind, tier, payload)


class Runs(Quotient):
    """The contents in format 3."""

    def __init__(self, data: bytes, table: bytes) -> None:
        super().__init__(data)
        self.read_manifest(table)

    def read_manifest(self, manifest: bytes) -> None:
        keys, cohorts, self.erased = struct.unpack_from("<QQq", manifest)
        at = 280 + 16 * cohorts
        listed = words(manifest[280:at])
        self.cohorts = Counter(dict(zip(listed[::2], listed[1::2])) or {NEVER: keys})
        require(self.cohorts.total() == keys, "cohorts")
        self.times = {}
        entries = self.times
        self.notices: dict[int, int] = {}
        self.time = 0 if self.ttl else NEVER
        while at < len(manifest):
            pieces, inputs = struct.unpack_from("<16xII", manifest, at)
            descriptors = manifest[at + 24:at + 24 + 40 * pieces]
            at += 24 + 40 * pieces
            if not pieces and not inputs:
                require(entries is self.times, "manifest")
                entries = self.notices
            for descriptor in struct.iter_unpack("<QQqQHHB3x", b"" if inputs else descriptors):
                for digest, time in self.read_piece(*descriptor):
                    entries.setdefault(digest, time)

    def read_piece(self, first: int, last: int, time: int, offset: int, count: int, times: int,
                   shift: int) -> Iterator[tuple[int, int]]:
        """Yields each entry's digest and time."""
        buckets = (last - first >> shift) + 1
        width = shift - 8 + (times - 1).bit_length()
        sizes = [8 * times if times > 1 else 0, 2 * (buckets + 2), count, -(-count * width // 8)]
        body = round_up(sum(sizes) + 32, 8)
        start = offset + 8 * (-(-body // PAGE) + 1)
        end = start + body
        cuts = [start, *range(round_up(start + 1, PAGE), end, PAGE), end, end]
        for block, checksum_at in enumerate(range(offset, start, 8)):
            self.verify(cuts[block], cuts[block + 1], checksum_at)

        bounds = accumulate(sizes, initial=start)
        listed, directory, tags, remainders = (self.data[a:b] for a, b in pairwise(bounds))
        choices = words(listed) or [time]
        starts = struct.unpack(f"<{buckets + 2}H", directory)
        require(starts[0] == 0 and starts[-2:] == (count, count), "directory")
        for bucket in range(buckets):
            for i in range(starts[bucket], starts[bucket + 1]):
                byte, bit = divmod(i * width, 8)
                field = (int.from_bytes(remainders[byte:byte + 10], "little") >> bit) % 2**width
                label, remainder = divmod(field, 2**(shift - 8))
                yield first + (bucket << shift | tags[i] << shift - 8 | remainder), choices[label]

    def apply(self, kind: int, tier: int, payload: bytes) -> None:
        """The payload of an attachment is the attached bytes."""
        if kind == MANIFEST:
            self.read_manifest(payload)
        elif kind == LEAVE and self.ttl:
            time, keys = words(payload)
            self.cohorts[time] -= keys
        elif kind != PIECE:
            super().apply(kind, tier, payload)
        if kind == ADD or (kind == REMOVE and not self.ttl):
            self.cohorts[self.time] += len(payload) // 8 * (1 if kind == ADD else -1)

    def notice(self, key: bytes, now: int) -> int:
        time = self.notices.get(checksum(key, self.seed), 0)
        return time if now < time + NOTICE_LIFE else 0

    def check_counts(self) -> None:
        held = Counter(time for time in self.times.values() if time > self.erased)
        stated = Counter({time: keys for time, keys in self.cohorts.items() if time > self.erased})
        require(held == stated, "counts")


def recode(text: bytes) -> bytes:
    def replace(match: re.Match[bytes]) -> bytes:
        byte = bytes.fromhex(match[1].decode()) if match[1] else match[0]
        return byte if re.fullmatch(rb"[\w.~-]", byte) else b"%%%02X" % byte[0]

    return re.sub(rb"%(..)|[ \x80-\xff]", replace, text)


def normal_path(path: bytes) -> bytes:
    segments = recode(path or b"/").split(b"/")[1:]
    kept: list[bytes] = []
    for segment in segments:
        if segment == b"..":
            del kept[-1:]
        elif segment != b".":
            kept.append(segment)
    return b"/" + b"/".join(kept + [b""] * (segments[-1] in (b".", b"..")))


def normal_query(query: bytes) -> bytes:
    kept = [each for each in recode(query).split(b"&")
            if each and not re.match(rb"utm_|(gclid|fbclid|msclkid)(=|$)", each)]
    kept.sort(key=lambda each: each.split(b"=")[0])
    return b"?" + b"&".join(kept) if kept else b""


def normal_form(key: bytes) -> bytes:
    url = re.fullmatch(rb"(?i)(https?://)([^/?#]*)([^?#]*)\??([^#]*)#?(.*)", key)
    if len(key) > 8192 or re.search(rb"[\0-\x1f\x7f]|%(?![0-9a-fA-F]{2})", key) or not url:
        return key
    scheme, authority, path, query, fragment = url.groups()
    parts = re.fullmatch(rb"(.*@|)(\[[^][@]+\]|[^][@:]+)(:\d*|)", authority)
    if not parts or re.search(rb'[ "<>\\^`{|}]', authority):
        return key
    user, host, port = parts.groups()
    if re.fullmatch(b":(0*80)?" if scheme.lower() == b"http://" else b":(0*443)?", port):
        port = b""
    return (scheme.lower() + user + host.lower() + port + normal_path(path) + normal_query(query)
            + (b"#" + fragment if re.search(b"^[/!]|=", fragment) else b""))


class Filter:
    def __init__(self, data: bytes, all_synced: bool) -> None:
        require(data[:8] == b"\x89EVB\r\n\x1a\n" and len(data) >= 3 * PAGE, "magic")
        (self.format, flags, self.nonce, self.commit, table_bytes, image_bytes, table_sum,
         header_sum) = struct.unpack_from("<8xII40xQQ16xQQQQ", data)
        require(checksum(data[:112]) == header_sum and self.format in (1, 2, 3) and flags in (0, 1)
                and flags == data[19], "header")
        self.urls = flags == 1
        slots = [words(data[at:at + 16]) for at in (PAGE, 2 * PAGE)]
        sound = [synced for synced, stated in slots
                 if checksum(struct.pack("<Q", synced), self.nonce) == stated]
        require(bool(sound), "slots")
        self.synced = len(data) if all_synced else max(sound)

        start = image_bytes - table_bytes if self.format == 3 else 3 * PAGE
        table = data[start:start + table_bytes]
        require(checksum(table) == table_sum and image_bytes <= len(data), "table")
        self.contents: Tiers | Parts | Runs
        if self.format == 3:
            self.contents = Runs(data, table)
        else:
            self.contents = Tiers(data, table) if self.format == 1 else Parts(data, table)
            require(self.contents.end == image_bytes, "image length")
        require(self.read_journal(data, image_bytes) >= self.synced, "journal")
        if isinstance(self.contents, Runs):
            self.contents.check_counts()

    def read_journal(self, data: bytes, at: int) -> int:
        """Returns where the last whole commit ends. It checks the pointers, and follows none."""
        committed, chain, manifest = at, self.nonce, 0
        pending = []
        while at + 16 <= len(data):
            stated, tier, word = struct.unpack_from("<QII", data, at)
            kind, size = word & 255, word >> 8
            end = at + 16 + size
            payload = data[at + 16:end]
            if (size > CHUNK or size % 8 or end > len(data)
                    or checksum(data[at + 8:end], chain) != stated):
                break
            if self.format == 3 and kind in (PIECE, MANIFEST):
                length, attached_sum, *start = words(payload)
                require(start == [chain ^ self.nonce, self.commit], "attachment")
                payload = data[end:end + length]
                end += length
                if end > len(data) or checksum(payload) != attached_sum:
                    break
                manifest = at if kind == MANIFEST else manifest
            pending.append((kind, tier, payload))
            if kind == COMMIT:
                require(not tier or at - 8 * tier == manifest, "pointer")
                for record in pending:
                    self.contents.apply(*record)
                committed, pending = end, []
                self.commit += 1
            at, chain = end, stated
        return committed


def bytes_in_lmdb(path: str, name: str) -> bytes:
    prefix = name.encode() + b"\0"
    with lmdb.open(path, readonly=True, max_dbs=1) as env:
        with env.begin(env.open_db(b"everbloom", create=False)) as txn:
            head = txn.get(prefix)
            image, size, stated = struct.unpack("<QQQ", head)
            require(checksum(head[:16]) == stated, "head")
            data = bytearray(size)
            prefix += struct.pack(">Q", image)
            cursor = txn.cursor()
            cursor.set_range(prefix)
            for key, value in cursor:
                if not key.startswith(prefix):
                    break
                offset = int.from_bytes(key[-8:], "big")
                data[offset:offset + len(value)] = value
    return bytes(data[:size])


def main(location: str, now: str, asked: str = "counts") -> None:
    if location.startswith("lmdb:"):
        stored = Filter(bytes_in_lmdb(*location[5:].rsplit("#", 1)), all_synced=True)
    else:
        with open(location, "rb") as file:
            stored = Filter(file.read(), all_synced=False)
    for line in sys.stdin.buffer:
        key = normal_form(line[:-1]) if stored.urls else line[:-1]
        if asked == "counts":
            print(f"{stored.contents.count(key, int(now)):x}")
        else:
            runs = stored.contents
            print(runs.notice(key, int(now)) if isinstance(runs, Runs) else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
