/* The lines of a set, and where a digest lies in them. set.h has the whole picture.
 *
 *   slot | slot | ... | unused | hints | count
 *
 * The number of a line tells the leading bits of all the digests in it, so a slot keeps only their
 * low bytes: 7 in a part of few lines, 6 from 256 lines, and 5 from 65,536. In a timed set a slot
 * begins with its label. Format 2 stored these lines as they stand, so their layout cannot change.
 */
#pragma once

#include "core/digest.h"

#include <string.h>

enum {
    EVB_PARTS = 256,
    EVB_HINTS_BYTE = 62,
    EVB_COUNT_BYTE = 63,
    /* Label 0 is never used. Steady traffic needs ten others, and the rest are for wrong clocks. */
    EVB_LABELS = 16,
    EVB_NO_SLOT = 0xff
};

/* An item is a digest within its part: the 56 bits, above a byte for the label, which is 1 where
 * there is no TTL. */
EVB_INLINE unsigned evb_part_of(uint64_t digest)
{
    return digest >> 56;
}

EVB_INLINE uint64_t evb_item(uint64_t digest, unsigned label)
{
    return digest << 8 | label;
}

EVB_INLINE uint64_t evb_item_digest(uint64_t item, unsigned part)
{
    return (uint64_t)part << 56 | item >> 8;
}

EVB_INLINE uint8_t evb_item_label(uint64_t item)
{
    return (uint8_t)item;
}

EVB_INLINE uint64_t evb_item_line(uint64_t item, uint64_t lines)
{
    return evb_scale(item & ~UINT64_C(0xff), lines);
}

EVB_INLINE uint8_t evb_item_hint(uint64_t item)
{
    return 1 << (item >> 8 & 7);
}

/* How a line is divided into slots, in the terms that vector instructions need. */
struct evb_slots {
    /* For each byte of the line: the byte of an item that it holds, and the slot that it is in. */
    alignas(EVB_LINE_BYTES) uint8_t source[EVB_LINE_BYTES];
    uint8_t slot[EVB_LINE_BYTES];
    /* A bit for each byte of the line: the first of a slot, the last, and those that are labels. */
    uint64_t firsts, lasts, labels;
    unsigned width; /* bytes of the digest */
    unsigned size;  /* bytes of a slot */
    unsigned count;
};

/* The slots of a part of so many lines. */
const struct evb_slots *evb_slots_for(uint64_t lines, bool timed);

/* The fewest lines that have so many slots. */
uint64_t evb_lines_for(uint64_t slots, bool timed);

/* Puts an item that is known to be absent in the line, or else sets its hint and returns false. It
 * writes eight bytes, the last of them zeros that fall on unused slots or on the hints. */
EVB_INLINE bool evb_line_place(uint8_t *line, const struct evb_slots *slots, uint64_t item,
                               bool timed)
{
    uint64_t bytes = (item & UINT64_MAX >> 8 * (7 - slots->width)) >> (timed ? 0 : 8), nowhere;
    unsigned count = line[EVB_COUNT_BYTE], hints = line[EVB_HINTS_BYTE], hint = evb_item_hint(item);
    bool stays = (count != slots->count) & ((hints & hint) == 0);
    uint8_t *places[] = {(uint8_t *)&nowhere, line + count * slots->size}; /* spares a branch */
    memcpy(places[stays], &bytes, sizeof bytes);
    line[EVB_HINTS_BYTE] = hints | (hint & (stays - 1));
    line[EVB_COUNT_BYTE] = count + stays;
    return stays;
}

/* Writes the items of `count` lines, from number `first` of a part's `total`, and returns where
 * they end. It may write up to EVB_UNPACK_SLACK more. */
enum { EVB_UNPACK_SLACK = 12 };
uint64_t *evb_lines_unpack(const uint8_t *lines, uint64_t first, uint64_t count, uint64_t total,
                           bool timed, uint64_t *items);

struct evb_part {
    uint8_t *lines;                      /* the home lines, and then the overflow lines */
    const struct evb_slots *slots;       /* of the home lines */
    uint32_t line_count, overflow_count; /* with no overflow, the part is empty and has no memory */
    uint64_t keys;                       /* expired ones included */
    /* How many more digests the overflow may take. A removal gives no room back, as its hints stay.
     * So some line of the overflow has never been full, and every search ends. */
    uint64_t room;
    uint8_t label;  /* that an add gives */
    bool sweep_due; /* it waits for its turn to be rid of erasable keys */
};

static inline uint64_t evb_part_bytes(const struct evb_part *part)
{
    return part->overflow_count
               ? ((uint64_t)part->line_count + part->overflow_count) * EVB_LINE_BYTES
               : 0;
}
