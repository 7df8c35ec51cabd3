/* The journal: the records of every commit since the image. Each record's checksum is seeded with
 * the one before it, so a record counts only in the place where it was written. */
#pragma once

#include "storage/format/changes.h"
#include "storage/format/image.h"

/* A place between two commits. */
struct evb_mark {
    uint64_t offset;
    uint64_t chain;  /* the checksum before it */
    uint64_t commit; /* the number of the commit before it */
};

/* A filter in a store, as far as a handle has read it. */
struct evb_stored {
    struct evb_store *store; /* NULL if the filter is in memory alone */
    char *location;          /* NULL then too */
    bool read_only;
    uint64_t capacity; /* keys that the handle was told to expect, or 0 */
    struct evb_header header;
    struct evb_mark mark; /* the end of the last commit read */
    uint64_t size;        /* of the store, with any torn tail */
};

/* The payload follows the record in memory. `end` is where the record ends in the store. */
typedef int evb_visit_fn(void *context, const struct evb_record *record, uint64_t end);

/* Shows `visit`, unless NULL, each sound record from *mark up to `limit`, and moves the mark past
 * each commit. *stop gets where the sound records end. */
int evb_journal_walk(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context, uint64_t *stop);

/* The same for records that must be there. */
int evb_journal_read(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context);

/* The same, but `skips` is first shown any listing of a record, once. If that is all it needs, it
 * returns true, and the record is not read. */
typedef bool evb_skip_fn(void *context, struct evb_listing listing);
int evb_journal_skim(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, evb_skip_fn *skips, void *context);

/* Makes the changes a whole commit that can be written at `mark`, of *size bytes from
 * changes.bytes, and moves the mark past it. More changes can still be added and sealed again. */
int evb_journal_seal(struct evb_changes *changes, struct evb_mark *mark, size_t *size);
