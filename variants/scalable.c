/* The scalable variants: when a tier has used its share of the rate, a larger one follows it. With
 * bits, each slice of a TTL gets tiers of its own, which are dropped whole. Counters cannot expire,
 * since a renewed key would be counted in two tiers. */
#include "variants/tiers/stack.h"

/* A slice is sized for this much more than the last one took. */
constexpr double SLICE_MARGIN = 1.25;
/* A tier smaller than this is followed by one 4x its size, not 2x. */
enum { FAST_GROWTH = 8 << 20 };

/* The keys of the latest slice that expires before *expires, which moves to that slice. */
static double keys_of_slice_before(const struct evb_stack *stack, int64_t *expires)
{
    int64_t latest = 0;
    double keys = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_ledger *ledger = &stack->tiers[i].ledger;
        if (ledger->expires >= *expires || ledger->expires < latest)
            continue;
        keys = (ledger->expires == latest ? keys : 0) + (double)ledger->keys;
        latest = ledger->expires;
    }
    *expires = latest;
    return keys;
}

/* A slice is expected to take as many keys as the last. After a gap, as between daily runs, one
 * burst is no guide, so it is the lesser of the last two. */
static double keys_expected(const struct evb_stack *stack, int64_t expires)
{
    int64_t earlier = expires;
    double last = keys_of_slice_before(stack, &earlier);
    if (earlier == expires - evb_slice_length(stack->base.config.ttl))
        return last;
    return fmin(last, keys_of_slice_before(stack, &earlier));
}

static uint64_t next_capacity(const struct evb_stack *stack, int64_t expires)
{
    double least = (double)stack->base.config.capacity, grown = 0;
    bool merged = evb_sum_budgets(stack, true) > 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        const struct evb_ledger *ledger = &tier->ledger;
        if (ledger->expires == expires) {
            /* A merge can seal a tier that is nearly empty, which is no reason to outgrow it. */
            uint64_t used = ledger->keys >= ledger->capacity / 2 ? ledger->capacity : ledger->keys;
            bool fast = !merged && evb_shape_bytes(&tier->shape) < FAST_GROWTH;
            grown = fmax(grown, (double)used * (fast ? 4 : 2));
        }
    }
    if (stack->base.config.ttl) {
        /* Traffic outweighs the stated capacity, but a lull must not shrink slices to nothing. */
        double expected = keys_expected(stack, expires) * SLICE_MARGIN;
        least = expected > 0 ? fmax(least / EVB_SLICES / 2, expected) : least / EVB_SLICES;
    }
    return (uint64_t)fmin(fmax(ceil(fmax(least, grown)), 1), (double)EVB_CAPACITY_MAX);
}

static int plan_tier(const struct evb_stack *stack, int64_t now, struct evb_entry *entry)
{
    double budget = (evb_allowance(stack) - evb_sum_budgets(stack, false)) * EVB_TIER_SHARE;
    if (!(budget > 1e-40) || stack->next_id == UINT32_MAX)
        return evb_fail(EVB_EFULL, "the filter is full: nothing is left of its rate of %g",
                        stack->base.config.target);
    int64_t expires = evb_stack_expiry(stack, now);
    *entry = evb_next_entry(stack, next_capacity(stack, expires), budget, expires);
    return 0;
}

static int create(struct evb_contents *contents, const evb_options *options, int64_t now)
{
    struct evb_entry first;
    TRY(evb_stack_configure(evb_stack_of(contents), options));
    TRY(plan_tier(evb_stack_of(contents), now, &first));
    return evb_stack_push(evb_stack_of(contents), first);
}

static int grow(struct evb_stack *stack, int64_t now)
{
    struct evb_entry entry;
    TRY(plan_tier(stack, now, &entry));
    TRY(evb_machine_holds(evb_stack_bytes(stack) + evb_shape_bytes(&entry.shape)));
    double keys = (double)entry.ledger.capacity;
    for (size_t i = 0; i < stack->count; i++) /* a counting tier's ledger counts repeats too */
        keys += (double)MIN(stack->tiers[i].ledger.keys, 2 * stack->tiers[i].ledger.capacity);
    if (evb_collision_excess(&stack->base.config, keys) > 0)
        return evb_fail(EVB_EFULL,
                        "the filter is full: more keys would share 64-bit digests too "
                        "often to keep its rate of %g",
                        stack->base.config.target);
    uint64_t *words;
    TRY(evb_changes_reserve(&stack->base.changes, 0, 1));
    TRY(evb_stack_allocate(stack, &entry.shape, &words));
    int result = evb_stack_push(stack, entry);
    if (result < 0) {
        evb_heap_free_pages(stack->base.stored->heap, words, evb_shape_bytes(&entry.shape));
        return result;
    }
    stack->tiers[stack->count - 1].words = words;
    evb_stack_note(stack, &stack->tiers[stack->count - 1]);
    return 0;
}

static int make_room(struct evb_contents *contents, const evb_digest *, size_t count, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    struct evb_tier *open = evb_stack_open_tier(stack);
    uint32_t flags = open ? open->ledger.flags : 0;
    int room = evb_stack_find_room(stack, count, now);
    if (room || !count)
        return room;
    int result = grow(stack, now);
    /* An add that finds no memory leaves no trace, since a replica of the filter never sees it. */
    if (open && result < 0 && result != EVB_EFULL)
        open->ledger.flags = flags;
    return result < 0 ? result : (int)MIN(count, evb_stack_open_tier(stack)->ledger.room);
}

static int64_t headroom(struct evb_contents *, uint64_t count, int64_t)
{
    return (int64_t)count;
}

const struct evb_variant_ops evb_scalable = {
    .number = EVB_SCALABLE,
    .name = "scalable",
    .grows = true,
    .expires = true,
    .growing = &evb_scalable,
    .apply = evb_bits_apply,
    .apply_one = evb_bits_apply_one,
    .create = create,
    .make_room = make_room,
    .headroom = headroom,
    EVB_TIERS_OPS,
};

const struct evb_variant_ops evb_scalable_counting = {
    .number = EVB_SCALABLE_COUNTING,
    .name = "scalable-counting",
    .grows = true,
    .removes = EVB_REMOVES_HERE,
    .counts = true,
    .growing = &evb_scalable_counting,
    .apply = evb_counters_apply,
    .apply_one = evb_counters_apply_one,
    .create = create,
    .make_room = make_room,
    .headroom = headroom,
    EVB_TIERS_OPS,
};
