/* The public merges: opening the inputs and locking the output. variants/merge.h does the rest. */
#include "variants/merge.h"
#include "filter/filter.h"

#include <stdlib.h>
#include <sys/stat.h>

struct job {
    evb_filter *const *filters;
    size_t count;
    evb_options options;
    evb_merge_report report;
    struct evb_merging merging;
};

static int start(struct job *job, const evb_options *given, evb_merge_report *report)
{
    evb_options *options = &job->options;
    size_t count = job->count;
    if (!count)
        return evb_fail(EVB_EOPTION, "there is no filter to merge");
    if (report)
        TRY(evb_sized_write(report, &(evb_merge_report){0}, sizeof *report));
    TRY(evb_options_read(given, options));
    if (options->flags & EVB_INTERSECT && options->flags & EVB_SUBTRACT)
        return evb_fail(EVB_EOPTION, "a merge can intersect or subtract, but not both");
    if (options->flags & EVB_SINCE &&
        (count != 2 || options->flags & (EVB_INTERSECT | EVB_SUBTRACT | EVB_SET_TTL | EVB_CONVERT)))
        return evb_fail(
            EVB_EOPTION,
            "a delta is of one filter since one base, and can be routed but not otherwise changed");
    if (options->flags & EVB_CONVERT && !options->variant)
        return evb_fail(EVB_EOPTION, "a conversion needs a variant");
    job->merging = (struct evb_merging){calloc(count + 1, sizeof(void *)), .options = options,
                                        .report = &job->report};
    return job->merging.inputs ? 0 : evb_no_memory();
}

static int finish(struct job *job, int result, evb_merge_report *report)
{
    if (report && (result == 0 || result == EVB_ERATE || job->report.obstacle))
        evb_sized_write(report, &job->report, sizeof job->report);
    free(job->merging.inputs);
    return result;
}

/* Lists the contents that the handles have now, as a refresh may replace them. Unless NULL, `total`
 * comes first, in place of any input that has the same store. */
static struct evb_merging *gather(struct job *job, evb_filter *total)
{
    struct evb_merging *merging = &job->merging;
    merging->count = 0;
    if (total)
        merging->inputs[merging->count++] = total->contents;
    for (size_t i = 0; i < job->count; i++)
        if (!total || !evb_same_store(evb_store_of(job->filters[i]), evb_store_of(total)))
            merging->inputs[merging->count++] = job->filters[i]->contents;
    return merging;
}

int evb_union(evb_filter *const *inputs, size_t count, const evb_options *options,
              evb_merge_report *report, evb_filter **filter)
{
    struct job job = {inputs, .count = count};
    struct evb_memory_store memory = evb_memory_store(NULL, 0);
    struct evb_output output = {.store = &memory.store};
    *filter = NULL;
    TRY(start(&job, options, report));
    job.options.size = sizeof job.options;
    if (!job.options.clock && !job.options.progress) {
        job.options.clock = inputs[0]->options.clock;
        job.options.context = inputs[0]->options.context;
    }
    bool dry = job.options.flags & EVB_DRY_RUN;
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = evb_check_readable(inputs[i]);
    if (result == 0)
        result = evb_merge_contents(gather(&job, NULL), dry ? NULL : &output);
    if (finish(&job, result, report) == 0 && !dry)
        result = evb_import(memory.bytes, memory.size, &job.options, filter);
    free(memory.bytes);
    return result;
}

/* ---- Stored filters ---- */

/* A filter's first TTL counts from the clock. On a machine that has started up in 1970, every key
 * would be gone as soon as the clock was set. The time of the file's last change shows that. */
static int check_clock(const evb_filter *input, const evb_options *options)
{
    struct stat status;
    if (!(options->flags & EVB_SET_TTL) || !options->ttl || input->contents->config.ttl ||
        options->clock || stat(evb_store_of(input)->path, &status) < 0 ||
        status.st_mtime < evb_clock(options) / 1000 + (int64_t)options->ttl)
        return 0;
    return evb_fail(EVB_EOPTION,
                    "its file is newer than this machine's clock by more than the TTL, "
                    "so every key could expire at once; set the clock, or touch the file");
}

/* The inputs are brought up to date once the output is locked, so if it is one of them no commit
 * can come in between. */
static int merge_latest(struct job *job, struct evb_output *output)
{
    for (size_t i = 0; i < job->count; i++) {
        /* NOLINTNEXTLINE(*.ArrayBound): the count has not changed */
        TRY(evb_refresh(job->filters[i]));
        TRY(evb_from(job->filters[i], check_clock(job->filters[i], &job->options)));
    }
    return evb_merge_contents(gather(job, NULL), output);
}

/* A few keys for a large filter that is also the output go in as one commit, like any writer's.
 * Returns 1 if they did. */
static int absorb(struct job *job, const char *location)
{
    evb_filter *total;
    evb_options writing = {.size = sizeof writing,
                           .flags = job->options.flags & EVB_NO_SYNC,
                           .clock = job->options.clock,
                           .context = job->options.context,
                           .warn = job->options.warn,
                           .threads = job->options.threads};
    TRY(evb_open(location, &writing, &total));
    int result = evb_start_change(total, &job->merging.now);
    if (result == 0)
        result = evb_merge_absorb(gather(job, total));
    if (result == 1)
        return (result = evb_close(total)) < 0 ? result : 1;
    evb_filter_free(total);
    return result;
}

static int merge_to(struct job *job, const char *location, struct evb_output *output)
{
    const evb_filter *total = NULL; /* the input that is also the output */
    for (size_t i = 0; i < job->count; i++)
        /* NOLINTNEXTLINE(*.ArrayBound): the count has not changed */
        if (evb_same_store(evb_store_of(job->filters[i]), output->store))
            total = job->filters[i];
    int may_absorb = total ? evb_merge_in_place(gather(job, NULL), total->contents) : 0;
    TRY(may_absorb);
    uint32_t flags = job->options.flags;
    /* A delta in the place of its filter or its base would cost nearly all their keys. */
    bool replace = (total && !(flags & EVB_SINCE)) || flags & EVB_REPLACE;
    if (flags & EVB_DRY_RUN) {
        TRY(evb_output_check(output, replace));
        return merge_latest(job, NULL);
    }
    int absorbed = may_absorb ? absorb(job, location) : 0;
    if (absorbed)
        return MIN(absorbed, 0);
    TRY(evb_output_lock(output, &job->options, replace));
    return evb_output_unlock(output, merge_latest(job, output));
}

static int open_and_merge(struct job *job, const char *location)
{
    bool dry = job->options.flags & EVB_DRY_RUN;
    struct evb_output output = {0};
    int result = dry && !location
                     ? -ENOENT
                     : evb_store_open(location, dry ? EVB_TO_READ : EVB_TO_CREATE, &output.store);
    if (dry && result == -ENOENT)
        return merge_latest(job, NULL);
    TRY(result);
    result = merge_to(job, location, &output);
    output.store->ops->close(output.store, false);
    return result;
}

int evb_merge(const char *output, const char *const *inputs, size_t count,
              const evb_options *options, evb_merge_report *report)
{
    struct job job = {.count = count};
    TRY(evb_at(output, start(&job, options, report)));
    evb_filter **filters = calloc(count, sizeof(void *));
    job.filters = filters;
    int result = filters ? 0 : evb_no_memory();
    for (size_t i = 0; i < count && result == 0; i++)
        result = evb_open_input(inputs[i], count, &filters[i]);
    if (result == 0)
        result = open_and_merge(&job, output);
    for (size_t i = 0; filters && i < count; i++)
        evb_filter_free(filters[i]);
    free(filters);
    return evb_at(output, finish(&job, result, report));
}
