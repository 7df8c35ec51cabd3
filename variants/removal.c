/* Removing keys from counters; keys.h has the rule. */
#include "core/error.h"
#include "variants/growth.h"
#include "variants/keys.h"
#include "variants/picks.h"

static void mark_ambiguous(const struct evb_stack *stack, const evb_digest *digests,
                           struct evb_picks *keys, uint8_t *results)
{
    struct evb_picks hits;
    uint8_t claimed[EVB_BLOCK];
    memset(claimed, 0, keys->count);
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        if (!(tier->ledger.flags & EVB_UNORDERED))
            continue;
        tier->ops->find(tier, digests, keys, &hits);
        for (size_t j = 0; j < hits.count; j++)
            results[hits.index[j]] = claimed[hits.index[j]] ? EVB_AMBIGUOUS : EVB_ABSENT;
        evb_mark_picks(&hits, claimed, 1);
    }
    evb_keep_marked(keys, results, EVB_ABSENT, keys);
}

/* Removing one key can end the doubt about a later one. So this does nothing, and returns 0, if
 * one of several keys is ambiguous. */
static int remove_together(struct evb_stack *stack, const evb_digest *digests, size_t count,
                           uint8_t *results)
{
    TRY(evb_changes_reserve(&stack->changes, count, 2 * stack->count));
    struct evb_picks keys, hits;
    evb_pick_all(&keys, count);
    memset(results, EVB_ABSENT, count);
    if (stack->count > 1 && stack->tiers[1].ledger.flags & EVB_UNORDERED) /* they come first */
        mark_ambiguous(stack, digests, &keys, results);
    if (count > 1 && keys.count < count)
        return 0;
    for (size_t i = 0; i < stack->count && keys.count; i++) {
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
        if (!hits.count)
            continue;
        evb_changes_note_digests(&stack->changes, EVB_RECORD_REMOVE, tier->ledger.id,
                                 stack->config.wide, digests, hits.index, hits.count);
        tier->ledger.keys -= MIN(tier->ledger.keys, hits.count);
        tier->ledger.flags &= ~EVB_FULL;
        tier->changed = true;
        /* The removals stand if the tier cannot be read; whatever next needs it will say why. */
        if (evb_drop_if_empty(stack, tier) == 1)
            i--;
    }
    return (int)count;
}

int evb_stack_remove(struct evb_stack *stack, const evb_digest *digests, size_t count,
                     uint8_t *results)
{
    int done = remove_together(stack, digests, count, results);
    if (done)
        return done;
    for (size_t i = 0; i < count; i++) {
        int result = remove_together(stack, digests + i, 1, results + i);
        if (result < 0)
            return i ? (int)i : result;
    }
    return (int)count;
}
