#include "variants/stack.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

int evb_stack_push(struct evb_stack *stack, const struct evb_shape *shape,
                   const struct evb_ledger *ledger)
{
    if (stack->count == EVB_TIERS_MAX)
        return evb_fail(EVB_EFULL, "a filter can have at most %d tiers", EVB_TIERS_MAX);
    struct evb_tier *tiers = realloc(stack->tiers, (stack->count + 1) * sizeof *tiers);
    if (!tiers)
        return evb_no_memory();
    stack->tiers = tiers;
    tiers[stack->count] = evb_tier_make(shape, ledger);
    const struct evb_config *config = &stack->config;
    bool common = shape->layout == EVB_LINES && !config->ttl &&
                  evb_is_plain((struct evb_hashing){config->seed, config->wide}) &&
                  (!stack->count || stack->common_ops);
    stack->common_ops = common ? tiers[stack->count].ops : NULL;
    stack->count++;
    stack->next_id = MAX(stack->next_id, ledger->id + 1);
    return 0;
}

void evb_stack_erase(struct evb_stack *stack, struct evb_tier *tier)
{
    evb_tier_free(tier);
    stack->count--;
    memmove(tier, tier + 1, (size_t)(stack->tiers + stack->count - tier) * sizeof *tier);
}

struct evb_tier *evb_stack_find(const struct evb_stack *stack, uint32_t id)
{
    for (size_t i = stack->count; i--;)
        if (stack->tiers[i].ledger.id == id)
            return &stack->tiers[i];
    return NULL;
}

int evb_stack_add_origins(struct evb_stack *stack, const uint64_t *origins, size_t count)
{
    if (!count)
        return 0;
    if (stack->origin_count + count > EVB_ORIGINS_MAX)
        return evb_fail(EVB_EFULL, "at most %d counting filters can go into one", EVB_ORIGINS_MAX);
    uint64_t *all = realloc(stack->origins, (stack->origin_count + count) * sizeof *all);
    if (!all)
        return evb_no_memory();
    memcpy(all + stack->origin_count, origins, count * sizeof *all);
    stack->origins = all;
    stack->origin_count += count;
    return 0;
}

uint64_t evb_stack_bytes(const struct evb_stack *stack)
{
    uint64_t lines = 0;
    for (size_t i = 0; i < stack->count; i++)
        lines += stack->tiers[i].lines;
    return lines * EVB_LINE_BYTES;
}

int evb_stack_measure(struct evb_stack *stack, struct evb_tier *tier, struct evb_tally *tally)
{
    if (stack->load)
        TRY(stack->load(stack, tier));
    *tally = (struct evb_tally){0};
    evb_kernel()->measure(tier->shape.cell_bits, tier->words, tier->lines, tally);
    return 0;
}

bool evb_stack_admits(const struct evb_stack *stack, const struct evb_entry *entry)
{
    const struct evb_ledger *ledger = &entry->ledger;
    return evb_shape_valid(&entry->shape) &&
           entry->shape.cell_bits == evb_cell_bits(&stack->config) && ledger->id < UINT32_MAX &&
           !(ledger->flags & ~(EVB_SEALED | EVB_UNORDERED | EVB_FULL)) &&
           ledger->capacity <= EVB_CELLS_MAX && ledger->budget >= 0 &&
           ledger->budget <= EVB_RATE_MAX &&
           (stack->config.ttl ? ledger->expires > 0 && ledger->expires < 2 * EVB_TIME_MAX
                              : ledger->expires == 0);
}

void evb_stack_clear(struct evb_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        evb_tier_free(&stack->tiers[i]);
    free(stack->tiers);
    free(stack->origins);
    free(stack->changes.bytes);
    *stack = (struct evb_stack){.config = stack->config, .load = stack->load};
}
