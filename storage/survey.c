#include "storage/survey.h"

#include "core/sizing.h"
#include "variants/growth.h"

#include <math.h>
#include <string.h>

enum {
    /* In chunks: small enough to stay in the cache, large enough to write well, and as large as
     * one can be while bloom-stats stays within 48 MiB. */
    MEASURING_WINDOW = 1,
    WRITING_WINDOW = 4,
    WIDE_WINDOW = 96,
    /* Up to there, a window has a chunk for every so many bytes of journal that it costs. */
    BACKLOG_PER_CHUNK = 1 << 10
};

/* Past this fill, too few cells are empty to tell how many keys there are. */
#define READABLE_FILL 0.999

uint64_t evb_backlog_bytes(const struct evb_tier *tier)
{
    const struct evb_backing *backing = tier->backing;
    return backing && backing->cold ? backing->backlog_end - backing->backlog_start.offset : 0;
}

static uint64_t filter_backlog(const struct evb_source *source, const struct evb_tier *tier)
{
    (void)source;
    return evb_backlog_bytes(tier);
}

static int filter_read(const struct evb_source *source, const struct evb_tier *tier, uint64_t first,
                       uint64_t count, uint64_t *buffer, uint64_t *spare, const uint64_t **words)
{
    (void)spare;
    evb_filter *filter = ((const struct evb_filter_source *)source)->filter;
    return evb_at(filter->location, evb_read_chunks(filter, tier, first, count, buffer, words));
}

int evb_filter_source(evb_filter *filter, struct evb_filter_source *source)
{
    *source = (struct evb_filter_source){
        {&filter->stack, &filter->options, filter_backlog, filter_read}, filter};
    TRY(evb_check_sound(filter));
    TRY(evb_check_owner(filter));
    /* The handle's own changes are not in the backlog, so only memory has them all. */
    return filter->wrote || filter->stack.changes.any ? evb_load_all(filter) : 0;
}

int evb_report_progress(const evb_options *options, uint64_t done, uint64_t total)
{
    if (options && options->progress && options->progress(options->context, done, total))
        return evb_fail(-ECANCELED, "cancelled");
    return 0;
}

struct pass {
    const struct evb_source *source;
    struct evb_image_writer *writer;
    struct evb_place place;
    uint64_t done, total;
};

static int survey_tier(struct pass *pass, const struct evb_tier *tier, struct evb_tally *tally)
{
    const struct evb_source *source = pass->source;
    uint64_t chunks = evb_shape_chunks(&tier->shape);
    uint64_t window = pass->writer ? WRITING_WINDOW : MEASURING_WINDOW;
    uint64_t backlog = source->backlog(source, tier);
    /* Each window costs a pass over the journal. A live filter's journal grows with the filter, so
     * windows of a fixed size would take quadratic time; these pass over at most twice the tier. */
    uint64_t wide = MAX(WIDE_WINDOW, backlog / 2 / EVB_CHUNK_BYTES);
    window = MAX(window, MIN(backlog / BACKLOG_PER_CHUNK, MIN(chunks, wide)));
    uint64_t bytes = window * EVB_CHUNK_BYTES, *buffer = evb_pages_allocate(2 * bytes);
    if (!buffer)
        return evb_no_memory();
    int result = 0;
    for (uint64_t first = 0; first < chunks && result == 0; first += window) {
        uint64_t count = MIN(window, chunks - first);
        uint64_t lines = MIN(count * EVB_CHUNK_LINES, tier->lines - first * EVB_CHUNK_LINES);
        const uint64_t *words;
        result = source->read(source, tier, first, count, buffer, buffer + bytes / 8, &words);
        if (result == 0 && tally)
            evb_kernel()->measure(tier->shape.cell_bits, words, lines, tally);
        if (result == 0 && pass->writer)
            result = evb_writer_put(pass->writer, pass->place, first, count, words);
        pass->done += lines * EVB_LINE_BYTES;
        if (result == 0)
            result = evb_report_progress(source->options, pass->done, pass->total);
    }
    evb_pages_free(buffer, 2 * bytes);
    return result;
}

int evb_survey_tier(const struct evb_source *source, size_t index, struct evb_tally *tally)
{
    const struct evb_tier *tier = &source->stack->tiers[index];
    struct pass pass = {.source = source, .total = evb_shape_bytes(&tier->shape)};
    *tally = (struct evb_tally){0};
    return survey_tier(&pass, tier, tally);
}

int evb_survey(const struct evb_source *source, struct evb_image_writer *writer,
               struct evb_tally *tallies)
{
    const struct evb_stack *stack = source->stack;
    struct pass pass = {.source = source, .writer = writer, .total = evb_stack_bytes(stack)};
    for (size_t i = 0; i < stack->count; i++) {
        if (writer)
            pass.place =
                i ? evb_image_next(&writer->image, pass.place) : evb_image_first(&writer->image);
        if (tallies)
            tallies[i] = (struct evb_tally){0};
        TRY(survey_tier(&pass, &stack->tiers[i], tallies ? &tallies[i] : NULL));
    }
    return 0;
}

int evb_write_image(evb_filter *filter, const struct evb_output *output, uint64_t commit,
                    struct evb_image *kept)
{
    struct evb_filter_source source;
    struct evb_image_writer writer;
    TRY(evb_at(filter->location, evb_filter_source(filter, &source)));
    source.source.options = output->options;
    TRY(evb_writer_begin(&writer, output->store, &filter->stack, output->replace));
    return evb_writer_end(&writer, evb_survey(&source.source, &writer, NULL), &filter->stack,
                          commit, output->sync, kept);
}

/* The share of their keys that some tiers of one shape would have if each counted once, judged by
 * folding their first chunks; 0 if the fold is too full to say. */
static int distinct_share(const struct evb_source *source, const struct evb_tier *first,
                          int64_t now, uint64_t *chunks, double *share)
{
    enum { WORDS = EVB_CHUNK_BYTES / 8 };
    const struct evb_shape *shape = &first->shape;
    const struct evb_tier *end = source->stack->tiers + source->stack->count;
    uint64_t lines = MIN(first->lines, EVB_CHUNK_LINES);
    struct evb_tally all = {0};
    double sum = 0;
    memset(chunks, 0, lines * EVB_LINE_BYTES);
    for (const struct evb_tier *tier = first; tier < end; tier++) {
        if (!evb_tier_live(tier, now) || memcmp(&tier->shape, shape, sizeof *shape) != 0)
            continue;
        const uint64_t *words;
        struct evb_tally tally = {0};
        TRY(source->read(source, tier, 0, 1, chunks + WORDS, chunks + 2 * WORDS, &words));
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
static int estimate_keys(const struct evb_source *source, const struct evb_tally *tallies,
                         int64_t now, uint64_t *chunks, evb_stats *stats)
{
    const struct evb_stack *stack = source->stack;
    size_t shapes = 0;
    bool overlapping = stack->config.ttl;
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
            TRY(distinct_share(source, tier, now, chunks, &share));
        stats->keys += keys * (share > 0 ? share : 1);
        stats->keys_upper_bound |= share == 0;
        overlapping |= tier->ledger.flags & EVB_SEALED;
        shapes++;
    }
    stats->keys_upper_bound |= overlapping && shapes > 1;
    return 0;
}

int evb_summarise(const struct evb_source *source, const struct evb_tally *tallies, int64_t now,
                  evb_stats *stats)
{
    const struct evb_stack *stack = source->stack;
    *stats = (evb_stats){.size = sizeof *stats, .fpr_target = stack->config.target};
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
        if (tier == evb_current_tier(stack, now))
            stats->room = MAX(evb_measured_room(stack, tier, &tallies[i]), tier->ledger.room);
    }
    if (stack->config.target == 0)
        stats->room = UINT64_MAX;
    stats->fill = cells > 0 ? fmin(used / cells, 1) : 0;

    uint64_t *chunks = evb_pages_allocate(3 * EVB_CHUNK_BYTES);
    if (!chunks)
        return evb_no_memory();
    int result = estimate_keys(source, tallies, now, chunks, stats);
    evb_pages_free(chunks, 3 * EVB_CHUNK_BYTES);
    stats->fpr = fmin(evb_collision_rate(stack->config.wide, stats->keys) - expm1(missed), 1);
    return result;
}
