/* LMDB reads through a shared map, and every page that is touched stays in the process's resident
 * memory. We copy what we read, so a reader keeps only the few blocks of the map that it touched
 * last, and gives the rest back. Their pages stay in the page cache. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Enough for an extent's block, its leaf's, and the two before them. */
enum { EVB_RESIDENT_BLOCKS = 4 };

/* All zero at first. */
struct evb_resident {
    uint64_t mapping;
    uintptr_t lowest, highest; /* of the addresses touched: all between them is known to be map */
    uintptr_t blocks[EVB_RESIDENT_BLOCKS];
    size_t oldest;
};

/* Notes that `address` is being read, within a read transaction. `mapping` must change whenever the
 * map moves, since giving back memory that is no longer the map would erase it. */
void evb_resident_touch(struct evb_resident *resident, uint64_t mapping, const void *address);
