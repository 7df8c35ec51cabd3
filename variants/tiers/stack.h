/* The contents of a Bloom filter: a stack of tiers, oldest first. */
#pragma once

#include "core/heap.h"
#include "variants/merge.h"

enum { EVB_TIERS_MAX = 16384, EVB_ORIGINS_MAX = 1 << 20 };

/* A tier in the image's table and in the journal. Stored as it stands here. */
struct evb_entry {
    struct evb_shape shape;
    struct evb_ledger ledger;
};

struct evb_stack {
    struct evb_contents base;
    struct evb_tier *tiers;
    size_t count;
    /* Set in the usual case, which has faster routes: all tiers have the line layout, and so these
     * operations, and the filter has no TTL, no seed and 64-bit digests. */
    const struct evb_tier_ops *common_ops;
    uint32_t next_id;
    uint64_t slack; /* new keys that the open tier was measured to bear, beyond its room */
    /* Counters add up in a merge, so one filter's keys must never come in twice. Each counting
     * filter draws an id at its first add, and a merge keeps them all. */
    uint64_t *origins;
    size_t origin_count;
    struct evb_entry *table; /* the image's, or NULL */
    uint64_t loading_cost;   /* of loading piecemeal so far; see chunks.c */
    uint64_t bulk_bytes;     /* see evb_stack_reserve() */
    bool has_committed;      /* see evb_survey_prepare() */
};

static inline struct evb_stack *evb_stack_of(const struct evb_contents *contents)
{
    return (struct evb_stack *)contents;
}

/* The plan of a merge is a stack that belongs to no handle. */
static inline const evb_options *evb_stack_heap(const struct evb_stack *stack)
{
    return stack->base.stored ? stack->base.stored->heap : NULL;
}

static inline unsigned evb_cell_bits(const struct evb_stack *stack)
{
    return stack->base.variant->counts ? 4 : 1;
}

static inline bool evb_tier_live(const struct evb_tier *tier, int64_t now)
{
    return tier->ledger.expires > now;
}

/* A filter that has just been created: its one tier is neither in memory nor in a store. */
static inline bool evb_stack_is_blank(const struct evb_stack *stack)
{
    return stack->count && !stack->tiers->words && !stack->tiers->backing;
}

/* The tier that new keys go to, or NULL. */
static inline struct evb_tier *evb_stack_open_tier(const struct evb_stack *stack)
{
    if (!stack->count || stack->tiers[stack->count - 1].ledger.flags & EVB_SEALED)
        return NULL;
    return &stack->tiers[stack->count - 1];
}

void evb_stack_consider_bulk(struct evb_stack *stack);

/* evb_changes_reserve(), before keys are added or removed. */
static inline int evb_stack_reserve(struct evb_stack *stack, size_t digests, size_t records)
{
    if (stack->base.changes.size > stack->bulk_bytes)
        evb_stack_consider_bulk(stack);
    return evb_changes_reserve(&stack->base.changes, digests, records);
}

/* Appends a tier that has no memory yet. Pointers to the others do not survive this. */
int evb_stack_push(struct evb_stack *stack, const struct evb_shape *shape,
                   const struct evb_ledger *ledger);
void evb_stack_erase(struct evb_stack *stack, struct evb_tier *tier);
struct evb_tier *evb_stack_find(const struct evb_stack *stack, uint32_t id);
/* Gives a tier zeroed cells. */
int evb_tier_allocate(const struct evb_stack *stack, struct evb_tier *tier);
/* Notes a new tier, or a new ledger, among the changes. */
void evb_stack_note(struct evb_stack *stack, struct evb_tier *tier);
int evb_stack_add_origins(struct evb_stack *stack, const uint64_t *origins, size_t count);
uint64_t evb_stack_bytes(const struct evb_stack *stack);
void evb_tiers_clear(struct evb_contents *contents);
