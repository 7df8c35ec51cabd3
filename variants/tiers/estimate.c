#include "variants/tiers/estimate.h"

#include "core/bloom/sizing.h"
#include "core/pages.h"
#include "variants/expiry.h"
#include "variants/tiers/growth.h"

#include <math.h>
#include <string.h>

/* Past this fill, too few cells are empty to tell how many keys there are. */
#define READABLE_FILL 0.999

/* The share of their keys that some tiers of one shape would have if each counted once, judged by
 * folding their first chunks; 0 if the fold is too full to say. */
static int distinct_share(const struct evb_survey *survey, const struct evb_tier *first,
                          int64_t now, uint64_t *chunks, double *share)
{
    enum { WORDS = EVB_CHUNK_BYTES / 8 };
    const struct evb_shape *shape = &first->shape;
    const struct evb_tier *end = survey->stack->tiers + survey->stack->count;
    uint64_t lines = MIN(first->lines, EVB_CHUNK_LINES);
    struct evb_tally all = {0};
    double sum = 0;
    memset(chunks, 0, lines * EVB_LINE_BYTES);
    for (const struct evb_tier *tier = first; tier < end; tier++) {
        if (!evb_tier_live(tier, now) || memcmp(&tier->shape, shape, sizeof *shape) != 0)
            continue;
        const uint64_t *words;
        struct evb_tally tally = {0};
        TRY(evb_survey_read(survey, tier, 0, 1, chunks + WORDS, chunks + 2 * WORDS, &words));
        evb_kernel()->measure(shape->cell_bits, words, lines, &tally);
        evb_kernel()->fold(shape->cell_bits, chunks, chunks, words, lines);
        sum += evb_measured_keys(shape, &tally);
    }
    evb_kernel()->measure(shape->cell_bits, chunks, lines, &all);
    *share = evb_measured_fill(shape, &all) > READABLE_FILL ? 0
             : sum > 0 ? fmin(evb_measured_keys(shape, &all) / sum, 1)
                       : 1;
    return 0;
}

/* A filter that only grew has each key in one tier. Merged tiers can share keys, as can the tiers
 * of a filter that renews them, and only tiers of one shape show how many. */
static int estimate_keys(const struct evb_survey *survey, const struct evb_tally *tallies,
                         int64_t now, uint64_t *chunks, evb_stats *stats)
{
    const struct evb_stack *stack = survey->stack;
    size_t shapes = 0;
    bool overlapping = stack->base.config.ttl;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        size_t alike = 0, first = stack->count;
        double keys = 0, share = 1;
        for (size_t j = 0; j < stack->count && first >= i; j++) {
            if (!evb_tier_live(&stack->tiers[j], now) ||
                memcmp(&stack->tiers[j].shape, &tier->shape, sizeof tier->shape) != 0)
                continue;
            first = MIN(first, j);
            alike++;
            keys += evb_measured_keys(&tier->shape, &tallies[j]);
        }
        if (first != i || keys == 0)
            continue;
        if (alike > 1)
            TRY(distinct_share(survey, tier, now, chunks, &share));
        stats->keys += keys * (share > 0 ? share : 1);
        stats->keys_upper_bound |= share == 0;
        overlapping |= tier->ledger.flags & EVB_SEALED;
        shapes++;
    }
    stats->keys_upper_bound |= overlapping && shapes > 1;
    return 0;
}

int evb_summarise(const struct evb_survey *survey, const struct evb_tally *tallies, int64_t now,
                  evb_stats *stats)
{
    const struct evb_stack *stack = survey->stack;
    *stats = (evb_stats){.size = sizeof *stats, .fpr_target = stack->base.config.target};
    double cells = 0, used = 0, missed = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        if (!evb_tier_live(tier, now))
            continue;
        double rate = evb_measured_rate(&tier->shape, &tallies[i]);
        missed += log1p(-rate);
        cells += (double)tier->shape.cells;
        used += (double)tallies[i].used;
        stats->stuck += tallies[i].stuck;
        stats->capacity += tier->ledger.capacity;
        stats->bytes += evb_shape_bytes(&tier->shape);
        stats->tiers++;
        if (tier->ledger.expires)
            evb_count_expiring(stats->expiring, tier->ledger.expires,
                               (uint64_t)llround(evb_measured_keys(&tier->shape, &tallies[i])));
        if (tier == evb_current_tier(stack, now))
            stats->room = MAX(evb_measured_room(stack, tier, &tallies[i]), tier->ledger.room);
    }
    if (stack->base.config.target == 0)
        stats->room = UINT64_MAX;
    stats->fill = cells > 0 ? fmin(used / cells, 1) : 0;

    uint64_t *chunks = evb_pages_allocate(3 * EVB_CHUNK_BYTES);
    if (!chunks)
        return evb_no_memory();
    int result = estimate_keys(survey, tallies, now, chunks, stats);
    evb_pages_free(chunks, 3 * EVB_CHUNK_BYTES);
    stats->fpr = fmin(evb_collision_rate(stack->base.config.wide, stats->keys) - expm1(missed), 1);
    return result;
}
