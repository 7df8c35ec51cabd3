#include "variants/tiers/removal.h"

#include "core/bloom/sizing.h"
#include "variants/tiers/chunks.h"
#include "variants/tiers/growth.h"
#include "variants/tiers/picks.h"
#include "variants/tiers/search.h"

/* A tier is nearly full with under one part in this many left. Above that, measuring when the room
 * runs out costs little for each key. */
enum { NEARLY_FULL = 1024 };

/* The ledger only says when to look: removing a false positive makes it too low. */
static bool may_empty(const struct evb_stack *stack, const struct evb_tier *tier, size_t removals)
{
    return tier->ledger.keys <= removals && tier != evb_stack_open_tier(stack);
}

/* Whether a removal from the tier gives its room back at once, and so must be booked alone.
 * Otherwise that room is found by a measuring, which one key at a time could not pay for. */
static bool refunds(const struct evb_stack *stack, const struct evb_tier *tier)
{
    return evb_is_fixed_counting(stack) && tier == evb_stack_open_tier(stack) &&
           tier->ledger.room <= tier->ledger.capacity / NEARLY_FULL;
}

/* Loads what after_removals() may need for so many, so that a tier that cannot be read is an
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

/* Books keys that a tier has given up. Drops it if it is closed and now empty, and then returns 1.
 */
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
    return tally.used ? 0 : evb_drop_tier(stack, tier);
}

int evb_stack_remove_one(struct evb_stack *stack, evb_digest digest)
{
    static const uint16_t first = 0;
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
    TRY(after_removals(stack, tier, &digest, &first, result == EVB_REMOVED));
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
    if (any_ambiguous(stack, digests, &keys) ||
        (stack->count && refunds(stack, &stack->tiers[stack->count - 1])))
        return remove_in_turn(stack, digests, count, results);
    TRY(evb_stack_reserve(stack, count, 2 * stack->count));
    for (size_t i = 0; i < stack->count; i++)
        TRY(before_removals(stack, &stack->tiers[i], count));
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
        int dropped = after_removals(stack, tier, digests, hits.index, hits.count);
        TRY(dropped);
        i += !dropped;
    }
    return (int)count;
}
