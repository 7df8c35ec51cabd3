/* The counting variant: classic, with 4-bit counters in place of bits, so that keys can be removed.
 * A counter that reaches 15 stays there. These operations serve scalable-counting too.
 *
 * With several tiers, taking a key from one that claims it by chance would take other keys' counts.
 * So a key is added to the oldest tier that claims it, or else to the open one, and removed from
 * the oldest that claims it. Closed tiers gain no new cells, so that tier does hold the key. Tiers
 * out of a merge lack this order (EVB_UNORDERED), and a key that two of them claim is left in. */
#include "variants/tiers/search.h"

/* ---- Counting and adding ---- */

static void count_block(const struct evb_stack *stack, const evb_digest *digests, size_t count,
                        uint8_t *results)
{
    struct evb_picks keys, hits;
    evb_pick_all(&keys, count);
    memset(results, 0, count);
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        tier->ops->find(tier, digests, &keys, &hits);
        for (size_t j = 0; j < hits.count; j++) {
            uint16_t key = hits.index[j];
            unsigned sum = results[key] + tier->ops->count(tier, digests[key]);
            results[key] = MIN(sum, EVB_COUNT_MAX);
        }
        /* Unless it came from a merge, the oldest claimant has all the counts. */
        if (!(tier->ledger.flags & EVB_UNORDERED))
            evb_pick_by_result(&keys, results, 0, &keys);
    }
}

static void add_counts(struct evb_stack *stack, const evb_digest *digests, size_t count,
                       uint8_t *results)
{
    struct evb_tier *open = evb_stack_open_tier(stack);
    struct evb_picks keys, hits, fresh;
    evb_pick_all(&keys, count);
    memset(results, 0, count);
    for (size_t i = 0; i < stack->count - (open != NULL); i++) {
        struct evb_tier *tier = &stack->tiers[i];
        tier->ops->find(tier, digests, &keys, &hits);
        if (!hits.count)
            continue;
        evb_stack_add_to(stack, tier, digests, &hits, &fresh);
        evb_set_results(&hits, results, 1);
        evb_pick_by_result(&keys, results, 0, &keys);
    }
    memset(results, 0, count);
    if (!open)
        return;
    evb_stack_add_to(stack, open, digests, &keys, &fresh);
    evb_set_results(&fresh, results, 1);
}

/* A key may come twice in the block, so each absent key is tested again as it goes in. That is
 * cheap, as the search has brought its first line into the cache. */
static void add_new_counts(struct evb_stack *stack, const evb_digest *digests, size_t count,
                           uint8_t *results)
{
    struct evb_picks keys;
    evb_stack_search(stack, stack->count, digests, count, EVB_TIMELESS, results, &keys);
    memset(results, 0, count);
    struct evb_tier *open = evb_stack_open_tier(stack);
    for (size_t i = 0; i < keys.count; i++) {
        uint16_t key = keys.index[i];
        if (!open->ops->count(open, digests[key]))
            results[key] = open->ops->add_one(open, digests[key]);
    }
    evb_pick_by_result(&keys, results, 1, &keys);
    evb_stack_note_adds(stack, open, digests, keys.index, keys.count, keys.count);
}

/* ---- Removing ---- */

/* A tier is nearly full with under one part in this many of its room left. */
enum { NEARLY_FULL = 1024 };

/* Whether so many removals could empty a closed tier. Only measuring can tell for sure, because
 * removing a false positive makes the ledger's count too low. */
static bool may_empty(const struct evb_stack *stack, const struct evb_tier *tier, size_t removals)
{
    return tier->ledger.keys <= removals && tier != evb_stack_open_tier(stack);
}

/* A full fixed filter must take a new key for each that is removed. Measuring the tier for each
 * such key would be far too slow, so when it is nearly full a removal gives room back at once. */
static bool refunds(const struct evb_stack *stack, const struct evb_tier *tier)
{
    return evb_is_fixed_counting(stack) && tier == evb_stack_open_tier(stack) &&
           tier->ledger.room <= tier->ledger.capacity / NEARLY_FULL;
}

/* Loads the tier if after_removals() may measure it, so that a tier that cannot be read is an
 * error before any key is removed. */
static int before_removals(struct evb_stack *stack, struct evb_tier *tier, size_t count)
{
    bool measured = may_empty(stack, tier, count) || refunds(stack, tier);
    return measured ? evb_load_tier(stack, tier) : 0;
}

/* A removal need not free a cell, so room is given back only out of slack that was measured. */
static int refund(struct evb_stack *stack, struct evb_tier *tier)
{
    if (!stack->slack) {
        struct evb_tally tally;
        TRY(evb_stack_measure(stack, tier, &tally));
        uint64_t slack =
            evb_slack(&tier->shape, evb_measured_rate(&tier->shape, &tally), tier->ledger.budget);
        stack->slack = slack - MIN(slack, tier->ledger.room);
    }
    if (stack->slack) {
        stack->slack--;
        tier->ledger.room++;
    }
    return 0;
}

/* Notes keys that a tier has given up. Drops the tier if it is closed and now empty. */
EVB_INLINE int after_removals(struct evb_stack *stack, struct evb_tier *tier,
                              const evb_digest *digests, const uint16_t *index, size_t count)
{
    if (!count)
        return 0;
    evb_changes_note_digests(&stack->base.changes, EVB_RECORD_REMOVE, tier->ledger.id,
                             stack->base.config.wide, digests, index, count);
    tier->ledger.keys -= MIN(tier->ledger.keys, count);
    tier->ledger.flags &= ~EVB_NO_ROOM;
    tier->changed = true;
    if (refunds(stack, tier))
        return refund(stack, tier);
    if (!may_empty(stack, tier, 0))
        return 0;
    struct evb_tally tally;
    TRY(evb_stack_measure(stack, tier, &tally));
    return tally.used ? 0 : evb_stack_drop(stack, tier);
}

static int remove_one(struct evb_stack *stack, evb_digest digest)
{
    if (!stack->count)
        return EVB_ABSENT;
    TRY(evb_stack_reserve(stack, 1, 2));
    struct evb_tier *tier = evb_stack_tier_for(stack, digest), *end = stack->tiers + stack->count;
    for (const struct evb_tier *other = tier + 1;
         other < end && other->ledger.flags & EVB_UNORDERED; other++)
        if (other->ops->count(other, digest))
            return EVB_AMBIGUOUS;
    TRY(before_removals(stack, tier, 1));
    enum evb_removal result = tier->ops->remove_one(tier, digest);
    TRY(after_removals(stack, tier, &digest, &(uint16_t){0}, result == EVB_REMOVED));
    return result;
}

static bool any_ambiguous(const struct evb_stack *stack, const evb_digest *digests,
                          const struct evb_picks *keys)
{
    struct evb_picks hits;
    uint8_t claimed[EVB_BLOCK];
    /* It takes two tiers from a merge, and those come first. */
    if (stack->count < 2 || !(stack->tiers[1].ledger.flags & EVB_UNORDERED))
        return false;
    memset(claimed, 0, keys->count);
    for (size_t i = 0; i < stack->count && stack->tiers[i].ledger.flags & EVB_UNORDERED; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        tier->ops->find(tier, digests, keys, &hits);
        for (size_t j = 0; j < hits.count; j++)
            if (claimed[hits.index[j]]++)
                return true;
    }
    return false;
}

static int remove_block(struct evb_stack *stack, const evb_digest *digests, size_t count,
                        uint8_t *results)
{
    struct evb_picks keys, hits;
    evb_pick_all(&keys, count);
    /* Keys go one by one where each earns a refund, or where one's removal could leave a later key
     * with only one tier that claims it. */
    if (any_ambiguous(stack, digests, &keys) ||
        (stack->count && refunds(stack, &stack->tiers[stack->count - 1]))) {
        for (size_t i = 0; i < count; i++) {
            int result = remove_one(stack, digests[i]);
            if (result < 0)
                return i ? (int)i : result;
            results[i] = result;
        }
        return (int)count;
    }
    TRY(evb_stack_reserve(stack, count, 2 * stack->count));
    for (size_t i = 0; i < stack->count; i++)
        TRY(before_removals(stack, &stack->tiers[i], count));
    memset(results, EVB_ABSENT, count);
    for (size_t left = stack->count; left && keys.count; left--) {
        struct evb_tier *tier = &stack->tiers[stack->count - left]; /* earlier ones may be gone */
        /* Most keys are in the last tier; finding them first spares lines only in the others. */
        if (left > 1)
            tier->ops->find(tier, digests, &keys, &hits);
        const struct evb_picks *tried = left > 1 ? &hits : &keys;
        tier->ops->remove(tier, digests, tried, results);
        evb_pick_by_result(tried, results, EVB_REMOVED, &hits);
        evb_pick_by_result(&keys, results, EVB_ABSENT, &keys);
        TRY(after_removals(stack, tier, digests, hits.index, hits.count));
    }
    return (int)count;
}

/* ---- The operations ---- */

int evb_counters_apply(struct evb_contents *contents, enum evb_operation operation,
                       const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    int done = (int)count;
    if (operation == EVB_OP_REMOVE)
        done = remove_block(stack, digests, count, results);
    else if (operation == EVB_OP_COUNT)
        count_block(stack, digests, count, results);
    else if (operation == EVB_OP_CONTAINS)
        evb_stack_search(stack, stack->count, digests, count, now, results, NULL);
    else if ((done = evb_stack_prepare_adds(stack, operation, digests, count, now)) > 0)
        (operation == EVB_OP_ADD ? add_counts : add_new_counts)(stack, digests, done, results);
    return done;
}

int evb_counters_apply_one(struct evb_contents *contents, enum evb_operation operation,
                           evb_digest digest, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    if (operation == EVB_OP_CONTAINS)
        return evb_stack_contains(stack, digest, now);
    if (operation == EVB_OP_REMOVE)
        return remove_one(stack, digest);
    struct evb_tier *open = evb_stack_open_tier(stack);
    if (operation == EVB_OP_COUNT || !stack->origin_count || !open || !open->ledger.room) {
        uint8_t result = 0;
        TRY(evb_counters_apply(contents, operation, &digest, 1, &result, now));
        return result;
    }
    TRY(evb_stack_reserve(stack, 1, 1));
    struct evb_tier *tier = evb_stack_tier_for(stack, digest);
    if (operation == EVB_OP_ADD_NEW && (tier != open || open->ops->count(open, digest)))
        return 0;
    bool fresh = tier->ops->add_one(tier, digest);
    evb_stack_note_adds(stack, tier, &digest, &(uint16_t){0}, 1, fresh);
    return fresh;
}

const struct evb_variant_ops evb_counting = {
    .number = EVB_COUNTING,
    .name = "counting",
    .removes = EVB_REMOVES_HERE,
    .counts = true,
    .growing = &evb_scalable_counting,
    .apply = evb_counters_apply,
    .apply_one = evb_counters_apply_one,
    .create = evb_fixed_create,
    .make_room = evb_fixed_make_room,
    .headroom = evb_fixed_headroom,
    EVB_TIERS_OPS,
};
