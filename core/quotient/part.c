/* Building a part from its items. */
#include "core/error.h"
#include "core/pages.h"
#include "core/quotient/set.h"

#include <string.h>
#include <sys/param.h>

/* When a part holds 1.03 times its slots, random digests have spilled this share of that number.
 * The spill is sized for it, and the part is rebuilt when the spill is full. Parts that fill
 * further take no less space, and parts that fill less take more. */
#define USUAL_SPILL 0.14
/* Fuller than this, a digest passes too many lines of the spill before it finds room. */
#define SPILL_LOAD 0.88
/* Where keys crowd a few lines, only the spill grows. It does so by this much, which keeps both
 * the time and the space within twice what random keys take. */
#define CROWDED_GROWTH 1.75

/* Scratch memory holds the items, then a byte for each item and one for each line. */
int evb_set_scratch(struct evb_set *set, uint64_t keys)
{
    uint64_t bytes = (keys + EVB_UNPACK_SLACK) * (sizeof(uint64_t) + 2);
    if (bytes <= set->scratch_bytes)
        return 0;
    bytes = evb_pages_size(bytes + bytes / 2);
    uint64_t *scratch = evb_pages_resize(set->scratch, set->scratch_bytes, bytes);
    if (!scratch)
        return evb_no_memory();
    set->scratch = scratch;
    set->scratch_bytes = bytes;
    return 0;
}

int64_t evb_part_items(const struct evb_set *set, unsigned index, struct evb_set *worker,
                       uint64_t **items)
{
    const struct evb_part *part = &set->parts[index];
    TRY(evb_set_scratch(worker, part->keys));
    *items = worker->scratch;
    uint64_t *end =
        evb_lines_unpack(part->lines, 0, part->line_count, part->line_count, set->timed, *items);
    return evb_spill_unpack(evb_part_spill(part), part->spill_count, set->timed, end) - *items;
}

void evb_part_clear(struct evb_set *set, unsigned index)
{
    evb_arena_place(set, index, 0); /* taking no memory cannot fail */
    set->parts[index] = (struct evb_part){
        .lines = set->empty_line, .slots = set->spill_slots, .line_count = 1, .label = 1};
    if (set->timed)
        memset(set->labels[index], 0, sizeof set->labels[index]);
}

int evb_part_allocate(struct evb_set *set, unsigned index, uint64_t lines, uint64_t spilled,
                      uint64_t incoming)
{
    const struct evb_slots *slots = evb_slots_for(lines, set->timed);
    double usual = USUAL_SPILL * (double)(lines * slots->count);
    double wanted = (double)spilled * ((double)spilled > 2 * usual ? CROWDED_GROWTH : 1.1);
    double per_line = SPILL_LOAD * set->spill_slots->count;
    uint64_t spill_lines = (uint64_t)((MAX(usual, wanted) + (double)incoming + 1) / per_line) + 1;
    if (MAX(lines, spill_lines) > UINT32_MAX)
        return evb_fail(EVB_ETOOBIG, "a part of the filter would be too large");
    TRY(evb_arena_place(set, index, (lines + spill_lines) * EVB_LINE_BYTES));
    struct evb_part *part = &set->parts[index];
    part->slots = slots;
    part->line_count = (uint32_t)lines;
    part->spill_count = (uint32_t)spill_lines;
    part->room = (uint64_t)(per_line * (double)spill_lines);
    memset(evb_part_spill(part), 0, spill_lines * EVB_LINE_BYTES);
    return 0;
}

/* Writes eight bytes, the last of them zeros that fall on unused slots or on the hints. */
EVB_INLINE void store(uint8_t *slot, uint64_t item, unsigned width, bool timed)
{
    uint64_t bytes = (item & UINT64_MAX >> 8 * (7 - width)) >> (timed ? 0 : 8);
    memcpy(slot, &bytes, sizeof bytes);
}

void evb_part_fill_spill(struct evb_set *set, unsigned index, const uint64_t *items, uint64_t count)
{
    enum { AHEAD = 16 }; /* a crowded part's spill is larger than the cache */
    struct evb_part *part = &set->parts[index];
    const struct evb_slots *slots = set->spill_slots;
    uint8_t *spill = evb_part_spill(part), *end = part->lines + evb_part_bytes(part);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t item = items[i], later = items[MIN(i + AHEAD, count - 1)];
        __builtin_prefetch(spill + evb_spill_line(set, part, later) * EVB_LINE_BYTES);
        uint8_t *line = part->lines + evb_item_line(item, part->line_count) * EVB_LINE_BYTES;
        line[EVB_HINTS_BYTE] |= evb_item_hint(item);
        line = spill + evb_spill_line(set, part, item) * EVB_LINE_BYTES;
        while (line[EVB_COUNT_BYTE] == slots->count) {
            line[EVB_HINTS_BYTE] |= evb_item_hint(item);
            line = line + EVB_LINE_BYTES == end ? spill : line + EVB_LINE_BYTES;
        }
        store(line + line[EVB_COUNT_BYTE]++ * slots->size, item, slots->width, set->timed);
    }
    part->room -= count;
}

/* Finds each item's slot in its line, and returns how many find none. Doing so ahead of storing
 * them is faster than one loop, in which each store's address would wait for the load of a count.
 */
static uint64_t assign_slots(const uint64_t *items, uint64_t count, uint64_t lines, unsigned most,
                             uint8_t *restrict assigned, uint8_t *restrict counts)
{
    uint64_t spilled = 0;
    memset(counts, 0, lines);
    for (uint64_t i = 0; i < count; i++) {
        uint8_t *used = &counts[evb_item_line(items[i], lines)];
        assigned[i] = *used;
        spilled += *used == most;
        *used += *used != most;
    }
    return spilled;
}

/* Leaves the items that have no slot at the start of `items`. */
static void fill_lines(const struct evb_part *part, bool timed, uint64_t *items, uint64_t count,
                       const uint8_t *assigned, const uint8_t *counts)
{
    uint8_t *lines = memset(part->lines, 0, (uint64_t)part->line_count * EVB_LINE_BYTES);
    uint64_t line_count = part->line_count, spilled = 0;
    unsigned most = part->slots->count, size = part->slots->size, width = part->slots->width;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t item = items[i];
        if (assigned[i] == most)
            items[spilled++] = item;
        else
            store(lines + evb_item_line(item, line_count) * EVB_LINE_BYTES + assigned[i] * size,
                  item, width, timed);
    }
    for (uint64_t line = 0; line < line_count; line++)
        lines[line * EVB_LINE_BYTES + EVB_COUNT_BYTE] = counts[line];
}

int evb_part_build(struct evb_set *set, unsigned index, uint64_t count, uint64_t lines,
                   uint64_t incoming)
{
    TRY(evb_set_scratch(set, MAX(count, lines)));
    uint64_t *items = set->scratch;
    uint8_t *assigned = (uint8_t *)(items + count), *counts = assigned + count;
    unsigned most = evb_slots_for(lines, set->timed)->count;
    uint64_t spilled = assign_slots(items, count, lines, most, assigned, counts);
    /* Digests that were chosen to crowd a few lines would leave the other lines empty. */
    if (spilled > count / 2) {
        lines = evb_part_lines_for(set, index, count - spilled);
        most = evb_slots_for(lines, set->timed)->count;
        spilled = assign_slots(items, count, lines, most, assigned, counts);
    }
    TRY(evb_part_allocate(set, index, lines, spilled, incoming));
    fill_lines(&set->parts[index], set->timed, items, count, assigned, counts);
    evb_part_fill_spill(set, index, items, spilled);
    set->parts[index].keys = count;
    return 0;
}
