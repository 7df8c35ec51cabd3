/* Unions, intersections and differences of quotient filters. A digest is in the same part of every
 * filter, so the result is made a part at a time, in memory for that part alone. */
#include "variants/expiry.h"
#include "variants/quotient/contents.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOWS_BYTES = 96 << 20, /* for all inputs together, of the 256 MiB that a merge may take */
    /* Looking one key up in a stored filter costs as much as rewriting this many. */
    REWRITES_PER_LOOKUP = 128,
    ABSORBED_MAX = 2 << 20 /* keys, which take some 50 bytes each meanwhile */
};

/* Digests, each with when it expires: 0 if there is no TTL. */
struct keys {
    uint64_t *digests;
    int64_t *expires;
    size_t count, capacity;
};

struct input {
    struct evb_part_reader reader;
    uint64_t ttl;
    int64_t erasable;
};

struct combination {
    struct input *inputs;
    size_t count;
    uint32_t flags;
    uint64_t ttl; /* of the result */
    int64_t now;
    struct keys keys;
    struct evb_set *result; /* has one part at a time */
};

static int reserve(struct keys *keys, size_t more)
{
    if (keys->digests && keys->count + more <= keys->capacity)
        return 0;
    size_t capacity = (keys->count + more) / 4 * 5 + 4;
    uint64_t *digests = realloc(keys->digests, capacity * sizeof *digests);
    keys->digests = digests ? digests : keys->digests;
    int64_t *expires = digests ? realloc(keys->expires, capacity * sizeof *expires) : NULL;
    if (!expires)
        return evb_no_memory();
    keys->expires = expires;
    keys->capacity = capacity;
    return 0;
}

/* What an input's expiry becomes in the result, or -1 if its keys are left out. Under a new TTL a
 * key counts from the end of the slice that took it, or if it had no TTL from now. That goes for
 * all that are not yet erasable, or a clock that was ahead would cut their new lives short. Only a
 * Bloom filter with no TTL is a picture of what is present now. */
static int64_t convert(const struct combination *job, const struct input *input, int64_t expires)
{
    if (!input->ttl)
        return job->ttl ? evb_slice_at(job->ttl, job->now) : 0;
    if (expires <= input->erasable ||
        (job->flags & EVB_CONVERT && !job->ttl && expires <= job->now))
        return -1;
    if (job->ttl == input->ttl)
        return expires;
    int64_t added = MIN(expires - (int64_t)input->ttl * 1000 - 1, EVB_TIME_MAX);
    return job->ttl ? evb_slice_at(job->ttl, MAX(added, 0)) : 0;
}

static void convert_labels(const struct combination *job, const struct input *input,
                           const struct evb_set *set, unsigned index, int64_t times[EVB_LABELS])
{
    times[0] = -1;
    for (unsigned label = 1; label < EVB_LABELS; label++)
        times[label] = convert(job, input, set->timed ? set->labels[index][label].expires : 0);
}

/* Replaces the job's keys with those of one part of a set, given what its labels stand for. */
static int take_keys(struct combination *job, const struct evb_set *set, unsigned index,
                     const int64_t *times)
{
    struct keys *keys = &job->keys;
    uint64_t *items;
    int64_t count = evb_part_items(set, index, job->result, &items);
    keys->count = 0;
    TRY(count < 0 ? (int)count : reserve(keys, (size_t)count + 1));
    size_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        keys->digests[kept] = evb_item_digest(items[i], index);
        keys->expires[kept] = times[evb_item_label(items[i])];
        kept += times[evb_item_label(items[i])] >= 0;
    }
    keys->count = kept;
    return 0;
}

/* Keeps those of the job's keys that the input holds, with the earlier expiry, or else those that
 * it does not. A key that has expired there is not held: a delta must bring it again. */
static void sift(struct combination *job, const struct input *input, const struct evb_set *set,
                 const int64_t *times)
{
    struct keys *keys = &job->keys;
    bool intersects = job->flags & EVB_INTERSECT;
    size_t kept = 0;
    for (size_t first = 0; first < keys->count; first += EVB_BLOCK) {
        uint8_t labels[EVB_BLOCK];
        struct evb_set_call call = {EVB_SET_FIND,
                                    keys->digests + first,
                                    1,
                                    MIN(keys->count - first, EVB_BLOCK),
                                    intersects ? input->erasable : MAX(input->erasable, job->now),
                                    0};
        evb_set_apply((struct evb_set *)set, &call, labels); /* finding changes nothing */
        for (size_t i = 0; i < call.count; i++) {
            int64_t own = keys->expires[first + i], other = times[labels[i]];
            keys->digests[kept] = keys->digests[first + i];
            keys->expires[kept] = intersects ? MIN(own, other) : own;
            kept += intersects ? other >= 0 : !labels[i];
        }
    }
    keys->count = kept;
}

/* Gives `each` the digests of one expiry after another. It reorders the keys. */
static int by_expiry(struct keys *keys, evb_digests_fn *each, void *context)
{
    for (size_t first = 0, end; first < keys->count; first = end) {
        int64_t expires = keys->expires[first];
        end = first;
        for (size_t i = first; i < keys->count; i++) {
            if (keys->expires[i] != expires)
                continue;
            uint64_t digest = keys->digests[i];
            keys->digests[i] = keys->digests[end];
            keys->expires[i] = keys->expires[end];
            keys->digests[end++] = digest;
        }
        TRY(each(context, keys->digests + first, end - first, expires));
    }
    return 0;
}

/* A digest that is there already keeps the later expiry. */
static int add_to_set(void *set, const uint64_t *digests, size_t count, int64_t expires)
{
    return evb_set_apply_all(set,
                             (struct evb_set_call){EVB_SET_RENEW, digests, 1, count, 0, expires});
}

/* An input keeps its memory for its next part, unless that is more than its share: 64 inputs would
 * otherwise hold 64 large parts at once. */
static void release_if_large(struct evb_part_reader *reader, unsigned index)
{
    const struct evb_set *window = reader->window;
    if (window && reader->end == index + 1 &&
        window->arena.size + window->scratch_bytes > reader->window_bytes) {
        evb_set_free(reader->window);
        reader->window = NULL;
    }
}

/* Only a union of several can meet a digest twice, and needs a set to find that out. */
static bool unites(const struct combination *job)
{
    return job->count > 1 && !(job->flags & (EVB_INTERSECT | EVB_SUBTRACT));
}

static int add_to_result(struct combination *job, unsigned index)
{
    TRY(evb_part_expect(job->result, index, job->keys.count));
    return by_expiry(&job->keys, add_to_set, job->result);
}

/* Leaves a part of a union in the job's set, and of anything else in its keys. */
static int read_inputs(struct combination *job, unsigned index)
{
    if (index)
        evb_part_clear(job->result, index - 1);
    for (size_t i = 0; i < job->count; i++) {
        struct input *input = &job->inputs[i];
        const struct evb_set *set;
        int64_t times[EVB_LABELS];
        TRY(evb_reader_part(&input->reader, index, &set));
        convert_labels(job, input, set, index, times);
        if (unites(job) || i == 0)
            TRY(take_keys(job, set, index, times));
        else
            sift(job, input, set, times);
        release_if_large(&input->reader, index);
        if (unites(job))
            TRY(add_to_result(job, index));
    }
    return 0;
}

static int combine_part(void *source, unsigned index, const struct evb_set **result)
{
    struct combination *job = source;
    TRY(read_inputs(job, index));
    if (!unites(job))
        TRY(add_to_result(job, index));
    *result = job->result;
    return evb_part_copy(job->result, job->result, index);
}

static int start(struct combination *job, const struct evb_merging *merging)
{
    const evb_options *options = merging->options;
    *job = (struct combination){
        .inputs = calloc(merging->count, sizeof *job->inputs),
        .flags = options->flags,
        .ttl = options->flags & EVB_SET_TTL ? options->ttl : merging->inputs[0]->config.ttl,
        .now = merging->now};
    if (!job->inputs)
        return evb_no_memory();
    for (; job->count < merging->count; job->count++) {
        struct evb_quotient *quotient = evb_quotient_of(merging->inputs[job->count]);
        uint64_t ttl = quotient->base.config.ttl;
        job->inputs[job->count] =
            (struct input){{.quotient = quotient,
                            .window_bytes = WINDOWS_BYTES / MAX(merging->count, 4),
                            .most_bytes = WINDOWS_BYTES / merging->count},
                           ttl,
                           ttl ? evb_times_erasable(&quotient->times, ttl, job->now) : 0};
    }
    return evb_quotient_new_set(job->inputs->reader.quotient, job->ttl, &job->result);
}

static int finish(struct combination *job, int result)
{
    for (size_t i = 0; i < job->count; i++)
        evb_set_free(job->inputs[i].reader.window);
    evb_set_free(job->result);
    free(job->inputs);
    free(job->keys.digests);
    free(job->keys.expires);
    return result;
}

/* ---- To an image ---- */

/* The result's calendar has the inputs' slices in order of time. Slices from clocks that were ahead
 * are left out, or those of two inputs would bear witness for each other. */
static struct evb_times join_times(const struct combination *job)
{
    struct evb_times times = {0};
    int64_t ahead = job->ttl ? evb_slice_at(job->ttl, job->now) + evb_slice_length(job->ttl) : 0;
    for (int64_t last = 0; job->ttl;) {
        int64_t next = INT64_MAX;
        for (const struct input *input = job->inputs; input < job->inputs + job->count; input++) {
            for (size_t i = 0; i < EVB_SLICES_KEPT; i++) {
                int64_t slice = convert(job, input, input->reader.quotient->times.slices[i]);
                next = slice > last ? MIN(next, slice) : next;
            }
        }
        if (next > ahead)
            break;
        evb_times_note(&times, last = next);
    }
    return times;
}

static void fill_report(evb_merge_report *report, const evb_stats *stats)
{
    *report = (evb_merge_report){.bytes = stats->bytes,
                                 .keys = stats->keys,
                                 .fpr = stats->fpr,
                                 .fpr_target = stats->fpr_target};
    if (stats->fpr > stats->fpr_target)
        report->fpr_needed = pow(10, ceil(log10(stats->fpr)));
}

int evb_quotient_merge(const struct evb_merging *merging, struct evb_output *output)
{
    struct combination job;
    struct evb_pass pass = {.part = combine_part,
                            .source = &job,
                            .like = evb_quotient_of(merging->inputs[0]),
                            .config = merging->inputs[0]->config,
                            .now = merging->now,
                            .options = merging->options,
                            .keeps_rate = true};
    int result = start(&job, merging);
    if (result < 0)
        return finish(&job, result);
    for (size_t i = 0; i < merging->count; i++) {
        pass.config.target = MIN(pass.config.target, merging->inputs[i]->config.target);
        if (!(job.flags & (EVB_INTERSECT | EVB_SUBTRACT)))
            pass.likely_bytes = MAX(pass.likely_bytes, evb_describe(merging->inputs[i]).bytes);
    }
    pass.config.target = merging->options->fpr != 0 ? merging->options->fpr : pass.config.target;
    pass.config.ttl = job.ttl;
    pass.table.times = join_times(&job);
    result = evb_pass_run(&pass, output);
    fill_report(merging->report, &pass.stats);
    return finish(&job, result);
}

/* ---- To a caller ---- */

int evb_quotient_list(const struct evb_merging *merging, evb_digests_fn *each, void *context)
{
    struct combination job;
    int result = start(&job, merging);
    for (unsigned index = 0; index < EVB_PARTS && result >= 0; index++) {
        int64_t times[EVB_LABELS] = {0};
        result = read_inputs(&job, index);
        for (unsigned label = 1; job.ttl && label < EVB_LABELS; label++)
            times[label] = job.result->labels[index][label].expires;
        if (result >= 0 && unites(&job))
            result = take_keys(&job, job.result, index, times);
        if (result >= 0)
            result = by_expiry(&job.keys, each, context);
        if (result >= 0)
            result = evb_report_progress(merging->options, index + 1, EVB_PARTS);
    }
    return finish(&job, MIN(result, 0));
}

/* ---- Into a large filter, as a commit ---- */

static int gather(void *context, const uint64_t *digests, size_t count, int64_t expires)
{
    struct keys *keys = context;
    TRY(reserve(keys, count));
    memcpy(keys->digests + keys->count, digests, count * sizeof *digests);
    for (size_t i = 0; i < count; i++)
        keys->expires[keys->count++] = expires;
    return 0;
}

static int import(void *context, const uint64_t *digests, size_t count, int64_t expires)
{
    struct evb_quotient *quotient = context;
    return expires && expires <= quotient->times.erased
               ? 0
               : evb_quotient_import(quotient, digests, count, expires);
}

/* The merge counts as a run at the present time. A total that only ever takes merges would
 * otherwise have no slices in its calendar, and never erase anything. */
static int absorb_keys(struct evb_quotient *quotient, struct keys *keys)
{
    if (!keys->count)
        return 0;
    if (!quotient->whole)
        TRY(evb_recall_keys(quotient, keys->digests, 1, keys->count));
    TRY(by_expiry(keys, import, quotient));
    if (!quotient->base.config.ttl)
        return 0;
    TRY(evb_changes_reserve(&quotient->base.changes, 0, 1));
    evb_quotient_note_expiry(quotient, quotient->expiry, true);
    return 0;
}

int evb_quotient_absorb(struct evb_contents *contents, const struct evb_merging *merging)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    uint64_t incoming = 0;
    for (size_t i = 0; i < merging->count; i++) {
        if (merging->inputs[i]->config.target < contents->config.target)
            return 0;
        incoming += evb_quotient_of(merging->inputs[i])->keys;
    }
    if (!merging->count || incoming > MIN(quotient->keys / REWRITES_PER_LOOKUP, ABSORBED_MAX) ||
        quotient->keys + incoming > evb_most_keys(&contents->config))
        return 0;
    struct keys keys = {0};
    int result = evb_quotient_list(merging, gather, &keys);
    if (result == 0)
        result = absorb_keys(quotient, &keys);
    free(keys.digests);
    free(keys.expires);
    TRY(result);
    fill_report(merging->report, &(evb_stats){.keys = (double)quotient->keys,
                                              .fpr = (double)quotient->keys * 0x1p-64,
                                              .fpr_target = contents->config.target,
                                              .bytes = evb_describe(contents).bytes});
    merging->report->keys_upper_bound = contents->config.ttl != 0;
    return 1;
}
