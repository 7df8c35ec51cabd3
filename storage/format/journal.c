#include "storage/format/journal.h"

#include <stdlib.h>
#include <string.h>

enum { RECORD_BYTES_MAX = sizeof(struct evb_record) + EVB_RECORD_MAX };

static size_t record_bytes(const struct evb_record *record)
{
    return sizeof *record + record->size;
}

static uint64_t record_checksum(uint64_t chain, const struct evb_record *record)
{
    return evb_kernel()->checksum(chain, (const char *)record + sizeof record->checksum,
                                  record_bytes(record) - sizeof record->checksum);
}

int evb_journal_walk(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context, uint64_t *stop)
{
    *stop = mark->offset;
    if (limit <= mark->offset)
        return 0;
    size_t capacity = MIN(limit - mark->offset, 2 * RECORD_BYTES_MAX);
    char *buffer = malloc(capacity);
    if (!buffer)
        return evb_no_memory();
    int result = 0;
    uint64_t chain = mark->chain;
    /* The buffer has `held` bytes from `start` on, which are those of the store from *stop on. */
    for (size_t start = 0, held = 0;;) {
        const struct evb_record *record = (struct evb_record *)(buffer + start);
        size_t size = held < sizeof *record ? sizeof *record : record_bytes(record);
        if (size > RECORD_BYTES_MAX || size % 8 || size > limit - *stop)
            break;
        if (held < size) {
            memmove(buffer, record, held);
            ssize_t got = store->ops->read(store, *stop + held, buffer + held,
                                           MIN(capacity, limit - *stop) - held);
            if (got <= 0) {
                result = (int)got;
                break;
            }
            start = 0;
            held += (size_t)got;
            continue;
        }
        chain = record_checksum(chain, record);
        if (chain != record->checksum ||
            (visit && (result = visit(context, record, *stop + size)) < 0))
            break;
        start += size;
        held -= size;
        *stop += size;
        if (record->kind == EVB_RECORD_COMMIT)
            *mark = (struct evb_mark){*stop, chain, mark->commit + 1};
    }
    free(buffer);
    return MIN(result, 0);
}

int evb_journal_read(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context)
{
    uint64_t stop;
    TRY(evb_journal_walk(store, mark, limit, visit, context, &stop));
    if (stop < limit)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: the journal record at byte %" PRIu64 " fails its checksum", stop);
    return 0;
}

int evb_journal_seal(struct evb_changes *changes, struct evb_mark *mark, size_t *size)
{
    TRY(evb_changes_reserve(changes, 0, 1));
    /* The commit record lies past the changes, so that it is gone if the write fails. */
    *(struct evb_record *)(changes->bytes + changes->size) =
        (struct evb_record){.kind = EVB_RECORD_COMMIT};
    *size = changes->size + sizeof(struct evb_record);
    for (size_t at = 0; at < *size;) {
        struct evb_record *record = (struct evb_record *)(changes->bytes + at);
        mark->chain = record->checksum = record_checksum(mark->chain, record);
        at += record_bytes(record);
    }
    mark->offset += *size;
    mark->commit++;
    return 0;
}
