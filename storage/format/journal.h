/* The journal: the records of every commit since the image. Each record's checksum is seeded with
 * the one before it, so a record counts only in the place where it was written.
 *
 * In format 3 a commit may hold pieces of runs and a manifest, which states the whole filter. A
 * reader starts from the latest manifest, and needs none of the records before it. */
#pragma once

#include "storage/format/changes.h"
#include "storage/format/image.h"

/* A place between two commits. */
struct evb_commit_point {
    uint64_t offset;
    uint64_t chain;    /* the checksum before it */
    uint64_t commit;   /* the number of the commit before it */
    uint64_t manifest; /* where the record of the latest manifest starts, or 0 */
    /* Where the records that a reader must replay begin: after the latest manifest's commit, or
     * else after the image. And the number of the commit that ends there. */
    uint64_t start, start_commit;
};

/* Where the journal of an image starts. */
static inline struct evb_commit_point evb_journal_start(const struct evb_header *header)
{
    return (struct evb_commit_point){header->image_bytes, header->nonce, header->commit, 0,
                                     header->image_bytes, header->commit};
}

/* A filter in a store, as far as a handle has read it. */
struct evb_stored {
    struct evb_store *store; /* NULL if the filter is in memory alone */
    char *location;          /* NULL then too */
    bool read_only;
    const evb_options *options; /* the handle's */
    const evb_options *heap;    /* those, if they have its allocator; see core/heap.h */
    size_t sharers; /* handles that share one budget of memory, as a merge's inputs do; or 0 */
    struct evb_header header;
    struct evb_commit_point point; /* the end of the last commit read */
    uint64_t size;                 /* of the store, with any torn tail */
};

/* The record of a piece or a manifest, whose bytes follow it. Stored as it stands here. */
struct evb_attachment {
    struct evb_record record;
    uint64_t size, checksum;
    /* So that a reader can start here: the checksum before this record, xor the nonce, and the
     * number of the commit before this one. */
    uint64_t chain, commit;
};

/* ---- Reading ---- */

/* The payload follows the record in memory. `end` is where the record, with any attached bytes,
 * ends in the store. To end the walk before this record, return EVB_TORN. */
enum { EVB_TORN = 2 };
typedef int evb_visit_fn(void *context, const struct evb_record *record, uint64_t end);

/* Shows `visit`, unless NULL, each sound record from *point up to `limit`, and moves the point past
 * each commit. *stop gets where the sound records end. Attached bytes are not read. */
int evb_journal_walk(struct evb_store *store, struct evb_commit_point *point, uint64_t limit,
                     evb_visit_fn *visit, void *context, uint64_t *stop);

/* evb_journal_walk(), where a record before `limit` that is not sound is damage. */
int evb_journal_read(struct evb_store *store, struct evb_commit_point *point, uint64_t limit,
                     evb_visit_fn *visit, void *context);

/* If a commit ends at `end`, and names a manifest that is past the point, moves the point to that
 * manifest's record. */
int evb_journal_skip(const struct evb_stored *stored, struct evb_commit_point *point, uint64_t end);

static inline bool evb_is_attachment(const struct evb_record *record)
{
    return (record->kind == EVB_RECORD_PIECE || record->kind == EVB_RECORD_MANIFEST) &&
           sizeof *record + record->size == sizeof(struct evb_attachment);
}

/* Reads and verifies the bytes of an attachment that ends at `end`. The caller must free() them. */
int evb_attachment_read(struct evb_store *store, const struct evb_record *record, uint64_t end,
                        char **bytes, size_t *size);

/* ---- Writing: each of these moves the point past what is to be written there ---- */

/* Makes the changes a whole commit, of *size bytes from changes.bytes. More changes can still be
 * added and sealed again. */
int evb_journal_seal(struct evb_changes *changes, struct evb_commit_point *point, size_t *size);

/* The record to go before these bytes, which are a multiple of 8. */
struct evb_attachment evb_journal_attach(struct evb_commit_point *point, uint64_t nonce,
                                         enum evb_record_kind kind, const void *bytes, size_t size);

/* The record that ends a commit. */
struct evb_record evb_journal_commit(struct evb_commit_point *point);
