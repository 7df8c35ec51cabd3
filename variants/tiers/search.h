/* Which tiers a key is looked for in, added to and removed from.
 *
 * A key is added to the oldest tier that claims it, or else to the open one, and removed from the
 * oldest that claims it. Closed tiers never gain cells, so the oldest claimant does hold the key.
 * Tiers out of a merge lack that order; a key that two of them claim is never removed.
 *
 * Functions for a block take at most EVB_BLOCK keys. */
#pragma once

#include "variants/tiers/stack.h"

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

/* The oldest tier that claims the key; or else the last, untested. There is one, and no TTL. */
static inline struct evb_tier *evb_stack_tier_for(const struct evb_stack *stack, evb_digest digest)
{
    struct evb_tier *tier = stack->tiers, *last = tier + stack->count - 1;
    if (tier != last && stack->common_ops)
        return tier + stack->common_ops->oldest_claimant(tier, stack->count, digest);
    while (tier != last && !tier->ops->count(tier, digest))
        tier++;
    return tier;
}

/* Sets found[i] to whether one of the first `tiers` tiers claims the key; `absent`, unless NULL,
 * gets the others. */
void evb_stack_search(const struct evb_stack *stack, size_t tiers, const evb_digest *digests,
                      size_t count, int64_t now, uint8_t *found, struct evb_picks *absent);

/* With a TTL, an explicit add goes to the open tier whoever claims the key, and so renews it. */
static inline bool evb_renews(const struct evb_stack *stack, enum evb_operation operation)
{
    return stack->base.config.ttl && operation == EVB_OP_ADD;
}

/* Comes before the adding of a block. Returns how many of its keys there is room for. */
int evb_stack_prepare_adds(struct evb_stack *stack, enum evb_operation operation,
                           const evb_digest *digests, size_t count, int64_t now);

/* Adds keys to one tier, after that. `fresh` gets those that were new to it. */
void evb_stack_add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                      const struct evb_picks *keys, struct evb_picks *fresh);

/* Enters in the changes and in the ledger that a tier has taken keys, `fresh` of them new to it. */
EVB_INLINE void evb_stack_book(struct evb_stack *stack, struct evb_tier *tier,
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
