/* When tiers come and go, and how the target rate is shared among them. */
#pragma once

#include "variants/tiers/stack.h"

/* What all the tiers that no merge has sealed may use together. Shards that each stay within it
 * can be merged within the target. */
double evb_allowance(const struct evb_stack *stack);

/* The budget of a new tier in a filter that has only sealed ones, of this rate in all. */
double evb_budget_beside(const struct evb_config *config, double sealed);

/* The tier that takes new keys now, or NULL if the next one needs a new tier. */
struct evb_tier *evb_current_tier(const struct evb_stack *stack, int64_t now);

/* How many new keys can be added now, with no call to evb_make_room(). */
uint64_t evb_room_now(const struct evb_stack *stack, int64_t now);

/* How many new keys a tier with this tally may take. */
uint64_t evb_measured_room(const struct evb_stack *stack, const struct evb_tier *tier,
                           const struct evb_tally *tally);

/* Gives the stack an open tier with room for a key: by measuring the one it has, or by adding one.
 * Fails with EVB_EFULL if the rate allows neither. */
int evb_make_room(struct evb_stack *stack, int64_t now);

/* Whether a tier may be erased: it has expired by trusted time too (see expiry.h), or it took no
 * key and its slice is not the present one. */
bool evb_tier_erasable(const struct evb_stack *stack, const struct evb_tier *tier, int64_t now);

/* Drops a tier, and returns 1. */
int evb_drop_tier(struct evb_stack *stack, struct evb_tier *tier);

/* Such a filter lives on by removals, so it is often full for good. */
static inline bool evb_is_fixed_counting(const struct evb_stack *stack)
{
    return stack->base.variant->removes && !stack->base.variant->grows &&
           stack->base.config.target != 0;
}
