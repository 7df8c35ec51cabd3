#include "variants/tiers/search.h"

#include "variants/tiers/growth.h"
#include "variants/tiers/ops.h"
#include "variants/tiers/picks.h"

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

/* A key that changed no bit needs no record. Every key changes counters. */
static void book_added(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                       const struct evb_picks *keys, const struct evb_picks *fresh)
{
    const struct evb_picks *taken = stack->base.variant->counts ? keys : fresh;
    evb_stack_book(stack, tier, digests, taken->index, taken->count, fresh->count);
}

void evb_stack_add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                      const struct evb_picks *keys, struct evb_picks *fresh)
{
    tier->ops->add(tier, digests, keys, fresh);
    book_added(stack, tier, digests, keys, fresh);
}

/* A counting filter draws its origin, the id that stack.h explains, at its first add. */
static int draw_origin(struct evb_stack *stack)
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

/* How many of the keys can be added before the room runs out. Room is made only when a key needs
 * it, so repeats never grow a filter, and a full one still takes them. */
static int keys_that_fit(struct evb_stack *stack, enum evb_operation operation,
                         const evb_digest *digests, size_t count, int64_t now)
{
    uint64_t room;
    while ((room = evb_room_now(stack, now)) < count) {
        size_t fit = room;
        if (!evb_renews(stack, operation)) {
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

int evb_stack_prepare_adds(struct evb_stack *stack, enum evb_operation operation,
                           const evb_digest *digests, size_t count, int64_t now)
{
    TRY(draw_origin(stack));
    int fit = keys_that_fit(stack, operation, digests, count, now);
    TRY(fit);
    TRY(evb_changes_reserve(&stack->base.changes, fit, stack->count));
    return fit;
}

int evb_tiers_make_room(struct evb_contents *contents, const evb_digest *digests, size_t count,
                        int64_t now)
{
    (void)digests;
    struct evb_stack *stack = evb_stack_of(contents);
    TRY(draw_origin(stack));
    if (count && !evb_room_now(stack, now))
        TRY(evb_make_room(stack, now));
    return (int)MIN(count, evb_room_now(stack, now));
}

/* Staging has searched the closed tiers for these keys. Searching them again, as an ordinary add
 * would, made bloom-dedup about a fifth slower on 20 million URLs. */
int evb_tiers_add_absent(struct evb_contents *contents, const evb_digest *digests, size_t count,
                         int64_t now)
{
    (void)now;
    struct evb_stack *stack = evb_stack_of(contents);
    struct evb_picks keys, fresh;
    evb_pick_all(&keys, count);
    evb_stack_add_to(stack, evb_stack_open_tier(stack), digests, &keys, &fresh);
    return 0;
}

/* Hashing a whole block first made adds of 8-byte keys 16 to 26% slower, and their lookups 5 to
 * 43%. With URLs, whose hashing takes most of the time, it made little difference. */
int evb_tiers_apply_unhashed(struct evb_contents *contents, enum evb_operation operation,
                             const struct evb_unhashed *keys, uint8_t *results)
{
    struct evb_stack *stack = evb_stack_of(contents);
    if (!stack->common_ops || !stack->count)
        return 0;
    if (operation == EVB_OP_CONTAINS) {
        search_keys(stack, stack->count, keys, keys->digests, keys->count, EVB_TIMELESS, results,
                    NULL);
        return (int)keys->count;
    }
    bool adds =
        operation == EVB_OP_ADD || (operation == EVB_OP_ADD_NEW && !contents->variant->counts);
    if (!adds || stack->count > 1 || evb_room_now(stack, EVB_TIMELESS) < keys->count)
        return 0;
    TRY(draw_origin(stack));
    TRY(evb_changes_reserve(&stack->base.changes, keys->count, 1));
    struct evb_picks all, fresh;
    evb_pick_all(&all, keys->count);
    stack->common_ops->hash_add(stack->tiers, keys, &fresh);
    book_added(stack, stack->tiers, keys->digests, &all, &fresh);
    memset(results, 0, keys->count);
    evb_mark_picks(&fresh, results, 1);
    return (int)keys->count;
}
