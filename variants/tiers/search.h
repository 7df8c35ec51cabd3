/* Finding keys in the tiers, and adding them to one. What is inline here is on every key's way.
 *
 * A block is at most EVB_BLOCK keys. Its `picks` list the keys that a step applies to. */
#pragma once

#include "variants/tiers/stack.h"

static inline void evb_pick_all(struct evb_picks *keys, size_t count)
{
    enum { STEP = 32 }; /* whole steps of a constant length become vector code */
    for (size_t i = 0; i < count; i += STEP)
        for (uint16_t j = 0; j != STEP; j++)
            keys->index[i + j] = (uint16_t)i + j;
    keys->count = count;
}

static inline void evb_set_results(const struct evb_picks *keys, uint8_t *results, uint8_t value)
{
    size_t count = keys->count;
    if (count && keys->index[count - 1] == count - 1) /* none is left out */
        memset(results, value, count);
    else
        for (size_t i = 0; i < count; i++)
            results[keys->index[i]] = value;
}

static inline void evb_pick_by_result(const struct evb_picks *keys, const uint8_t *results,
                                      uint8_t value, struct evb_picks *kept)
{
    size_t count = 0;
    for (size_t i = 0, total = keys->count; i < total; i++) {
        uint16_t key = keys->index[i];
        kept->index[count] = key;
        count += results[key] == value;
    }
    kept->count = count;
}

/* Newest first, because most keys are in the largest tiers. */
static inline bool evb_stack_contains(const struct evb_stack *stack, evb_digest digest, int64_t now)
{
    for (size_t i = stack->count; i--;) {
        const struct evb_tier *tier = &stack->tiers[i];
        if (evb_tier_live(tier, now) && tier->ops->count(tier, digest))
            return true;
    }
    return false;
}

/* The oldest tier that claims the key, or else the last tier, which is not tested. The stack must
 * have a tier, and no TTL. */
static inline struct evb_tier *evb_stack_tier_for(const struct evb_stack *stack, evb_digest digest)
{
    struct evb_tier *tier = stack->tiers, *last = tier + stack->count - 1;
    if (tier != last && stack->common_ops)
        return tier + stack->common_ops->oldest_claimant(tier, stack->count, digest);
    while (tier != last && !tier->ops->count(tier, digest))
        tier++;
    return tier;
}

/* Sets found[i] to whether one of the first `tiers` tiers claims key i. `absent`, unless NULL, gets
 * the keys that none claims. */
void evb_stack_search(const struct evb_stack *stack, size_t tiers, const evb_digest *digests,
                      size_t count, int64_t now, uint8_t *found, struct evb_picks *absent);

/* With a TTL, an explicit add goes to the open tier whoever claims the key, and so renews it. */
static inline bool evb_renews(const struct evb_stack *stack, enum evb_operation operation)
{
    return stack->base.config.ttl && operation == EVB_OP_ADD;
}

void evb_stack_consider_bulk(struct evb_stack *stack); /* upkeep.c */

/* evb_changes_reserve(), before keys are added or removed. */
static inline int evb_stack_reserve(struct evb_stack *stack, size_t digests, size_t records)
{
    if (stack->base.changes.size > stack->bulk_bytes)
        evb_stack_consider_bulk(stack);
    return evb_changes_reserve(&stack->base.changes, digests, records);
}

/* Comes before the adding of a block. Returns how many of its keys there is room for. */
int evb_stack_prepare_adds(struct evb_stack *stack, enum evb_operation operation,
                           const evb_digest *digests, size_t count, int64_t now);

/* Adds keys for which there is room to one tier. `fresh` gets the keys that were new to it. */
void evb_stack_add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                      const struct evb_picks *keys, struct evb_picks *fresh);

/* Enters in the changes and in the ledger that a tier has taken keys, `fresh` of them new to it. */
EVB_INLINE void evb_stack_note_adds(struct evb_stack *stack, struct evb_tier *tier,
                                    const evb_digest *digests, const uint16_t *index, size_t count,
                                    size_t fresh)
{
    if (!count)
        return;
    evb_changes_note_digests(&stack->base.changes, EVB_RECORD_ADD, tier->ledger.id,
                             stack->base.config.wide, digests, index, count);
    tier->ledger.keys += count;
    tier->ledger.room -= fresh;
    tier->changed = true;
}
