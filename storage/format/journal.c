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

struct reader {
    struct evb_store *store;
    uint64_t offset, limit; /* of the next byte to read, and of the first not to */
    char *buffer;
    size_t capacity, start, end;
};

/* Brings the next `size` bytes to buffer + start. Returns 0 if there are not so many. */
static int fill(struct reader *reader, size_t size)
{
    if (reader->end - reader->start >= size)
        return 1;
    reader->end -= reader->start;
    memmove(reader->buffer, reader->buffer + reader->start, reader->end);
    reader->start = 0;
    size_t wanted = MIN(reader->capacity - reader->end, reader->limit - reader->offset);
    if (!wanted)
        return 0;
    ssize_t got = reader->store->ops->read(reader->store, reader->offset,
                                           reader->buffer + reader->end, wanted);
    if (got < 0)
        return (int)got;
    reader->offset += (uint64_t)got;
    reader->end += (size_t)got;
    return reader->end >= size;
}

static int walk(struct reader *reader, struct evb_mark *mark, evb_visit_fn *visit, void *context,
                uint64_t *stop)
{
    for (uint64_t chain = mark->chain;;) {
        int more = fill(reader, sizeof(struct evb_record));
        if (more <= 0)
            return more;
        size_t size = record_bytes((struct evb_record *)(reader->buffer + reader->start));
        more = size <= RECORD_BYTES_MAX && size % 8 == 0 ? fill(reader, size) : 0;
        if (more <= 0)
            return more;
        const struct evb_record *record = (struct evb_record *)(reader->buffer + reader->start);
        chain = record_checksum(chain, record);
        if (chain != record->checksum)
            return 0;
        if (visit)
            TRY(visit(context, record, *stop + size));
        reader->start += size;
        *stop += size;
        if (record->kind == EVB_RECORD_COMMIT)
            *mark = (struct evb_mark){*stop, chain, mark->commit + 1};
    }
}

int evb_journal_walk(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context, uint64_t *stop)
{
    *stop = mark->offset;
    if (limit <= mark->offset)
        return 0;
    struct reader reader = {.store = store,
                            .offset = mark->offset,
                            .limit = limit,
                            .capacity = MIN(limit - mark->offset, 2 * RECORD_BYTES_MAX)};
    reader.buffer = malloc(reader.capacity);
    if (!reader.buffer)
        return evb_no_memory();
    int result = walk(&reader, mark, visit, context, stop);
    free(reader.buffer);
    return result;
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
