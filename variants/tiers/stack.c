#include "variants/tiers/stack.h"

/* evb_contents.contains, for a stack that has common_ops. */
static int contains(const struct evb_contents *contents, const void *key, size_t size)
{
    const struct evb_stack *stack = evb_stack_of(contents);
    return stack->common_ops->hash_contains(stack->tiers, key, size, stack->count);
}

int evb_stack_push(struct evb_stack *stack, struct evb_entry entry)
{
    if (stack->count == EVB_TIERS_MAX)
        return evb_fail(EVB_EFULL, "a filter can have at most %d tiers", EVB_TIERS_MAX);
    struct evb_tier *tiers =
        evb_heap_resize(stack->base.stored->heap, stack->tiers, (stack->count + 1) * sizeof *tiers);
    if (!tiers)
        return evb_no_memory();
    stack->tiers = tiers;
    const struct evb_tier_ops *ops = entry.shape.layout != EVB_LINES ? &evb_textbook_ops
                                     : entry.shape.cell_bits == 1    ? &evb_kernel()->bits
                                                                     : &evb_kernel()->counters;
    const struct evb_config *config = &stack->base.config;
    bool common = entry.shape.layout == EVB_LINES && !config->ttl &&
                  evb_is_plain(evb_hashing_of(config)) && (!stack->count || stack->common_ops);
    stack->common_ops = common ? ops : NULL;
    stack->base.contains = common ? contains : NULL;
    tiers[stack->count++] = (struct evb_tier){.lines = evb_shape_lines(&entry.shape),
                                              .ops = ops,
                                              .shape = entry.shape,
                                              .ledger = entry.ledger};
    stack->next_id = MAX(stack->next_id, entry.ledger.id + 1);
    return 0;
}

void evb_stack_erase(struct evb_stack *stack, struct evb_tier *tier)
{
    evb_heap_free_pages(stack->base.stored->heap, tier->words, evb_shape_bytes(&tier->shape));
    evb_heap_free(stack->base.stored->heap, tier->backing);
    stack->count--;
    memmove(tier, tier + 1, (size_t)(stack->tiers + stack->count - tier) * sizeof *tier);
}

int evb_stack_drop(struct evb_stack *stack, struct evb_tier *tier)
{
    TRY(evb_changes_reserve(&stack->base.changes, 0, 1));
    evb_changes_note(&stack->base.changes, EVB_RECORD_DROP, tier->ledger.id, NULL, 0);
    evb_stack_erase(stack, tier);
    return 0;
}

struct evb_tier *evb_stack_find(const struct evb_stack *stack, uint32_t id)
{
    for (size_t i = stack->count; i--;)
        if (stack->tiers[i].ledger.id == id)
            return &stack->tiers[i];
    return NULL;
}

int evb_stack_allocate(const struct evb_stack *stack, const struct evb_shape *shape,
                       uint64_t **words)
{
    uint64_t bytes = evb_shape_bytes(shape);
    *words = evb_heap_allocate_pages(stack->base.stored->heap, bytes);
    return *words ? 0 : evb_fail(-ENOMEM, "out of memory for a tier of %" PRIu64 " bytes", bytes);
}

int evb_stack_add_origins(struct evb_stack *stack, const uint64_t *origins, size_t count)
{
    if (!count)
        return 0;
    if (stack->origin_count + count > EVB_ORIGINS_MAX)
        return evb_fail(EVB_EFULL, "at most %d counting filters can go into one", EVB_ORIGINS_MAX);
    uint64_t *all = evb_heap_resize(stack->base.stored->heap, stack->origins,
                                    (stack->origin_count + count) * sizeof *all);
    if (!all)
        return evb_no_memory();
    memcpy(all + stack->origin_count, origins, count * sizeof *all);
    stack->origins = all;
    stack->origin_count += count;
    return 0;
}

int evb_stack_draw_origin(struct evb_stack *stack)
{
    if (!stack->base.variant->counts || stack->origin_count)
        return 0;
    uint64_t origin;
    TRY(evb_random(&origin));
    TRY(evb_changes_reserve(&stack->base.changes, 0, 1));
    TRY(evb_stack_add_origins(stack, &origin, 1));
    evb_changes_note(&stack->base.changes, EVB_RECORD_ORIGIN, 0, &origin, sizeof origin);
    return 0;
}

uint64_t evb_stack_bytes(const struct evb_stack *stack)
{
    uint64_t lines = 0;
    for (size_t i = 0; i < stack->count; i++)
        lines += stack->tiers[i].lines;
    return lines * EVB_LINE_BYTES;
}

void evb_stack_note(struct evb_stack *stack, struct evb_tier *tier)
{
    struct evb_entry entry = {tier->shape, tier->ledger};
    evb_changes_note(&stack->base.changes, EVB_RECORD_TIER, tier->ledger.id, &entry, sizeof entry);
    tier->changed = false;
}

void evb_tiers_clear(struct evb_contents *contents)
{
    struct evb_stack *stack = evb_stack_of(contents);
    while (stack->count)
        evb_stack_erase(stack, &stack->tiers[stack->count - 1]);
    evb_heap_free(stack->base.stored->heap, stack->tiers);
    evb_heap_free(stack->base.stored->heap, stack->origins);
    free(stack->table);
}
