/* Carrying out a merge: variants/merge.c plans it, and the cells are folded here, a window at a
 * time, on their way to the output. */
#include "variants/merge.h"

#include "core/sizing.h"
#include "storage/survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct job {
    struct evb_merge merge;
    struct evb_source source;
    evb_filter *const *filters;
    const evb_options *options;
    const struct evb_output *output; /* NULL in a dry run */
    uint64_t *sample;
    struct evb_tally *tallies;
    int64_t now;
    evb_merge_report report;
};

static struct job *job_of(const struct evb_source *source)
{
    return (struct job *)((char *)source - offsetof(struct job, source));
}

static int read_piece(const struct job *job, const struct evb_piece *piece, uint64_t first,
                      uint64_t count, uint64_t *buffer, const uint64_t **words)
{
    evb_filter *filter = job->filters[piece->input];
    return evb_at(filter->location,
                  evb_read_chunks(filter, piece->tier, first, count, buffer, words));
}

static int sample(struct evb_merge *merge, const struct evb_piece *piece, const uint64_t **words)
{
    struct job *job = (struct job *)((char *)merge - offsetof(struct job, merge));
    return read_piece(job, piece, 0, 1, job->sample, words);
}

/* See struct evb_source for this and read_folded(). */
static uint64_t backlog(const struct evb_source *source, const struct evb_tier *tier)
{
    const struct evb_merge *merge = &job_of(source)->merge;
    uint64_t most = 0;
    for (size_t i = 0; i < merge->piece_count; i++)
        if (merge->pieces[i].into == tier->ledger.id)
            most = MAX(most, evb_backlog_bytes(merge->pieces[i].tier));
    return most;
}

static int read_folded(const struct evb_source *source, const struct evb_tier *tier, uint64_t first,
                       uint64_t count, uint64_t *buffer, uint64_t *spare, const uint64_t **words)
{
    const struct job *job = job_of(source);
    uint64_t lines = MIN(count * EVB_CHUNK_LINES, tier->lines - first * EVB_CHUNK_LINES);
    *words = NULL;
    for (size_t i = 0; i < job->merge.piece_count; i++) {
        const struct evb_piece *piece = &job->merge.pieces[i];
        const uint64_t *next;
        if (piece->into != tier->ledger.id)
            continue;
        TRY(read_piece(job, piece, first, count, *words ? spare : buffer, &next));
        if (*words)
            evb_kernel()->fold(tier->shape.cell_bits, buffer, *words, next, lines);
        *words = *words ? buffer : next;
    }
    return 0;
}

/* Measures the planned result, and settles its ledgers if it keeps the target. */
static int survey(struct job *job, struct evb_image_writer *writer)
{
    struct evb_stack *result = &job->merge.result;
    TRY(evb_survey(&job->source, writer, job->tallies));
    double rate = 0, keys = 0;
    for (size_t i = 0; i < result->count; i++) {
        rate += evb_measured_rate(&result->tiers[i].shape, &job->tallies[i]);
        keys += evb_measured_keys(&result->tiers[i].shape, &job->tallies[i]);
    }
    rate += evb_collision_excess(&result->config, keys);
    bool keeps = job->merge.copy || evb_merge_keeps(&result->config, rate);
    if (keeps)
        evb_merge_settle(&job->merge, job->tallies);

    evb_stats stats;
    TRY(evb_summarise(&job->source, job->tallies, job->now, &stats));
    if (keeps || !job->report.size || stats.fpr < job->report.fpr)
        job->report = (evb_merge_report){
            .size = sizeof job->report,
            .tiers_read = job->merge.piece_count,
            .tiers_folded = job->merge.piece_count - result->count,
            .tiers_kept = result->count,
            .bytes = stats.bytes,
            .keys = stats.keys,
            .keys_upper_bound = stats.keys_upper_bound,
            .fpr = stats.fpr,
            .fpr_target = stats.fpr_target,
            .fpr_needed = keeps ? 0 : evb_merge_target_for(result->config, rate)};
    if (keeps)
        return 0;
    return evb_fail(EVB_ERATE,
                    "the union would have a false-positive rate of %.3g, too high for the target "
                    "of %g",
                    job->report.fpr, result->config.target);
}

static int attempt(struct job *job, bool thrifty)
{
    const struct evb_output *output = job->output;
    struct evb_stack *result = &job->merge.result;
    struct evb_image_writer writer;
    TRY(evb_merge_plan(&job->merge, thrifty));
    if (!output)
        return survey(job, NULL);
    TRY(evb_writer_begin(&writer, output->store, result, output->replace));
    return evb_writer_end(&writer, survey(job, &writer), result, 0, output->sync, NULL);
}

static int carry_out(struct job *job, struct evb_merge_input *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        evb_filter *filter = job->filters[i];
        struct evb_filter_source source;
        TRY(evb_at(filter->location, evb_filter_source(filter, &source)));
        inputs[i] = (struct evb_merge_input){
            &filter->stack, filter->location ? filter->location : "a filter in memory"};
    }
    job->now = inputs[0].stack->config.ttl ? evb_clock(job->options) : EVB_TIMELESS;
    job->merge = (struct evb_merge){.inputs = inputs, .input_count = count, .sample = sample};
    job->source = (struct evb_source){&job->merge.result, job->options, backlog, read_folded};
    TRY(evb_merge_start(&job->merge, job->options, job->now));
    job->tallies = calloc(job->merge.piece_count + 1, sizeof *job->tallies);
    if (!job->tallies)
        return evb_no_memory();
    int result = attempt(job, false);
    bool folded = job->merge.result.count < job->merge.piece_count;
    return result == EVB_ERATE && folded ? attempt(job, true) : result;
}

static int merge_filters(evb_filter *const *filters, size_t count, const evb_options *options,
                         const struct evb_output *output, evb_merge_report *report)
{
    struct job job = {.filters = filters,
                      .options = options,
                      .output = output,
                      .sample = evb_pages_allocate(EVB_CHUNK_BYTES)};
    struct evb_merge_input *inputs = calloc(count, sizeof *inputs);
    int result = inputs && job.sample ? carry_out(&job, inputs, count) : evb_no_memory();
    if (report && (result == 0 || result == EVB_ERATE))
        evb_sized_write(report, &job.report, sizeof job.report);
    evb_merge_free(&job.merge);
    evb_pages_free(job.sample, EVB_CHUNK_BYTES);
    free(job.tallies);
    free(inputs);
    return result;
}

static int check_arguments(size_t count, const evb_options *given, evb_options *options,
                           evb_merge_report *report)
{
    if (!count)
        return evb_fail(EVB_EOPTION, "there is no filter to merge");
    if (report)
        TRY(evb_sized_write(report, &(evb_merge_report){0}, sizeof *report));
    return evb_options_read(given, options);
}

int evb_union(evb_filter *const *inputs, size_t count, const evb_options *options,
              evb_merge_report *report, evb_filter **filter)
{
    evb_options own;
    struct evb_memory_store memory = evb_memory_store(NULL, 0);
    struct evb_output output = {.store = &memory.store};
    *filter = NULL;
    TRY(check_arguments(count, options, &own, report));
    if (!own.clock && !own.progress) {
        own.clock = inputs[0]->options.clock;
        own.context = inputs[0]->options.context;
    }
    if (own.flags & EVB_DRY_RUN)
        return merge_filters(inputs, count, &own, NULL, report);
    TRY(merge_filters(inputs, count, &own, &output, report));
    own.size = sizeof own;
    int result = evb_import(memory.bytes, memory.size, &own, filter);
    free(memory.bytes);
    return result;
}

/* The inputs are brought up to date once the output is locked, so if it is one of them no commit
 * can come in between. */
static int merge_latest(evb_filter *const *filters, size_t count, const evb_options *options,
                        const struct evb_output *output, evb_merge_report *report)
{
    for (size_t i = 0; i < count; i++)
        TRY(evb_refresh(filters[i]));
    return merge_filters(filters, count, options, output, report);
}

static int merge_to(const char *location, evb_filter *const *filters, size_t count,
                    const evb_options *options, evb_merge_report *report)
{
    bool dry = options->flags & EVB_DRY_RUN, replace = options->flags & EVB_REPLACE;
    struct evb_output output = {0};
    int result = dry && !location
                     ? -ENOENT
                     : evb_store_open(location, dry ? EVB_TO_READ : EVB_TO_CREATE, &output.store);
    if (dry && result == -ENOENT)
        return merge_latest(filters, count, options, NULL, report);
    TRY(result);
    for (size_t i = 0; i < count; i++)
        replace |= strcmp(filters[i]->store->identity, output.store->identity) == 0;
    result = dry ? evb_output_check(&output, replace) : evb_output_claim(&output, options, replace);
    if (result == 0 && dry)
        result = merge_latest(filters, count, options, NULL, report);
    else if (result == 0)
        result =
            evb_output_release(&output, merge_latest(filters, count, options, &output, report));
    output.store->ops->close(output.store, false);
    return result;
}

int evb_merge(const char *output, const char *const *inputs, size_t count,
              const evb_options *options, evb_merge_report *report)
{
    evb_options own;
    TRY(evb_at(output, check_arguments(count, options, &own, report)));
    evb_filter **filters = calloc(count, sizeof(evb_filter *));
    if (!filters)
        return evb_at(output, evb_no_memory());
    /* Inputs are never loaded, only read a window at a time. */
    evb_options reading = {.size = sizeof reading, .flags = EVB_READ_ONLY};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = evb_open(inputs[i], &reading, &filters[i]);
    if (result == 0)
        result = merge_to(output, filters, count, &own, report);
    for (size_t i = 0; i < count; i++)
        evb_filter_free(filters[i]);
    free(filters);
    return evb_at(output, result);
}
