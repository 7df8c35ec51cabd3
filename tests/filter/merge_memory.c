/* A merge's private memory stays within a bound that its inputs' size has no part in. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <sys/wait.h>
#include <unistd.h>

enum { INPUT_COUNT = 3, LIMIT = 256 << 20 };

static int watch(void *peak, uint64_t, uint64_t)
{
    uint64_t now = resident_bytes("RssAnon:");
    if (now > *(uint64_t *)peak)
        *(uint64_t *)peak = now;
    return 0;
}

/* In a child that never closes it, so that the journal stays and the writer's memory does not. */
static void write_input(const char *location, const evb_options *options, uint64_t first,
                        uint64_t imaged, uint64_t journaled)
{
    pid_t child = fork();
    if (child == 0) {
        evb_filter *filter = create(location, options);
        add_range(filter, first, first + imaged);
        if (imaged)
            OK(evb_checkpoint(filter));
        add_range(filter, first + imaged, first + imaged + journaled);
        OK(evb_commit(filter));
        REQUIRE(info_of(filter).journal_bytes > 8 * journaled);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* Even the quick run has inputs that are each larger than the limit, though nearly empty. */
START_TEST(large_inputs_with_journals_merge_in_little_memory)
{
    uint64_t imaged = large_runs() ? 5000000 : 0, journaled = large_runs() ? 10000000 : 10;
    uint64_t each = imaged + journaled, cells = large_runs() ? UINT64_C(1) << 33 : 9ULL * LIMIT;
    const char *inputs[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++)
        write_input(inputs[i] = location_in(_i, i), OPTIONS(.cells = cells, .hashes = 2), i * each,
                    imaged, journaled);
    uint64_t peak = 0;
    evb_merge_report report = merge(location_in(_i, INPUT_COUNT), inputs, INPUT_COUNT,
                                    OPTIONS(.progress = watch, .context = &peak));
    note("%d inputs of %" PRIu64 " MiB in %s: at most %" PRIu64 " MiB", INPUT_COUNT,
         report.bytes >> 20, _i ? "LMDB" : "files", peak >> 20);
    ck_assert(report.bytes > LIMIT && peak > 0 && peak < LIMIT);
    evb_filter *all = reopen(location_in(_i, INPUT_COUNT), OPTIONS(.flags = EVB_READ_ONLY));
    require_range(all, 0, INPUT_COUNT * each);
    OK(evb_close(all));
}

/* All the digests are in one part, which is then as large as those of a filter of 200M keys. */
START_TEST(many_quotient_filters_with_large_parts_merge_in_little_memory)
{
    enum { SHARDS = 64, KEYS = 800000 };
    evb_digest *digests = allocate(KEYS, sizeof *digests);
    uint64_t seed = 1, peak = 0;
    for (size_t i = 0; i < KEYS; i++)
        digests[i].low = next_random(&seed) >> 8;
    evb_filter *filter = create("shard", NULL);
    OK(evb_apply(filter, EVB_OP_ADD, digests, KEYS, NULL));
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    free(digests);
    const char *inputs[SHARDS];
    for (int i = 0; i < SHARDS; i++)
        inputs[i] = "shard";
    evb_merge_report report =
        merge("all", inputs, SHARDS,
              OPTIONS(.flags = _i ? EVB_INTERSECT : 0, .progress = watch, .context = &peak));
    note("%d inputs with a part of %" PRIu64 " MiB: at most %" PRIu64 " MiB", SHARDS,
         report.bytes >> 20, peak >> 20);
    ck_assert(report.keys == KEYS && SHARDS * report.bytes > LIMIT && peak > 0 && peak < LIMIT);
}

START_TEST(large_quotient_filters_with_journals_merge_in_little_memory)
{
    enum { IMAGED = 40000000, JOURNALED = 1500000, EACH = IMAGED + JOURNALED };
    const char *inputs[INPUT_COUNT];
    for (uint64_t i = 0; i < INPUT_COUNT; i++)
        write_input(inputs[i] = location_in(_i, (int)i), NULL, i * EACH, IMAGED, JOURNALED);
    uint64_t peak = 0;
    evb_merge_report report = merge(location_in(_i, INPUT_COUNT), inputs, INPUT_COUNT,
                                    OPTIONS(.progress = watch, .context = &peak));
    note("a union of %" PRIu64 " MiB: at most %" PRIu64 " MiB", report.bytes >> 20, peak >> 20);
    ck_assert(report.keys == INPUT_COUNT * EACH && peak > 0 && peak < LIMIT);
}

static int watch_once(void *peak, uint64_t done, uint64_t total)
{
    return !watch(peak, done, total);
}

/* A writer that has never rested has all its keys in the journal. By the end of the first part
 * each input has taken its memory, so the merge is stopped there. */
START_TEST(quotient_filters_that_are_all_journal_merge_in_little_memory)
{
    enum { SHARDS = 48, KEYS = 1000000, STEP = 1000 }; /* as many keys as a writer leaves there */
    pid_t writer = start_child();
    if (!writer) {
        evb_filter *filter = create("shard", NULL);
        REQUIRE(mkdir("shard.evb-draft", 0777) == 0); /* so that no checkpoint can run */
        for (uint64_t key = 0; key < KEYS; key += STEP) {
            add_range(filter, key, key + STEP);
            OK(evb_commit(filter));
        }
        REQUIRE(info_of(filter).journal_bytes > 8 * KEYS);
        _exit(0);
    }
    REQUIRE(!was_killed(writer));
    const char *inputs[SHARDS];
    for (int i = 0; i < SHARDS; i++)
        inputs[i] = "shard";
    uint64_t peak = 0;
    ck_assert_int_eq(
        evb_merge("all", inputs, SHARDS, OPTIONS(.progress = watch_once, .context = &peak), NULL),
        -ECANCELED);
    note("%d long journals: at most %" PRIu64 " MiB", SHARDS, peak >> 20);
    ck_assert(peak > 0 && peak < LIMIT);
}

void add_tests(TCase *tests)
{
    tcase_add_test(quotient_tests, quotient_filters_that_are_all_journal_merge_in_little_memory);
    tcase_add_loop_test(quotient_tests,
                        many_quotient_filters_with_large_parts_merge_in_little_memory, 0, 2);
    if (large_runs())
        ON_BOTH_STORES(quotient_tests, large_quotient_filters_with_journals_merge_in_little_memory);
    tcase_add_loop_test(tests, large_inputs_with_journals_merge_in_little_memory, 0,
                        large_runs() ? STORES : 1);
}
