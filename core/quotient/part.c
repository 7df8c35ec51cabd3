/* Building a part from its items. */
#include "core/quotient/part.h"

#include "core/error.h"
#include "core/pages.h"

/* Each size of a part is this much more than the last. A key is moved 3.5 times on average, and
 * takes 69 bits; at 1.5 it would be moved 2.5 times, and take 74. */
constexpr double GROWTH = 4.0 / 3;
/* A rebuilt part has this many slots a key at least, or it could be due again at once. */
constexpr double HEADROOM = 1.03;
/* When a part holds 1.03 times its slots, this share of that number has overflowed, if the digests
 * are random. The overflow is sized for that share, and the part is rebuilt when the overflow is
 * full. Parts that fill further take no less space, and parts that fill less take more. */
constexpr double USUAL_OVERFLOW = 0.14;
/* Fuller than this, a digest passes too many lines of the overflow before it finds room. */
constexpr double OVERFLOW_LOAD = 0.88;
/* Where keys crowd a few lines, only the overflow grows. It does so by this much, which keeps both
 * the time and the space within twice what random keys take. */
constexpr double CROWDED_GROWTH = 1.75;

/* Scratch memory holds the items, those of them that overflow, and then the lines that are being
 * built with a count for each. */
static int reserve_scratch(struct evb_set *set, uint64_t bytes)
{
    if (bytes <= set->scratch_bytes)
        return 0;
    const evb_options *heap = set->arena.heap;
    bytes = heap ? bytes + bytes / 4 : evb_pages_size(bytes + bytes / 2);
    uint64_t *scratch = heap ? evb_heap_resize(heap, set->scratch, bytes)
                             : evb_pages_resize(set->scratch, set->scratch_bytes, bytes);
    if (!scratch)
        return evb_no_memory();
    set->scratch = scratch;
    set->scratch_bytes = bytes;
    return 0;
}

int evb_set_scratch(struct evb_set *set, uint64_t items)
{
    return reserve_scratch(set, (items + EVB_UNPACK_SLACK) * sizeof(uint64_t));
}

static uint8_t *overflow_of(const struct evb_part *part)
{
    return part->lines + (uint64_t)part->line_count * EVB_LINE_BYTES;
}

/* An overflow line keeps all seven bytes, as the only home line of a part would. */
void evb_part_unpack(const struct evb_set *set, unsigned index, uint64_t *items)
{
    const struct evb_part *part = &set->parts[index];
    items = evb_lines_unpack(part->lines, 0, part->line_count, part->line_count, set->timed, items);
    evb_lines_unpack(overflow_of(part), 0, part->overflow_count, 1, set->timed, items);
}

static uint64_t room_in_overflow(const struct evb_set *set, const struct evb_part *part)
{
    return (uint64_t)(OVERFLOW_LOAD * set->overflow_slots->count * part->overflow_count);
}

void evb_part_clear(struct evb_set *set, unsigned index, bool keeps_memory)
{
    struct evb_part *part = &set->parts[index];
    if (!keeps_memory) {
        evb_arena_place(&set->arena, index, 0);
        *part =
            (struct evb_part){set->empty_line, set->overflow_slots, .line_count = 1, .label = 1};
    }
    memset(part->lines, 0, evb_part_bytes(part));
    part->keys = 0;
    part->room = room_in_overflow(set, part);
    if (set->timed)
        memset(set->labels[index], 0, sizeof set->labels[index]);
}

/* Each part climbs a ladder of sizes of its own, a 256th of a step above the last part's. So they
 * grow in turn and not all at once, and the space per key stays level. */
static uint64_t lines_for(const struct evb_set *set, unsigned index, uint64_t keys)
{
    double slots = 1 + (GROWTH - 1) * index / EVB_PARTS;
    while (slots < (double)keys * HEADROOM)
        slots *= GROWTH;
    return evb_lines_for((uint64_t)slots, set->timed);
}

/* Memory for so many lines, and an empty overflow. */
static int allocate(struct evb_set *set, unsigned index, uint64_t lines, uint64_t overflowed,
                    uint64_t incoming)
{
    const struct evb_slots *slots = evb_slots_for(lines, set->timed);
    double usual = USUAL_OVERFLOW * (double)(lines * slots->count);
    double wanted = (double)overflowed * ((double)overflowed > 2 * usual ? CROWDED_GROWTH : 1.1);
    double per_line = OVERFLOW_LOAD * set->overflow_slots->count;
    uint64_t overflow_lines =
        (uint64_t)((MAX(usual, wanted) + (double)incoming + 1) / per_line) + 1;
    if (MAX(lines, overflow_lines) > UINT32_MAX)
        return evb_fail(EVB_ETOOBIG, "a part of the filter would be too large");
    TRY(evb_arena_place(&set->arena, index, (lines + overflow_lines) * EVB_LINE_BYTES));
    struct evb_part *part = &set->parts[index];
    part->slots = slots;
    part->line_count = (uint32_t)lines;
    part->overflow_count = (uint32_t)overflow_lines;
    part->room = room_in_overflow(set, part);
    memset(overflow_of(part), 0, overflow_lines * EVB_LINE_BYTES);
    return 0;
}

static void fill_overflow(struct evb_set *set, struct evb_part *part, const uint64_t *items,
                          uint64_t count)
{
    enum { AHEAD = 16 }; /* a crowded part's overflow is larger than the cache */
    for (uint64_t i = 0; i < count; i++) {
        uint64_t item = items[i], passed = 1;
        __builtin_prefetch(evb_line_on_way(set, part, items[MIN(i + AHEAD, count - 1)], 1));
        evb_line_on_way(set, part, item, 0)[EVB_HINTS_BYTE] |= evb_item_hint(item);
        while (!evb_line_place(evb_line_on_way(set, part, item, passed), set->overflow_slots, item,
                               set->timed))
            passed++;
    }
    part->room -= count;
}

/* A part's home lines, in scratch memory until it is known how large an overflow they need. */
struct draft {
    uint8_t *lines;
    uint32_t *wanted; /* slots, by each line's items */
    uint64_t *overflowed, line_count, overflowed_count;
    uint64_t slots, slot_size, mask,
        shift; /* copied, so that stores to the lines cannot alias them */
};

EVB_INLINE void place_in_draft(struct draft *draft, uint64_t item)
{
    uint64_t line = evb_item_line(item, draft->line_count), slot = draft->wanted[line]++;
    uint64_t bytes = (item & draft->mask) >> draft->shift;
    if (slot < draft->slots)
        memcpy(draft->lines + line * EVB_LINE_BYTES + slot * draft->slot_size, &bytes,
               sizeof bytes);
    else
        draft->overflowed[draft->overflowed_count++] = item;
}

/* Items come line by line, so each would wait for its neighbour's count. Taking them from four
 * stretches in turn lets the processor work on four at once. */
static struct draft make_draft(struct evb_set *set, uint64_t count, uint64_t lines)
{
    const struct evb_slots *slots = evb_slots_for(lines, set->timed);
    uint64_t *items = set->scratch, stretch = count / 4;
    uint8_t *start = (uint8_t *)(items + roundup(2 * count, EVB_LINE_BYTES));
    struct draft draft = {start,
                          (uint32_t *)(start + lines * EVB_LINE_BYTES),
                          items + count,
                          lines,
                          0,
                          slots->count,
                          slots->size,
                          UINT64_MAX >> 8 * (7 - slots->width),
                          set->timed ? 0 : 8};
    memset(start, 0, lines * (EVB_LINE_BYTES + sizeof *draft.wanted));
    for (uint64_t i = 0; i < stretch; i++) {
#pragma GCC unroll 4
        for (uint64_t j = 0; j < 4; j++)
            place_in_draft(&draft, items[j * stretch + i]);
    }
    for (uint64_t i = 4 * stretch; i < count; i++)
        place_in_draft(&draft, items[i]);
    for (uint64_t line = 0; line < lines; line++)
        start[line * EVB_LINE_BYTES + EVB_COUNT_BYTE] =
            (uint8_t)MIN(draft.wanted[line], draft.slots);
    return draft;
}

int evb_part_build(struct evb_set *set, unsigned index, uint64_t count, uint64_t expected,
                   uint64_t incoming)
{
    uint64_t lines = lines_for(set, index, expected);
    TRY(reserve_scratch(set, (2 * count + EVB_LINE_BYTES) * sizeof(uint64_t) +
                                 lines * (EVB_LINE_BYTES + sizeof(uint32_t))));
    struct draft draft = make_draft(set, count, lines);
    /* Digests that were chosen to crowd a few lines would leave the other lines empty. */
    if (lines > 1 && draft.overflowed_count > count / 2)
        draft = make_draft(set, count, lines_for(set, index, count - draft.overflowed_count));
    TRY(allocate(set, index, draft.line_count, draft.overflowed_count, incoming));
    memcpy(set->parts[index].lines, draft.lines, draft.line_count * EVB_LINE_BYTES);
    fill_overflow(set, &set->parts[index], draft.overflowed, draft.overflowed_count);
    set->parts[index].keys = count;
    return 0;
}
