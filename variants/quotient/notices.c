/* Notices: digests that were removed everywhere, each with the time when it last was. Only removals
 * and merges read them, and storage/runs/combine.c has the rule by which a union obeys them.
 *
 * They are in layers as keys are: a hash table of the latest, any spilled runs, and the store's
 * runs. The journal has no record for a notice, so a commit that has one is a flush. */
#include "variants/expiry.h"
#include "variants/quotient/contents.h"

#include <stdlib.h>

/* The table holds this share of what the table of keys does: it then takes 8 MiB. */
enum { TABLE_SHARE = 16 };

int64_t evb_notices_lapsed(const evb_options *options)
{
    return MAX(evb_clock(options) - INT64_C(90) * 86400 * 1000, 0);
}

/* The slot that has the digest, or else the empty one where it belongs. */
static struct evb_timed *slot_for(const struct evb_notices *notices, uint64_t digest)
{
    size_t i = evb_scale(evb_draw(digest ^ notices->salt, 0), notices->slot_count);
    while (notices->slots[i].time && notices->slots[i].digest != digest)
        i = i + 1 < notices->slot_count ? i + 1 : 0;
    return &notices->slots[i];
}

/* Leaves out the notices that have lapsed, which is how a filter in memory is rid of them. */
static int grow(struct evb_notices *notices, int64_t lapsed)
{
    struct evb_timed *old = notices->slots;
    size_t old_count = notices->slot_count, live = 0;
    for (size_t i = 0; i < old_count; i++)
        live += old[i].time > lapsed;
    if (!old)
        TRY(evb_random(&notices->salt));
    struct evb_timed *slots =
        evb_heap_allocate(notices->heap, (3 * live + 64) * sizeof *slots, true);
    if (!slots)
        return evb_no_memory();
    notices->slots = slots;
    notices->slot_count = 3 * live + 64;
    notices->count = live;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].time > lapsed)
            *slot_for(notices, old[i].digest) = old[i];
    evb_heap_free(notices->heap, old);
    return 0;
}

int evb_notices_put(struct evb_notices *notices, uint64_t digest, int64_t time, int64_t lapsed)
{
    if (notices->count >= notices->slot_count / 4 * 3)
        TRY(grow(notices, lapsed));
    struct evb_timed *slot = slot_for(notices, digest);
    notices->count += !slot->time;
    *slot = (struct evb_timed){digest, time};
    return 0;
}

static void empty(struct evb_notices *notices)
{
    evb_heap_free(notices->heap, notices->slots);
    notices->slots = NULL;
    notices->count = notices->slot_count = 0;
}

void evb_notices_reset(struct evb_notices *notices)
{
    empty(notices);
    evb_spill_clear(&notices->spilled);
}

int evb_notices_prepare(struct evb_quotient *quotient)
{
    struct evb_notices *notices = &quotient->notices;
    if (quotient->in_memory)
        return 0;
    evb_changes_clear(&quotient->base.changes, EVB_TOO_MANY);
    if (notices->count <= evb_limits.table_changes / TABLE_SHARE)
        return 0;
    struct evb_scan scan = evb_scan_for(quotient, 0);
    evb_scan_add_slots(&scan, 0, notices->slots, notices->slot_count);
    TRY(evb_spill_scan(&notices->spilled, quotient->base.stored, &scan));
    empty(notices);
    return 0;
}

int evb_notices_find(struct evb_notices *notices, const uint64_t *digests, size_t stride,
                     size_t count, int64_t *times)
{
    struct evb_search search;
    search.count = 0;
    search.times = times;
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(*.ArrayBound): the low halves lie in an array of digests */
        uint64_t digest = search.digests[search.count] = digests[i * stride];
        times[i] = notices->count ? slot_for(notices, digest)->time : 0;
        search.places[search.count] = i;
        search.count += !times[i];
    }
    TRY(evb_runs_find(&notices->spilled.runs, &search));
    return evb_runs_find(&notices->runs, &search);
}

/* A notice comes after the one that it replaces, even if that came from a clock that is ahead. */
int evb_quotient_add_notices(struct evb_contents *contents, const evb_digest *digests, size_t count)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    const evb_options *options = contents->stored->options;
    int64_t times[EVB_BLOCK], now = evb_clock(options), lapsed = evb_notices_lapsed(options);
    TRY(evb_notices_prepare(quotient));
    TRY(evb_notices_find(&quotient->notices, &digests->low, sizeof *digests / sizeof digests->low,
                         count, times));
    for (size_t i = 0; i < count; i++)
        TRY(evb_notices_put(&quotient->notices, digests[i].low,
                            MAX(now, MIN(times[i], EVB_NEVER - 2) + 1), lapsed));
    return 0;
}

/* ---- Scanning and writing ---- */

static void add_layers(struct evb_scan *scan, size_t input, struct evb_notices *notices,
                       size_t runs)
{
    evb_scan_add_slots(scan, input, notices->slots, notices->slot_count);
    evb_scan_add_runs(scan, input, &notices->spilled.runs, 0, notices->spilled.runs.count);
    evb_scan_add_runs(scan, input, &notices->runs, 0, runs);
}

void evb_scan_notices(struct evb_scan *scan, size_t input, struct evb_notices *notices)
{
    size_t first = scan->count;
    add_layers(scan, input, notices, notices->runs.count);
    evb_scan_flag_notices(scan, first);
}

uint64_t evb_notices_entries(const struct evb_notices *notices)
{
    return notices->count + evb_runs_entries(&notices->spilled.runs, 0) +
           evb_runs_entries(&notices->runs, 0);
}

int evb_notices_count(struct evb_quotient *quotient, const evb_options *options, uint64_t *count)
{
    struct evb_scan scan = evb_scan_for(quotient, evb_notices_lapsed(options));
    add_layers(&scan, 0, &quotient->notices, quotient->notices.runs.count);
    int result = 0;
    *count = 0;
    for (struct evb_sorted window; result == 0 && !scan.at.done;)
        *count += (result = evb_scan_next(&scan, &window)) == 0 ? window.count : 0;
    return evb_scan_end(&scan, result);
}

int evb_notices_write(struct evb_quotient *quotient, struct evb_run_writer *writer, bool all)
{
    struct evb_notices *notices = &quotient->notices;
    size_t merged = all ? notices->runs.count : 0;
    if (!evb_notices_entries(notices))
        return 0;
    TRY(evb_list_divide(&writer->list));
    TRY(evb_writer_begin_run(writer, 0, NULL));
    struct evb_scan scan = evb_scan_for(
        quotient, all ? evb_notices_lapsed(quotient->base.stored->options) : EVB_KEEP_ALL);
    add_layers(&scan, 0, notices, merged);
    TRY(evb_writer_end_with_scan(writer, &scan, UINT64_MAX, 0));
    return evb_list_runs(&writer->list, &notices->runs, merged, notices->runs.count - merged);
}
