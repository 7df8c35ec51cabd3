/* Writing runs to a store, and making the list of them that a manifest holds. */
#pragma once

#include "core/list.h"
#include "storage/format/journal.h"
#include "storage/runs/scan.h"

/* Lists so many runs, from number `first`, as they are. */
int evb_list_runs(struct evb_list *list, const struct evb_runs *runs, size_t first, size_t count);
/* Ends the runs of keys. Those of notices follow. */
int evb_list_divide(struct evb_list *list);

enum evb_destination {
    EVB_TO_JOURNAL, /* as attachments of a commit, which evb_writer_commit() ends */
    EVB_TO_DRAFT    /* one after the other */
};

/* Start it with the fields of the first group, and the others 0. */
struct evb_run_writer {
    struct evb_store *store;
    enum evb_destination destination;
    uint64_t nonce;
    struct evb_commit_point point; /* where the next bytes go */
    /* To write two runs at once: if this is set, the pieces go to that writer's store, between its
     * own pieces, and the fields above are not used. */
    struct evb_run_writer *through;
    size_t threads; /* for a compaction's scans */

    struct evb_list list;
    size_t run; /* where the list has the run that is being written */
    struct evb_writer_buffers *buffers;
};

/* Starts a run in the list. With `unfinished`, it goes on from that run's pieces. */
int evb_writer_begin_run(struct evb_run_writer *writer, uint64_t commit,
                         const struct evb_run *unfinished);
/* Adds digests to the run that was last begun. They come after those that it has. */
int evb_writer_add(struct evb_run_writer *writer, const struct evb_sorted *window);
/* Adds a scan's digests until it is done or has read so many entries, and ends both the scan and
 * the run. If the scan was not done, the run is listed as unfinished, with so many `inputs`. */
int evb_writer_end_with_scan(struct evb_run_writer *writer, struct evb_scan *scan, uint64_t entries,
                             uint32_t inputs);
/* Writes the last piece. `inputs` and `next` are 0 for a finished run, which leaves the list if it
 * is empty. */
int evb_writer_end_run(struct evb_run_writer *writer, uint32_t inputs, uint64_t next);

/* Hands the store whatever is still in the writer's buffer. */
int evb_writer_drain(struct evb_run_writer *writer);
/* Ends a commit with a manifest. The store then holds all of the commit, or after a failure none.
 */
int evb_writer_commit(struct evb_run_writer *writer, const struct evb_list *manifest);

/* Frees the buffers but not the list, and passes a result on. */
int evb_writer_free_buffers(struct evb_run_writer *writer, int result);
/* Frees the list too. */
int evb_writer_end(struct evb_run_writer *writer, int result);

/* ---- compaction.c ---- */

/* Whether some runs are being merged, or should be. */
bool evb_compaction_due(const struct evb_runs *runs);
/* Merges runs until so many entries have been read, and lists the runs as they then are. */
int evb_compact(struct evb_runs *runs, struct evb_run_writer *writer, uint64_t entries);
