/* Looking inside a quotient filter: its figures, its runs, and any damage. */
#include "variants/quotient/contents.h"

#include <stdlib.h>

void evb_quotient_describe(const struct evb_contents *contents, int64_t now, evb_info *info)
{
    const struct evb_quotient *quotient = evb_quotient_of(contents);
    if (now != EVB_TIMELESS)
        info->expiry = evb_times_expiry(&quotient->times, contents->config.ttl, now);
    info->parts = EVB_PARTS;
    info->keys = quotient->census.keys;
    info->runs = quotient->format_2 ? 0 : quotient->runs.count;
    info->bytes = quotient->in_memory ? quotient->table.added->arena.used
                                      : evb_census_bytes(&quotient->census);
}

int evb_quotient_get_run(const struct evb_contents *contents, size_t index, evb_run_info *info)
{
    TRY(evb_check_index("run", index, evb_describe(contents).runs));
    const struct evb_run *run = &evb_quotient_of(contents)->runs.runs[index];
    *info = (evb_run_info){.entries = run->entries,
                           .pieces = run->entry.pieces,
                           .bytes = run->bytes,
                           .inputs = run->entry.inputs};
    return 0;
}

/* ---- Measuring ---- */

evb_stats evb_stats_of(const struct evb_census *census, const struct evb_config *config,
                       int64_t horizon)
{
    evb_stats stats = {.size = sizeof stats, .fpr_target = config->target};
    uint64_t keys = census->keys;
    for (size_t i = 0; i < census->count; i++) {
        if (census->cohorts[i].expires > horizon)
            evb_count_expiring(stats.expiring, census->cohorts[i].expires, census->cohorts[i].keys);
        else
            keys -= MIN(keys, census->cohorts[i].keys);
    }
    stats.keys = (double)keys;
    stats.fpr = stats.keys * 0x1p-64;
    stats.room = evb_most_keys(config) - MIN(evb_most_keys(config), census->keys);
    return stats;
}

static int verify_runs(struct evb_runs *runs, const evb_options *options)
{
    uint64_t done = 0, total = 1;
    for (size_t i = 0; i < runs->count; i++)
        total += runs->runs[i].bytes;
    for (size_t index = 0; index < runs->count; index++) {
        const struct evb_run *run = &runs->runs[index];
        for (size_t i = 0; i < run->entry.pieces; i++) {
            TRY(evb_piece_verify_whole(runs, run, i));
            TRY(evb_report_progress(options, done += run->pieces[i].layout.size, total));
        }
    }
    return evb_report_progress(options, total, total);
}

int evb_quotient_measure(struct evb_contents *contents, const evb_options *options, int64_t now,
                         evb_stats *stats)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_census counted = {0};
    bool counts = quotient->in_memory || quotient->format_2;
    int result = counts ? evb_census_recount(quotient, &counted) : 0;
    if (result == 0)
        result = verify_runs(&quotient->runs, options);
    *stats = evb_stats_of(counts ? &counted : &quotient->census, &contents->config, now);
    stats->bytes = evb_describe(contents).bytes;
    free(counted.cohorts);
    return result < 0 ? result : evb_notices_count(quotient, options, &stats->notices);
}

/* ---- Verifying ---- */

/* Reports each damaged block of a piece, or else the piece as a whole. Returns 1 if it is damaged.
 */
static int verify_piece(struct evb_runs *runs, const struct evb_run *run, size_t index,
                        evb_check_fn *check, void *context)
{
    struct evb_piece *piece = &run->pieces[index];
    int whole = evb_piece_verify_whole(runs, run, index), damaged = 0;
    for (size_t block = 0;
         whole == EVB_EDAMAGED && piece->bytes && block < evb_piece_blocks(&piece->layout);
         block++) {
        size_t start = evb_piece_block_start(&piece->entry, &piece->layout, block);
        size_t end = evb_piece_block_start(&piece->entry, &piece->layout, block + 1);
        int result = evb_piece_verify(runs, piece, block);
        TRY(check(context, piece->entry.offset + start, end - start, result));
        damaged += result < 0;
    }
    if (!damaged)
        TRY(check(context, piece->entry.offset, piece->layout.size, whole));
    return whole < 0;
}

static int find_damage(struct evb_runs *runs, evb_check_fn *check, void *context, bool *sound)
{
    for (size_t i = runs->count; i--;) {
        for (size_t piece = 0; piece < runs->runs[i].entry.pieces; piece++) {
            int damaged = verify_piece(runs, &runs->runs[i], piece, check, context);
            TRY(damaged);
            *sound &= !damaged;
        }
    }
    return 0;
}

static bool same_census(const struct evb_census *kept, const struct evb_census *counted)
{
    size_t matched = 0;
    for (size_t i = 0; i < kept->count && matched < counted->count; i++)
        matched += kept->cohorts[i].expires == counted->cohorts[matched].expires &&
                   kept->cohorts[i].keys == counted->cohorts[matched].keys;
    return kept->keys == counted->keys && matched == counted->count;
}

int evb_quotient_verify(const struct evb_contents *contents, bool whole, evb_check_fn *check,
                        void *context)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    if (quotient->format_2)
        return evb_format_2_verify(quotient, check, context);
    TRY(find_damage(&quotient->runs, check, context, &whole));
    TRY(find_damage(&quotient->notices.runs, check, context, &whole));
    if (!whole)
        return 0;
    struct evb_census counted = {0};
    uint64_t notices;
    int result = evb_notices_count(quotient, contents->stored->options, &notices);
    if (result == 0)
        result = evb_census_recount(quotient, &counted);
    if (result == 0 && !same_census(&quotient->census, &counted))
        result = evb_fail(EVB_EDAMAGED,
                          "damaged: it counts %" PRIu64 " keys, and holds %" PRIu64
                          " or holds them with other times",
                          quotient->census.keys, counted.keys);
    free(counted.cohorts);
    return check(context, EVB_TABLE_OFFSET, contents->stored->point.offset - EVB_TABLE_OFFSET,
                 result);
}

/* ---- Parts and keys ---- */

struct histogram {
    evb_part_fn *visit;
    void *context;
    double bytes_per_key;
    unsigned part;
    uint64_t steps[EVB_PART_SAMPLES]; /* the keys in each step of that part's range */
};

/* A step with its share of the filter's keys is half full. */
static void end_part(struct histogram *histogram, uint64_t all_keys)
{
    evb_part_info info = {.size = sizeof info, .line_slots = UINT8_MAX};
    for (size_t i = 0; i < EVB_PART_SAMPLES; i++) {
        double share =
            (double)histogram->steps[i] * EVB_PARTS * EVB_PART_SAMPLES / (double)(all_keys + 1);
        info.keys += histogram->steps[i];
        info.samples[i] = (uint8_t)MIN(share * UINT8_MAX / 2, UINT8_MAX);
        histogram->steps[i] = 0;
    }
    info.bytes = (uint64_t)((double)info.keys * histogram->bytes_per_key);
    histogram->visit(histogram->context, histogram->part++, &info);
}

int evb_quotient_visit_parts(struct evb_contents *contents, evb_part_fn *visit, void *context)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    uint64_t keys = quotient->census.keys;
    struct histogram histogram = {visit, context,
                                  .bytes_per_key =
                                      (double)evb_describe(contents).bytes / (double)MAX(keys, 1)};
    struct evb_scan scan = evb_scan_for(quotient, quotient->times.erased);
    int result = evb_scan_filter(&scan, 0, quotient);
    for (struct evb_sorted window; result == 0 && !scan.at.done;) {
        result = evb_scan_next(&scan, &window);
        for (size_t i = 0; result == 0 && i < window.count; i++) {
            while (histogram.part < evb_part_of(window.digests[i]))
                end_part(&histogram, keys);
            histogram.steps[evb_scale(window.digests[i] << 8, EVB_PART_SAMPLES)]++;
        }
    }
    while (result == 0 && histogram.part < EVB_PARTS)
        end_part(&histogram, keys);
    return evb_scan_end(&scan, result);
}

int evb_quotient_key_place(struct evb_contents *contents, evb_digest digest, int64_t now,
                           evb_key_info *place)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    int64_t time;
    TRY(evb_format_2_load(quotient));
    TRY(evb_quotient_find(quotient, &digest.low, 1, 1, &time));
    *place = (evb_key_info){.digest = digest.low,
                            .part = evb_part_of(digest.low),
                            .present = time > evb_horizon(quotient, now),
                            .expires = contents->config.ttl ? time : 0};
    return 0;
}
