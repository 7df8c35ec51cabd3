/* A filter's contents: a stack of tiers, oldest first. Every variant is one. */
#ifndef VARIANTS_STACK_H
#define VARIANTS_STACK_H

#include "core/kernel.h"
#include "variants/changes.h"
#include "variants/config.h"

enum { EVB_TIERS_MAX = 16384, EVB_ORIGINS_MAX = 1 << 20 };

/* The time for a filter with no TTL, whose tiers expire at 0. */
#define EVB_TIMELESS INT64_C(-1)
#define EVB_TIME_MAX (INT64_C(1) << 60)

struct evb_stack {
    struct evb_tier *tiers;
    size_t count;
    /* The operations of every tier, if their hash_ ones apply and none can expire; else NULL. */
    const struct evb_tier_ops *common_ops;
    struct evb_config config;
    uint32_t next_id;
    uint64_t slack; /* new keys that the open tier was measured to bear, beyond its room */
    /* Counters add up in a merge, so one filter's keys must never come in twice. Each counting
     * filter draws an id at its first add, and a merge keeps them all. */
    uint64_t *origins;
    size_t origin_count;
    struct evb_changes changes;
    /* Called before a whole tier is read, if set. The caller of any other operation has already
     * seen to the lines that its keys need. */
    int (*load)(struct evb_stack *stack, struct evb_tier *tier);
};

static inline bool evb_tier_live(const struct evb_tier *tier, int64_t now)
{
    return tier->ledger.expires > now;
}

/* The tier that new keys go to, or NULL. */
static inline struct evb_tier *evb_stack_open_tier(const struct evb_stack *stack)
{
    if (!stack->count || stack->tiers[stack->count - 1].ledger.flags & EVB_SEALED)
        return NULL;
    return &stack->tiers[stack->count - 1];
}

/* Appends a tier that has no memory yet. Pointers to the others do not survive this. */
int evb_stack_push(struct evb_stack *stack, const struct evb_shape *shape,
                   const struct evb_ledger *ledger);
void evb_stack_erase(struct evb_stack *stack, struct evb_tier *tier);
struct evb_tier *evb_stack_find(const struct evb_stack *stack, uint32_t id);
int evb_stack_add_origins(struct evb_stack *stack, const uint64_t *origins, size_t count);
uint64_t evb_stack_bytes(const struct evb_stack *stack);

/* Tallies a whole tier. */
int evb_stack_measure(struct evb_stack *stack, struct evb_tier *tier, struct evb_tally *tally);

/* Whether a tier with this entry could be part of the stack. */
bool evb_stack_admits(const struct evb_stack *stack, const struct evb_entry *entry);

/* Frees all that the stack holds. It keeps its configuration, and can be filled again. */
void evb_stack_clear(struct evb_stack *stack);

#endif
