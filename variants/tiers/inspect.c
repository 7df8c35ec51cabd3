/* Looking inside a Bloom filter: its keys, rate and room, as its cells give them away. */
#include "variants/tiers/table.h"

/* Past this fill, too few cells are empty to tell how many keys there are. */
constexpr double READABLE_FILL = 0.999;

static bool is_live_with_shape(const struct evb_tier *tier, const struct evb_shape *shape,
                               int64_t now)
{
    return evb_tier_live(tier, now) && memcmp(&tier->shape, shape, sizeof *shape) == 0;
}

/* A key has the same cells in all tiers of one shape, so folding their first chunks shows what
 * share of their keys is distinct. The share is 0 if the fold is too full to say. */
static int distinct_share(const struct evb_survey *survey, const struct evb_tier *first,
                          int64_t now, double *share)
{
    const struct evb_shape *shape = &first->shape;
    const struct evb_tier *end = survey->stack->tiers + survey->stack->count;
    uint64_t lines = MIN(first->lines, EVB_CHUNK_LINES),
             *fold = evb_pages_allocate(3 * EVB_CHUNK_BYTES);
    if (!fold)
        return evb_no_memory();
    double sum = 0;
    int result = 0;
    for (const struct evb_tier *tier = first; tier < end; tier++) {
        const uint64_t *words;
        struct evb_tally tally = {0};
        if (!is_live_with_shape(tier, shape, now))
            continue;
        if ((result = evb_survey_read(survey, tier, 0, 1, fold + EVB_CHUNK_WORDS, &words)) < 0)
            break;
        evb_kernel()->measure(shape->cell_bits, words, lines, &tally);
        evb_kernel()->fold(shape->cell_bits, fold, fold, words, lines);
        sum += evb_measured_keys(shape, &tally);
    }
    struct evb_tally all = {0};
    evb_kernel()->measure(shape->cell_bits, fold, lines, &all);
    evb_pages_free(fold, 3 * EVB_CHUNK_BYTES);
    *share = evb_measured_fill(shape, &all) > READABLE_FILL ? 0
             : sum > 0 ? fmin(evb_measured_keys(shape, &all) / sum, 1)
                       : 1;
    return result;
}

/* A filter that only grew has each key in one tier. Merged tiers can share keys, as can the tiers
 * of a filter that renews them, and only tiers of one shape show how many. */
static int estimate_keys(const struct evb_survey *survey, int64_t now, evb_stats *stats)
{
    const struct evb_stack *stack = survey->stack;
    size_t shapes = 0;
    bool overlapping = stack->base.config.ttl;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        size_t alike = 0, first = stack->count;
        double keys = 0, share = 1;
        for (size_t j = 0; j < stack->count && first >= i; j++) {
            if (!is_live_with_shape(&stack->tiers[j], &tier->shape, now))
                continue;
            first = MIN(first, j);
            alike++;
            keys += evb_measured_keys(&tier->shape, &survey->tallies[j]);
        }
        if (first != i || keys == 0)
            continue;
        if (alike > 1)
            TRY(distinct_share(survey, tier, now, &share));
        stats->keys += keys * (share > 0 ? share : 1);
        stats->keys_upper_bound |= share == 0;
        overlapping |= tier->ledger.flags & EVB_SEALED;
        shapes++;
    }
    stats->keys_upper_bound |= overlapping && shapes > 1;
    return 0;
}

int evb_summarise(const struct evb_survey *survey, int64_t now, evb_stats *stats)
{
    const struct evb_stack *stack = survey->stack;
    *stats = (evb_stats){.size = sizeof *stats, .fpr_target = stack->base.config.target};
    const struct evb_tally *tallies = survey->tallies;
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
    TRY(estimate_keys(survey, now, stats));
    stats->fpr = fmin(evb_collision_rate(stack->base.config.wide, stats->keys) - expm1(missed), 1);
    return 0;
}

int evb_tiers_measure(struct evb_contents *contents, const evb_options *options, int64_t now,
                      evb_stats *stats)
{
    struct evb_stack *stack = evb_stack_of(contents);
    TRY(evb_survey_prepare(stack));
    struct evb_survey survey = {stack, options,
                                .tallies = calloc(stack->count + 1, sizeof(struct evb_tally))};
    int result = survey.tallies ? evb_survey_all(&survey) : evb_no_memory();
    if (result == 0)
        result = evb_summarise(&survey, now, stats);
    free(survey.tallies);
    return result;
}

void evb_tiers_describe(const struct evb_contents *contents, int64_t, evb_info *info)
{
    const struct evb_stack *stack = evb_stack_of(contents);
    info->tiers = stack->count;
    info->bytes = evb_stack_bytes(stack);
    info->origins = stack->origin_count;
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
                            .offset = evb_stack_place(stack, ledger->id).offset,
                            .added = ledger->keys};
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
