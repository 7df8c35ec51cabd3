/* Memory for a set's parts. They share one mapping, so that small ones lie on huge pages too. With
 * the caller's allocator each has a block of its own, and only `used` is kept. */
#pragma once

#include "core/heap.h"
#include "core/quotient/line.h"

struct evb_arena {
    const evb_options *heap;
    struct evb_part *parts;
    uint8_t *base;
    uint64_t size, used;
    unsigned count;
    uint8_t order[EVB_PARTS]; /* the parts that have memory, by address */
};

/* Gives a part `bytes` of memory, of any contents, in place of what it has. The other parts may
 * move. After a failure it keeps what it had. Taking no bytes cannot fail. */
int evb_arena_place(struct evb_arena *arena, unsigned index, uint64_t bytes);
