/* Fuzzes all that reads a filter's file. Whatever the file holds, nothing may crash, every way of
 * reading it must agree, and what the library then writes must open and have lost no key. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sketch.h"

#include <string.h>

#define FILTER "fuzzed.bloom"
#define OTHER "other.bloom"
#define OK(call) expect((call) >= 0, __FILE__, __LINE__, evb_last_error())

enum { KEYS = 2 * SKETCH_KEYS };

static struct sketch sketch;
static bool forged;
static uint64_t numbers[KEYS];
static evb_key keys[KEYS];

static const evb_options *options(uint32_t flags)
{
    static evb_options all = {.size = sizeof all, .clock = sketch_clock, .context = &sketch};
    all.flags = flags | EVB_NO_SYNC;
    return &all;
}

/* The first key alone, since that loads only the chunks it needs. */
static bool count_keys(evb_filter *filter, uint8_t *counts)
{
    int first = evb_count(filter, keys->data, keys->size);
    if (first < 0 || evb_count_batch(filter, keys, KEYS, counts) < 0)
        return false;
    EXPECT(counts[0] == first || forged);
    uint8_t present[KEYS];
    OK(evb_contains_batch(filter, keys, KEYS, present));
    for (size_t i = 0; i < KEYS; i++)
        EXPECT(present[i] == (counts[i] > 0));
    return true;
}

static void expect_counts(const char *path, const uint8_t *expected, bool exactly)
{
    evb_filter *filter;
    uint8_t counts[KEYS];
    OK(evb_open(path, options(EVB_READ_ONLY), &filter));
    OK(evb_count_batch(filter, keys, KEYS, counts));
    for (size_t i = 0; i < KEYS; i++)
        EXPECT(exactly ? counts[i] == expected[i] : counts[i] || !expected[i]);
    OK(evb_close(filter));
}

static void note_damage(void *context, uint64_t offset, uint64_t size, const char *what)
{
    EXPECT(*what && offset + size >= offset);
    ++*(size_t *)context;
}

static void count_part(void *keys_so_far, size_t, const evb_part_info *part)
{
    *(uint64_t *)keys_so_far += part->keys;
}

/* Returns whether the file is wholly sound. */
static bool inspect(void)
{
    evb_filter *filter;
    if (evb_open(FILTER, options(EVB_SALVAGE), &filter) < 0)
        return false;
    evb_info info = EVB_INIT(evb_info);
    evb_stats stats = EVB_INIT(evb_stats);
    size_t damaged = 0;
    int verdict = evb_verify(filter, note_damage, &damaged);
    EXPECT((verdict == EVB_EDAMAGED) == (damaged > 0));
    OK(evb_get_info(filter, &info));
    int measured = evb_get_stats(filter, &stats);
    EXPECT(verdict < 0 || (measured == 0 && stats.keys >= 0 && stats.fpr >= 0 && stats.fill <= 1));
    for (size_t i = 0; i < info.tiers; i++) {
        evb_tier_info tier = EVB_INIT(evb_tier_info);
        evb_cell cells[EVB_KEY_CELLS_MAX];
        OK(evb_get_tier(filter, i, &tier));
        int count = evb_key_cells(filter, i, keys->data, keys->size, cells);
        for (int j = 0; j < count; j++)
            EXPECT(cells[j].position < tier.cells);
        EXPECT(evb_measure_tier(filter, i, &tier) == 0 || verdict < 0);
    }
    evb_key_info place = EVB_INIT(evb_key_info);
    uint64_t in_parts = 0;
    EXPECT(evb_visit_parts(filter, count_part, &in_parts) == 0 || verdict < 0);
    EXPECT(in_parts == info.keys || info.format != 3 || verdict < 0);
    for (size_t i = 0; i < info.runs; i++)
        OK(evb_get_run(filter, i, &(evb_run_info)EVB_INIT(evb_run_info)));
    EXPECT(evb_locate_key(filter, keys->data, keys->size, &place) == 0 || verdict < 0 ||
           !info.parts);
    OK(evb_close(filter));
    return verdict == 0;
}

/* Returns whether all of the filter could be read, and `counts` is set. */
static bool import(const char *bytes, size_t size, uint8_t *counts)
{
    evb_filter *filter;
    if (evb_import(bytes, size, options(0), &filter) < 0)
        return false;
    EXPECT(count_keys(filter, counts));
    OK(evb_close(filter));
    return true;
}

static void merge(bool readable, const uint8_t *counts)
{
    static const char *const inputs[] = {FILTER, FILTER};
    static const char *const with_other[] = {FILTER, OTHER};
    if (evb_merge(OTHER, inputs, 1, options(EVB_REPLACE), NULL) == 0 && readable)
        expect_counts(OTHER, counts, true);
    if (evb_merge(OTHER, inputs, 2, options(EVB_REPLACE), NULL) == 0 && readable)
        expect_counts(OTHER, counts, false);

    static const uint32_t exact[] = {EVB_INTERSECT, EVB_SET_TTL, EVB_CONVERT};
    for (size_t i = 0; sketch.header.format >= 2 && i < sizeof exact / sizeof *exact; i++) {
        evb_options changed = *options(EVB_REPLACE | exact[i]);
        changed.variant = EVB_SCALABLE;
        changed.ttl = exact[i] == EVB_SET_TTL ? 2 * sketch.header.config.ttl + 1 : 0;
        if (evb_merge(OTHER, inputs, 2, &changed, NULL) == 0 && readable)
            expect_counts(OTHER, counts, exact[i] == EVB_INTERSECT);
    }

    /* An honest filter that is as like it as can be, and has an origin of its own. */
    const struct evb_config *config = &sketch.header.config;
    evb_options alike = *options(EVB_REPLACE);
    alike.variant = config->variant;
    alike.layout = config->layout;
    alike.seed = config->seed;
    alike.capacity = config->capacity;
    alike.fpr = config->target;
    alike.ttl = config->ttl;
    evb_filter *other;
    if (evb_create(OTHER, &alike, &other) < 0)
        return;
    evb_add(other, "other", 5);
    OK(evb_close(other));
    if (evb_merge(OTHER, with_other, 2, options(EVB_GROW), NULL) == 0 && readable)
        expect_counts(OTHER, counts, false);
}

static void change(bool readable)
{
    evb_filter *filter;
    uint8_t added[KEYS], counts[KEYS];
    if (evb_open(FILTER, options(0), &filter) < 0) {
        EXPECT(!readable);
        return;
    }
    evb_remove_batch(filter, keys, SKETCH_KEYS / 2, NULL);
    evb_add_new_batch(filter, keys + SKETCH_KEYS, 8, NULL);
    evb_add(filter, "one", 3);
    evb_add_batch(filter, keys, KEYS, added);
    if (count_keys(filter, counts) && readable) {
        for (size_t i = 0; i < KEYS; i++)
            EXPECT(counts[i] || added[i] == EVB_SKIPPED);
        OK(evb_commit(filter));
        expect_counts(FILTER, counts, true);
        OK(evb_checkpoint(filter));
        expect_counts(FILTER, counts, true);
    }
    EXPECT(evb_close(filter) == 0 || !readable);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < sizeof sketch || size > SKETCH_BYTES_MAX)
        return 0;
    memcpy(&sketch, data, sizeof sketch);
    for (size_t i = 0; i < KEYS; i++) {
        numbers[i] = i;
        keys[i] = (evb_key){&numbers[i], sizeof numbers[i]};
    }
    forged = sketch_is_forged(data, size);
    const char *bytes = sketch_write(data, size, FILTER, &size);
    uint8_t counts[KEYS];
    bool readable = import(bytes, size, counts);
    EXPECT(!inspect() || readable);
    /* Import does not read a chunk that the table calls empty; a mapping does, and may refuse. */
    readable &= !sketch.flip && !forged;
    if (readable)
        expect_counts(FILTER, counts, true);
    merge(readable, counts);
    change(readable);
    return 0;
}
