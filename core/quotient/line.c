#include "core/quotient/line.h"

enum { NARROWEST = 5, WIDEST = 7 };

static struct evb_slots all_slots[WIDEST + 1][2];

static uint64_t least_lines(unsigned width)
{
    return UINT64_C(1) << 8 * (WIDEST - width);
}

[[gnu::constructor]] static void lay_out_slots(void)
{
    for (unsigned width = NARROWEST; width <= WIDEST; width++) {
        for (unsigned timed = 0; timed <= 1; timed++) {
            struct evb_slots *slots = &all_slots[width][timed];
            unsigned size = width + timed, count = EVB_HINTS_BYTE / size;
            *slots = (struct evb_slots){.width = width, .size = size, .count = count};
            memset(slots->slot, EVB_NO_SLOT - 1, sizeof slots->slot);
            for (unsigned byte = 0; byte < size * count; byte++) {
                slots->source[byte] = byte % size + !timed;
                slots->slot[byte] = byte / size;
                slots->firsts |= (uint64_t)(byte % size == 0) << byte;
            }
            slots->lasts = slots->firsts << (size - 1);
            slots->labels = timed ? slots->firsts : 0;
        }
    }
}

const struct evb_slots *evb_slots_for(uint64_t lines, bool timed)
{
    unsigned width = WIDEST;
    while (width > NARROWEST && lines >= least_lines(width - 1))
        width--;
    return &all_slots[width][timed];
}

uint64_t evb_lines_for(uint64_t slots, bool timed)
{
    uint64_t fewest = UINT64_MAX;
    for (unsigned width = NARROWEST; width <= WIDEST; width++) {
        uint64_t lines = howmany(slots, all_slots[width][timed].count);
        fewest = MIN(fewest, MAX(lines, least_lines(width)));
    }
    return fewest;
}

/* All slots are unpacked, used or not: a branch on the count would often be mispredicted. The
 * digests of a line lie within 256^width of `least`, so their low bytes tell the rest. */
EVB_INLINE uint64_t *unpack_line(const uint8_t *line, uint64_t least, unsigned width, bool timed,
                                 uint64_t *items)
{
    unsigned size = width + timed, slots = EVB_HINTS_BYTE / size;
    uint64_t mask = UINT64_MAX >> 8 * (WIDEST - width);
#pragma GCC unroll 12
    for (unsigned slot = 0; slot < slots; slot++) {
        uint64_t bytes;
        memcpy(&bytes, line + slot * size, sizeof bytes);
        items[slot] = least + (((timed ? bytes : evb_item(bytes, 1)) - least) & mask);
    }
    return items + line[EVB_COUNT_BYTE];
}

/* Line i starts at ceil(i * 2^56 / total), which is kept up without dividing for each line. */
EVB_INLINE uint64_t *unpack(const uint8_t *lines, uint64_t first, uint64_t count, uint64_t total,
                            unsigned width, bool timed, uint64_t *items)
{
    const uint64_t span = UINT64_C(1) << 56, step = span / total, excess = span % total;
    evb_u128 start = (evb_u128)first * span + total - 1;
    uint64_t least = (uint64_t)(start / total), carried = (uint64_t)(start % total);
    for (uint64_t i = 0; i < count; i++) {
        items = unpack_line(lines + i * EVB_LINE_BYTES, least << 8, width, timed, items);
        bool carries = (carried += excess) >= total;
        carried -= carries ? total : 0;
        least += step + carries;
    }
    return items;
}

uint64_t *evb_lines_unpack(const uint8_t *lines, uint64_t first, uint64_t count, uint64_t total,
                           bool timed, uint64_t *items)
{
    /* Each call has constant sizes, so that its loop is unrolled. */
#define UNPACK(width)                                                                              \
    (timed ? unpack(lines, first, count, total, width, true, items)                                \
           : unpack(lines, first, count, total, width, false, items))
    unsigned width = evb_slots_for(total, timed)->width;
    return width == 5 ? UNPACK(5) : width == 6 ? UNPACK(6) : UNPACK(7);
}
