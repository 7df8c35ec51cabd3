/* Bringing cells into memory. A chunk is read, verified and given its part of the journal when a
 * key first needs it, so one key costs little in a filter of any size, and the answers are the
 * same as if all had been loaded. Once that has cost half as much as loading everything would,
 * everything is loaded, and the keys' path never comes here again. */
#pragma once

#include "variants/tiers/stack.h"

enum evb_chunk_state { EVB_COLD, EVB_WANTED, EVB_READY };

/* How much of a stored tier is in memory. A tier that this handle made has none. */
struct evb_backing {
    uint64_t cold, wanted; /* chunks */
    bool mapped;
    /* The digests in the journal that cold chunks lack, and the part of it that holds them. */
    uint64_t backlog;
    struct evb_mark backlog_start;
    uint64_t backlog_end;
    uint8_t chunks[]; /* enum evb_chunk_state */
};

static inline bool evb_tier_is_cold(const struct evb_tier *tier)
{
    return tier->backing && tier->backing->cold;
}

int evb_load_tier(struct evb_stack *stack, struct evb_tier *tier);

/* Loads and tallies a whole tier. */
int evb_stack_measure(struct evb_stack *stack, struct evb_tier *tier, struct evb_tally *tally);

/* Replays an add or remove record into a window. */
void evb_replay(const struct evb_stack *stack, const struct evb_tier *tier,
                const struct evb_window *window, const struct evb_record *record);

/* Points *words at some chunks of a tier, and leaves no more of it loaded than was: they are read
 * into `buffer` if need be. The handle must not have changed a cold tier. */
int evb_read_chunks(const struct evb_stack *stack, const struct evb_tier *tier, uint64_t first,
                    uint64_t count, uint64_t *buffer, const uint64_t **words);
