/* A bulk load that is killed leaves all its keys in the journal, and a lookup would have to read
 * them all. So the digests of a large commit are sorted by part, and an index before their records
 * says which parts each one has. Their order does not matter, as they all change a set alike. */
#include "variants/quotient/contents.h"

#include <string.h>

enum {
    LEAST_RUN_BYTES = 2 * EVB_RECORD_MAX, /* of less, a reader could skip too little */
    INDEX_BYTES_MAX = sizeof(struct evb_record) + EVB_LISTINGS_MAX * sizeof(struct evb_listing)
};

/* Records that follow one another and all add digests, or all remove them. */
struct run {
    const struct evb_record *records[EVB_LISTINGS_MAX];
    struct evb_listing listings[EVB_LISTINGS_MAX];
    size_t count, bytes;
};

/* Any other record is a run by itself. */
static struct run find_run(const char *start, const char *end)
{
    struct run run = {.count = 0};
    const struct evb_record *first = (const struct evb_record *)start, *record = first;
    bool joins = first->kind == EVB_RECORD_ADD || first->kind == EVB_RECORD_REMOVE;
    do {
        run.records[run.count] = record;
        run.listings[run.count++] =
            (struct evb_listing){.kind = record->kind, .size = record->size};
        run.bytes += sizeof *record + record->size;
        record = (const struct evb_record *)(start + run.bytes);
    } while (joins && run.count < EVB_LISTINGS_MAX && start + run.bytes < end &&
             record->kind == first->kind);
    return run;
}

static void sort_by_part(const struct run *run, uint64_t *sorted)
{
    uint32_t starts[EVB_PARTS + 1] = {0};
    for (size_t i = 0; i < run->count; i++) {
        const uint64_t *digests = (const uint64_t *)(run->records[i] + 1);
        for (size_t j = 0, count = evb_record_digests(run->records[i], false); j < count; j++)
            starts[evb_part_of(digests[j]) + 1]++;
    }
    for (unsigned index = 1; index < EVB_PARTS; index++)
        starts[index] += starts[index - 1];
    for (size_t i = 0; i < run->count; i++) {
        const uint64_t *digests = (const uint64_t *)(run->records[i] + 1);
        for (size_t j = 0, count = evb_record_digests(run->records[i], false); j < count; j++)
            sorted[starts[evb_part_of(digests[j])]++] = digests[j];
    }
}

static void note_indexed(struct evb_changes *changes, struct run *run, const uint64_t *sorted)
{
    const uint64_t *digests = sorted;
    for (struct evb_listing *listing = run->listings; listing < run->listings + run->count;
         listing++) {
        listing->first = evb_part_of(*digests);
        digests += listing->size / sizeof *digests;
        listing->last = evb_part_of(digests[-1]);
    }
    evb_changes_note(changes, EVB_RECORD_INDEX, 0, run->listings,
                     run->count * sizeof *run->listings);
    for (size_t i = 0; i < run->count; sorted += run->listings[i++].size / sizeof *sorted)
        evb_changes_note(changes, run->listings[i].kind, 0, sorted, run->listings[i].size);
}

/* The records move up to make room for the indexes, and are then noted again from the start. That
 * never overtakes those still to be read, as there is room for a full index for each least run.
 * After a commit that failed, they have indexes already, which are made anew. */
int evb_quotient_seal(struct evb_contents *contents)
{
    struct evb_changes *changes = &contents->changes;
    struct evb_set *worker = evb_quotient_set(evb_quotient_of(contents));
    size_t size = changes->size, room = size / LEAST_RUN_BYTES * INDEX_BYTES_MAX;
    if (!room)
        return 0;
    TRY(evb_set_scratch(worker, MIN(size, EVB_LISTINGS_MAX * EVB_RECORD_MAX) / sizeof(uint64_t)));
    TRY(evb_changes_reserve(changes, howmany(room, sizeof(evb_digest)), 0));
    const char *next = memmove(changes->bytes + room, changes->bytes, size), *end = next + size;
    for (changes->size = 0; next < end;) {
        struct run run = find_run(next, end);
        next += run.bytes;
        if (run.bytes >= LEAST_RUN_BYTES) {
            sort_by_part(&run, worker->scratch);
            note_indexed(changes, &run, worker->scratch);
            continue;
        }
        for (size_t i = 0; i < run.count; i++) {
            const struct evb_record *record = run.records[i];
            if (record->kind != EVB_RECORD_INDEX)
                evb_changes_note(changes, record->kind, record->tier, record + 1, record->size);
        }
    }
    return 0;
}
