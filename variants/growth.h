/* When tiers come and go, and how the target rate is shared among them. */
#ifndef VARIANTS_GROWTH_H
#define VARIANTS_GROWTH_H

#include "variants/stack.h"

/* What all the tiers that no merge has sealed may use together. Shards that each stay within it
 * can be merged within the target. */
double evb_allowance(const struct evb_stack *stack);

/* The first tier of a filter that has only its configuration. */
struct evb_entry evb_first_tier(const struct evb_stack *stack, const evb_options *options,
                                int64_t now);

/* How many new keys can be added now, with no call to evb_make_room(). */
uint64_t evb_room_now(const struct evb_stack *stack, int64_t now);

/* Gives the stack an open tier with room for a key: by measuring the one it has, or by adding one.
 * Fails with EVB_EFULL if the rate allows neither. */
int evb_make_room(struct evb_stack *stack, int64_t now);

int evb_drop_expired(struct evb_stack *stack, int64_t now);

/* Drops the tier if it is closed and removals have emptied it; returns 1 if so. */
int evb_drop_if_empty(struct evb_stack *stack, struct evb_tier *tier);

#endif
