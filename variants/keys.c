#include "variants/keys.h"

#include "core/error.h"
#include "variants/growth.h"
#include "variants/picks.h"

#include <string.h>

/* With `unhashed`, the pass over the newest tier makes the digests. */
static void search_keys(const struct evb_stack *stack, size_t tiers,
                        const struct evb_unhashed *unhashed, const evb_digest *digests,
                        size_t count, int64_t now, uint8_t *found, struct evb_picks *absent)
{
    struct evb_picks own, hits, *keys = absent ? absent : &own;
    evb_pick_all(keys, count);
    memset(found, 0, count);
    for (size_t i = tiers; i-- && keys->count; unhashed = NULL) {
        const struct evb_tier *tier = &stack->tiers[i];
        if (!evb_tier_live(tier, now))
            continue;
        if (unhashed)
            tier->ops->hash_find(tier, unhashed, &hits);
        else
            tier->ops->find(tier, digests, keys, &hits);
        evb_mark_picks(&hits, found, 1);
        if (hits.count && (i || absent))
            evb_keep_marked(keys, found, 0, keys);
    }
}

void evb_stack_search(const struct evb_stack *stack, size_t tiers, const evb_digest *digests,
                      size_t count, int64_t now, uint8_t *found, struct evb_picks *absent)
{
    search_keys(stack, tiers, NULL, digests, count, now, found, absent);
}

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

/* Books keys that a tier has taken, `fresh` of them new to it. */
EVB_INLINE void book(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                     const uint16_t *index, size_t count, size_t fresh)
{
    if (!count)
        return;
    evb_changes_note_digests(&stack->changes, EVB_RECORD_ADD, tier->ledger.id, stack->config.wide,
                             digests, index, count);
    tier->ledger.keys += count;
    tier->ledger.room -= fresh;
    tier->changed = true;
}

/* A key that changed no bit needs no record. Every key changes counters. */
static void book_added(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                       const struct evb_picks *keys, const struct evb_picks *fresh)
{
    const struct evb_picks *taken = evb_counts(&stack->config) ? keys : fresh;
    book(stack, tier, digests, taken->index, taken->count, fresh->count);
}

void evb_stack_add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                      const struct evb_picks *keys, struct evb_picks *fresh)
{
    tier->ops->add(tier, digests, keys, fresh);
    book_added(stack, tier, digests, keys, fresh);
}

/* With a TTL, an explicit add goes to the open tier whoever claims the key, and so renews it. */
static bool renews(const struct evb_stack *stack, enum evb_operation operation)
{
    return stack->config.ttl && operation == EVB_OP_ADD;
}

/* How many of the keys can be added before the room runs out. Room is made only when a key needs
 * it, so repeats never grow a filter, and a full one still takes them. */
static int keys_that_fit(struct evb_stack *stack, enum evb_operation operation,
                         const evb_digest *digests, size_t count, int64_t now)
{
    uint64_t room;
    while ((room = evb_room_now(stack, now)) < count) {
        size_t fit = room;
        if (!renews(stack, operation)) {
            struct evb_picks absent;
            uint8_t found[EVB_BLOCK];
            evb_stack_search(stack, stack->count, digests, count, now, found, &absent);
            fit = absent.count > room ? absent.index[room] : count;
        }
        if (fit)
            return (int)fit;
        TRY(evb_make_room(stack, now));
    }
    return (int)count;
}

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
    if (renews(stack, operation))
        evb_pick_all(&keys, count);
    evb_stack_add_to(stack, open, digests, &keys, &fresh);
    if (renews(stack, operation))
        evb_keep_marked(&fresh, found, 0, &fresh);
    evb_mark_picks(&fresh, results, 1);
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
    book(stack, open, digests, keys.index, keys.count, keys.count);
}

static int add_block(struct evb_stack *stack, enum evb_operation operation,
                     const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    int fit = keys_that_fit(stack, operation, digests, count, now);
    TRY(fit);
    TRY(evb_changes_reserve(&stack->changes, fit, stack->count));
    if (!evb_counts(&stack->config))
        add_bits(stack, operation, digests, fit, results, now);
    else if (operation == EVB_OP_ADD)
        add_counts(stack, digests, fit, results);
    else
        add_new_counts(stack, digests, fit, results);
    return fit;
}

int evb_stack_add_one(struct evb_stack *stack, enum evb_operation operation, evb_digest digest,
                      int64_t now)
{
    static const uint16_t first = 0;
    struct evb_tier *open = evb_stack_open_tier(stack);
    if (stack->config.ttl || !open || !open->ledger.room) {
        uint8_t fresh = 0;
        TRY(add_block(stack, operation, &digest, 1, &fresh, now));
        return fresh;
    }
    TRY(evb_changes_reserve(&stack->changes, 1, 1));
    struct evb_tier *tier = evb_stack_tier_for(stack, digest);
    /* Raising the bits of a key that is there changes nothing, so they need no test first. */
    bool counts = evb_counts(&stack->config), repeats_count = counts && operation == EVB_OP_ADD;
    if (!repeats_count && (tier != open || (counts && open->ops->count(open, digest))))
        return 0;
    bool fresh = tier->ops->add_one(tier, digest);
    book(stack, tier, &digest, &first, counts || fresh, fresh);
    return fresh;
}

int evb_stack_apply(struct evb_stack *stack, enum evb_operation operation,
                    const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    if (operation == EVB_OP_REMOVE)
        return evb_stack_remove(stack, digests, count, results);
    if (operation == EVB_OP_ADD || operation == EVB_OP_ADD_NEW)
        return add_block(stack, operation, digests, count, results, now);
    if (operation == EVB_OP_COUNT && evb_counts(&stack->config))
        count_block(stack, digests, count, results);
    else
        evb_stack_search(stack, stack->count, digests, count, now, results, NULL);
    return (int)count;
}

int evb_stack_apply_unhashed(struct evb_stack *stack, enum evb_operation operation,
                             const struct evb_unhashed *keys, uint8_t *results)
{
    if (!stack->common_ops || !stack->count)
        return 0;
    if (operation == EVB_OP_CONTAINS) {
        search_keys(stack, stack->count, keys, keys->digests, keys->count, EVB_TIMELESS, results,
                    NULL);
        return (int)keys->count;
    }
    bool adds =
        operation == EVB_OP_ADD || (operation == EVB_OP_ADD_NEW && !evb_counts(&stack->config));
    if (!adds || stack->count > 1 || evb_room_now(stack, EVB_TIMELESS) < keys->count)
        return 0;
    TRY(evb_changes_reserve(&stack->changes, keys->count, 1));
    struct evb_picks all, fresh;
    evb_pick_all(&all, keys->count);
    stack->common_ops->hash_add(stack->tiers, keys, &fresh);
    book_added(stack, stack->tiers, keys->digests, &all, &fresh);
    memset(results, 0, keys->count);
    evb_mark_picks(&fresh, results, 1);
    return (int)keys->count;
}
