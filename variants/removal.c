/* Removing keys from counters; keys.h has the rule. */
#include "core/error.h"
#include "variants/growth.h"
#include "variants/keys.h"
#include "variants/picks.h"

/* Tiers from a merge come first. */
static bool has_unordered_pair(const struct evb_stack *stack)
{
    return stack->count > 1 && stack->tiers[1].ledger.flags & EVB_UNORDERED;
}

/* Books keys that a tier has given up, and returns 1 if that was the end of it. */
EVB_INLINE int book(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                    const uint16_t *index, size_t count)
{
    if (!count)
        return 0;
    evb_changes_note_digests(&stack->changes, EVB_RECORD_REMOVE, tier->ledger.id,
                             stack->config.wide, digests, index, count);
    return evb_after_removals(stack, tier, count);
}

int evb_stack_remove_one(struct evb_stack *stack, evb_digest digest)
{
    static const uint16_t first = 0;
    if (!stack->count)
        return EVB_ABSENT;
    TRY(evb_changes_reserve(&stack->changes, 1, 2));
    struct evb_tier *tier = evb_stack_tier_for(stack, digest), *end = stack->tiers + stack->count;
    for (const struct evb_tier *other = tier + 1;
         other < end && other->ledger.flags & EVB_UNORDERED; other++)
        if (other->ops->count(other, digest))
            return EVB_AMBIGUOUS;
    TRY(evb_before_removals(stack, tier, 1));
    enum evb_removal result = tier->ops->remove_one(tier, digest);
    TRY(book(stack, tier, &digest, &first, result == EVB_REMOVED));
    return result;
}

static bool any_ambiguous(const struct evb_stack *stack, const evb_digest *digests,
                          const struct evb_picks *keys)
{
    struct evb_picks hits;
    uint8_t claimed[EVB_BLOCK];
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

static int remove_in_turn(struct evb_stack *stack, const evb_digest *digests, size_t count,
                          uint8_t *results)
{
    for (size_t i = 0; i < count; i++) {
        int result = evb_stack_remove_one(stack, digests[i]);
        if (result < 0)
            return i ? (int)i : result;
        results[i] = result;
    }
    return (int)count;
}

int evb_stack_remove(struct evb_stack *stack, const evb_digest *digests, size_t count,
                     uint8_t *results)
{
    struct evb_picks keys, hits;
    evb_pick_all(&keys, count);
    /* Removing one key can end the doubt about a later one. */
    if ((has_unordered_pair(stack) && any_ambiguous(stack, digests, &keys)) ||
        (stack->count && evb_refunds(stack, &stack->tiers[stack->count - 1])))
        return remove_in_turn(stack, digests, count, results);
    TRY(evb_changes_reserve(&stack->changes, count, 2 * stack->count));
    for (size_t i = 0; i < stack->count; i++)
        TRY(evb_before_removals(stack, &stack->tiers[i], count));
    memset(results, EVB_ABSENT, count);
    for (size_t i = 0; i < stack->count && keys.count;) {
        struct evb_tier *tier = &stack->tiers[i];
        /* Most keys are in the last tier; finding them first spares lines only in the others. */
        const struct evb_picks *tried = &keys;
        if (i + 1 < stack->count) {
            tier->ops->find(tier, digests, &keys, &hits);
            tried = &hits;
        }
        tier->ops->remove(tier, digests, tried, results);
        evb_keep_marked(tried, results, EVB_REMOVED, &hits);
        evb_keep_marked(&keys, results, EVB_ABSENT, &keys);
        int dropped = book(stack, tier, digests, hits.index, hits.count);
        TRY(dropped);
        i += !dropped;
    }
    return (int)count;
}
