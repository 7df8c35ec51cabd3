#include "storage/format/journal.h"

#include <stdlib.h>
#include <string.h>

enum {
    RECORD_BYTES_MAX = sizeof(struct evb_record) + EVB_RECORD_MAX,
    /* Reads start so small, also after a skip, since what follows may be skipped too. */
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

/* The last index, and how many of the records that it lists have been passed. */
struct index {
    struct evb_listing listings[EVB_LISTINGS_MAX];
    size_t count, passed;
};

static bool is_possible(struct evb_listing listing)
{
    return (listing.kind == EVB_RECORD_ADD || listing.kind == EVB_RECORD_REMOVE) &&
           listing.first <= listing.last && !listing.zero && listing.size % 8 == 0;
}

static bool is_as_listed(const struct evb_record *record, struct evb_listing listing)
{
    const uint8_t *tops = (const uint8_t *)(record + 1) + sizeof(uint64_t) - 1;
    bool alike = record->kind == listing.kind && record->size == listing.size;
    for (size_t at = 0, size = record->size; at < size; at += sizeof(uint64_t))
        alike &= (uint8_t)(tops[at] - listing.first) <= listing.last - listing.first;
    return alike;
}

/* Checks a record against its listing, or takes it as the new index. Handles that skip a record and
 * handles that read it would otherwise disagree. */
static bool follow_index(struct index *index, const struct evb_record *record)
{
    if (index->passed < index->count)
        return is_as_listed(record, index->listings[index->passed++]);
    if (record->kind != EVB_RECORD_INDEX)
        return true;
    if (record->size > sizeof index->listings)
        return false;
    *index = (struct index){.count = record->size / sizeof *index->listings};
    memcpy(index->listings, record + 1, record->size);
    bool possible = true;
    for (size_t i = 0; i < index->count; i++)
        possible &= is_possible(index->listings[i]);
    return possible;
}

/* Moves past the listed records that are not needed, up to one that is. The next record's checksum
 * is seeded with that of the last one skipped, so those eight bytes are still read. */
static int skip_listed(struct cursor *cursor, struct index *index, evb_skip_fn *skips,
                       void *context)
{
    size_t last_size = 0;
    for (; index->passed < index->count; index->passed++) {
        struct evb_listing listing = index->listings[index->passed];
        size_t size = sizeof(struct evb_record) + listing.size;
        if (size > cursor->limit - cursor->offset || !skips(context, listing))
            break;
        advance(cursor, last_size = size);
        cursor->ahead = FIRST_READ;
    }
    if (!last_size)
        return 0;
    return evb_store_read(cursor->store, cursor->offset - last_size, &cursor->chain,
                          sizeof cursor->chain);
}

/* With no `skips`, an index is a record like any other. */
static int walk(struct cursor *cursor, struct evb_mark *mark, evb_visit_fn *visit,
                evb_skip_fn *skips, void *context)
{
    struct index index = {.count = 0};
    for (const struct evb_record *record = NULL;;) {
        int result = next_record(cursor, &record);
        if (result <= 0)
            return result;
        if (skips && !follow_index(&index, record))
            return evb_fail(
                EVB_EDAMAGED,
                "damaged: the journal's index is wrong about the record that ends at byte %" PRIu64,
                cursor->offset);
        if (visit)
            TRY(visit(context, record, cursor->offset));
        if (record->kind == EVB_RECORD_COMMIT)
            *mark = (struct evb_mark){cursor->offset, cursor->chain, mark->commit + 1};
        if (skips)
            TRY(skip_listed(cursor, &index, skips, context));
    }
}

static int walk_from(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, evb_skip_fn *skips, void *context, uint64_t *stop)
{
    *stop = mark->offset;
    if (limit <= mark->offset)
        return 0;
    struct cursor cursor = {store,
                            mark->offset,
                            limit,
                            mark->chain,
                            .capacity = MIN(limit - mark->offset, 2 * RECORD_BYTES_MAX),
                            .ahead = FIRST_READ};
    if (!(cursor.buffer = malloc(cursor.capacity)))
        return evb_no_memory();
    int result = walk(&cursor, mark, visit, skips, context);
    free(cursor.buffer);
    *stop = cursor.offset;
    return result;
}

int evb_journal_walk(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context, uint64_t *stop)
{
    return walk_from(store, mark, limit, visit, NULL, context, stop);
}

int evb_journal_skim(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, evb_skip_fn *skips, void *context)
{
    uint64_t stop;
    TRY(walk_from(store, mark, limit, visit, skips, context, &stop));
    if (stop < limit)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: the journal record at byte %" PRIu64 " fails its checksum", stop);
    return 0;
}

static bool never(void *context, struct evb_listing listing)
{
    (void)context, (void)listing;
    return false;
}

int evb_journal_read(struct evb_store *store, struct evb_mark *mark, uint64_t limit,
                     evb_visit_fn *visit, void *context)
{
    return evb_journal_skim(store, mark, limit, visit, never, context);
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
