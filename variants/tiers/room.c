/* Which tier takes new keys, and how many it can take within its share of the rate. */
#include "variants/tiers/search.h"

double evb_sum_budgets(const struct evb_stack *stack, bool sealed)
{
    double sum = 0;
    for (size_t i = 0; i < stack->count; i++)
        if ((bool)(stack->tiers[i].ledger.flags & EVB_SEALED) == sealed)
            sum += stack->tiers[i].ledger.budget;
    return sum;
}

double evb_allowance(const struct evb_stack *stack)
{
    double left = evb_usable_rate(&stack->base.config) - evb_sum_budgets(stack, true);
    return left / stack->base.config.shards;
}

struct evb_entry evb_next_entry(const struct evb_stack *stack, uint64_t capacity, double budget,
                                int64_t expires)
{
    struct evb_shape shape =
        evb_size(stack->base.config.layout, evb_cell_bits(stack), capacity, budget);
    return (struct evb_entry){shape,
                              {.id = stack->next_id,
                               .capacity = capacity,
                               .budget = budget,
                               .room = evb_room(&shape, 0, budget),
                               .expires = expires}};
}

/* ---- With a TTL, each tier belongs to one slice ---- */

static struct evb_calendar calendar_of(const struct evb_stack *stack)
{
    struct evb_calendar calendar = {.ttl = stack->base.config.ttl};
    for (size_t i = 0; i < stack->count; i++)
        if (stack->tiers[i].ledger.keys)
            evb_calendar_add(&calendar, stack->tiers[i].ledger.expires);
    return calendar;
}

int64_t evb_stack_expiry(const struct evb_stack *stack, int64_t now)
{
    if (!stack->base.config.ttl)
        return 0;
    struct evb_calendar calendar = calendar_of(stack);
    return evb_calendar_expiry(&calendar, now);
}

struct evb_tier *evb_current_tier(const struct evb_stack *stack, int64_t now)
{
    struct evb_tier *open = evb_stack_open_tier(stack);
    return open && open->ledger.expires == evb_stack_expiry(stack, now) ? open : NULL;
}

bool evb_tier_erasable(const struct evb_stack *stack, const struct evb_tier *tier, int64_t now)
{
    if (!stack->base.config.ttl || (tier->ledger.keys && evb_tier_live(tier, now)))
        return false;
    struct evb_calendar calendar = calendar_of(stack);
    return tier->ledger.keys ? evb_calendar_erases(&calendar, tier->ledger.expires, now)
                             : tier->ledger.expires != evb_calendar_expiry(&calendar, now);
}

int evb_tiers_expire(struct evb_contents *contents, int64_t now)
{
    struct evb_stack *stack = evb_stack_of(contents);
    /* Oldest first: dropping a tier from the middle would leave a gap, which looks like a pause. */
    for (size_t i = 0; i < stack->count; i++)
        while (i < stack->count && evb_tier_erasable(stack, &stack->tiers[i], now))
            TRY(evb_stack_drop(stack, &stack->tiers[i]));
    return 0;
}

/* ---- Room ---- */

uint64_t evb_measured_room(const struct evb_stack *stack, const struct evb_tier *tier,
                           const struct evb_tally *tally)
{
    const struct evb_shape *shape = &tier->shape;
    double rate = evb_measured_rate(shape, tally), budget = tier->ledger.budget;
    if (!evb_is_fixed_counting(stack))
        return evb_room(shape, rate, budget);
    /* As keys are exchanged for others the rate wanders, and from the brink it would soon wander
     * over. So stop at the number of keys that fits whichever keys they are. */
    double left =
        (double)evb_slack(shape, 0, budget) - evb_measured_keys(shape, tally) * (1 - budget);
    return MIN((uint64_t)fmax(left, 0), evb_slack(shape, rate, budget));
}

int evb_stack_find_room(struct evb_stack *stack, size_t count, int64_t now)
{
    TRY(evb_stack_draw_origin(stack));
    TRY(evb_stack_reserve(stack, 0, 0));
    struct evb_tier *open = evb_current_tier(stack, now);
    if (count && open && !open->ledger.room && !(open->ledger.flags & EVB_NO_ROOM)) {
        struct evb_tally tally;
        TRY(evb_stack_measure(stack, open, &tally));
        open->ledger.room = evb_measured_room(stack, open, &tally);
        open->ledger.flags |= open->ledger.room ? 0 : EVB_NO_ROOM;
        stack->slack = 0; /* it is part of that room now */
        open->changed = true;
        evb_changes_touch(&stack->base.changes);
    }
    return open ? (int)MIN(count, open->ledger.room) : 0;
}
