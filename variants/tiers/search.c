#include "variants/tiers/search.h"

void evb_stack_search(const struct evb_stack *stack, size_t tiers, const evb_digest *digests,
                      size_t count, int64_t now, uint8_t *found, struct evb_picks *absent)
{
    struct evb_picks own, hits, *keys = absent ? absent : &own;
    evb_pick_all(keys, count);
    memset(found, 0, count);
    for (size_t i = tiers; i-- && keys->count;) {
        const struct evb_tier *tier = &stack->tiers[i];
        if (!evb_tier_live(tier, now))
            continue;
        tier->ops->find(tier, digests, keys, &hits);
        evb_set_results(&hits, found, 1);
        if (hits.count && (i || absent))
            evb_pick_by_result(keys, found, 0, keys);
    }
}

/* A key that changed no bit needs no record. Every key changes counters. */
void evb_stack_add_to(struct evb_stack *stack, struct evb_tier *tier, const evb_digest *digests,
                      const struct evb_picks *keys, struct evb_picks *fresh)
{
    tier->ops->add(tier, digests, keys, fresh);
    const struct evb_picks *taken = stack->base.variant->counts ? keys : fresh;
    evb_stack_note_adds(stack, tier, digests, taken->index, taken->count, fresh->count);
}

/* Room is made only when a new key needs it, so repeats never grow a filter, and a full filter
 * still takes them. */
int evb_stack_prepare_adds(struct evb_stack *stack, enum evb_operation operation,
                           const evb_digest *digests, size_t count, int64_t now)
{
    TRY(evb_stack_draw_origin(stack));
    for (;;) {
        const struct evb_tier *open = evb_current_tier(stack, now);
        size_t fit = open ? MIN(count, open->ledger.room) : 0;
        if (fit < count && !evb_renews(stack, operation)) {
            struct evb_picks absent;
            uint8_t found[EVB_BLOCK];
            evb_stack_search(stack, stack->count, digests, count, now, found, &absent);
            fit = absent.count > fit ? absent.index[fit] : count;
        }
        if (fit || !count) {
            TRY(evb_stack_reserve(stack, fit, stack->count));
            return (int)fit;
        }
        TRY(stack->base.variant->make_room(&stack->base, digests, 1, now));
    }
}

/* Staging has searched the closed tiers for these keys. Searching them again, as an ordinary add
 * would, made bloom-dedup about a fifth slower on 20 million URLs. */
int evb_tiers_add_absent(struct evb_contents *contents, const evb_digest *digests, size_t count,
                         int64_t)
{
    struct evb_stack *stack = evb_stack_of(contents);
    struct evb_picks keys, fresh;
    evb_pick_all(&keys, count);
    evb_stack_add_to(stack, evb_stack_open_tier(stack), digests, &keys, &fresh);
    return 0;
}
