/* The union of Bloom filters.
 *
 * No union of disjoint filters can beat the sum of their rates, which stacking their tiers gives.
 * Tiers of one shape can instead be folded into one, by OR or by adding counters. That saves space
 * and lookups, but raises the rate unless they overlap or are nearly empty. So a merge
 *
 *   1. gathers the inputs' tiers, its sources, and sorts those that could fold together;
 *   2. plans which to fold, by trying it on their first chunks;
 *   3. surveys the result, folding and measuring the cells on their way to the output;
 *   4. gives the result's tiers new ledgers if the rate is kept, and else discards the output. */
#include "variants/tiers/table.h"

/* A source is tried against this many of the latest folds of its shape, a chunk of memory each. */
enum { CANDIDATES = 64 };

/* A filter that grows must have this share of its rate left to grow with. */
constexpr double LEFT_TO_GROW = 1e-4;
/* A suggested target has this much to spare, as live inputs change before the next try. */
constexpr double SUGGESTION_MARGIN = 1.01;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct merge {
    struct evb_merging job;
    struct evb_source_tier *sources;
    size_t source_count;
    struct evb_stack result; /* its tiers have no cells */
    bool copy;               /* one input, left as it is */
    bool cautious;           /* fold only where that does not raise the rate */
    double rate_used;        /* by the sources that are sealed, or have been placed */
    /* The first chunks of the latest folds, then of a trial, then of the source being placed. */
    uint64_t *samples;
    double sample_rates[CANDIDATES];
};

/* ---- Gathering ---- */

static int configure(struct merge *merge)
{
    const evb_options *options = merge->job.options;
    const struct evb_contents *first = merge->job.inputs[0];
    struct evb_config config = first->config;
    bool grows = options->flags & EVB_GROW;
    uint32_t growing_shards = 0;
    for (size_t i = 0; i < merge->job.count; i++) {
        const struct evb_config *other = &merge->job.inputs[i]->config;
        if (config.target == 0 || (other->target != 0 && other->target < config.target))
            config.target = other->target;
        config.capacity = MAX(config.capacity, other->capacity);
        config.shards = MAX(config.shards, other->shards);
        if (merge->job.inputs[i]->variant->grows) {
            grows = true;
            growing_shards = MAX(growing_shards, other->shards);
            config.layout = other->layout;
        }
    }
    if (options->fpr != 0)
        config.target = options->fpr;
    const struct evb_variant_ops *variant = grows ? first->variant->growing : first->variant;
    config.variant = variant->number;
    if (grows) {
        config.shards = growing_shards ? growing_shards : MAX(config.shards, EVB_DEFAULT_SHARDS);
        config.capacity = config.capacity ? config.capacity : EVB_DEFAULT_CAPACITY;
        if (config.target == 0)
            return evb_fail(EVB_EOPTION, "a filter that grows needs a target rate, and no input "
                                         "has one");
    }
    merge->result.base.variant = variant;
    merge->result.base.config = config;
    if (!evb_stack_config_valid(&merge->result))
        return evb_fail(EVB_EOPTION, "the inputs' 64-bit digests cannot keep a rate of %g",
                        config.target);
    merge->copy =
        merge->job.count == 1 && variant == first->variant && config.target == first->config.target;
    return 0;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static const char *next_with_origin(const struct merge *merge, size_t *input, uint64_t origin)
{
    while (*input < merge->job.count) {
        const struct evb_stack *next = evb_stack_of(merge->job.inputs[(*input)++]);
        for (size_t i = 0; i < next->origin_count; i++)
            if (next->origins[i] == origin)
                return evb_contents_name(&next->base);
    }
    return "itself";
}

static int gather_origins(struct merge *merge)
{
    struct evb_stack *result = &merge->result;
    for (size_t i = 0; i < merge->job.count; i++) {
        const struct evb_stack *stack = evb_stack_of(merge->job.inputs[i]);
        TRY(evb_stack_add_origins(result, stack->origins, stack->origin_count));
    }
    if (result->origin_count)
        qsort(result->origins, result->origin_count, sizeof *result->origins, compare_numbers);
    for (size_t i = 1; i < result->origin_count; i++) {
        if (result->origins[i] != result->origins[i - 1])
            continue;
        size_t input = 0;
        merge->job.report->obstacle = EVB_SHARED_ORIGIN;
        const char *one = next_with_origin(merge, &input, result->origins[i]);
        return evb_fail(EVB_EMISMATCH,
                        "cannot merge %s and %s: they share an origin, as a copy or an earlier "
                        "merge does, so its keys would be counted twice",
                        one, next_with_origin(merge, &input, result->origins[i]));
    }
    return 0;
}

/* Two tiers can fold only if they have one shape, so that a key has the same cells in both, and one
 * expiry, or the keys of the earlier would outlive their TTL. */
static int compare_kinds(const struct evb_tier *a, const struct evb_tier *b)
{
    if (a->ledger.expires != b->ledger.expires)
        return COMPARE(a->ledger.expires, b->ledger.expires);
    if (a->lines != b->lines)
        return COMPARE(a->lines, b->lines);
    return memcmp(&a->shape, &b->shape, sizeof a->shape);
}

static int compare_sources(const void *one, const void *other)
{
    const struct evb_source_tier *a = one, *b = other;
    /* Slices from clocks that were ahead go first, so that the calendar takes the slices after
     * them for a correction. If they came last, two shards' wrong clocks would confirm each other.
     */
    int order = a->ahead != b->ahead ? b->ahead - a->ahead : compare_kinds(a->tier, b->tier);
    if (order)
        return order;
    return a->input != b->input ? COMPARE(a->input, b->input)
                                : COMPARE(a->tier->ledger.id, b->tier->ledger.id);
}

static int gather_sources(struct merge *merge)
{
    int64_t now = merge->job.now;
    size_t total = 1;
    for (size_t i = 0; i < merge->job.count; i++)
        total += evb_stack_of(merge->job.inputs[i])->count;
    merge->sources = calloc(total, sizeof *merge->sources);
    if (!merge->sources)
        return evb_no_memory();
    for (size_t i = 0; i < merge->job.count; i++) {
        const struct evb_stack *stack = evb_stack_of(merge->job.inputs[i]);
        uint64_t ttl = stack->base.config.ttl;
        for (size_t j = 0; j < stack->count; j++) {
            const struct evb_tier *tier = &stack->tiers[j];
            bool ahead =
                ttl && tier->ledger.expires > evb_slice_at(ttl, now) + evb_slice_length(ttl);
            if (!evb_tier_erasable(stack, tier, now))
                merge->sources[merge->source_count++] =
                    (struct evb_source_tier){stack, tier, i, 0, ahead};
        }
    }
    /* One input's tiers keep their order, on which removal depends. */
    if (merge->job.count > 1)
        qsort(merge->sources, merge->source_count, sizeof *merge->sources, compare_sources);
    return 0;
}

/* ---- Planning ---- */

static int stack_source(struct merge *merge, struct evb_source_tier *source)
{
    struct evb_ledger ledger = source->tier->ledger;
    source->into = ledger.id = (uint32_t)merge->result.count;
    return evb_stack_push(&merge->result, (struct evb_entry){source->tier->shape, ledger});
}

/* Folds two samples into `out`, or for a `b` of NULL copies `a`. Returns the rate of the result.
 * All a tier's lines fill alike, so its first chunk tells whether a fold is worth making. */
static double fold_sample(const struct evb_tier *tier, uint64_t *out, const uint64_t *a,
                          const uint64_t *b)
{
    struct evb_tally tally = {0};
    uint64_t lines = MIN(tier->lines, EVB_CHUNK_LINES);
    if (b)
        evb_kernel()->fold(tier->shape.cell_bits, out, a, b, lines);
    else
        memcpy(out, a, lines * EVB_LINE_BYTES);
    evb_kernel()->measure(tier->shape.cell_bits, out, lines, &tally);
    return evb_measured_rate(&tier->shape, &tally);
}

/* The most that a fold may measure. A fixed filter that keeps no share for other shards is meant
 * to hold the union, so its tiers always try to become one. A sealed tier may fill as far as a new
 * one could, or a running total would gain a nearly empty tier with every merge. */
static double fold_limit(const struct merge *merge, const struct evb_ledger *a,
                         const struct evb_ledger *b, double summed_rates)
{
    const struct evb_config *config = &merge->result.base.config;
    if (merge->cautious)
        return summed_rates;
    if (!merge->result.base.variant->grows && config->shards == 1)
        return INFINITY;
    double new_budget =
        (evb_usable_rate(config) - merge->rate_used) / config->shards * EVB_TIER_SHARE;
    return fmax(summed_rates,
                (a->flags | b->flags) & EVB_SEALED ? new_budget : fmin(a->budget, b->budget));
}

static double sealed_rate(const struct evb_source_tier *source)
{
    return source->tier->ledger.flags & EVB_SEALED ? source->tier->ledger.budget : 0;
}

/* Folds the source into the tier, from `first` on, whose rate it raises least; or stacks it. */
static int place(struct merge *merge, struct evb_source_tier *source, size_t first)
{
    struct evb_stack *result = &merge->result;
    const struct evb_tier *tier = source->tier;
    uint64_t (*samples)[EVB_CHUNK_WORDS] = (void *)merge->samples, *trial = samples[CANDIDATES];
    const uint64_t *words;
    TRY(evb_read_chunks(source->stack, tier, 0, 1, samples[CANDIDATES + 1], &words));
    double own = fold_sample(tier, trial, words, NULL), least = INFINITY;
    size_t best = result->count;
    for (size_t i = result->count; i-- > first && result->count - i <= CANDIDATES;) {
        double other = merge->sample_rates[i % CANDIDATES];
        double rate = fold_sample(tier, trial, words, samples[i % CANDIDATES]);
        if (rate - fmax(own, other) < least &&
            rate <= fold_limit(merge, &result->tiers[i].ledger, &tier->ledger, own + other)) {
            least = rate - fmax(own, other);
            best = i;
        }
    }
    bool folds = best < result->count;
    uint64_t *kept = samples[best % CANDIDATES];
    double *rate = &merge->sample_rates[best % CANDIDATES], before = folds ? *rate : 0;
    *rate = fold_sample(tier, kept, words, folds ? kept : NULL);
    merge->rate_used += *rate - before - sealed_rate(source);
    if (!folds)
        return stack_source(merge, source);
    struct evb_ledger *ledger = &result->tiers[best].ledger;
    source->into = ledger->id;
    ledger->flags |= tier->ledger.flags;
    ledger->keys += tier->ledger.keys;
    ledger->budget = fmin(ledger->budget, tier->ledger.budget);
    return 0;
}

/* Moves the tier that may stay open to the end: the latest and largest that can take keys. */
static void choose_open_tier(struct evb_stack *result)
{
    uint32_t closed = result->base.variant->grows ? EVB_SEALED | EVB_NO_ROOM : EVB_SEALED;
    for (size_t i = result->count; i--;) {
        struct evb_tier tier = result->tiers[i];
        if (tier.ledger.flags & closed)
            continue;
        memmove(&result->tiers[i], &result->tiers[i + 1], (result->count - 1 - i) * sizeof tier);
        result->tiers[result->count - 1] = tier;
        return;
    }
}

static int plan(struct merge *merge)
{
    struct evb_source_tier *sources = merge->sources;
    merge->result.count = merge->result.next_id = 0;
    merge->rate_used = 0;
    for (size_t i = 0; i < merge->source_count; i++)
        merge->rate_used += sealed_rate(&sources[i]);
    for (size_t start = 0, end; start < merge->source_count; start = end) {
        for (end = start + 1; merge->job.count > 1 && end < merge->source_count; end++)
            if (compare_kinds(sources[start].tier, sources[end].tier) != 0)
                break;
        size_t first = merge->result.count;
        for (size_t i = start; i < end; i++)
            TRY(end - start == 1 ? stack_source(merge, &sources[i])
                                 : place(merge, &sources[i], first));
    }
    if (merge->job.count > 1)
        choose_open_tier(&merge->result);
    return 0;
}

/* ---- Settling the result ---- */

/* Whether a result whose tiers measure this rate in all keeps the target. */
static bool keeps_target(const struct evb_stack *result, double rate)
{
    const struct evb_config *config = &result->base.config;
    return config->target == 0 ||
           rate <= evb_usable_rate(config) * (result->base.variant->grows ? 1 - LEFT_TO_GROW : 1);
}

/* The least round target that such a result would keep, or 0 if there is none. */
static double target_for(struct evb_stack result, double rate)
{
    /* One significant digit; dividing by the power of ten gives what a parser makes of it. */
    for (int exponent = 15; exponent >= 1; exponent--) {
        for (int digit = 1; digit <= 9; digit++) {
            double target = result.base.config.target = digit / pow(10, exponent);
            if (target <= EVB_RATE_MAX && keeps_target(&result, rate * SUGGESTION_MARGIN))
                return target;
        }
    }
    return 0;
}

static bool has_twin(const struct evb_stack *stack, const struct evb_tier *tier)
{
    for (const struct evb_tier *other = stack->tiers; other < tier; other++)
        if (compare_kinds(other, tier) == 0 && other->ledger.keys)
            return true;
    return false;
}

/* Opens the last tier again, with a budget that the new allowance covers, if it has room in that.
 * A tier with an unfolded twin stays sealed: shards that take the result back would fill it again,
 * and could not fold it the next time either. A fixed filter has no other tier to turn to. */
static void reopen(struct evb_stack *result, const struct evb_tally *tally, double old_budget)
{
    struct evb_tier *tier = &result->tiers[result->count - 1];
    struct evb_ledger sealed = tier->ledger, *ledger = &tier->ledger;
    ledger->flags &= ~EVB_SEALED;
    if (result->base.config.target == 0) {
        ledger->room = UINT64_MAX;
        return;
    }
    bool grows = result->base.variant->grows;
    double allowance = evb_allowance(result);
    ledger->budget = grows ? fmin(old_budget, allowance / 2) : fmax(allowance, sealed.budget);
    ledger->room = evb_measured_room(result, tier, tally);
    if (grows && (!ledger->room || has_twin(result, tier)))
        *ledger = sealed;
}

/* Seals every tier at the rate that it measures, but for one that can take more keys. */
static void settle(struct merge *merge, const struct evb_tally *tallies)
{
    struct evb_stack *result = &merge->result;
    if (merge->copy || !result->count)
        return;
    struct evb_ledger last = result->tiers[result->count - 1].ledger;
    for (size_t i = 0; i < result->count; i++) {
        struct evb_tier *tier = &result->tiers[i];
        struct evb_ledger *ledger = &tier->ledger;
        ledger->flags = (ledger->flags & EVB_UNORDERED) | EVB_SEALED;
        if (!result->base.variant->counts)
            ledger->keys = (uint64_t)ceil(evb_measured_keys(&tier->shape, &tallies[i]));
        else if (merge->job.count > 1)
            ledger->flags |= EVB_UNORDERED;
        ledger->room = 0;
        ledger->budget =
            result->base.config.target != 0 ? evb_measured_rate(&tier->shape, &tallies[i]) : 0;
    }
    if (!(last.flags & EVB_SEALED) || !result->base.variant->grows)
        reopen(result, &tallies[result->count - 1], last.budget);
}

/* Reports on the tallies of the planned result, and settles its ledgers if it keeps the target. */
static int measure(struct merge *merge, const struct evb_survey *survey)
{
    const struct evb_tally *tallies = survey->tallies;
    struct evb_stack *result = &merge->result;
    double rate = 0, keys = 0;
    for (size_t i = 0; i < result->count; i++) {
        rate += evb_measured_rate(&result->tiers[i].shape, &tallies[i]);
        keys += evb_measured_keys(&result->tiers[i].shape, &tallies[i]);
    }
    rate += evb_collision_excess(&result->base.config, keys);
    bool keeps = merge->copy || keeps_target(result, rate);
    if (keeps)
        settle(merge, tallies);

    evb_stats stats;
    TRY(evb_summarise(survey, merge->job.now, &stats));
    /* If both plans fail, the report is of the one that came nearer. */
    if (keeps || !merge->job.report->size || stats.fpr < merge->job.report->fpr)
        *merge->job.report =
            (evb_merge_report){.size = sizeof *merge->job.report,
                               .tiers_read = merge->source_count,
                               .tiers_folded = merge->source_count - result->count,
                               .tiers_kept = result->count,
                               .bytes = stats.bytes,
                               .keys = stats.keys,
                               .keys_upper_bound = stats.keys_upper_bound,
                               .fpr = stats.fpr,
                               .fpr_target = stats.fpr_target,
                               .fpr_needed = keeps ? 0 : target_for(*result, rate)};
    if (keeps)
        return 0;
    return evb_fail(EVB_ERATE,
                    "the union would have a false-positive rate of %.3g, too high for the target "
                    "of %g",
                    merge->job.report->fpr, result->base.config.target);
}

static int attempt(struct merge *merge, struct evb_output *output)
{
    struct evb_survey survey = {&merge->result, merge->job.options, merge->sources,
                                merge->source_count, .output = output};
    TRY(plan(merge));
    if (output)
        TRY(evb_survey_begin_image(&survey));
    survey.tallies = calloc(merge->result.count + 1, sizeof *survey.tallies);
    int result = survey.tallies ? evb_survey_all(&survey) : evb_no_memory();
    if (result == 0)
        result = measure(merge, &survey);
    if (output)
        result = evb_survey_end_image(&survey, result);
    free(survey.tallies);
    free(survey.image.table);
    return result;
}

static int merge_inputs(struct merge *merge, struct evb_output *output)
{
    for (size_t i = 0; i < merge->job.count; i++)
        TRY(evb_survey_prepare(evb_stack_of(merge->job.inputs[i])));
    TRY(configure(merge));
    TRY(gather_origins(merge));
    TRY(gather_sources(merge));
    int result = attempt(merge, output);
    /* If folding has raised the rate too far, try again with fewer folds. */
    merge->cautious = result == EVB_ERATE && merge->result.count < merge->source_count;
    return merge->cautious ? attempt(merge, output) : result;
}

int evb_tiers_merge(const struct evb_merging *merging, struct evb_output *output)
{
    static const struct evb_stored nowhere;
    uint64_t bytes = (uint64_t)(CANDIDATES + 2) * EVB_CHUNK_BYTES;
    struct merge merge = {*merging, .result.base.stored = &nowhere,
                          .samples = evb_pages_allocate(bytes)};
    int result = merge.samples ? merge_inputs(&merge, output) : evb_no_memory();
    evb_pages_free(merge.samples, bytes);
    free(merge.sources);
    evb_tiers_clear(&merge.result.base);
    return result;
}
