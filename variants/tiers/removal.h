/* Removing keys from counters; search.h has the rule. */
#pragma once

#include "variants/tiers/stack.h"

int evb_stack_remove(struct evb_stack *stack, const evb_digest *digests, size_t count,
                     uint8_t *results);
int evb_stack_remove_one(struct evb_stack *stack, evb_digest digest);
