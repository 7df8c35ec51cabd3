/* Parts outgrow their places in about the order that they got them, so the holes that they leave
 * join up, and the first hole that fits wastes little. */
#include "core/quotient/arena.h"

#include "core/error.h"
#include "core/pages.h"

/* The mapping grows by an eighth, and no more than a twelfth of it is left in holes: with the part
 * that is being rebuilt, that keeps the memory touched within 1.15 times what the parts need. */
enum { STEP = 8, HOLES = 12 };

static struct evb_part *nth(struct evb_arena *arena, unsigned place)
{
    return &arena->parts[arena->order[place]];
}

static uint64_t start_of(struct evb_arena *arena, unsigned place)
{
    return (uint64_t)(nth(arena, place)->lines - arena->base);
}

static uint64_t end_before(struct evb_arena *arena, unsigned place)
{
    return place ? start_of(arena, place - 1) + evb_part_bytes(nth(arena, place - 1)) : 0;
}

static int resize(struct evb_arena *arena, uint64_t size)
{
    size = evb_pages_size(size);
    uint8_t *base = evb_pages_resize(arena->base, arena->size, size);
    if (!base)
        return evb_no_memory();
    for (unsigned place = 0; place < arena->count; place++)
        nth(arena, place)->lines = base + start_of(arena, place);
    arena->base = base;
    arena->size = size;
    return 0;
}

static void close_holes(struct evb_arena *arena)
{
    for (unsigned place = 0; place < arena->count; place++) {
        struct evb_part *part = nth(arena, place);
        part->lines =
            memmove(arena->base + end_before(arena, place), part->lines, evb_part_bytes(part));
    }
}

static void vacate(struct evb_arena *arena, unsigned index)
{
    uint8_t *order = arena->order, *found = memchr(order, (int)index, arena->count);
    if (!found)
        return;
    memmove(found, found + 1, (size_t)(order + --arena->count - found));
    arena->used -= evb_part_bytes(&arena->parts[index]);
}

/* The first place before which there is a hole of that size, or else the end. */
static unsigned find_hole(struct evb_arena *arena, uint64_t bytes)
{
    unsigned place = 0;
    for (uint64_t end = 0; place < arena->count && start_of(arena, place) - end < bytes;)
        end = end_before(arena, ++place);
    return place;
}

/* The caller's allocator could grow one shared block only by copying it, a pause of a quarter of a
 * second at 100 million keys. */
static int place_alone(struct evb_arena *arena, struct evb_part *part, uint64_t bytes)
{
    uint8_t *lines = bytes ? evb_heap_allocate(arena->heap, bytes, false) : NULL;
    if (bytes && !lines)
        return evb_no_memory();
    if (evb_part_bytes(part))
        evb_heap_free(arena->heap, part->lines);
    arena->used += bytes - evb_part_bytes(part);
    part->lines = lines;
    return 0;
}

int evb_arena_place(struct evb_arena *arena, unsigned index, uint64_t bytes)
{
    if (arena->heap)
        return place_alone(arena, &arena->parts[index], bytes);
    /* The one step that can fail comes first, and allows for the worst of what follows. */
    uint64_t needed = arena->used - evb_part_bytes(&arena->parts[index]) + bytes;
    uint64_t most = needed + needed / HOLES;
    uint64_t ample = most + (most < EVB_HUGE_PAGE ? most : most / STEP);
    if (most > arena->size) {
        TRY(evb_machine_holds(needed));
        TRY(resize(arena, ample));
    }
    vacate(arena, index);
    unsigned place = find_hole(arena, bytes);
    bool shrinks = bytes && arena->size > MAX(2 * ample, 2 * EVB_HUGE_PAGE);
    if (shrinks || (bytes && end_before(arena, place) + bytes > most && place == arena->count)) {
        close_holes(arena);
        place = arena->count;
    }
    if (shrinks)
        resize(arena, ample); /* if this fails, the memory is only kept for longer */
    if (!bytes)
        return 0;
    uint8_t *order = arena->order;
    arena->parts[index].lines = arena->base + end_before(arena, place);
    memmove(order + place + 1, order + place, arena->count++ - place);
    order[place] = (uint8_t)index;
    arena->used += bytes;
    return 0;
}
