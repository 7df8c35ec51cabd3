/* What a set consists of, and the operations on a whole part. set.h has the whole picture. */
#pragma once

#include "core/quotient/arena.h"

struct evb_label {
    int64_t expires; /* milliseconds since 1970; 0 if the label is free */
    uint64_t keys;
};

struct evb_set {
    struct evb_part parts[EVB_PARTS];
    const struct evb_kernel *kernel;
    bool timed;
    const struct evb_slots *overflow_slots;
    /* Web pages choose a crawler's keys, and the seed is public. They can crowd one home line, but
     * without the salt they cannot crowd one place in the overflow. */
    uint64_t salt;
    int64_t erasable;  /* a rebuild leaves out what has expired by this time */
    int64_t now;       /* as last known, for choosing labels to merge */
    uint64_t capacity; /* keys to come, towards which parts grow in long steps; or 0 */
    struct evb_arena arena;
    /* Kept between rebuilds: fresh pages would cost as much as the rebuild does. */
    uint64_t *scratch, scratch_bytes;
    alignas(EVB_LINE_BYTES) uint8_t empty_line[EVB_LINE_BYTES];
    struct evb_label labels[][EVB_LABELS]; /* of each part, if timed */
};

/* The line that an item comes to after so many others: its home line, and then the overflow's. */
EVB_INLINE uint8_t *evb_line_on_way(const struct evb_set *set, const struct evb_part *part,
                                    uint64_t item, uint64_t passed)
{
    if (!passed)
        return part->lines + evb_item_line(item, part->line_count) * EVB_LINE_BYTES;
    uint64_t line =
        evb_scale(evb_draw(item >> 8 ^ set->salt, 0), part->overflow_count) + passed - 1;
    line -= line >= part->overflow_count ? part->overflow_count : 0;
    return part->lines + (part->line_count + line) * EVB_LINE_BYTES;
}

/* Writes a part's items, in no order, and up to EVB_UNPACK_SLACK more. */
void evb_part_unpack(const struct evb_set *set, unsigned index, uint64_t *items);

/* Makes the scratch memory large enough for so many items. */
int evb_set_scratch(struct evb_set *set, uint64_t items);

/* Makes a part of the first `count` items in the scratch memory, which are distinct. It is sized
 * for `expected` keys, and has room for `incoming` more. A failure leaves the part as it was. */
int evb_part_build(struct evb_set *set, unsigned index, uint64_t count, uint64_t expected,
                   uint64_t incoming);

/* Takes a part's keys out, and gives its memory back unless it `keeps_memory`. */
void evb_part_clear(struct evb_set *set, unsigned index, bool keeps_memory);
