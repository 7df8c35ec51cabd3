/* Keeping the runs few. Each one costs an absent key a lookup, and each merge writes its keys
 * again.
 *
 * Only neighbours in age are merged, and nothing is dropped but what a newer entry hides: a removal
 * or an expired entry may itself hide one in an older run. A rewrite drops those. */
#include "storage/runs/writer.h"

/* So many runs of about one size become one. */
enum { FAN_IN = 6 };

/* Whether there is such a run, and no rewrite is merging it. */
static bool is_open(const struct evb_runs *runs, size_t index)
{
    return index < runs->count && runs->runs[index].entry.commit >= runs->rewritten_before;
}

/* How many runs from number `first` to merge, or 0. An older run joins the newer ones unless it is
 * over twice the size of the largest of them. */
static size_t group_at(const struct evb_runs *runs, size_t first)
{
    size_t end = first;
    for (uint64_t largest = runs->runs[first].entries;
         is_open(runs, end) && !runs->runs[end].entry.inputs &&
         runs->runs[end].entries <= 2 * largest;
         end++)
        largest = MAX(largest, runs->runs[end].entries);
    return end - first >= FAN_IN ? end - first : 0;
}

bool evb_compaction_due(const struct evb_runs *runs)
{
    for (size_t i = 0; is_open(runs, i); i++)
        if (runs->runs[i].entry.inputs || group_at(runs, i))
            return true;
    return false;
}

/* Merges `count` runs from number `first`, going on from `unfinished` if that is set. It stops when
 * it has read *entries, and subtracts what it has read. */
static int merge(struct evb_runs *runs, size_t first, size_t count,
                 const struct evb_run *unfinished, struct evb_run_writer *writer, uint64_t *entries)
{
    struct evb_scan scan = {.at.next = unfinished ? unfinished->entry.next : 0,
                            .threads = writer->threads,
                            .erased = EVB_KEEP_ALL};
    TRY(evb_writer_begin_run(writer, runs->runs[first].entry.commit, unfinished));
    evb_scan_add_runs(&scan, 0, runs, first, count);
    TRY(evb_writer_end_with_scan(writer, &scan, *entries, count));
    *entries -= MIN(*entries, scan.at.entries_read);
    return scan.at.done ? 0 : evb_list_runs(&writer->list, runs, first, count);
}

/* The newest runs are merged first, since they are the smallest: that removes the most runs for the
 * work allowed. */
int evb_compact(struct evb_runs *runs, struct evb_run_writer *writer, uint64_t entries)
{
    for (size_t i = 0; i < runs->count;) {
        const struct evb_run *unfinished = runs->runs[i].entry.inputs ? &runs->runs[i] : NULL;
        size_t first = i + (unfinished != NULL);
        size_t count = unfinished ? unfinished->entry.inputs : group_at(runs, i);
        size_t end = first + MAX(count, 1);
        TRY(count && entries && is_open(runs, i)
                ? merge(runs, first, count, unfinished, writer, &entries)
                : evb_list_runs(&writer->list, runs, i, end - i));
        i = end;
    }
    return 0;
}
