/* The table of the latest changes. It takes bounded memory: when a commit, or a journal that could
 * not be flushed, outgrows it, it spills to a run in a temporary file. */
#include "variants/quotient/contents.h"

#include <stdlib.h>

enum {
    SHARERS_MAX = 192, /* filters that divide the table's memory; a smaller share saves little */
    TIMES_CROWDED = EVB_LABELS - 4
};

int evb_quotient_new_set(const evb_options *heap, bool timed, struct evb_set **set)
{
    uint64_t salt;
    TRY(evb_random(&salt));
    return evb_set_new(heap, timed, salt, set);
}

/* ---- Spilling ---- */

static void scan_table(struct evb_scan *scan, size_t input, const struct evb_table *table)
{
    evb_scan_add_set(scan, input, table->added, EVB_NEVER);
    evb_scan_add_set(scan, input, table->removed, EVB_REMOVAL);
}

void evb_scan_layers(struct evb_scan *scan, size_t input, struct evb_quotient *quotient,
                     size_t runs)
{
    scan_table(scan, input, &quotient->table);
    evb_scan_add_runs(scan, input, &quotient->spilled.runs, 0, quotient->spilled.runs.count);
    evb_scan_add_runs(scan, input, &quotient->runs, 0, runs);
}

int evb_scan_filter(struct evb_scan *scan, size_t input, struct evb_quotient *quotient)
{
    TRY(evb_format_2_load(quotient));
    evb_scan_layers(scan, input, quotient, quotient->runs.count);
    return 0;
}

/* A table that has been large keeps its memory, since it is likely to fill again. */
static void empty(struct evb_table *table)
{
    evb_set_free(table->removed);
    if (table->added && table->changes)
        evb_set_empty(table->added);
    *table = (struct evb_table){.added = table->added};
}

int evb_table_spill(struct evb_quotient *quotient)
{
    if (!quotient->table.changes && !quotient->table.time_count)
        return 0;
    struct evb_scan scan = evb_scan_for(quotient, EVB_KEEP_ALL);
    scan_table(&scan, 0, &quotient->table);
    TRY(evb_spill_scan(&quotient->spilled, quotient->base.stored, &scan));
    empty(&quotient->table);
    if (quotient->base.changes.size >= evb_limits.bulk_bytes)
        evb_changes_clear(&quotient->base.changes, EVB_TOO_MANY);
    return 0;
}

void evb_table_reset(struct evb_quotient *quotient)
{
    empty(&quotient->table);
    evb_spill_clear(&quotient->spilled);
}

/* ---- Changing ---- */

static bool has_time(const struct evb_table *table, int64_t time)
{
    bool found = time == EVB_REMOVAL;
    for (size_t i = 0; i < table->time_count; i++)
        found |= table->times[i] == time;
    return found;
}

/* The table also spills when its set has no label left for a new time. The set would otherwise give
 * some keys a later time than their own. */
int evb_table_prepare(struct evb_quotient *quotient, int64_t time)
{
    struct evb_table *table = &quotient->table;
    uint64_t most =
        evb_limits.table_changes / MIN(MAX(quotient->base.stored->sharers, 1), SHARERS_MAX);
    if (table->changes >= most || (table->time_count == EVB_LABELS - 2 && !has_time(table, time)))
        TRY(evb_table_spill(quotient));
    if (!table->added)
        TRY(evb_quotient_new_set(NULL, quotient->base.config.ttl, &table->added));
    if (!table->removed && time == EVB_REMOVAL)
        TRY(evb_quotient_new_set(NULL, false, &table->removed));
    /* A table that has passed a small size is likely to fill, and gets there in long steps. */
    table->added->capacity = most / 2;
    if (!has_time(table, time))
        table->times[table->time_count++] = time;
    return evb_census_reserve(&quotient->census);
}

static int apply(struct evb_set *set, struct evb_set_call call, uint8_t *outcomes)
{
    if (call.count > 1)
        return evb_set_apply(set, &call, outcomes);
    int outcome = evb_set_apply_one(set, call.action, *call.digests, 0, call.expires);
    *outcomes = (uint8_t)outcome;
    return outcome;
}

/* A key that is added again stays in `removed`, where its newer entry in `added` hides it. */
int evb_table_put(struct evb_table *table, const uint64_t *digests, size_t count, int64_t time,
                  uint8_t *outcomes)
{
    struct evb_set_call call = {EVB_SET_RENEW, digests, 1, count, 0, time};
    TRY(apply(time == EVB_REMOVAL ? table->removed : table->added, call, outcomes));
    table->changes += count;
    if (time != EVB_REMOVAL)
        return 0;
    uint8_t taken[EVB_BLOCK];
    apply(table->added, (struct evb_set_call){EVB_SET_REMOVE, digests, 1, count, 0, EVB_NEVER},
          taken);
    for (size_t i = 0; i < count; i++)
        outcomes[i] |= taken[i];
    return 0;
}

bool evb_table_is_crowded(const struct evb_table *table)
{
    return table->changes >= evb_limits.table_changes / 3 || table->time_count >= TIMES_CROWDED;
}
