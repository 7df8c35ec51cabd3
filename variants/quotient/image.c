/* Writing a quotient filter's image, which is runs and their manifest, and loading one into memory.
 */
#include "core/kernel.h"
#include "variants/quotient/contents.h"

#include <stdlib.h>

enum { ENTRY_BYTES = 6 /* about */, PROGRESS_ENTRIES = 1 << 18 };

int evb_scan_with_progress(struct evb_scan *scan, const evb_options *options,
                           struct evb_sorted *window)
{
    uint64_t before = scan->at.entries_read, total = (scan->entries + 1) * ENTRY_BYTES;
    TRY(evb_scan_next(scan, window));
    if (before && !scan->at.done &&
        before / PROGRESS_ENTRIES == scan->at.entries_read / PROGRESS_ENTRIES)
        return 0;
    return evb_report_progress(
        options, scan->at.done ? total : (scan->at.entries_read + 1) * ENTRY_BYTES, total);
}

static int begin(struct evb_output *output, const struct evb_config *config, uint64_t likely_bytes)
{
    output->header = (struct evb_header){.format = EVB_FORMAT,
                                         .config = *config,
                                         .commit = output->header.commit,
                                         .image_bytes = EVB_TABLE_OFFSET + likely_bytes};
    return evb_output_begin(output);
}

static struct evb_run_writer writer_to(const struct evb_output *output, uint64_t offset)
{
    return (struct evb_run_writer){output->store, EVB_TO_DRAFT, output->header.nonce,
                                   .point.offset = offset};
}

/* Publishes the writer's runs, or after a failure discards the draft. */
static int end(struct evb_output *output, struct evb_run_writer *writer,
               const struct evb_times *times, const struct evb_census *census, int result)
{
    struct evb_list manifest = {0};
    if (result == 0)
        result = evb_writer_drain(writer);
    if (result == 0)
        result = evb_manifest_make(times, census, &writer->list, &manifest);
    output->header.table_bytes = manifest.size;
    output->header.image_bytes = writer->point.offset + manifest.size;
    result = evb_output_end(output, evb_writer_end(writer, result), manifest.bytes);
    free(manifest.bytes);
    return result;
}

/* ---- At once ---- */

static int take_scan(struct evb_new_image *image, struct evb_scan *scan,
                     struct evb_run_writer *keys, struct evb_run_writer *notices)
{
    while (!scan->at.done) {
        struct evb_sorted window;
        TRY(evb_scan_with_progress(scan, image->options, &window));
        TRY(evb_census_add_window(&image->census, &window));
        image->notices += window.notice_count;
        if (!keys)
            continue;
        TRY(evb_writer_add(keys, &window));
        window = evb_notices_of(&window);
        TRY(evb_writer_add(notices, &window));
    }
    evb_stats stats = evb_stats_of(&image->census, &image->config, image->now);
    if (image->now && stats.keys > (double)evb_most_keys(&image->config))
        return evb_fail(
            EVB_ERATE,
            "the union would have a false-positive rate of %.3g, too high for the target of %g",
            stats.fpr, image->config.target);
    return 0;
}

static int write_scan(struct evb_new_image *image, struct evb_scan *scan,
                      struct evb_run_writer *keys, struct evb_run_writer *notices)
{
    TRY(evb_writer_begin_run(keys, 0, NULL));
    TRY(evb_list_divide(&notices->list));
    TRY(evb_writer_begin_run(notices, 0, NULL));
    TRY(take_scan(image, scan, keys, notices));
    TRY(evb_writer_end_run(keys, 0, 0));
    TRY(evb_writer_end_run(notices, 0, 0));
    return evb_list_add(&keys->list, notices->list.bytes, image->notices ? notices->list.size : 0);
}

int evb_image_of_scan(struct evb_new_image *image, struct evb_scan *scan, struct evb_output *output)
{
    if (!output)
        return take_scan(image, scan, NULL, NULL);
    TRY(begin(output, &image->config, image->likely_bytes));
    struct evb_run_writer writer = writer_to(output, EVB_TABLE_OFFSET);
    struct evb_run_writer notices = {.through = &writer};
    int result = evb_writer_end(&notices, write_scan(image, scan, &writer, &notices));
    return end(output, &writer, &image->times, &image->census, result);
}

static int scan_whole(struct evb_scan *scan, struct evb_quotient *quotient)
{
    if (evb_notices_entries(&quotient->notices))
        scan->lapsed = evb_notices_lapsed(quotient->base.stored->options);
    evb_scan_notices(scan, 0, &quotient->notices);
    return evb_scan_filter(scan, 0, quotient);
}

int evb_quotient_write(struct evb_contents *contents, struct evb_output *output)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_scan scan = evb_scan_for(quotient, quotient->times.erased);
    struct evb_new_image image = {contents->config, quotient->times, output->options,
                                  .likely_bytes = evb_census_bytes(&quotient->census)};
    int result = scan_whole(&scan, quotient);
    if (result == 0)
        result = evb_image_of_scan(&image, &scan, output);
    free(image.census.cohorts);
    TRY(evb_scan_end(&scan, result));
    /* A stored filter that has replaced its own image must read the new runs. */
    return output->store == contents->stored->store && quotient->runs.store;
}

/* ---- In steps ----
 *
 * A rewrite goes in rounds, each of which makes one run of the draft. The first round merges all
 * the runs, and drops what is removed or erased. Each later round merges the runs that were flushed
 * since the round before it began, so the rounds get shorter. The last is made under the lock.
 *
 * A round takes one or more steps, and each step reads the runs as they are then. A step may so
 * take in a change that came after its round began. That does no harm, since the next round takes
 * the change in again. */

enum { STEPS_AT_ONCE = 4, STEPS_BEHIND = 16 };

/* The old file grows until the rewrite ends. Merging one entry for each 8 bytes that the file has
 * gained since the last step keeps that growth to 1.5 times what the keys need. A step is kept
 * short all the same, so a writer that seldom commits can fall far behind one that is busy. This
 * then returns 0, and the rewrite is left to the busy writer. */
static uint64_t step_entries(struct evb_quotient *quotient, struct evb_rewrite *rewrite)
{
    uint64_t size = quotient->base.stored->point.offset, least = evb_rewrite_step_entries(quotient);
    uint64_t wanted = rewrite->old_size ? (size - rewrite->old_size) / 8 : 0;
    uint64_t most = MAX(STEPS_AT_ONCE * evb_limits.step_entries, least);
    rewrite->old_size = size;
    quotient->flushed = 0;
    return wanted > STEPS_BEHIND * least ? 0 : MIN(MAX(wanted, least), most);
}

static int write_step(struct evb_quotient *quotient, struct evb_rewrite *rewrite,
                      struct evb_run_writer *writer, uint64_t entries)
{
    struct evb_runs *runs = &quotient->runs;
    struct evb_scan scan =
        evb_scan_for(quotient, rewrite->commit ? EVB_KEEP_ALL : quotient->runs_erased);
    scan.at.next = rewrite->next;
    size_t newer = 0;
    while (newer < runs->count && runs->runs[newer].entry.commit >= rewrite->commit)
        newer++;
    if (!rewrite->next) {
        rewrite->next_commit = runs->rewritten_before = quotient->base.stored->point.commit + 1;
        TRY(evb_writer_begin_run(writer, 0, NULL));
    }
    if (entries == UINT64_MAX) /* the last step, which takes in the table too */
        evb_scan_layers(&scan, 0, quotient, newer);
    else
        evb_scan_add_runs(&scan, 0, runs, 0, newer);
    TRY(evb_writer_end_with_scan(writer, &scan, entries, 1));
    rewrite->next = scan.at.next;
    if (!scan.at.done)
        return 0;
    /* The round is over. Its run goes before those of the earlier rounds, as it is newer. */
    TRY(evb_list_add(&writer->list, rewrite->runs.bytes, rewrite->runs.size));
    struct evb_list all = writer->list;
    writer->list =
        (struct evb_list){.bytes = rewrite->runs.bytes, .capacity = rewrite->runs.capacity};
    rewrite->runs = all;
    rewrite->commit = rewrite->next_commit;
    return 0;
}

int evb_quotient_rewrite(struct evb_contents *contents, struct evb_rewrite *rewrite,
                         enum evb_rewrite_phase phase)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    if (phase == EVB_REWRITE_BEGIN) {
        rewrite->offset = EVB_TABLE_OFFSET;
        return begin(&rewrite->output, &contents->config, evb_census_bytes(&quotient->census));
    }
    uint64_t entries = phase == EVB_REWRITE_END ? UINT64_MAX : step_entries(quotient, rewrite);
    if (!entries)
        return 1;
    struct evb_run_writer writer = writer_to(&rewrite->output, rewrite->offset);
    writer.list = rewrite->round;
    rewrite->round = (struct evb_list){0};
    int result = write_step(quotient, rewrite, &writer, entries);
    if (phase == EVB_REWRITE_END) {
        if (result == 0)
            result = evb_list_add(&writer.list, rewrite->runs.bytes, rewrite->runs.size);
        if (result == 0)
            result = evb_notices_write(quotient, &writer, true);
        return end(&rewrite->output, &writer, &quotient->times, &quotient->census, result);
    }
    if (result == 0)
        result = evb_writer_drain(&writer);
    rewrite->round = writer.list;
    rewrite->offset = writer.point.offset;
    return evb_writer_free_buffers(&writer, result);
}

/* ---- Into memory ---- */

struct loading {
    struct evb_set *set;
    struct evb_notices notices;
    struct evb_label labels[EVB_LABELS]; /* of the part in hand, the soonest first */
    unsigned part;
    uint64_t count;
};

/* A set can tell only 14 times apart. If the filter has more, its expired keys all get the latest
 * of their times. If there are still too many, as clocks that were ahead can cause, the keys that
 * expire last all get the latest time. No key's life is shortened. */
static void choose_labels(const struct evb_census *census, int64_t now, struct evb_label *labels)
{
    size_t first = 0;
    while (census->count - first >= EVB_LABELS - 1 && census->cohorts[first + 1].expires <= now)
        first++;
    for (size_t i = first; i < census->count; i++)
        labels[MIN(i - first + 1, EVB_LABELS - 2)].expires = census->cohorts[i].expires;
}

static int build_part(struct loading *loading)
{
    struct evb_set *set = loading->set;
    if (loading->count)
        TRY(evb_part_build(set, loading->part, loading->count, loading->count, 0));
    for (unsigned label = 0; set->timed && label < EVB_LABELS; label++) {
        set->labels[loading->part][label] = loading->labels[label];
        loading->labels[label].keys = 0;
    }
    loading->count = 0;
    return 0;
}

static int load_window(struct loading *loading, const struct evb_sorted *window)
{
    struct evb_set *set = loading->set;
    for (size_t i = 0; i < window->notice_count; i++)
        TRY(evb_notices_put(&loading->notices, window->notices[i],
                            window->times[window->notice_labels[i]], 0));
    TRY(evb_set_scratch(set, loading->count + window->count));
    for (size_t i = 0; i < window->count; i++) {
        unsigned label = 1;
        if (evb_part_of(window->digests[i]) != loading->part)
            TRY(build_part(loading));
        loading->part = evb_part_of(window->digests[i]);
        while (set->timed && label < EVB_LABELS - 2 &&
               loading->labels[label].expires < window->times[window->labels[i]])
            label++;
        loading->labels[label].keys++;
        set->scratch[loading->count++] = evb_item(window->digests[i], label);
    }
    return 0;
}

static int load_all(struct evb_quotient *quotient, struct loading *loading, int64_t now)
{
    struct evb_census census = {0};
    struct evb_scan scan = evb_scan_for(quotient, quotient->times.erased);
    int result = loading->set->timed ? evb_census_recount(quotient, &census) : 0;
    choose_labels(&census, now, loading->labels);
    free(census.cohorts);
    if (result == 0)
        result = scan_whole(&scan, quotient);
    for (struct evb_sorted window; result == 0 && !scan.at.done;)
        if ((result = evb_scan_next(&scan, &window)) == 0)
            result = load_window(loading, &window);
    return evb_scan_end(&scan, result < 0 ? result : build_part(loading));
}

static int contains(const struct evb_contents *contents, const void *key, size_t size)
{
    struct evb_set *set = evb_quotient_of(contents)->table.added;
    return set->kernel->set_contains(set, key, size);
}

int evb_quotient_detach(struct evb_contents *contents, int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    const struct evb_config *config = &contents->config;
    struct loading loading = {.notices.heap = contents->stored->heap};
    TRY(evb_quotient_new_set(contents->stored->heap, config->ttl, &loading.set));
    int result = quotient->runs.store ? load_all(quotient, &loading, now) : 0;
    if (result < 0) {
        evb_set_free(loading.set);
        evb_notices_reset(&loading.notices);
        return result;
    }
    loading.set->erasable = quotient->times.erased;
    loading.set->capacity = MAX(config->capacity, contents->stored->options->capacity);
    struct evb_times times = quotient->times;
    contents->variant->clear(contents);
    *quotient = (struct evb_quotient){*contents,
                                      .in_memory = true,
                                      .table.added = loading.set,
                                      .notices = loading.notices,
                                      .census.keys = evb_set_count(loading.set),
                                      .times = times};
    if (!config->ttl && evb_is_plain(evb_hashing_of(config)))
        contents->contains = contains;
    return 0;
}
