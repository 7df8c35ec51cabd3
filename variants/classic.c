/* The classic variant: a tier of bits, sized for a capacity. It refuses a key that would break its
 * rate, unless it was given its cells and hashes, and so has no rate to keep. After a merge it may
 * have several tiers, so the operations on bits serve the scalable variant too. */
#include "variants/tiers/search.h"

/* A key that a closed tier claims is not added, unless that renews it. The open tier needs no test,
 * because setting a key's bits tells whether they were all set before. */
static void add_bits(struct evb_stack *stack, enum evb_operation operation,
                     const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_tier *open = evb_stack_open_tier(stack);
    struct evb_picks keys, fresh;
    uint8_t found[EVB_BLOCK];
    evb_stack_search(stack, stack->count - (open != NULL), digests, count, now, found, &keys);
    memset(results, 0, count);
    if (!open)
        return;
    if (evb_renews(stack, operation))
        evb_pick_all(&keys, count);
    evb_stack_add_to(stack, open, digests, &keys, &fresh);
    if (evb_renews(stack, operation))
        evb_pick_by_result(&fresh, found, 0, &fresh);
    evb_set_results(&fresh, results, 1);
}

/* In a block, keys wait for memory together: in a filter of a million URLs an add takes about half
 * as long as for a key that comes alone. */
int evb_bits_apply(struct evb_contents *contents, enum evb_operation operation,
                   const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    if (operation == EVB_OP_CONTAINS || operation == EVB_OP_COUNT) {
        evb_stack_search(stack, stack->count, digests, count, now, results, NULL);
        return (int)count;
    }
    int fit = evb_stack_prepare_adds(stack, operation, digests, count, now);
    if (fit > 0)
        add_bits(stack, operation, digests, fit, results, now);
    return fit;
}

/* Treating one key as a block of one took about three times as long. */
int evb_bits_apply_one(struct evb_contents *contents, enum evb_operation operation,
                       evb_digest digest, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    if (operation == EVB_OP_CONTAINS || operation == EVB_OP_COUNT)
        return evb_stack_contains(stack, digest, now);
    struct evb_tier *open = evb_stack_open_tier(stack);
    uint8_t fresh = 0;
    if (contents->config.ttl || !open || !open->ledger.room) {
        TRY(evb_bits_apply(contents, operation, &digest, 1, &fresh, now));
        return fresh;
    }
    TRY(evb_stack_reserve(stack, 1, 1));
    bool added = evb_stack_tier_for(stack, digest) == open && open->ops->add_one(open, digest);
    evb_stack_note_adds(stack, open, &digest, &(uint16_t){0}, added, added);
    return added;
}

/* ---- A fixed capacity, which the counting variant has too ---- */

/* A fixed filter is one tier that has the whole allowance, or else the cells that were asked for.
 */
int evb_fixed_create(struct evb_contents *contents, const evb_options *options, int64_t)
{
    struct evb_stack *stack = evb_stack_of(contents);
    TRY(evb_stack_configure(stack, options));
    if (!options->cells)
        return evb_stack_push(stack,
                              evb_next_entry(stack, options->capacity, evb_allowance(stack), 0));
    struct evb_shape shape = {options->cells, EVB_TEXTBOOK, evb_cell_bits(stack),
                              .probes = options->hashes};
    return evb_stack_push(
        stack, (struct evb_entry){shape, {.capacity = options->capacity, .room = UINT64_MAX}});
}

int evb_fixed_make_room(struct evb_contents *contents, const evb_digest *, size_t count,
                        int64_t now)
{
    const struct evb_config *config = &contents->config;
    int room = evb_stack_find_room(evb_stack_of(contents), count, now);
    if (room || !count)
        return room;
    if (config->shards > 1 || evb_stack_of(contents)->count > 1 || !config->capacity)
        return evb_fail(EVB_EFULL, "the filter is full: it has used its share of the rate of %g",
                        config->target);
    return evb_fail(EVB_EFULL,
                    "the filter is full: made for %" PRIu64
                    " keys, it cannot take another and keep its rate of %g",
                    config->capacity, config->target);
}

int64_t evb_fixed_headroom(struct evb_contents *contents, uint64_t count, int64_t now)
{
    return evb_stack_find_room(evb_stack_of(contents), MIN(count, INT32_MAX), now);
}

const struct evb_variant_ops evb_classic = {
    .number = EVB_CLASSIC,
    .name = "classic",
    .growing = &evb_scalable,
    .apply = evb_bits_apply,
    .apply_one = evb_bits_apply_one,
    .create = evb_fixed_create,
    .make_room = evb_fixed_make_room,
    .headroom = evb_fixed_headroom,
    EVB_TIERS_OPS,
};
