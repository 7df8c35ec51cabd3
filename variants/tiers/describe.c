/* Looking inside a stack. */
#include "core/bloom/sizing.h"
#include "variants/tiers/chunks.h"
#include "variants/tiers/estimate.h"
#include "variants/tiers/ops.h"

#include <stdlib.h>

void evb_tiers_describe(const struct evb_contents *contents, int64_t now, evb_info *info)
{
    (void)now;
    const struct evb_stack *stack = evb_stack_of(contents);
    info->tiers = stack->count;
    info->bytes = evb_stack_bytes(stack);
    info->origins = stack->origin_count;
}

int evb_tiers_measure(struct evb_contents *contents, const evb_options *options, int64_t now,
                      evb_stats *stats)
{
    struct evb_survey survey = {.stack = evb_stack_of(contents), .options = options};
    TRY(evb_survey_prepare(evb_stack_of(contents)));
    struct evb_tally *tallies;
    int result = evb_survey_all(&survey, &tallies);
    if (result == 0)
        result = evb_summarise(&survey, tallies, now, stats);
    free(tallies);
    return result;
}

int evb_tiers_get_tier(struct evb_contents *contents, size_t index, enum evb_figures figures,
                       const evb_options *options, int64_t now, evb_tier_info *info)
{
    struct evb_stack *stack = evb_stack_of(contents);
    TRY(evb_check_index("tier", index, stack->count));
    const struct evb_tier *tier = &stack->tiers[index];
    const struct evb_shape *shape = &tier->shape;
    const struct evb_ledger *ledger = &tier->ledger;
    bool lines = shape->layout == EVB_LINES;
    *info = (evb_tier_info){.id = ledger->id,
                            .flags = (ledger->flags & EVB_SEALED ? EVB_TIER_SEALED : 0) |
                                     (ledger->flags & EVB_UNORDERED ? EVB_TIER_UNORDERED : 0),
                            .layout = shape->layout,
                            .cell_bits = shape->cell_bits,
                            .lines = lines ? shape->probes : 0,
                            .hashes = shape->probes * (lines ? EVB_LINE_WORDS : 1),
                            .cells = shape->cells,
                            .bytes = evb_shape_bytes(shape),
                            .capacity = ledger->capacity,
                            .budget = ledger->budget,
                            .expires = ledger->expires,
                            .added = ledger->keys};
    if (contents->stored->store)
        info->offset = evb_image_find(evb_image_of(stack), tier->ledger.id).offset;
    if (!evb_tier_live(tier, now))
        info->flags |= EVB_TIER_EXPIRED;
    else if (tier == evb_stack_open_tier(stack))
        info->flags |= EVB_TIER_OPEN;
    if (figures == EVB_EXPECTED) {
        info->keys = (double)info->capacity;
        info->fill = evb_expected_fill(shape, info->keys);
        info->fpr = evb_expected_rate(shape, info->keys);
        info->fpr += (1 - info->fpr) * evb_collision_rate(contents->config.wide, info->keys);
    } else if (figures == EVB_MEASURED) {
        struct evb_survey survey = {.stack = stack, .options = options, .total = info->bytes};
        struct evb_tally tally = {0};
        TRY(evb_survey_prepare(stack));
        TRY(evb_survey_tier(&survey, tier, &tally));
        info->keys = evb_measured_keys(shape, &tally);
        info->fpr = evb_measured_rate(shape, &tally);
        info->fill = evb_measured_fill(shape, &tally);
        info->stuck = tally.stuck;
    }
    return 0;
}

int evb_tiers_key_cells(struct evb_contents *contents, size_t index, evb_digest digest,
                        evb_cell *cells)
{
    TRY(evb_check_index("tier", index, evb_stack_of(contents)->count));
    return (int)evb_tier_key_cells(&evb_stack_of(contents)->tiers[index], digest, cells);
}

int evb_tiers_tier_cells(struct evb_contents *contents, size_t index, const uint8_t **cells)
{
    TRY(evb_check_index("tier", index, evb_stack_of(contents)->count));
    struct evb_tier *tier = &evb_stack_of(contents)->tiers[index];
    TRY(evb_load_tier(evb_stack_of(contents), tier));
    *cells = (const uint8_t *)tier->words;
    return 0;
}
