/* A Bloom filter's fixed properties, and how options become them. */
#pragma once

#include "variants/tiers/stack.h"

enum { EVB_DEFAULT_SHARDS = 8, EVB_DEFAULT_CAPACITY = 1000000 };

int evb_stack_configure(struct evb_stack *stack, const evb_options *options);
bool evb_stack_config_valid(const struct evb_stack *stack);

/* The part of the target that tiers may use. The rest is kept for digests that collide. */
double evb_usable_rate(const struct evb_config *config);

/* By how much the collisions among so many keys overdraw that, or 0. */
double evb_collision_excess(const struct evb_config *config, double keys);
