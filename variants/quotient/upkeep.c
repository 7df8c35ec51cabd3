/* What a writer does besides its commits, and when:
 *
 *   flush       the table becomes a run, so that no reader has a long journal to replay
 *   compaction  neighbouring runs become one, so that a lookup has few to ask
 *   rewrite     all runs become one in a new file, which gives the dead space back
 *
 * The first two are commits that end in a manifest. image.c does the third. */
#include "variants/quotient/contents.h"

#include <stdlib.h>

enum {
    MERGES = 4,       /* each flushed entry is merged about so often, up to a billion keys */
    OWED = 2 * MERGES /* for each change; at this pace compactions end before more are due */
};

/* A compaction's manifest would make readers skip the journal before it, so there must be none. In
 * the caller's LMDB environment, nothing is written outside the caller's transaction. */
void evb_quotient_owe(struct evb_quotient *quotient, size_t count)
{
    const struct evb_stored *stored = quotient->base.stored;
    quotient->flushed = 0;
    if (!quotient->in_memory && stored->point.offset == stored->point.start &&
        !stored->store->borrowed)
        quotient->base.changes.owed += OWED * count;
}

/* Compares the store's size with what its keys need.
 *
 * A busy writer rewrites at 4.5 times that, since a bulk load writes each key about four times,
 * and is best rewritten once, at its end. LMDB never shrinks, so there it rewrites at 3 times.
 *
 * An idle writer that has itself written a quarter of the store rewrites for a gain of 3%. Any
 * other waits until nearly half is dead, so that a program that adds a few keys seldom pays for a
 * rewrite. */
static unsigned weigh_size(const struct evb_quotient *quotient, const struct evb_activity *activity)
{
    const struct evb_stored *stored = quotient->base.stored;
    uint64_t pending = quotient->base.changes.size + quotient->spilled.end;
    uint64_t size = stored->point.offset + pending - EVB_TABLE_OFFSET;
    uint64_t needed = evb_census_bytes(&quotient->census);
    for (size_t i = 0; i < quotient->notices.runs.count; i++)
        needed += quotient->notices.runs.runs[i].bytes;
    uint64_t written = activity->written + pending;
    uint64_t idle =
        needed + (written > size / 4 ? needed / 32 : needed / 10 * 9) + evb_limits.idle_dead;
    uint64_t busy = needed * (stored->store->atomic ? 6 : 9) / 2 + evb_limits.busy_dead;
    return (size > (activity->idle ? MIN(idle, busy) : busy) || activity->rewrite ? EVB_REWRITE
                                                                                  : 0) |
           (size > busy + needed * 3 / 2 + evb_limits.busy_dead ? EVB_OVERDUE : 0);
}

/* What a rewrite would have to merge under the lock if it ended now, besides the changes that this
 * commit has to store in any case. */
static uint64_t entries_left(const struct evb_quotient *quotient, const struct evb_rewrite *rewrite)
{
    if (rewrite && rewrite->next)
        return UINT64_MAX;
    return evb_runs_entries(&quotient->runs, rewrite ? rewrite->commit : 0);
}

/* A rewrite may get only one step for each commit, so it ends only if a step merges more than a
 * commit adds. A commit that outgrew the table has made its caller wait already, so its step is
 * longer still, which keeps the store smaller. */
uint64_t evb_rewrite_step_entries(const struct evb_quotient *quotient)
{
    uint64_t times = quotient->flushed > evb_limits.table_changes ? 8 : 2;
    return MAX(MAX(evb_limits.step_entries, quotient->base.changes.owed),
               times * quotient->flushed);
}

unsigned evb_quotient_upkeep(const struct evb_contents *contents,
                             const struct evb_activity *activity)
{
    const struct evb_quotient *quotient = evb_quotient_of(contents);
    const struct evb_stored *stored = contents->stored;
    if (stored->header.format < EVB_FORMAT)
        return EVB_CONVERT_FORMAT;
    uint64_t journal = stored->point.offset - stored->point.start + contents->changes.size;
    bool flushes = journal > (activity->idle ? evb_limits.idle_journal : evb_limits.busy_journal) ||
                   contents->changes.size >= evb_limits.bulk_bytes ||
                   quotient->spilled.runs.count || contents->changes.state == EVB_TOO_MANY ||
                   evb_table_is_crowded(&quotient->table);
    unsigned due = weigh_size(quotient, activity) | (flushes ? EVB_FLUSH : 0);
    if ((evb_compaction_due(&quotient->runs) || evb_compaction_due(&quotient->notices.runs)) &&
        !(activity->idle && due & EVB_REWRITE))
        due |= EVB_COMPACT;
    if (!(due & EVB_REWRITE))
        return due;
    /* In the caller's LMDB environment, half a draft could fill the map. */
    if (stored->store->borrowed ||
        entries_left(quotient, activity->rewrite) <=
            (activity->rewrite ? evb_rewrite_step_entries(quotient) : evb_limits.step_entries))
        return (due & ~EVB_REWRITE) | EVB_CHECKPOINT;
    /* A rewrite leaves out only what the last manifest says is erased, so it waits for the next. */
    if (!activity->rewrite && quotient->times.erased > quotient->runs_erased)
        return (due & ~EVB_REWRITE) | EVB_FLUSH;
    /* A rewrite that starts with the table flushed can end in one run. */
    return due | (!activity->rewrite && quotient->table.changes ? EVB_FLUSH : 0);
}

static int flush(struct evb_quotient *quotient, struct evb_run_writer *writer,
                 struct evb_list *manifest)
{
    struct evb_scan scan = evb_scan_for(quotient, EVB_KEEP_ALL);
    TRY(evb_writer_begin_run(writer, writer->point.commit + 1, NULL));
    evb_scan_layers(&scan, 0, quotient, 0);
    quotient->flushed = quotient->base.changes.stepped ? 0 : scan.entries;
    TRY(evb_writer_end_with_scan(writer, &scan, UINT64_MAX, 0));
    TRY(evb_list_runs(&writer->list, &quotient->runs, 0, quotient->runs.count));
    TRY(evb_notices_write(quotient, writer, false));
    return evb_manifest_make(&quotient->times, &quotient->census, &writer->list, manifest);
}

/* What is owed is enough, unless this has to make up for a whole flush while an earlier compaction
 * is unfinished. Then the work must grow with the size of the flush, or the runs would pile up.
 *
 * The table may hold changes that are not committed, so the counts are those of the last manifest.
 */
static int compact(struct evb_quotient *quotient, struct evb_run_writer *writer,
                   struct evb_list *manifest)
{
    const struct evb_runs *runs = &quotient->runs;
    uint64_t entries = MAX(evb_limits.step_entries, quotient->base.changes.owed);
    assert(quotient->base.stored->point.offset == quotient->base.stored->point.start);
    for (size_t i = 0; i < runs->count; i++)
        if (runs->runs[i].entry.inputs)
            entries = MAX(entries, MERGES * quotient->flushed);
    TRY(evb_compact(&quotient->runs, writer, entries));
    if (quotient->notices.runs.count)
        TRY(evb_list_divide(&writer->list));
    TRY(evb_compact(&quotient->notices.runs, writer, evb_limits.step_entries));
    TRY(evb_list_add(manifest, quotient->counts.bytes, quotient->counts.size));
    return evb_list_add(manifest, writer->list.bytes, writer->list.size);
}

int evb_quotient_append(struct evb_contents *contents, enum evb_upkeep work,
                        struct evb_commit_point *end)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    const struct evb_stored *stored = contents->stored;
    struct evb_run_writer writer = {stored->store, EVB_TO_JOURNAL, stored->header.nonce,
                                    .point = stored->point, .threads = stored->options->threads};
    struct evb_list manifest = {0};
    int result = (work == EVB_FLUSH ? flush : compact)(quotient, &writer, &manifest);
    uint64_t pieces_end = writer.point.offset;
    if (result == 0)
        result = evb_writer_commit(&writer, &manifest);
    /* If this fails, the runs that the handle has still hold the same keys. */
    if (result == 0 && work == EVB_COMPACT)
        evb_manifest_read_runs(quotient, writer.list.bytes, writer.list.size, pieces_end);
    free(manifest.bytes);
    *end = writer.point;
    return evb_writer_end(&writer, result);
}
