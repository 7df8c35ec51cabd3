#include "storage/format/journal.h"

#include <stdlib.h>
#include <string.h>

enum {
    RECORD_BYTES_MAX = sizeof(struct evb_record) + EVB_RECORD_MAX,
    /* A read is small at first, and again after a piece: what follows may be another piece, which
     * is skipped. */
    FIRST_READ = 4096
};

static size_t record_bytes(const struct evb_record *record)
{
    return sizeof *record + record->size;
}

static uint64_t record_checksum(uint64_t chain, const struct evb_record *record)
{
    return evb_kernel()->checksum(chain, (const char *)record + sizeof record->checksum,
                                  record_bytes(record) - sizeof record->checksum);
}

/* A place in the journal, with some bytes from there on in a buffer. */
struct cursor {
    struct evb_store *store;
    uint64_t offset, limit;
    uint64_t chain; /* the checksum before it */
    char *buffer;
    size_t capacity, start, held;
    size_t ahead; /* the least that the next read asks for */
};

static void advance(struct cursor *cursor, size_t size)
{
    size_t used = MIN(size, cursor->held);
    cursor->start += used;
    cursor->held -= used;
    cursor->offset += size;
}

/* Returns 1 and moves past the next record if that is sound, and else 0. */
static int next_record(struct cursor *cursor, const struct evb_record **next)
{
    for (;;) {
        const struct evb_record *record = (struct evb_record *)(cursor->buffer + cursor->start);
        size_t held = cursor->held,
               size = held < sizeof *record ? sizeof *record : record_bytes(record);
        uint64_t left = cursor->limit - cursor->offset;
        if (size > RECORD_BYTES_MAX || size % 8 || size > left)
            return 0;
        if (held >= size) {
            if (record_checksum(cursor->chain, record) != record->checksum)
                return 0;
            cursor->chain = record->checksum;
            advance(cursor, size);
            *next = record;
            return 1;
        }
        memmove(cursor->buffer, record, held);
        size_t wanted = MIN(MAX(size, cursor->ahead), MIN(cursor->capacity, left));
        ssize_t got = cursor->store->ops->read(cursor->store, cursor->offset + held,
                                               cursor->buffer + held, wanted - held);
        if (got <= 0)
            return (int)got;
        cursor->start = 0;
        cursor->held += (size_t)got;
        cursor->ahead = MIN(4 * cursor->ahead, cursor->capacity);
    }
}

/* Moves past an attachment's bytes. Returns false if they are not all there. */
static bool skip_attached(struct cursor *cursor, const struct evb_record *record)
{
    uint64_t size = ((const struct evb_attachment *)record)->size;
    if (size % 8 || size > cursor->limit - cursor->offset)
        return false;
    advance(cursor, size);
    cursor->ahead = FIRST_READ;
    return true;
}

/* The point has just reached the end of a commit. `manifest` is where the latest manifest starts.
 */
static void count_commit(struct evb_commit_point *point, uint64_t manifest)
{
    point->commit++;
    point->manifest = manifest;
    if (manifest >= point->start) {
        point->start = point->offset;
        point->start_commit = point->commit;
    }
}

static int walk(struct cursor *cursor, struct evb_commit_point *point, evb_visit_fn *visit,
                void *context, uint64_t *stop)
{
    for (uint64_t manifest = point->manifest;; *stop = cursor->offset) {
        const struct evb_record *record = NULL;
        int sound = next_record(cursor, &record);
        if (sound > 0 && evb_is_attachment(record))
            sound = skip_attached(cursor, record);
        int seen = sound > 0 && visit ? visit(context, record, cursor->offset) : 0;
        if (sound <= 0 || seen < 0 || seen == EVB_TORN)
            return MIN(MIN(sound, seen), 0);
        if (record->kind == EVB_RECORD_MANIFEST)
            manifest = *stop;
        if (record->kind == EVB_RECORD_COMMIT) {
            point->offset = cursor->offset;
            point->chain = cursor->chain;
            count_commit(point, manifest);
        }
    }
}

int evb_journal_walk(struct evb_store *store, struct evb_commit_point *point, uint64_t limit,
                     evb_visit_fn *visit, void *context, uint64_t *stop)
{
    *stop = point->offset;
    if (limit <= point->offset)
        return 0;
    struct cursor cursor = {store,
                            point->offset,
                            limit,
                            point->chain,
                            .capacity = MIN(limit - point->offset, 2 * RECORD_BYTES_MAX),
                            .ahead = FIRST_READ};
    if (!(cursor.buffer = malloc(cursor.capacity)))
        return evb_no_memory();
    int result = walk(&cursor, point, visit, context, stop);
    free(cursor.buffer);
    return result;
}

int evb_journal_read(struct evb_store *store, struct evb_commit_point *point, uint64_t limit,
                     evb_visit_fn *visit, void *context)
{
    uint64_t stop;
    TRY(evb_journal_walk(store, point, limit, visit, context, &stop));
    if (stop < limit)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: the journal record at byte %" PRIu64 " fails its checksum", stop);
    return 0;
}

/* The commit's record cannot be checked without the record before it, but the manifest's record
 * carries what it needs. If its check fails the point stays, and a walk then finds what is wrong.
 */
int evb_journal_skip(const struct evb_stored *stored, struct evb_commit_point *point, uint64_t end)
{
    struct evb_store *store = stored->store;
    struct evb_record commit = {0};
    struct evb_attachment found = {0};
    if (stored->header.format < 3 || end < point->offset + FIRST_READ)
        return 0;
    end -= sizeof commit;
    TRY((int)store->ops->read(store, end, &commit, sizeof commit));
    uint64_t back = commit.tier * UINT64_C(8);
    if (commit.kind != EVB_RECORD_COMMIT || !back || back >= end - point->offset)
        return 0;
    TRY((int)store->ops->read(store, end - back, &found, sizeof found));
    uint64_t chain = found.chain ^ stored->header.nonce;
    if (found.record.kind == EVB_RECORD_MANIFEST && evb_is_attachment(&found.record) &&
        record_checksum(chain, &found.record) == found.record.checksum)
        *point =
            (struct evb_commit_point){end - back, chain, found.commit, 0, end - back, found.commit};
    return 0;
}

int evb_attachment_read(struct evb_store *store, const struct evb_record *record, uint64_t end,
                        char **bytes, size_t *size)
{
    const struct evb_attachment *attachment = (const struct evb_attachment *)record;
    *size = attachment->size;
    *bytes = malloc(*size + 1);
    int result = *bytes ? evb_store_read(store, end - *size, *bytes, *size) : evb_no_memory();
    if (result == 0 && evb_kernel()->checksum(0, *bytes, *size) != attachment->checksum)
        result = evb_fail(EVB_EDAMAGED, "damaged: the %s at byte %" PRIu64 " fails its checksum",
                          record->kind == EVB_RECORD_PIECE ? "piece" : "manifest", end - *size);
    if (result < 0) {
        free(*bytes);
        *bytes = NULL;
    }
    return result;
}

/* ---- Writing ---- */

static void chain_record(struct evb_commit_point *point, struct evb_record *record)
{
    point->chain = record->checksum = record_checksum(point->chain, record);
    point->offset += record_bytes(record);
}

struct evb_attachment evb_journal_attach(struct evb_commit_point *point, uint64_t nonce,
                                         enum evb_record_kind kind, const void *bytes, size_t size)
{
    struct evb_attachment attachment = {
        {.kind = kind, .size = sizeof attachment - sizeof attachment.record},
        size,
        evb_kernel()->checksum(0, bytes, size),
        point->chain ^ nonce,
        point->commit};
    point->manifest = kind == EVB_RECORD_MANIFEST ? point->offset : point->manifest;
    chain_record(point, &attachment.record);
    point->offset += size;
    return attachment;
}

/* In place of a tier, the record says how many words back the latest manifest is. */
struct evb_record evb_journal_commit(struct evb_commit_point *point)
{
    uint64_t back = point->manifest ? (point->offset - point->manifest) / 8 : 0;
    struct evb_record record = {.tier = back <= UINT32_MAX ? back : 0, .kind = EVB_RECORD_COMMIT};
    chain_record(point, &record);
    count_commit(point, point->manifest);
    return record;
}

int evb_journal_seal(struct evb_changes *changes, struct evb_commit_point *point, size_t *size)
{
    TRY(evb_changes_reserve(changes, 0, 1));
    for (size_t at = 0; at < changes->size;) {
        struct evb_record *record = (struct evb_record *)(changes->bytes + at);
        chain_record(point, record);
        at += record_bytes(record);
    }
    /* The commit record lies past the changes, so that it is gone if the write fails. */
    *(struct evb_record *)(changes->bytes + changes->size) = evb_journal_commit(point);
    *size = changes->size + sizeof(struct evb_record);
    return 0;
}
