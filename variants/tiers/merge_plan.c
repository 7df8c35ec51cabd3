#include "variants/tiers/merge_plan.h"

#include "core/bloom/sizing.h"
#include "core/pages.h"
#include "variants/expiry.h"
#include "variants/tiers/chunks.h"
#include "variants/tiers/config.h"
#include "variants/tiers/growth.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A piece is tried against this many of the latest folds of its shape, a chunk of memory each. */
enum { CANDIDATES = 64 };

/* A filter that grows must have this share of its rate left to grow with. */
#define LEFT_TO_GROW 1e-4
/* A suggested target has this much to spare, as live inputs change before the next try. */
#define SUGGESTION_MARGIN 1.01

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int configure(struct evb_merge *merge, const evb_options *options)
{
    const struct evb_contents *first = merge->inputs[0];
    struct evb_config config = first->config;
    bool grows = options->flags & EVB_GROW;
    uint32_t growing_shards = 0;
    for (size_t i = 0; i < merge->input_count; i++) {
        const struct evb_config *other = &merge->inputs[i]->config;
        if (config.target == 0 || (other->target != 0 && other->target < config.target))
            config.target = other->target;
        config.capacity = MAX(config.capacity, other->capacity);
        config.shards = MAX(config.shards, other->shards);
        if (merge->inputs[i]->variant->grows) {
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
    merge->result.base = (struct evb_contents){.variant = variant, .config = config};
    if (!evb_stack_config_valid(&merge->result))
        return evb_fail(EVB_EOPTION, "the inputs' 64-bit digests cannot keep a rate of %g",
                        config.target);
    merge->copy = merge->input_count == 1 && variant == first->variant &&
                  config.target == first->config.target;
    return 0;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static const char *next_with_origin(const struct evb_merge *merge, size_t *input, uint64_t origin)
{
    while (*input < merge->input_count) {
        const struct evb_stack *next = evb_stack_of(merge->inputs[(*input)++]);
        for (size_t i = 0; i < next->origin_count; i++)
            if (next->origins[i] == origin)
                return evb_contents_name(&next->base);
    }
    return "itself";
}

static int gather_origins(struct evb_merge *merge)
{
    struct evb_stack *result = &merge->result;
    for (size_t i = 0; i < merge->input_count; i++) {
        const struct evb_stack *stack = evb_stack_of(merge->inputs[i]);
        TRY(evb_stack_add_origins(result, stack->origins, stack->origin_count));
    }
    if (result->origin_count)
        qsort(result->origins, result->origin_count, sizeof *result->origins, compare_numbers);
    for (size_t i = 1; i < result->origin_count; i++) {
        if (result->origins[i] != result->origins[i - 1])
            continue;
        size_t input = 0;
        merge->report->obstacle = EVB_SHARED_ORIGIN;
        const char *one = next_with_origin(merge, &input, result->origins[i]);
        return evb_fail(EVB_EMISMATCH,
                        "cannot merge %s and %s: they share an origin, as a copy or an earlier "
                        "merge does, so its keys would be counted twice",
                        one, next_with_origin(merge, &input, result->origins[i]));
    }
    return 0;
}

/* Only tiers of one kind can fold: one shape, so that a key has the same cells in both, and one
 * expiry, or the keys of the earlier would outlive their TTL. */
static int compare_kinds(const struct evb_tier *a, const struct evb_tier *b)
{
    if (a->ledger.expires != b->ledger.expires)
        return COMPARE(a->ledger.expires, b->ledger.expires);
    if (a->lines != b->lines)
        return COMPARE(a->lines, b->lines);
    return memcmp(&a->shape, &b->shape, sizeof a->shape);
}

static int compare_pieces(const void *one, const void *other)
{
    const struct evb_piece *a = one, *b = other;
    /* Slices from clocks that were ahead go first, where later ones refute them. Last, those of two
     * shards could confirm each other. */
    int order = a->ahead != b->ahead ? b->ahead - a->ahead : compare_kinds(a->tier, b->tier);
    if (order)
        return order;
    return a->input != b->input ? COMPARE(a->input, b->input)
                                : COMPARE(a->tier->ledger.id, b->tier->ledger.id);
}

static int gather_pieces(struct evb_merge *merge, int64_t now)
{
    size_t total = 1;
    for (size_t i = 0; i < merge->input_count; i++)
        total += evb_stack_of(merge->inputs[i])->count;
    merge->pieces = calloc(total, sizeof *merge->pieces);
    if (!merge->pieces)
        return evb_no_memory();
    for (size_t i = 0; i < merge->input_count; i++) {
        const struct evb_stack *stack = evb_stack_of(merge->inputs[i]);
        uint64_t ttl = stack->base.config.ttl;
        for (size_t j = 0; j < stack->count; j++) {
            const struct evb_tier *tier = &stack->tiers[j];
            bool ahead =
                ttl && tier->ledger.expires > evb_slice_at(ttl, now) + evb_slice_length(ttl);
            if (!evb_tier_erasable(stack, tier, now))
                merge->pieces[merge->piece_count++] = (struct evb_piece){stack, tier, i, 0, ahead};
        }
    }
    /* One input's tiers keep their order, on which removal depends. */
    if (merge->input_count > 1)
        qsort(merge->pieces, merge->piece_count, sizeof *merge->pieces, compare_pieces);
    return 0;
}

int evb_merge_start(struct evb_merge *merge, const evb_options *options, int64_t now)
{
    TRY(configure(merge, options));
    TRY(gather_origins(merge));
    return gather_pieces(merge, now);
}

static int stack_piece(struct evb_merge *merge, struct evb_piece *piece)
{
    struct evb_ledger ledger = piece->tier->ledger;
    piece->into = ledger.id = (uint32_t)merge->result.count;
    return evb_stack_push(&merge->result, &piece->tier->shape, &ledger);
}

static void fold_piece(struct evb_piece *piece, struct evb_tier *tier)
{
    piece->into = tier->ledger.id;
    tier->ledger.flags |= piece->tier->ledger.flags;
    tier->ledger.keys += piece->tier->ledger.keys;
    tier->ledger.budget = fmin(tier->ledger.budget, piece->tier->ledger.budget);
}

/* The first chunks of the latest folds of one kind, of a trial, and of the piece being placed.
 * Lines are alike, so a chunk tells whether a fold is worth making; the result is then measured in
 * full. */
struct samples {
    uint64_t *words;
    double rates[CANDIDATES];
};

static uint64_t *sample_at(const struct samples *samples, size_t slot)
{
    return samples->words + slot * (EVB_CHUNK_BYTES / sizeof(uint64_t));
}

/* Folds two samples into `out`, and returns its rate. */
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
static double fold_limit(const struct evb_merge *merge, const struct evb_ledger *a,
                         const struct evb_ledger *b, double summed_rates, bool thrifty)
{
    const struct evb_config *config = &merge->result.base.config;
    if (thrifty)
        return summed_rates;
    if (!merge->result.base.variant->grows && config->shards == 1)
        return INFINITY;
    if ((a->flags | b->flags) & EVB_SEALED)
        return fmax(summed_rates, evb_budget_beside(config, merge->rate_used));
    return fmax(summed_rates, fmin(a->budget, b->budget));
}

static double sealed_rate(const struct evb_piece *piece)
{
    return piece->tier->ledger.flags & EVB_SEALED ? piece->tier->ledger.budget : 0;
}

/* Folds the piece into the tier, from `first` on, that it adds least to, or else stacks it. */
static int place(struct evb_merge *merge, struct evb_piece *piece, size_t first,
                 struct samples *samples, bool thrifty)
{
    struct evb_stack *result = &merge->result;
    const uint64_t *words;
    TRY(evb_read_chunks(piece->stack, piece->tier, 0, 1, sample_at(samples, CANDIDATES + 1),
                        &words));
    uint64_t *trial = sample_at(samples, CANDIDATES);
    double own = fold_sample(piece->tier, trial, words, NULL), least = INFINITY;
    size_t best = result->count;
    for (size_t i = result->count; i-- > first && result->count - i <= CANDIDATES;) {
        double other = samples->rates[i % CANDIDATES];
        double rate = fold_sample(piece->tier, trial, words, sample_at(samples, i % CANDIDATES));
        if (rate - fmax(own, other) < least &&
            rate <= fold_limit(merge, &result->tiers[i].ledger, &piece->tier->ledger, own + other,
                               thrifty)) {
            least = rate - fmax(own, other);
            best = i;
        }
    }
    bool folds = best < result->count;
    uint64_t *kept = sample_at(samples, best % CANDIDATES);
    double *rate = &samples->rates[best % CANDIDATES], before = folds ? *rate : 0;
    *rate = fold_sample(piece->tier, kept, words, folds ? kept : NULL);
    merge->rate_used += *rate - before - sealed_rate(piece);
    if (!folds)
        return stack_piece(merge, piece);
    fold_piece(piece, &result->tiers[best]);
    return 0;
}

static int place_all(struct evb_merge *merge, struct samples *samples, bool thrifty)
{
    struct evb_piece *pieces = merge->pieces;
    for (size_t start = 0, end; start < merge->piece_count; start = end) {
        for (end = start + 1; merge->input_count > 1 && end < merge->piece_count; end++)
            if (compare_kinds(pieces[start].tier, pieces[end].tier) != 0)
                break;
        size_t first = merge->result.count;
        for (size_t i = start; i < end; i++)
            TRY(end - start == 1 ? stack_piece(merge, &pieces[i])
                                 : place(merge, &pieces[i], first, samples, thrifty));
    }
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

int evb_merge_plan(struct evb_merge *merge, bool thrifty)
{
    merge->result.count = merge->result.next_id = 0;
    merge->rate_used = 0;
    for (size_t i = 0; i < merge->piece_count; i++)
        merge->rate_used += sealed_rate(&merge->pieces[i]);
    uint64_t bytes = (uint64_t)(CANDIDATES + 2) * EVB_CHUNK_BYTES;
    struct samples samples = {.words = evb_pages_allocate(bytes)};
    if (!samples.words)
        return evb_no_memory();
    int result = place_all(merge, &samples, thrifty);
    evb_pages_free(samples.words, bytes);
    if (merge->input_count > 1)
        choose_open_tier(&merge->result);
    return result;
}

bool evb_merge_keeps(const struct evb_stack *result, double rate)
{
    const struct evb_config *config = &result->base.config;
    return config->target == 0 ||
           rate <= evb_usable_rate(config) * (result->base.variant->grows ? 1 - LEFT_TO_GROW : 1);
}

double evb_merge_target_for(struct evb_stack result, double rate)
{
    /* One significant digit; dividing by the power of ten gives what a parser makes of it. */
    for (int exponent = 15; exponent >= 1; exponent--) {
        for (int digit = 1; digit <= 9; digit++) {
            double target = result.base.config.target = digit / pow(10, exponent);
            if (target <= EVB_RATE_MAX && evb_merge_keeps(&result, rate * SUGGESTION_MARGIN))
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

void evb_merge_settle(struct evb_merge *merge, const struct evb_tally *tallies)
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
        else if (merge->input_count > 1)
            ledger->flags |= EVB_UNORDERED;
        ledger->room = 0;
        ledger->budget =
            result->base.config.target != 0 ? evb_measured_rate(&tier->shape, &tallies[i]) : 0;
    }
    if (!(last.flags & EVB_SEALED) || !result->base.variant->grows)
        reopen(result, &tallies[result->count - 1], last.budget);
}
