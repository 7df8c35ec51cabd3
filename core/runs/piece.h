/* A piece: up to 65,535 sorted digests, each with an expiry time. This is part of the stored
 * format.
 *
 *   checksums | times | directory | tags | remainders
 *
 * A digest is kept as its distance from the piece's first one, in three fields:
 *
 *   bucket | tag, 8 bits | remainder
 *
 * The bucket is not stored at all: the directory says where each bucket's entries start. A lookup
 * compares the tags of one bucket at once, and nineteen absent keys in twenty end there, so the
 * remainders are seldom read for them. If the piece has several times, a label after each remainder
 * picks one. */
#pragma once

#include "core/digest.h"

#include <string.h>

enum {
    EVB_PIECE_ENTRIES_MAX = UINT16_MAX,
    EVB_PIECE_TIMES_MAX = 4096,
    EVB_PIECE_BYTES_MAX = 704 << 10,
    EVB_TAG_BITS = 8,
    EVB_CHECKED_BYTES = 4096, /* a block: the bytes under one checksum */
    EVB_PIECE_PADDING = 32    /* after the remainders, so that wide loads stay within the piece */
};

/* Times are milliseconds since 1970. A key is present until its time, so a removal is the earliest
 * time, and a key with no TTL has the latest. */
constexpr int64_t EVB_REMOVAL = 0;
constexpr int64_t EVB_NEVER = INT64_MAX;

/* What a manifest says of a piece. Stored as it stands here. */
struct evb_piece_entry {
    uint64_t first, last; /* digests */
    int64_t time;         /* of every entry, if `times` is 1 */
    uint64_t offset;      /* in the store */
    uint16_t count, times;
    uint8_t shift; /* bits of the tag and the remainder */
    uint8_t zero[3];
};

/* Where a piece's sections start, in bytes, and how its remainders are packed. */
struct evb_piece_layout {
    uint32_t times, directory, tags, remainders, size;
    uint16_t buckets; /* the directory also has one that is always empty, after these */
    uint8_t remainder_bits, width;
};

/* Returns false if there can be no such piece. */
bool evb_piece_lay_out(const struct evb_piece_entry *entry, struct evb_piece_layout *layout);

/* Blocks are cut at the store's multiples of 4096, so that each is one page of a file. A piece's
 * first and last blocks are therefore shorter. No block covers the checksums. */
static inline size_t evb_piece_blocks(const struct evb_piece_layout *layout)
{
    return layout->times / sizeof(uint64_t);
}

/* The number of the block that has this byte. */
EVB_INLINE size_t evb_piece_block(const struct evb_piece_entry *entry,
                                  const struct evb_piece_layout *layout, size_t byte)
{
    return (entry->offset + byte) / EVB_CHECKED_BYTES -
           (entry->offset + layout->times) / EVB_CHECKED_BYTES;
}

/* Where a block starts in the piece, which is where the block before it ends. */
size_t evb_piece_block_start(const struct evb_piece_entry *entry,
                             const struct evb_piece_layout *layout, size_t block);

uint64_t evb_piece_checksum(const struct evb_piece_entry *entry,
                            const struct evb_piece_layout *layout, const uint8_t *bytes,
                            size_t block, uint64_t nonce);

/* Describes the piece that these sorted digests and times will make. The caller sets its offset. */
struct evb_piece_entry evb_piece_plan(const uint64_t *digests, size_t count, const int64_t *times,
                                      size_t time_count);

/* Writes the piece's bytes, checksums and all. Each label is an index into `times`. */
void evb_piece_encode(const struct evb_piece_entry *entry, const struct evb_piece_layout *layout,
                      const uint64_t *digests, const uint16_t *labels, const int64_t *times,
                      uint64_t nonce, uint8_t *bytes);

/* ---- Reading a piece's bytes ---- */

/* Where a bucket's entries start. Damage may put it past the count. */
EVB_INLINE size_t evb_bucket_start(const uint8_t *directory, size_t bucket)
{
    uint16_t start;
    memcpy(&start, directory + bucket * sizeof start, sizeof start);
    return start;
}

/* At most 56 bits, from this bit on. */
EVB_INLINE uint64_t evb_bits_at(const uint8_t *bytes, size_t bit, unsigned width)
{
    uint64_t word;
    memcpy(&word, bytes + bit / 8, sizeof word);
    return word >> bit % 8 & ((UINT64_C(1) << width) - 1);
}

EVB_INLINE uint64_t evb_piece_remainder(const struct evb_piece_layout *layout, const uint8_t *bytes,
                                        size_t index)
{
    return evb_bits_at(bytes + layout->remainders, index * layout->width, layout->remainder_bits);
}

EVB_INLINE size_t evb_piece_label(const struct evb_piece_layout *layout, const uint8_t *bytes,
                                  size_t index)
{
    return evb_bits_at(bytes + layout->remainders, index * layout->width + layout->remainder_bits,
                       layout->width - layout->remainder_bits);
}

EVB_INLINE int64_t evb_piece_time(const struct evb_piece_entry *entry,
                                  const struct evb_piece_layout *layout, const uint8_t *bytes,
                                  size_t label)
{
    int64_t time = entry->time;
    if (entry->times > 1)
        memcpy(&time, bytes + layout->times + label * sizeof time, sizeof time);
    return time;
}

/* Whether the directory rises from 0 to the count of entries. */
bool evb_directory_is_sound(const struct evb_piece_entry *entry,
                            const struct evb_piece_layout *layout, const uint8_t *bytes);

/* How many of the entries are at most this digest. It reads only the digest's bucket. */
size_t evb_piece_rank(const struct evb_piece_entry *entry, const struct evb_piece_layout *layout,
                      const uint8_t *bytes, uint64_t digest);

/* One or more entries, from `first` up to `end`, whose digests are from `least` to `most`. */
struct evb_range {
    size_t first, end;
    uint64_t least, most;
};

/* Writes each entry of a range as the item ((digest - least) << label_bits) + first_label + label.
 * Returns false if the entries are out of order or out of range. */
bool evb_piece_decode(const struct evb_piece_entry *entry, const struct evb_piece_layout *layout,
                      const uint8_t *bytes, struct evb_range range, unsigned label_bits,
                      uint64_t first_label, uint64_t *items);
