/* Runs in a temporary file, for what has outgrown a handle's memory and cannot be flushed yet. */
#include "variants/quotient/contents.h"

static struct evb_run_writer writer_to(const struct evb_spill *spill,
                                       const struct evb_stored *stored)
{
    return (struct evb_run_writer){spill->runs.store, EVB_TO_DRAFT, spill->runs.nonce,
                                   .point.offset = spill->end, .threads = stored->options->threads};
}

/* Takes the writer's list as the spilled runs. */
static int adopt(struct evb_spill *spill, struct evb_run_writer *writer, int result)
{
    if (result == 0)
        result = evb_writer_drain(writer);
    if (result == 0)
        result = evb_runs_read(&spill->runs, writer->list.bytes, writer->list.size,
                               writer->point.offset);
    if (result == 0)
        spill->end = writer->point.offset;
    return evb_writer_end(writer, result);
}

int evb_spill_begin(struct evb_spill *spill, const struct evb_stored *stored,
                    struct evb_run_writer *writer)
{
    *writer = (struct evb_run_writer){0};
    if (!spill->runs.store) {
        spill->runs = EVB_RUNS(NULL, 0);
        TRY(evb_temporary_store(stored->store, &spill->runs.store));
    }
    while (evb_compaction_due(&spill->runs)) {
        struct evb_run_writer merging = writer_to(spill, stored);
        TRY(adopt(spill, &merging, evb_compact(&spill->runs, &merging, UINT64_MAX)));
    }
    *writer = writer_to(spill, stored);
    return evb_writer_begin_run(writer, 0, NULL);
}

int evb_spill_end(struct evb_spill *spill, struct evb_run_writer *writer, int result)
{
    if (result == 0)
        result = evb_list_runs(&writer->list, &spill->runs, 0, spill->runs.count);
    return adopt(spill, writer, result);
}

int evb_spill_scan(struct evb_spill *spill, const struct evb_stored *stored, struct evb_scan *scan)
{
    struct evb_run_writer writer;
    int result = evb_spill_begin(spill, stored, &writer);
    return evb_spill_end(spill, &writer,
                         result < 0 ? evb_scan_end(scan, result)
                                    : evb_writer_end_with_scan(&writer, scan, UINT64_MAX, 0));
}

void evb_spill_clear(struct evb_spill *spill)
{
    struct evb_store *store = spill->runs.store;
    if (store) /* first, so that the unmapping is what frees the file */
        store->ops->close(store, false);
    evb_runs_clear(&spill->runs);
    spill->end = 0;
}
