/* One key at a time, batches, digests and staging are ways to the same result. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"
#include "tests/support/system.h"

enum { LONGEST = EVB_STAGE_MAX + 500 };

struct batch {
    size_t count;
    uint64_t numbers[LONGEST];
    evb_key keys[LONGEST];
    evb_digest digests[LONGEST];
};

static struct batch batch;

/* Keys below `pool`, so that a small pool gives repeats. */
static void draw_batch(evb_filter *filter, size_t count, uint64_t pool, uint64_t *random)
{
    batch.count = count;
    for (size_t i = 0; i < count; i++) {
        batch.numbers[i] = next_random(random) % pool;
        batch.keys[i] = (evb_key){&batch.numbers[i], sizeof *batch.numbers};
    }
    evb_hash(filter, batch.keys, count, batch.digests);
}

/* By enum evb_operation. */
static int (*const singles[])(evb_filter *, const void *,
                              size_t) = {evb_contains, evb_count, evb_add, evb_add_new, evb_remove};
static int (*const batches[])(evb_filter *, const evb_key *, size_t, uint8_t *) = {
    evb_contains_batch, evb_count_batch, evb_add_batch, evb_add_new_batch, evb_remove_batch};

static int apply_singly(evb_filter *filter, int operation, uint8_t *results)
{
    memset(results, EVB_SKIPPED, batch.count);
    for (size_t i = 0; i < batch.count; i++) {
        int result = singles[operation](filter, batch.keys[i].data, batch.keys[i].size);
        if (result < 0)
            return result;
        results[i] = result;
    }
    return 0;
}

enum { SINGLY, BATCHED, HASHED, UNREPORTED, WAYS };

static void apply_each_way(evb_filter **filters, int operation)
{
    static uint8_t wanted[LONGEST], results[LONGEST];
    int outcome = apply_singly(filters[SINGLY], operation, wanted);
    REQUIRE(outcome == 0 || outcome == EVB_EFULL);
    REQUIRE(batches[operation](filters[BATCHED], batch.keys, batch.count, results) == outcome);
    for (size_t i = 0; i < batch.count; i++)
        EXPECT(results[i] == wanted[i], "operation %d gave %d in a batch and %d alone", operation,
               results[i], wanted[i]);
    REQUIRE(evb_apply(filters[HASHED], operation, batch.digests, batch.count, results) == outcome);
    REQUIRE(memcmp(results, wanted, batch.count) == 0);
    REQUIRE(batches[operation](filters[UNREPORTED], batch.keys, batch.count, NULL) == outcome);
}

static int64_t stopped_clock(void *context)
{
    return *(int64_t *)context;
}

static const evb_options kinds[] = {
    {.variant = EVB_CLASSIC, .capacity = 15000, .fpr = 0.05},
    {.variant = EVB_COUNTING, .capacity = 8000, .fpr = 0.05},
    {.variant = EVB_SCALABLE, .capacity = 50, .fpr = 0.3, .shards = 1},
    {.variant = EVB_SCALABLE, .capacity = 50, .fpr = 1e-12, .seed = 9},
    {.variant = EVB_SCALABLE, .capacity = 50, .fpr = 0.3, .layout = EVB_TEXTBOOK},
    {.variant = EVB_SCALABLE, .capacity = 50, .fpr = 0.3, .ttl = 8},
    {.variant = EVB_SCALABLE_COUNTING, .capacity = 50, .fpr = 0.3, .shards = 1},
    {.variant = EVB_SCALABLE_COUNTING, .capacity = 50, .fpr = 1e-9, .layout = EVB_TEXTBOOK},
    {.variant = EVB_COUNTING, .cells = 30011, .hashes = 3},
};

static int64_t now = 1000000;

static evb_filter *create_kind(int kind)
{
    evb_options options = kinds[kind];
    options.size = sizeof options;
    options.clock = stopped_clock;
    options.context = &now;
    return create(NULL, &options);
}

static size_t any_length(uint64_t *random)
{
    static const size_t lengths[] = {0, 1, 2, 33, 1023, 1024, 1025, 2500};
    return lengths[next_random(random) % COUNT(lengths)];
}

static void compare_ways(evb_filter **filters, uint64_t random)
{
    uint32_t variant = info_of(filters[0]).variant;
    bool counts = variant == EVB_COUNTING || variant == EVB_SCALABLE_COUNTING;
    for (uint64_t step = 0; step < 150; step++, now += 200) {
        draw_batch(filters[0], any_length(&random), step % 9 ? 200 + 300 * step : 40, &random);
        apply_each_way(filters, (int)(next_random(&random) % (EVB_OP_REMOVE + counts)));
    }
    for (int way = BATCHED; way < WAYS; way++) {
        require_same_cells(filters[SINGLY], filters[way]);
        OK(evb_close(filters[way]));
    }
    OK(evb_close(filters[SINGLY]));
}

START_TEST(batches_and_digests_do_what_single_calls_do)
{
    evb_filter *filters[WAYS];
    for (int way = 0; way < WAYS; way++)
        filters[way] = create_kind(_i);
    compare_ways(filters, _i);
}

START_TEST(they_do_in_merged_counters_too)
{
    evb_filter *parts[2], *filters[WAYS];
    for (uint64_t i = 0; i < 2; i++) {
        parts[i] = create(NULL, OPTIONS(.variant = EVB_SCALABLE_COUNTING, .capacity = 500 + i * 99,
                                        .fpr = 0.5, .shards = 2));
        add_range(parts[i], 4000 * i, 4000 * i + 5000);
    }
    for (int way = 0; way < WAYS; way++)
        OK(evb_union(parts, 2, NULL, NULL, &filters[way]));
    OK(evb_close(parts[0]));
    OK(evb_close(parts[1]));
    compare_ways(filters, 1);
}

/* At this rate no key is mistaken for another, so staging must agree exactly. */
START_TEST(staging_adds_what_add_new_does)
{
    static uint8_t wanted[LONGEST], results[LONGEST];
    evb_options *options =
        OPTIONS(.variant = _i, .capacity = _i < EVB_SCALABLE ? 60000 : 50, .fpr = 1e-10);
    evb_filter *staged = create(NULL, options), *direct = create(NULL, options);
    uint64_t random = _i;
    for (int step = 0; step < 30; step++) {
        draw_batch(staged, step % 10 == 9 ? LONGEST : any_length(&random), 60000, &random);
        OK(evb_add_new_batch(direct, batch.keys, batch.count, wanted));
        for (size_t done = 0; done < batch.count;) {
            int decided = evb_stage(staged, batch.digests + done, batch.count - done, results);
            REQUIRE(decided >= 1 && decided <= EVB_STAGE_MAX);
            REQUIRE(memcmp(results, wanted + done, decided) == 0);
            size_t fresh = 0;
            for (int i = 0; i < decided; i++)
                fresh += results[i];
            OK(evb_add_staged(staged, fresh));
            done += decided;
        }
    }
    require_same_cells(staged, direct);
    OK(evb_close(staged));
    OK(evb_close(direct));
}

static void stage_ten(evb_filter *filter, uint64_t random)
{
    uint8_t results[10];
    draw_batch(filter, 10, NEVER_ADDED, &random);
    REQUIRE(evb_stage(filter, batch.digests, 10, results) == 10);
    REQUIRE(!memchr(results, 0, sizeof results));
}

START_TEST(only_the_first_staged_keys_are_added)
{
    evb_filter *filter = create("filter", NULL);
    stage_ten(filter, 1);
    ck_assert(!has_key(filter, batch.numbers[0]));
    REFUSED(evb_add_staged(filter, 11), EVB_EMISUSE, "10", "11");
    OK(evb_add_staged(filter, 4));
    REFUSED(evb_add_staged(filter, 1), EVB_EMISUSE, "staged");
    OK(evb_close(filter));
    filter = reopen("filter", NULL);
    for (int i = 0; i < 10; i++)
        ck_assert_int_eq(has_key(filter, batch.numbers[i]), i < 4);
    OK(evb_close(filter));
}

static int add_another(evb_filter *filter)
{
    return evb_add(filter, "another", 7);
}

START_TEST(whatever_comes_between_forgets_staged_keys)
{
    int (*const calls[])(evb_filter *) = {add_another, evb_commit, evb_sync, evb_checkpoint,
                                          evb_abort};
    evb_filter *filter = create(_i ? "filter" : NULL, NULL);
    for (size_t i = 0; i < COUNT(calls) - !_i; i++) {
        OK(add_another(filter));
        stage_ten(filter, i);
        OK(calls[i](filter));
        REFUSED(evb_add_staged(filter, 1), EVB_EMISUSE, "staged");
        ck_assert(!has_key(filter, batch.numbers[0]));
    }
    OK(evb_close(filter));
}

START_TEST(a_full_filter_stages_only_what_fits)
{
    static uint8_t results[LONGEST];
    evb_filter *filter = create(NULL, OPTIONS(.variant = _i, .capacity = 500, .fpr = 1e-9));
    uint64_t random = 1;
    draw_batch(filter, 2000, NEVER_ADDED, &random);
    int done = 0, decided;
    while ((decided = evb_stage(filter, batch.digests + done, 2000 - done, results)) > 0) {
        OK(evb_add_staged(filter, decided));
        done += decided;
    }
    REFUSED(decided, EVB_EFULL, "500");
    ck_assert_int_ge(done, 500);
    require_rate_kept(filter, 0);
    ck_assert_int_eq(evb_stage(filter, batch.digests, 2000, results), done);
    ck_assert_ptr_null(memchr(results, 1, done));
    OK(evb_close(filter));
}

START_TEST(every_byte_of_a_key_counts)
{
    enum { SIZE = 1 << 20 };
    char *large = allocate(SIZE, 1);
    evb_filter *filter = create(NULL, NULL);
    const evb_key keys[] = {{NULL, 0},   {"", 1},       {"a\0b", 3},
                            {"a\0c", 3}, {large, SIZE}, {large, SIZE - 1}};
    for (int fresh = 1; fresh >= 0; fresh--)
        for (size_t i = 0; i < COUNT(keys); i++)
            ck_assert_int_eq(evb_add(filter, keys[i].data, keys[i].size), fresh);
    large[SIZE - 1] = 1;
    ck_assert_int_eq(evb_contains(filter, large, SIZE), 0);
    free(large);
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, batches_and_digests_do_what_single_calls_do, 0, COUNT(kinds));
    tcase_add_test(tests, they_do_in_merged_counters_too);
    tcase_add_loop_test(tests, staging_adds_what_add_new_does, EVB_CLASSIC,
                        EVB_SCALABLE_COUNTING + 1);
    tcase_add_test(tests, only_the_first_staged_keys_are_added);
    tcase_add_loop_test(tests, whatever_comes_between_forgets_staged_keys, 0, 2);
    tcase_add_loop_test(tests, a_full_filter_stages_only_what_fits, EVB_CLASSIC, EVB_COUNTING + 1);
    tcase_add_test(tests, every_byte_of_a_key_counts);
}
