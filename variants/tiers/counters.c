/* Keys in tiers of counters. */
#include "variants/tiers/ops.h"
#include "variants/tiers/picks.h"
#include "variants/tiers/removal.h"
#include "variants/tiers/search.h"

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
            evb_keep_marked(&keys, results, 0, &keys);
    }
}

static void add_counts(struct evb_stack *stack, const evb_digest *digests, size_t count,
                       uint8_t *results)
{
    struct evb_tier *open = evb_stack_open_tier(stack);
    struct evb_picks keys, hits, fresh;
    evb_pick_all(&keys, count);
    memset(results, 1, count);
    for (size_t i = 0; i < stack->count - (open != NULL); i++) {
        struct evb_tier *tier = &stack->tiers[i];
        tier->ops->find(tier, digests, &keys, &hits);
        if (!hits.count)
            continue;
        evb_stack_add_to(stack, tier, digests, &hits, &fresh);
        evb_mark_picks(&hits, results, 0);
        evb_keep_marked(&keys, results, 1, &keys);
    }
    memset(results, 0, count);
    if (!open)
        return;
    evb_stack_add_to(stack, open, digests, &keys, &fresh);
    evb_mark_picks(&fresh, results, 1);
}

/* An earlier key of the block can make a later one old, so each is tested again as it goes in;
 * the search has brought its first line. */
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
    evb_keep_marked(&keys, results, 1, &keys);
    evb_stack_book(stack, open, digests, keys.index, keys.count, keys.count);
}

int evb_counters_apply(struct evb_contents *contents, enum evb_operation operation,
                       const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    int done = (int)count;
    if (operation == EVB_OP_REMOVE)
        done = evb_stack_remove(stack, digests, count, results);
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
        return evb_stack_remove_one(stack, digest);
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
    evb_stack_book(stack, tier, &digest, &(uint16_t){0}, 1, fresh);
    return fresh;
}
