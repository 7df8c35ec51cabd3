/* Files whose checksums hold and whose sizes are absurd are refused before memory is taken. */
#include "core/kernel.h"
#include "core/pages.h"
#include "storage/format/journal.h"
#include "storage/runs/run.h"
#include "tests/fuzz/sketch.h"
#include "tests/support/filters.h"
#include "tests/support/keys.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILTER "absurd.bloom"
#define TIB (UINT64_C(1) << 40)
enum { MODEST = 16 << 20, RECORDS = 40 };

/* The linker sends the library's requests for memory through these. */
#define WATCH(name, parameters, arguments, bytes)                                                  \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        REQUIRE((bytes) <= MODEST);                                                                \
        return __real_##name arguments;                                                            \
    }
// NOLINTBEGIN(bugprone-reserved-identifier)
WATCH(malloc, (size_t size), (size), size)
WATCH(calloc, (size_t count, size_t size), (count, size), (count * size))
WATCH(realloc, (void *old, size_t size), (old, size), size)
WATCH(mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
      (at, size, access, flags, fd, offset), size)
// NOLINTEND(bugprone-reserved-identifier)

static struct forgery {
    struct sketch sketch;
    struct evb_entry entry;
    struct {
        struct evb_record head;
        struct evb_entry entry;
    } records[RECORDS];
    struct evb_record commit;
} forgery;

static struct evb_header *const header = &forgery.sketch.header;

static int forge_and_use(uint64_t length, uint32_t flags)
{
    size_t size;
    sketch_write((const uint8_t *)&forgery, sizeof forgery, FILTER, &size);
    REQUIRE(!length || truncate(FILTER, (off_t)length) == 0);
    evb_filter *filter;
    int result = evb_open(FILTER, OPTIONS(.flags = flags), &filter);
    if (result == 0)
        result = evb_contains(filter, "key", 3);
    evb_close(filter);
    return result;
}

/* Starts from a file that opens, so that what a test then changes is the cause of the refusal. */
static void start_sound(void)
{
    *header = (struct evb_header){
        .magic = EVB_MAGIC,
        .format = 1,
        .config = {EVB_SCALABLE, EVB_LINES, .shards = 1, .capacity = 10, .target = 0.01},
        .tiers = 1,
        .next_id = 1};
    forgery.entry.shape = (struct evb_shape){512, EVB_LINES, .cell_bits = 1, .probes = 1};
    for (uint32_t i = 0; i < RECORDS; i++) {
        forgery.records[i].head = (struct evb_record){
            .tier = i + 1, .kind = EVB_RECORD_TIER, .size = sizeof(struct evb_entry)};
        forgery.records[i].entry = (struct evb_entry){forgery.entry.shape, {.id = i + 1}};
    }
    forgery.commit.kind = EVB_RECORD_COMMIT;
    ck_assert_int_eq(forge_and_use(0, 0), 0);
}

static void refused(int error, uint64_t length)
{
    ck_assert_int_eq(forge_and_use(length, 0), error);
    ck_assert_int_eq(forge_and_use(length, EVB_READ_ONLY), error);
    ck_assert_int_eq(forge_and_use(length, EVB_SALVAGE), error);
    ck_assert_int_eq(evb_merge("out.bloom", &(const char *){FILTER}, 1, NULL, NULL), error);
}

static void claim_sizes(uint64_t table_bytes, uint64_t image_bytes)
{
    forgery.sketch.own_sizes = 1;
    header->table_bytes = table_bytes;
    header->image_bytes = image_bytes;
}

START_TEST(absurd_counts)
{
    start_sound();
    *(_i ? &header->tiers : &header->origins) = UINT32_MAX;
    claim_sizes(header->tiers * sizeof(struct evb_entry) + header->origins * 8UL, TIB);
    refused(EVB_EDAMAGED, 0);
}
END_TEST

static const uint64_t sizes[][2] = {
    {UINT64_MAX, UINT64_MAX}, {UINT64_MAX, 5 * EVB_PAGE}, {TIB, TIB << 20}, {72, TIB << 20}};

START_TEST(absurd_header_sizes)
{
    start_sound();
    claim_sizes(sizes[_i][0], sizes[_i][1]);
    refused(EVB_EDAMAGED, 0);
}
END_TEST

START_TEST(absurd_table_within_a_sparse_file)
{
    start_sound();
    claim_sizes(1 << 30, TIB << 20);
    refused(EVB_EDAMAGED, UINT64_C(2) << 30);
}
END_TEST

START_TEST(absurd_tier_in_the_table)
{
    start_sound();
    forgery.entry.shape.cells = UINT64_C(1) << (33 + 10 * _i);
    refused(EVB_EDAMAGED, 0);
}
END_TEST

START_TEST(absurd_tier_in_the_journal)
{
    start_sound();
    forgery.records->entry.shape.cells = EVB_CELLS_MAX;
    refused(EVB_ETOOBIG, 0);
}
END_TEST

START_TEST(journal_tiers_that_are_absurd_together)
{
    start_sound();
    for (size_t i = 0; i < RECORDS; i++)
        forgery.records[i].entry.shape.cells = evb_physical_memory() * 8;
    refused(EVB_ETOOBIG, 0);
}
END_TEST

/* In the table, or in a record. A key that was added then would expire at an impossible time. */
START_TEST(absurd_time_of_erasure)
{
    struct {
        struct sketch sketch;
        struct sketch_parts parts;
        struct evb_record erase;
        int64_t time;
        struct evb_record commit;
    } exact = {.sketch.header = {EVB_MAGIC, 2,
                                 .config = {EVB_QUOTIENT, EVB_LINES, .shards = 1, .target = 0.01,
                                            .ttl = 60}},
               .erase = {.kind = EVB_RECORD_ERASE, .size = sizeof exact.time},
               .time = 1,
               .commit.kind = EVB_RECORD_COMMIT};
    for (int absurd = 0; absurd <= 1; absurd++) {
        size_t size;
        evb_filter *filter;
        *(_i ? &exact.time : &exact.parts.erased) = (INT64_C(1) << (60 + absurd)) - 1;
        sketch_write((const uint8_t *)&exact, sizeof exact, FILTER, &size);
        ck_assert_int_eq(evb_open(FILTER, NULL, &filter), absurd ? EVB_EDAMAGED : 0);
        OK(evb_close(filter));
    }
}
END_TEST

/* ---- Format 3 ---- */

/* With a TTL, so its manifest has one cohort. The first run is one piece of two buckets: it has two
 * checksums, three times, four places in the directory and three tags. */
enum {
    RUN = SKETCH_MANIFEST_HEAD + sizeof(evb_expiry),
    PIECE = RUN + sizeof(struct evb_run_entry),
    SECOND_RUN = PIECE + sizeof(struct evb_piece_entry),
    TIMES = 2 * 8,
    DIRECTORY = TIMES + 3 * 8,
    TAGS = DIRECTORY + 4 * 2,
    RESTS = TAGS + 3
};
#define FIELD(start, type, field, value)                                                           \
    {value, (start) + offsetof(struct type, field), false, sizeof((struct type){0}.field)}
#define OF_RUN(field, value) FIELD(RUN, evb_run_entry, field, value)
#define OF_PIECE(field, value) FIELD(PIECE, evb_piece_entry, field, value)

// clang-format off
static const struct sketch_value absurd_values[] = {
    {UINT64_MAX, 0, false, 8},                      /* keys */
    {UINT64_C(1) << 60, 8, false, 8},               /* cohorts */
    {INT64_MAX, 16, false, 8},                      /* erased */
    {UINT64_MAX, 24, false, 8},                     /* a slice */
    {UINT64_MAX, SKETCH_MANIFEST_HEAD, false, 8},   /* a cohort's time, */
    {TIB, SKETCH_MANIFEST_HEAD + 8, false, 8},      /* and its keys */
    OF_RUN(pieces, 0), OF_RUN(pieces, UINT32_MAX), OF_RUN(inputs, UINT32_MAX), OF_RUN(inputs, 1),
    FIELD(SECOND_RUN, evb_run_entry, commit, 1),
    OF_PIECE(first, UINT64_MAX), OF_PIECE(last, 0), OF_PIECE(time, UINT64_MAX),
    OF_PIECE(offset, 0), OF_PIECE(offset, TIB), OF_PIECE(offset, UINT64_MAX - 7),
    OF_PIECE(count, 0), OF_PIECE(count, UINT16_MAX), OF_PIECE(times, 0), OF_PIECE(times, UINT16_MAX),
    OF_PIECE(shift, 0), OF_PIECE(shift, 8), OF_PIECE(shift, 64),
    {UINT64_MAX, TIMES + 8, true, 8},               /* a negative time */
    {UINT16_MAX, DIRECTORY + 2, true, 2},           /* a bucket past the last entry */
    {UINT8_MAX, TAGS + 1, true, 1},                 /* digests out of order */
    {UINT16_MAX, RESTS + 6, true, 2},               /* a label that has no time */
};
// clang-format on

/* Returns the first failure. */
static int read_all_of(const char *location)
{
    evb_filter *filter;
    evb_digest digests[] = {{1, 0}, {UINT64_C(3) << 62, 0}};
    uint8_t results[2];
    int result = evb_open(location, OPTIONS(.flags = EVB_READ_ONLY), &filter);
    if (result == 0)
        result = evb_apply(filter, EVB_OP_CONTAINS, digests, 2, results);
    if (result >= 0)
        result = evb_verify(filter, NULL, NULL);
    evb_close(filter);
    return result;
}

/* Each value in the image, and in the journal. */
START_TEST(absurd_manifest_or_piece)
{
    struct {
        struct sketch sketch;
        struct sketch_runs runs;
    } exact = {.sketch.header = {EVB_MAGIC, 3,
                                 .config = {EVB_QUOTIENT, EVB_LINES, .shards = 1, .target = 0.01,
                                            .ttl = 60}},
               .runs = {.erased = 1,
                        .expires = {1, INT64_C(1) << 50},
                        .digests = {1, UINT64_C(3) << 62, UINT64_C(7) << 61, 5},
                        .labels = {{1}, {3}, {2}, {0, 3}},
                        .in_journal = _i % 2}};
    for (int absurd = 0; absurd <= 1; absurd++) {
        size_t size;
        evb_filter *filter = NULL;
        int expected = absurd ? EVB_EDAMAGED : 0;
        if (absurd)
            exact.runs.pokes[0] = absurd_values[_i / 2];
        const char *bytes = sketch_write((const uint8_t *)&exact, sizeof exact, FILTER, &size);
        ck_assert_int_eq(read_all_of(FILTER), expected);
        ck_assert_int_eq(evb_import(bytes, size, NULL, &filter), expected);
        ck_assert_int_eq(evb_merge("out.bloom", &(const char *){FILTER}, 1,
                                   OPTIONS(.flags = EVB_REPLACE | EVB_NO_SYNC), NULL),
                         expected);
        OK(evb_close(filter));
    }
}
END_TEST

/* Its bytes would end past the file's end, so it is a torn tail, or damage if it was synced. */
START_TEST(absurd_attachment)
{
    struct {
        struct sketch sketch;
        struct sketch_runs runs;
        struct evb_attachment manifest;
        struct evb_record commit;
    } exact = {
        .sketch.header = {EVB_MAGIC, 3,
                          .config = {EVB_QUOTIENT, EVB_LINES, .shards = 1, .target = 0.01}},
        .manifest = {{.kind = EVB_RECORD_MANIFEST, .size = 32}, .size = _i ? TIB : UINT64_MAX - 47},
        .commit.kind = EVB_RECORD_COMMIT};
    for (int synced = 0; synced <= 1; synced++) {
        size_t size;
        exact.sketch.synced[0] = synced ? sizeof exact.manifest + sizeof exact.commit : 0;
        sketch_write((const uint8_t *)&exact, sizeof exact, FILTER, &size);
        ck_assert_int_eq(read_all_of(FILTER), synced ? EVB_EDAMAGED : 0);
    }
}
END_TEST

static void *allocate_modestly(void *, size_t size, int)
{
    return size > MODEST ? NULL : calloc(1, size);
}

static void release(void *, void *memory, size_t)
{
    free(memory);
}

/* The machine could hold the first, so only the caller's allocator stands in its way. */
START_TEST(absurd_tier_in_an_import)
{
    static char bytes[1 << 16];
    size_t size;
    evb_filter *filter;
    start_sound();
    forgery.records->entry.shape.cells = _i ? EVB_CELLS_MAX : 1 << 30;
    sketch_write((const uint8_t *)&forgery, sizeof forgery, FILTER, &size);
    FILE *file = fopen(FILTER, "re");
    REQUIRE(file);
    size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    ck_assert_int_eq(evb_import(bytes, size,
                                OPTIONS(.allocate = allocate_modestly, .release = release),
                                &filter),
                     _i ? EVB_ETOOBIG : -ENOMEM);
}
END_TEST

/* An export ends with its manifest, and that with the list of its one run. */
START_TEST(one_run_listed_many_times)
{
    static alignas(8) char bytes[1 << 16];
    struct evb_header *own = (void *)bytes;
    evb_filter *filter = create(NULL, OPTIONS());
    void *exported;
    size_t size, run = sizeof(struct evb_run_entry) + sizeof(struct evb_piece_entry);
    add_range(filter, 0, 1000);
    OK(evb_export(filter, &exported, &size));
    OK(evb_close(filter));
    memcpy(bytes, exported, size);
    free(exported);
    for (int copies = 0; copies < _i * 100; copies++, size += run) {
        memcpy(bytes + size, bytes + size - run, run);
        own->table_bytes += run;
    }
    own->image_bytes = size;
    own->table_checksum =
        evb_kernel()->checksum(0, bytes + size - own->table_bytes, own->table_bytes);
    own->checksum = evb_kernel()->checksum(0, own, offsetof(struct evb_header, checksum));
    ck_assert_int_eq(evb_import(bytes, size, NULL, &filter), _i ? EVB_EDAMAGED : 0);
    evb_close(filter);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, absurd_tier_in_an_import, 0, 2);
    tcase_add_loop_test(tests, one_run_listed_many_times, 0, 2);
    tcase_add_loop_test(tests, absurd_manifest_or_piece, 0,
                        2 * sizeof absurd_values / sizeof *absurd_values);
    tcase_add_loop_test(tests, absurd_attachment, 0, 2);
    tcase_add_loop_test(tests, absurd_time_of_erasure, 0, 2);
    tcase_add_loop_test(tests, absurd_counts, 0, 2);
    tcase_add_loop_test(tests, absurd_header_sizes, 0, sizeof sizes / sizeof *sizes);
    tcase_add_test(tests, absurd_table_within_a_sparse_file);
    tcase_add_loop_test(tests, absurd_tier_in_the_table, 0, 4);
    tcase_add_test(tests, absurd_tier_in_the_journal);
    tcase_add_test(tests, journal_tiers_that_are_absurd_together);
}
