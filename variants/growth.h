/* When tiers come and go, and how the target rate is shared among them. */
#ifndef VARIANTS_GROWTH_H
#define VARIANTS_GROWTH_H

#include "variants/stack.h"

/* What all the tiers that no merge has sealed may use together. Shards that each stay within it
 * can be merged within the target. */
double evb_allowance(const struct evb_stack *stack);

/* The budget of a new tier in a filter that has only sealed ones, of this rate in all. */
double evb_budget_beside(const struct evb_config *config, double sealed);

/* The first tier of a filter that has only its configuration. */
struct evb_entry evb_first_tier(const struct evb_stack *stack, const evb_options *options,
                                int64_t now);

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
bool evb_tier_spent(const struct evb_stack *stack, const struct evb_tier *tier, int64_t now);

/* Drops those tiers. */
int evb_drop_expired(struct evb_stack *stack, int64_t now);

/* Whether a removal from the tier gives its room back at once, and so must be booked alone.
 * Otherwise that room is found by a measuring, which one key at a time could not pay for. */
bool evb_refunds(const struct evb_stack *stack, const struct evb_tier *tier);

/* Loads what evb_after_removals() may need for so many, so that a tier that cannot be read is an
 * error before any key is removed. */
int evb_before_removals(struct evb_stack *stack, struct evb_tier *tier, size_t count);

/* Books removals from a tier. Drops it if it is closed and now empty, and then returns 1. */
int evb_after_removals(struct evb_stack *stack, struct evb_tier *tier, size_t count);

#endif
