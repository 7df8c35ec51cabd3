/* Unions, intersections and differences of quotient filters. Each is one scan of all their layers.
 */
#include "variants/expiry.h"
#include "variants/quotient/contents.h"

#include <math.h>
#include <stdlib.h>

/* Looking one key up in a filter, and adding it, costs as much as rewriting this many. */
enum { REWRITES_PER_ADD = 8 };

struct combination {
    const struct evb_merging *merging;
    uint32_t flags;
    uint64_t ttl;      /* of the result */
    int64_t *erasable; /* for each input, the time up to which its keys may be left out */
    struct evb_times times;
    struct evb_scan scan;
};

/* What an input's expiry time becomes in the result.
 *
 * If the result has another TTL, a key's new life counts from the end of the slice in which it was
 * added, or from now if it had no TTL. Keys that have expired but may not yet be erased get a new
 * life too, since the clock may be ahead. They are left out only of a Bloom filter with no TTL,
 * which holds what is present now. */
static int64_t convert(const struct combination *job, size_t input, int64_t time)
{
    uint64_t ttl = job->merging->inputs[input]->config.ttl;
    int64_t now = job->merging->now;
    if (time <= job->erasable[input] || (job->flags & EVB_CONVERT && !job->ttl && time <= now))
        return EVB_REMOVAL;
    if (!job->ttl || job->ttl == ttl)
        return job->ttl ? time : EVB_NEVER;
    int64_t added = ttl ? MIN(time - (int64_t)ttl * 1000 - 1, EVB_TIME_MAX) : now;
    return evb_slice_at(job->ttl, MAX(added, 0));
}

/* A key that has expired in a filter is not subtracted: a delta must bring it again. */
static int64_t convert_for_scan(void *context, size_t input, int64_t time)
{
    const struct combination *job = context;
    if (!input || !(job->flags & EVB_SUBTRACT))
        return convert(job, input, time);
    return time > MAX(job->erasable[input], job->merging->now) ? EVB_NEVER : EVB_REMOVAL;
}

/* Gives the result the slices of all the inputs, in order of time. Slices that lie in the future
 * are left out. They came from clocks that were ahead, and two of them would make that wrong time
 * trusted. */
static void join_times(struct combination *job)
{
    const struct evb_merging *merging = job->merging;
    int64_t ahead = evb_slice_at(job->ttl, merging->now) + evb_slice_length(job->ttl);
    for (int64_t last = 0;;) {
        int64_t next = INT64_MAX;
        for (size_t input = 0; input < merging->count; input++) {
            const struct evb_contents *contents = merging->inputs[input];
            const int64_t *slices = evb_quotient_of(contents)->times.slices;
            for (size_t i = 0; i < EVB_SLICES_KEPT; i++) {
                int64_t slice = convert(job, input, contents->config.ttl ? slices[i] : EVB_NEVER);
                next = slice > last ? MIN(next, slice) : next;
            }
        }
        if (next > ahead)
            return;
        evb_times_add_slice(&job->times, last = next);
    }
}

/* A shard whose writer has stopped never erases its expired keys. The union erases them, by the
 * trusted time of all the inputs together. */
static int start(struct combination *job, const struct evb_merging *merging)
{
    uint32_t flags = merging->options->flags;
    *job = (struct combination){merging, flags,
                                flags & EVB_SET_TTL ? merging->options->ttl
                                                    : merging->inputs[0]->config.ttl,
                                calloc(merging->count, sizeof *job->erasable),
                                .scan = {.combining = flags & EVB_INTERSECT  ? EVB_INTERSECTION
                                                      : flags & EVB_SUBTRACT ? EVB_DIFFERENCE
                                                      : flags & EVB_SINCE    ? EVB_DELTA
                                                                             : EVB_UNION,
                                         .inputs = merging->count,
                                         .convert = convert_for_scan,
                                         .context = job}};
    job->scan.threads = merging->options->threads;
    job->scan.lapsed = evb_notices_lapsed(merging->options);
    job->scan.shard = merging->options->route - 1;
    job->scan.shards = merging->options->routes;
    if (!job->erasable)
        return evb_no_memory();
    for (size_t i = 0; i < merging->count; i++) {
        struct evb_quotient *quotient = evb_quotient_of(merging->inputs[i]);
        uint64_t ttl = quotient->base.config.ttl;
        job->erasable[i] = ttl ? evb_times_erasable(&quotient->times, ttl, merging->now) : 0;
        evb_scan_notices(&job->scan, i, &quotient->notices);
        TRY(evb_at(quotient->base.stored->location, evb_scan_filter(&job->scan, i, quotient)));
    }
    if (job->ttl) {
        join_times(job);
        job->scan.erased = evb_times_erasable(&job->times, job->ttl, merging->now);
    }
    return 0;
}

/* Names the input in a failure that came from reading one. */
static int finish(struct combination *job, int result)
{
    if (job->scan.at.failed)
        evb_at(job->merging->inputs[job->scan.at.failed - 1]->stored->location, result);
    free(job->erasable);
    return evb_scan_end(&job->scan, result);
}

static void fill_report(evb_merge_report *report, const struct evb_census *census,
                        const struct evb_config *config, int64_t now)
{
    evb_stats stats = evb_stats_of(census, config, now);
    *report = (evb_merge_report){.bytes = evb_census_bytes(census),
                                 .keys = stats.keys,
                                 .fpr = stats.fpr,
                                 .fpr_target = stats.fpr_target};
    if (stats.fpr > stats.fpr_target)
        report->fpr_needed = pow(10, ceil(log10(stats.fpr)));
}

/* ---- To an image ---- */

int evb_quotient_merge(const struct evb_merging *merging, struct evb_output *output)
{
    struct combination job;
    int result = start(&job, merging);
    if (result < 0)
        return finish(&job, result);
    struct evb_new_image image = {merging->inputs[0]->config, job.times, merging->options,
                                  .now = MAX(merging->now, 1)};
    for (size_t i = 0; i < merging->count; i++) {
        image.config.target = MIN(image.config.target, merging->inputs[i]->config.target);
        if (job.scan.combining == EVB_UNION && !job.scan.shards)
            image.likely_bytes = MAX(
                image.likely_bytes, evb_census_bytes(&evb_quotient_of(merging->inputs[i])->census));
    }
    image.config.target = merging->options->fpr != 0 ? merging->options->fpr : image.config.target;
    image.config.ttl = job.ttl;
    result = evb_image_of_scan(&image, &job.scan, output);
    fill_report(merging->report, &image.census, &image.config, merging->now);
    merging->report->notices = image.notices;
    merging->report->keys_dropped = job.scan.at.keys_dropped;
    free(image.census.cohorts);
    return finish(&job, result);
}

/* ---- To a caller ---- */

static int give_by_time(const struct evb_sorted *window, evb_digests_fn *each, void *context)
{
    for (int64_t last = EVB_REMOVAL; last < EVB_NEVER;) {
        int64_t time = EVB_NEVER;
        for (size_t label = 0; label < window->time_count; label++)
            time = window->times[label] > last ? MIN(time, window->times[label]) : time;
        uint64_t digests[EVB_BLOCK];
        for (size_t i = 0, count = 0; i < window->count; count = 0) {
            for (; i < window->count && count < EVB_BLOCK; i++) {
                digests[count] = window->digests[i];
                count += window->times[window->labels[i]] == time;
            }
            if (count)
                TRY(each(context, digests, count, time == EVB_NEVER ? 0 : time));
        }
        last = time;
    }
    return 0;
}

int evb_quotient_list(const struct evb_merging *merging, evb_digests_fn *each, void *context)
{
    struct combination job;
    int result = start(&job, merging);
    for (struct evb_sorted window; result == 0 && !job.scan.at.done;) {
        if ((result = evb_scan_with_progress(&job.scan, merging->options, &window)) < 0)
            break;
        merging->report->notices += window.notice_count;
        result = give_by_time(&window, each, context);
    }
    merging->report->keys_dropped = job.scan.at.keys_dropped;
    return finish(&job, result);
}

/* ---- Into a large filter, as a commit ---- */

/* Some digests of a window, with the times of their keys and notices: 0 where they have none. */
struct block {
    size_t count;
    uint64_t digests[EVB_BLOCK];
    int64_t keys[EVB_BLOCK], notices[EVB_BLOCK];
    bool held[EVB_BLOCK]; /* by some input, though the notice of another may have dropped the key */
};

/* Takes the block off the front of the window. */
static void take_block(struct evb_sorted *keys, struct evb_sorted *notices, struct block *block)
{
    for (block->count = 0; block->count < EVB_BLOCK && keys->count + notices->count;
         block->count++) {
        uint64_t digest = block->digests[block->count] =
            MIN(keys->count ? *keys->digests : UINT64_MAX,
                notices->count ? *notices->digests : UINT64_MAX);
        block->held[block->count] = keys->count && *keys->digests == digest;
        struct evb_sorted *lists[] = {keys, notices};
        int64_t *times[] = {&block->keys[block->count], &block->notices[block->count]};
        for (size_t i = 0; i < 2; i++) {
            bool has = lists[i]->count && *lists[i]->digests == digest;
            *times[i] = has ? lists[i]->times[*lists[i]->labels] : 0;
            lists[i]->digests += has;
            lists[i]->labels += has;
            lists[i]->count -= has;
        }
    }
}

/* Makes a union of the block and what the filter has for its digests, and writes what that changes.
 */
static int absorb_block(struct evb_quotient *quotient, struct combination *job, struct block *block,
                        struct evb_run_writer *writer)
{
    int64_t keys[EVB_BLOCK], notices[EVB_BLOCK], erased = quotient->times.erased;
    uint32_t labels[EVB_BLOCK];
    size_t changed = 0;
    TRY(evb_quotient_find(quotient, block->digests, 1, block->count, keys));
    TRY(evb_notices_find(&quotient->notices, block->digests, 1, block->count, notices));
    for (size_t i = 0; i < block->count; i++) {
        int64_t own = keys[i] > erased ? keys[i] : 0,
                other = block->keys[i] > erased ? block->keys[i] : 0;
        int64_t notice = notices[i] > job->scan.lapsed ? notices[i] : 0;
        int64_t time = block->notices[i] > notice   ? other
                       : block->notices[i] < notice ? own
                                                    : MAX(own, other);
        job->merging->report->keys_dropped +=
            !time && (own || (block->held[i] && (notice || block->notices[i])));
        if (block->notices[i] > notice) {
            TRY(evb_notices_prepare(quotient));
            TRY(evb_notices_put(&quotient->notices, block->digests[i], block->notices[i],
                                job->scan.lapsed));
        }
        if (time == own)
            continue;
        evb_changes_clear(&quotient->base.changes, EVB_TOO_MANY);
        TRY(evb_census_reserve(&quotient->census));
        evb_census_take(&quotient->census, own, own != 0);
        evb_census_add(&quotient->census, time, time != 0);
        block->digests[changed] = block->digests[i];
        block->keys[changed] = time;
        labels[changed] = changed;
        changed++;
    }
    return evb_writer_add(writer, &(struct evb_sorted){block->digests, labels, changed, block->keys,
                                                       .time_count = changed});
}

static int absorb_scan(struct evb_quotient *quotient, struct combination *job)
{
    struct evb_run_writer writer;
    struct block block;
    TRY(evb_table_spill(quotient));
    int result = evb_spill_begin(&quotient->spilled, quotient->base.stored, &writer);
    for (struct evb_sorted keys; result == 0 && !job->scan.at.done;) {
        if ((result = evb_scan_with_progress(&job->scan, job->merging->options, &keys)) < 0)
            break;
        for (struct evb_sorted notices = evb_notices_of(&keys);
             result == 0 && keys.count + notices.count;) {
            take_block(&keys, &notices, &block);
            result = absorb_block(quotient, job, &block, &writer);
        }
    }
    return evb_spill_end(&quotient->spilled, &writer,
                         result < 0 ? result : evb_writer_end_run(&writer, 0, 0));
}

int evb_quotient_absorb(struct evb_contents *contents, const struct evb_merging *merging)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    uint64_t incoming = 0;
    for (size_t i = 0; i < merging->count; i++) {
        if (merging->inputs[i]->config.target < contents->config.target)
            return 0;
        const struct evb_quotient *input = evb_quotient_of(merging->inputs[i]);
        incoming += input->census.keys + evb_notices_entries(&input->notices);
    }
    if (!merging->count || incoming > quotient->census.keys / REWRITES_PER_ADD ||
        quotient->census.keys + incoming > evb_most_keys(&contents->config))
        return 0;
    struct combination job;
    int result = start(&job, merging);
    job.scan.gives_dropped = true;
    TRY(finish(&job, result < 0 ? result : absorb_scan(quotient, &job)));
    /* Count the present slice as used. A filter that only ever takes merges would otherwise have no
     * trusted time, and never erase anything. */
    if (contents->config.ttl && contents->changes.state == EVB_TOO_MANY)
        evb_times_add_slice(&quotient->times, quotient->expiry);
    uint64_t dropped = merging->report->keys_dropped;
    fill_report(merging->report, &quotient->census, &contents->config, merging->now);
    merging->report->keys_dropped = dropped;
    TRY(evb_notices_count(quotient, merging->options, &merging->report->notices));
    return 1;
}
