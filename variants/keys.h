/* Which tiers a key is looked for in, added to and removed from.
 *
 * A key is added to the oldest tier that claims it, or else to the open one, and removed from the
 * oldest that claims it. Closed tiers never gain cells, so the oldest claimant does hold the key.
 * Tiers out of a merge lack that order; a key that two of them claim is never removed.
 *
 * Functions for a block take at most EVB_BLOCK keys. */
#ifndef VARIANTS_KEYS_H
#define VARIANTS_KEYS_H

#include "variants/stack.h"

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

/* Adds keys to one tier, which has room for them, as has the list of changes. */
void evb_stack_add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                      const struct evb_picks *keys, struct evb_picks *fresh);

int evb_stack_remove(struct evb_stack *stack, const evb_digest *digests, size_t count,
                     uint8_t *results);

/* Does any operation on a block. It may stop early, and returns how many keys it did: at least
 * one, or else a failure. */
int evb_stack_apply(struct evb_stack *stack, enum evb_operation operation,
                    const evb_digest *digests, size_t count, uint8_t *results, int64_t now);

/* The same for keys not hashed yet, where hashing can overlap with the work on the first tier
 * that they meet. Returns 0, having done nothing, where it cannot. All tiers must be loaded. */
int evb_stack_apply_unhashed(struct evb_stack *stack, enum evb_operation operation,
                             const struct evb_unhashed *keys, uint8_t *results);

/* Adds one key, for less than a block of one costs, and returns whether it was new. */
int evb_stack_add_one(struct evb_stack *stack, enum evb_operation operation, evb_digest digest,
                      int64_t now);

int evb_stack_remove_one(struct evb_stack *stack, evb_digest digest);

/* Keys found new, and not added yet. */
struct evb_staging {
    size_t count;
    evb_digest digests[EVB_STAGE_MAX];
    uint16_t slots[4 * EVB_STAGE_MAX]; /* a hash table of 1 + their indexes */
};

/* As evb_stage() and evb_add_staged(). */
int evb_stack_stage(struct evb_stack *stack, struct evb_staging *staging, const evb_digest *digests,
                    size_t count, uint8_t *results, int64_t now);
int evb_stack_add_staged(struct evb_stack *stack, const struct evb_staging *staging, size_t count);

#endif
