/* The one merge. It reads any number of runs and tables, in windows of the digests' range, and
 * gives each digest once, in order, with its time. Flushes, compactions, rewrites, exports, unions,
 * intersections, differences and conversions are all a scan.
 *
 * The sources belong to inputs, each of which is one filter. Within an input the newest entry for a
 * digest decides. The inputs' answers are then combined. */
#pragma once

#include "core/quotient/set.h"
#include "storage/runs/run.h"

/* Sorted digests. The time of digests[i] is times[labels[i]]. */
struct evb_sorted {
    const uint64_t *digests;
    const uint32_t *labels;
    size_t count;
    const int64_t *times;
    size_t time_count;
    /* The same for notices, whose labels are of the same times. */
    const uint64_t *notices;
    const uint32_t *notice_labels;
    size_t notice_count;
};

static inline struct evb_sorted evb_notices_of(const struct evb_sorted *sorted)
{
    return (struct evb_sorted){sorted->notices, sorted->notice_labels, sorted->notice_count,
                               sorted->times, .time_count = sorted->time_count};
}

struct evb_timed {
    uint64_t digest;
    int64_t time;
};

enum evb_combining {
    EVB_UNION,        /* with the latest time */
    EVB_INTERSECTION, /* with the earliest */
    EVB_DIFFERENCE,   /* what the first input alone has */
    EVB_DELTA         /* what the first input would change in a union with the others */
};

struct evb_scan_progress {
    uint64_t next; /* the first digest that has not been given */
    uint64_t entries_read;
    uint64_t keys_dropped; /* from a union, by notices */
    size_t failed;         /* 1 + the input that could not be read, or 0 */
    bool done;
};

struct evb_scan_buffer {
    void *bytes;
    size_t size;
};

/* The memory that a struct evb_sorted points into. */
struct evb_window_buffers {
    struct evb_scan_buffer items, labels, times, notices;
};

/* Start it with the fields of the first group, and the others 0. */
struct evb_scan {
    struct evb_scan_progress at; /* set `next` alone */
    size_t threads;              /* that it may use; 0 will do for one */
    /* Entries whose time is at most this count as absent, and are not given. With EVB_KEEP_ALL,
     * removals are given too, as they must be while an older run is left out of the scan. */
    int64_t erased;
    int64_t lapsed; /* the same for notices */
    enum evb_combining combining;
    bool gives_dropped;     /* keys that notices drop from a union are given too, with the time 0 */
    uint32_t shard, shards; /* if there are shards, only this one's digests are given */
    size_t inputs;          /* 0 will do for one */
    /* If set, gives what the time of an input's key stands for in the result. */
    int64_t (*convert)(void *context, size_t input, int64_t time);
    void *context;

    uint64_t entries; /* of all the sources */
    int failure;      /* in adding a source */
    struct evb_scan_ahead *ahead;
    struct evb_cursor *cursors;
    size_t count;
    uint64_t span; /* of the next window, less 1 */
    struct evb_window_buffers window;
    struct evb_scan_buffer spare, sizes, owners;
};
constexpr int64_t EVB_KEEP_ALL = -1;

/* Add the sources an input at a time, and each input's from the newest. If memory runs out,
 * evb_scan_next() reports it. */

/* The entries of a set, which may be NULL. If it is not timed, they all have this time. */
void evb_scan_add_set(struct evb_scan *scan, size_t input, const struct evb_set *set, int64_t time);
/* `count` runs from number `first`, skipping any that is unfinished. */
void evb_scan_add_runs(struct evb_scan *scan, size_t input, struct evb_runs *runs, size_t first,
                       size_t count);

/* The slots of a hash table, of which those are empty whose time is 0. */
void evb_scan_add_slots(struct evb_scan *scan, size_t input, const struct evb_timed *slots,
                        size_t count);
/* Says that the sources from this one on hold notices. They come before their input's keys. */
void evb_scan_flag_notices(struct evb_scan *scan, size_t first);

/* Gives the next window, which may be empty and lasts until the next call. Call it only while
 * `at.done` is false. */
int evb_scan_next(struct evb_scan *scan, struct evb_sorted *sorted);

/* Frees the scan's memory, and passes a result on. */
int evb_scan_end(struct evb_scan *scan, int result);

/* For scan_ahead.c: the work of evb_scan_next() and evb_scan_end() on a single thread. */
int evb_scan_window(struct evb_scan *scan, struct evb_sorted *sorted);
void evb_scan_free(struct evb_scan *scan);
void evb_window_free(struct evb_window_buffers *window);
