#include "variants/growth.h"

#include "core/error.h"
#include "core/sizing.h"
#include "variants/expiry.h"

#include <math.h>

/* Each new tier takes this share of what is left of the allowance. */
#define SHARE 0.15
/* A slice is sized for this much more than the last one took. */
#define HEADROOM 1.25
/* A tier smaller than this is followed by one 4x its size, not 2x. */
enum { FAST_GROWTH = 8 << 20 };

/* A tier is nearly full with under one part in this many left. Above that, measuring when the room
 * runs out costs little for each key. */
enum { NEARLY_FULL = 1024 };

enum { UNSEALED, SEALED };

static double sum_of_budgets(const struct evb_stack *stack, bool sealed)
{
    double sum = 0;
    for (size_t i = 0; i < stack->count; i++)
        if ((bool)(stack->tiers[i].ledger.flags & EVB_SEALED) == sealed)
            sum += stack->tiers[i].ledger.budget;
    return sum;
}

double evb_allowance(const struct evb_stack *stack)
{
    double left = evb_usable_rate(&stack->config) - sum_of_budgets(stack, SEALED);
    return left / stack->config.shards;
}

double evb_budget_beside(const struct evb_config *config, double sealed)
{
    return (evb_usable_rate(config) - sealed) / config->shards * SHARE;
}

static struct evb_calendar calendar_of(const struct evb_stack *stack)
{
    struct evb_calendar calendar = {.ttl = stack->config.ttl};
    for (size_t i = 0; i < stack->count; i++)
        if (stack->tiers[i].ledger.keys)
            evb_calendar_note(&calendar, stack->tiers[i].ledger.expires);
    return calendar;
}

/* When a key added now must expire. */
static int64_t expiry(const struct evb_stack *stack, int64_t now)
{
    if (!stack->config.ttl)
        return 0;
    struct evb_calendar calendar = calendar_of(stack);
    return evb_calendar_expiry(&calendar, now);
}

/* The keys of the latest slice that expires before *expires, which moves to that slice. */
static double keys_of_slice_before(const struct evb_stack *stack, int64_t *expires)
{
    int64_t latest = 0;
    double keys = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_ledger *ledger = &stack->tiers[i].ledger;
        if (ledger->expires >= *expires || ledger->expires < latest)
            continue;
        keys = (ledger->expires == latest ? keys : 0) + (double)ledger->keys;
        latest = ledger->expires;
    }
    *expires = latest;
    return keys;
}

/* A slice is expected to be like the last. After a gap, as between daily runs, it takes two to
 * tell a habit from a burst. */
static double keys_expected(const struct evb_stack *stack, int64_t expires)
{
    int64_t earlier = expires;
    double last = keys_of_slice_before(stack, &earlier);
    if (earlier == expires - evb_slice_length(stack->config.ttl))
        return last;
    return fmin(last, keys_of_slice_before(stack, &earlier));
}

static uint64_t next_capacity(const struct evb_stack *stack, int64_t expires)
{
    double least = (double)stack->config.capacity, grown = 0;
    bool merged = sum_of_budgets(stack, SEALED) > 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        const struct evb_ledger *ledger = &tier->ledger;
        if (ledger->expires == expires) {
            /* A merge can seal a tier that is nearly empty, which is no reason to outgrow it. */
            uint64_t used = ledger->keys >= ledger->capacity / 2 ? ledger->capacity : ledger->keys;
            bool fast = !merged && evb_shape_bytes(&tier->shape) < FAST_GROWTH;
            grown = fmax(grown, (double)used * (fast ? 4 : 2));
        }
    }
    if (stack->config.ttl) {
        /* Traffic outweighs the stated capacity, but a lull must not shrink slices to nothing. */
        double expected = keys_expected(stack, expires) * HEADROOM;
        least = expected > 0 ? fmax(least / EVB_SLICES / 2, expected) : least / EVB_SLICES;
    }
    return (uint64_t)fmin(fmax(ceil(fmax(least, grown)), 1), (double)EVB_CAPACITY_MAX);
}

static double next_budget(const struct evb_stack *stack)
{
    double left = evb_allowance(stack) - sum_of_budgets(stack, UNSEALED);
    return evb_grows(&stack->config) ? left * SHARE : left;
}

static struct evb_entry next_tier(const struct evb_stack *stack, int64_t now)
{
    struct evb_entry entry = {.ledger = {.id = stack->next_id, .expires = expiry(stack, now)}};
    struct evb_ledger *ledger = &entry.ledger;
    ledger->capacity = next_capacity(stack, ledger->expires);
    ledger->budget = next_budget(stack);
    entry.shape = evb_size(stack->config.layout, evb_cell_bits(&stack->config), ledger->capacity,
                           ledger->budget);
    ledger->room = evb_room(&entry.shape, 0, ledger->budget);
    return entry;
}

struct evb_entry evb_first_tier(const struct evb_stack *stack, const evb_options *options,
                                int64_t now)
{
    if (stack->config.target != 0)
        return next_tier(stack, now);
    return (struct evb_entry){.shape = {.cells = options->cells,
                                        .layout = EVB_TEXTBOOK,
                                        .cell_bits = evb_cell_bits(&stack->config),
                                        .probes = options->hashes},
                              .ledger = {.capacity = options->capacity, .room = UINT64_MAX}};
}

struct evb_tier *evb_current_tier(const struct evb_stack *stack, int64_t now)
{
    struct evb_tier *open = evb_stack_open_tier(stack);
    return open && open->ledger.expires == expiry(stack, now) ? open : NULL;
}

uint64_t evb_room_now(const struct evb_stack *stack, int64_t now)
{
    const struct evb_tier *open = evb_current_tier(stack, now);
    return open ? open->ledger.room : 0;
}

static double keys_held(const struct evb_stack *stack)
{
    double keys = 0;
    for (size_t i = 0; i < stack->count; i++)
        keys += (double)MIN(stack->tiers[i].ledger.keys, 2 * stack->tiers[i].ledger.capacity);
    return keys;
}

static int grow(struct evb_stack *stack, int64_t now)
{
    const struct evb_config *config = &stack->config;
    if (!evb_grows(config) && (config->shards > 1 || stack->count > 1 || !config->capacity))
        return evb_fail(EVB_EFULL, "the filter is full: it has used its share of the rate of %g",
                        config->target);
    if (!evb_grows(config))
        return evb_fail(EVB_EFULL,
                        "the filter is full: made for %" PRIu64
                        " keys, it cannot take another and keep its rate of %g",
                        config->capacity, config->target);
    if (!(next_budget(stack) > 1e-40) || stack->next_id == UINT32_MAX)
        return evb_fail(EVB_EFULL, "the filter is full: nothing is left of its rate of %g",
                        config->target);
    struct evb_entry entry = next_tier(stack, now);
    TRY(evb_machine_holds(evb_stack_bytes(stack) + evb_shape_bytes(&entry.shape)));
    if (evb_collision_excess(config, keys_held(stack) + (double)entry.ledger.capacity) > 0)
        return evb_fail(EVB_EFULL,
                        "the filter is full: more keys would share 64-bit digests too "
                        "often to keep its rate of %g",
                        config->target);
    TRY(evb_changes_reserve(&stack->changes, 0, 1));
    TRY(evb_stack_push(stack, &entry.shape, &entry.ledger));
    struct evb_tier *tier = &stack->tiers[stack->count - 1];
    int result = evb_tier_allocate(tier);
    if (result < 0)
        evb_stack_erase(stack, tier);
    else
        evb_changes_note_tier(&stack->changes, tier);
    return result;
}

/* Such a filter lives on by removals, so it is often full for good. */
static bool is_fixed_counting(const struct evb_stack *stack)
{
    return stack->config.variant == EVB_COUNTING && stack->config.target != 0;
}

uint64_t evb_measured_room(const struct evb_stack *stack, const struct evb_tier *tier,
                           const struct evb_tally *tally)
{
    const struct evb_shape *shape = &tier->shape;
    double rate = evb_measured_rate(shape, tally), budget = tier->ledger.budget;
    if (!is_fixed_counting(stack))
        return evb_room(shape, rate, budget);
    /* As keys are exchanged for others the rate wanders, and from the brink it would soon wander
     * over. So stop at the number of keys that fits whichever keys they are. */
    double left =
        (double)evb_slack(shape, 0, budget) - evb_measured_keys(shape, tally) * (1 - budget);
    return MIN((uint64_t)fmax(left, 0), evb_slack(shape, rate, budget));
}

int evb_make_room(struct evb_stack *stack, int64_t now)
{
    struct evb_tier *open = evb_current_tier(stack, now);
    if (open && !(open->ledger.flags & EVB_FULL)) {
        struct evb_tally tally;
        TRY(evb_stack_measure(stack, open, &tally));
        open->ledger.room = evb_measured_room(stack, open, &tally);
        stack->slack = 0; /* it is part of that room now */
        open->changed = stack->changes.any = true;
        if (open->ledger.room)
            return 0;
        open->ledger.flags |= EVB_FULL;
    }
    return grow(stack, now);
}

static int drop(struct evb_stack *stack, struct evb_tier *tier)
{
    TRY(evb_changes_reserve(&stack->changes, 0, 1));
    evb_changes_note(&stack->changes, EVB_RECORD_DROP, tier->ledger.id, NULL, 0);
    evb_stack_erase(stack, tier);
    return 1;
}

bool evb_tier_spent(const struct evb_stack *stack, const struct evb_tier *tier, int64_t now)
{
    if (!stack->config.ttl || (tier->ledger.keys && evb_tier_live(tier, now)))
        return false;
    struct evb_calendar calendar = calendar_of(stack);
    return tier->ledger.keys ? evb_calendar_erases(&calendar, tier->ledger.expires, now)
                             : tier->ledger.expires != evb_calendar_expiry(&calendar, now);
}

/* A filter's second run was far behind its first, and dated its keys by its own clock. If the clock
 * is now back with the first run, the second was the wrong one, and its keys join the first's. */
static void redate_second_run(struct evb_stack *stack, int64_t now)
{
    struct evb_tier *first = stack->tiers, *end = first + stack->count;
    int64_t ahead = first->ledger.expires, behind = end[-1].ledger.expires;
    if (behind >= ahead || first->ledger.flags & EVB_SEALED || !evb_tier_live(first, now) ||
        evb_slice_at(stack->config.ttl, now) < ahead)
        return;
    for (const struct evb_tier *tier = first; tier < end; tier++)
        if (tier->ledger.expires != ahead && tier->ledger.expires != behind)
            return;
    for (struct evb_tier *tier = first; tier < end; tier++) {
        tier->ledger.expires = ahead;
        tier->changed = stack->changes.any = true;
    }
}

int evb_drop_expired(struct evb_stack *stack, int64_t now)
{
    if (stack->count)
        redate_second_run(stack, now);
    for (size_t i = stack->count; i--;)
        if (evb_tier_spent(stack, &stack->tiers[i], now))
            TRY(drop(stack, &stack->tiers[i]));
    return 0;
}

/* ---- Removals ---- */

/* The ledger only says when to look: removing a false positive makes it too low. */
static bool may_empty(const struct evb_stack *stack, const struct evb_tier *tier, size_t removals)
{
    return tier->ledger.keys <= removals && tier != evb_stack_open_tier(stack);
}

bool evb_refunds(const struct evb_stack *stack, const struct evb_tier *tier)
{
    return is_fixed_counting(stack) && tier == evb_stack_open_tier(stack) &&
           tier->ledger.room <= tier->ledger.capacity / NEARLY_FULL;
}

int evb_before_removals(struct evb_stack *stack, struct evb_tier *tier, size_t count)
{
    bool measured = may_empty(stack, tier, count) || evb_refunds(stack, tier);
    return measured && stack->load ? stack->load(stack, tier) : 0;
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

int evb_after_removals(struct evb_stack *stack, struct evb_tier *tier, size_t count)
{
    tier->ledger.keys -= MIN(tier->ledger.keys, count);
    tier->ledger.flags &= ~EVB_FULL;
    tier->changed = true;
    if (evb_refunds(stack, tier))
        return refund(stack, tier);
    if (!may_empty(stack, tier, 0))
        return 0;
    struct evb_tally tally;
    TRY(evb_stack_measure(stack, tier, &tally));
    return tally.used ? 0 : drop(stack, tier);
}
