#include "variants/keys.h"

#include "core/error.h"
#include "variants/growth.h"

#include <string.h>

static void pick_all(struct evb_picks *keys, size_t count)
{
    enum { STEP = 32 }; /* whole steps of a constant length become vector code */
    for (size_t i = 0; i < count; i += STEP)
        for (uint16_t j = 0; j != STEP; j++)
            keys->index[i + j] = (uint16_t)i + j;
    keys->count = count;
}

static void mark(const struct evb_picks *keys, uint8_t *results, uint8_t value)
{
    size_t count = keys->count;
    if (count && keys->index[count - 1] == count - 1) /* none is left out */
        memset(results, value, count);
    else
        for (size_t i = 0; i < count; i++)
            results[keys->index[i]] = value;
}

static void keep_marked(const struct evb_picks *keys, const uint8_t *results, uint8_t value,
                        struct evb_picks *kept)
{
    size_t count = 0;
    for (size_t i = 0, total = keys->count; i < total; i++) {
        uint16_t key = keys->index[i];
        kept->index[count] = key;
        count += results[key] == value;
    }
    kept->count = count;
}

/* Sets found[i] to whether one of the first `tiers` tiers claims the key; `absent`, unless NULL,
 * gets the others. With `unhashed`, the pass over the newest of those tiers makes the digests. */
static void search_keys(const struct evb_stack *stack, size_t tiers,
                        const struct evb_unhashed *unhashed, const evb_digest *digests,
                        size_t count, int64_t now, uint8_t *found, struct evb_picks *absent)
{
    struct evb_picks own, hits, *keys = absent ? absent : &own;
    pick_all(keys, count);
    memset(found, 0, count);
    for (size_t i = tiers; i-- && keys->count; unhashed = NULL) {
        const struct evb_tier *tier = &stack->tiers[i];
        if (!evb_tier_live(tier, now))
            continue;
        if (unhashed)
            tier->ops->hash_find(tier, unhashed, &hits);
        else
            tier->ops->find(tier, digests, keys, &hits);
        mark(&hits, found, 1);
        if (hits.count && (i || absent))
            keep_marked(keys, found, 0, keys);
    }
}

static void search(const struct evb_stack *stack, size_t tiers, const evb_digest *digests,
                   size_t count, int64_t now, uint8_t *found, struct evb_picks *absent)
{
    search_keys(stack, tiers, NULL, digests, count, now, found, absent);
}

static void count_block(const struct evb_stack *stack, const evb_digest *digests, size_t count,
                        uint8_t *results)
{
    struct evb_picks keys, hits;
    pick_all(&keys, count);
    memset(results, 0, count);
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        tier->ops->find(tier, digests, &keys, &hits);
        for (size_t j = 0; j < hits.count; j++) {
            uint16_t key = hits.index[j];
            unsigned sum = results[key] + tier->ops->count(tier, digests[key]);
            results[key] = MIN(sum, EVB_COUNTER_MAX);
        }
        /* Unless it came from a merge, the oldest claimant has all the counts. */
        if (!(tier->ledger.flags & EVB_UNORDERED))
            keep_marked(&keys, results, 0, &keys);
    }
}

/* Books keys that a tier has taken, `fresh` of them new to it. */
static void book(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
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

static void add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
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
            search(stack, stack->count, digests, count, now, found, &absent);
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
    search(stack, stack->count - (open != NULL), digests, count, now, found, &keys);
    memset(results, 0, count);
    if (!open)
        return;
    if (renews(stack, operation))
        pick_all(&keys, count);
    add_to(stack, open, digests, &keys, &fresh);
    if (renews(stack, operation))
        keep_marked(&fresh, found, 0, &fresh);
    mark(&fresh, results, 1);
}

static void add_counts(struct evb_stack *stack, const evb_digest *digests, size_t count,
                       uint8_t *results)
{
    struct evb_tier *open = evb_stack_open_tier(stack);
    struct evb_picks keys, hits, fresh;
    pick_all(&keys, count);
    memset(results, 1, count);
    for (size_t i = 0; i < stack->count - (open != NULL); i++) {
        struct evb_tier *tier = &stack->tiers[i];
        tier->ops->find(tier, digests, &keys, &hits);
        if (!hits.count)
            continue;
        add_to(stack, tier, digests, &hits, &fresh);
        mark(&hits, results, 0);
        keep_marked(&keys, results, 1, &keys);
    }
    memset(results, 0, count);
    if (!open)
        return;
    add_to(stack, open, digests, &keys, &fresh);
    mark(&fresh, results, 1);
}

/* An earlier key of the block can make a later one old, so each is tested again as it goes in;
 * the search has brought its first line. */
static void add_new_counts(struct evb_stack *stack, const evb_digest *digests, size_t count,
                           uint8_t *results)
{
    struct evb_picks keys;
    search(stack, stack->count, digests, count, EVB_TIMELESS, results, &keys);
    memset(results, 0, count);
    struct evb_tier *open = evb_stack_open_tier(stack);
    for (size_t i = 0; i < keys.count; i++) {
        uint16_t key = keys.index[i];
        if (!open->ops->count(open, digests[key]))
            results[key] = open->ops->add_one(open, digests[key]);
    }
    keep_marked(&keys, results, 1, &keys);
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
    struct evb_tier *open = evb_stack_open_tier(stack), *tier = stack->tiers;
    if (stack->config.ttl || !open || !open->ledger.room) {
        uint8_t fresh = 0;
        TRY(add_block(stack, operation, &digest, 1, &fresh, now));
        return fresh;
    }
    TRY(evb_changes_reserve(&stack->changes, 1, 1));
    while (tier != open && !tier->ops->count(tier, digest))
        tier++;
    bool counts = evb_counts(&stack->config);
    if (!(counts && operation == EVB_OP_ADD) &&
        (tier != open || (counts && open->ops->count(open, digest))))
        return 0;
    bool fresh = tier->ops->add_one(tier, digest);
    book(stack, tier, &digest, &first, counts || fresh, fresh);
    return fresh;
}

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
        mark(&hits, claimed, 1);
    }
    keep_marked(keys, results, EVB_ABSENT, keys);
}

/* Removing one key can end the doubt about a later one. So this does nothing, and returns 0, if
 * one of several keys is ambiguous. */
static int remove_together(struct evb_stack *stack, const evb_digest *digests, size_t count,
                           uint8_t *results)
{
    TRY(evb_changes_reserve(&stack->changes, count, 2 * stack->count));
    struct evb_picks keys, hits;
    pick_all(&keys, count);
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
        keep_marked(tried, results, EVB_REMOVED, &hits);
        keep_marked(&keys, results, EVB_ABSENT, &keys);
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

static int remove_block(struct evb_stack *stack, const evb_digest *digests, size_t count,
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

int evb_stack_apply(struct evb_stack *stack, enum evb_operation operation,
                    const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    if (operation == EVB_OP_REMOVE)
        return remove_block(stack, digests, count, results);
    if (operation == EVB_OP_ADD || operation == EVB_OP_ADD_NEW)
        return add_block(stack, operation, digests, count, results, now);
    if (operation == EVB_OP_COUNT && evb_counts(&stack->config))
        count_block(stack, digests, count, results);
    else
        search(stack, stack->count, digests, count, now, results, NULL);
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
    pick_all(&all, keys->count);
    stack->common_ops->hash_add(stack->tiers, keys, &fresh);
    book_added(stack, stack->tiers, keys->digests, &all, &fresh);
    memset(results, 0, keys->count);
    mark(&fresh, results, 1);
    return (int)keys->count;
}

/* The slot that holds the digest, or else the empty one where it belongs. */
static uint16_t *slot_for(struct evb_staging *staging, size_t mask, evb_digest digest)
{
    for (size_t i = digest.low;; i++) {
        uint16_t *slot = &staging->slots[i & mask];
        if (!*slot || memcmp(&staging->digests[*slot - 1], &digest, sizeof digest) == 0)
            return slot;
    }
}

int evb_stack_stage(struct evb_stack *stack, struct evb_staging *staging, const evb_digest *digests,
                    size_t count, uint8_t *results, int64_t now)
{
    size_t slots = 4;
    while (slots < 4 * count)
        slots *= 2;
    memset(staging->slots, 0, slots * sizeof *staging->slots);
    staging->count = 0;
    uint64_t room = evb_room_now(stack, now);
    for (size_t start = 0; start < count; start += EVB_BLOCK) {
        size_t block = MIN(count - start, EVB_BLOCK);
        struct evb_picks absent;
        search(stack, stack->count, digests + start, block, now, results + start, &absent);
        memset(results + start, 0, block);
        for (size_t i = 0; i < absent.count; i++) {
            size_t key = start + absent.index[i];
            uint16_t *slot = slot_for(staging, slots - 1, digests[key]);
            if (*slot)
                continue;
            if (staging->count == room) {
                if (key)
                    return (int)key;
                TRY(evb_make_room(stack, now));
                room = evb_room_now(stack, now);
            }
            staging->digests[staging->count++] = digests[key];
            *slot = staging->count;
            results[key] = 1;
        }
    }
    return (int)count;
}

int evb_stack_add_staged(struct evb_stack *stack, const struct evb_staging *staging, size_t count)
{
    TRY(evb_changes_reserve(&stack->changes, count, howmany(count, EVB_BLOCK)));
    for (size_t start = 0; start < count; start += EVB_BLOCK) {
        struct evb_picks keys, fresh;
        pick_all(&keys, MIN(count - start, EVB_BLOCK));
        add_to(stack, evb_stack_open_tier(stack), staging->digests + start, &keys, &fresh);
    }
    return 0;
}
