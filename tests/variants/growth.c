/* Filters that grow, and filters that refuse to. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(grown_1000x_the_rate_holds_at_every_size)
{
    enum { CAPACITY = 300, TRIALS = 1000000 };
    evb_filter *filter = create(NULL, OPTIONS(.variant = EVB_SCALABLE + _i % 2, .fpr = 0.01,
                                              .capacity = CAPACITY, .shards = _i / 2));
    uint64_t keys = 0;
    double most = 0;
    while (keys < 1000 * CAPACITY) {
        add_range(filter, keys, keys + keys / 8 + 10);
        keys += keys / 8 + 10;
        most = fmax(most, require_rate_kept(filter, 20000));
    }
    /* No cell is ever cleared, so there were no more of these at any size before. */
    uint64_t hits = count_present(filter, NEVER_ADDED, NEVER_ADDED + TRIALS);
    note("%" PRIu64 " hits in a million; at most %.2f of the target", hits, most);
    ck_assert_uint_le(hits, TRIALS / 100);
    require_range(filter, 0, keys);
    OK(evb_close(filter));
}

START_TEST(a_filter_grows_from_one_key_at_any_rate)
{
    static const double rates[] = {0.5, 1e-8, 1e-15};
    evb_filter *filter = create(NULL, OPTIONS(.variant = EVB_SCALABLE + _i % 2, .capacity = 1,
                                              .fpr = rates[_i / 2], .shards = 1));
    add_range(filter, 0, 100000);
    require_range(filter, 0, 100000);
    require_rate_kept(filter, 100000);
    ck_assert_uint_le(info_of(filter).tiers, 12);
    OK(evb_close(filter));
}

/* The repeats come after every new key, and so also just when the open tier has no room left. */
START_TEST(repeats_never_grow_a_filter)
{
    evb_filter *filter = create(NULL, OPTIONS(.variant = _i, .capacity = 20, .fpr = 0.01));
    for (uint64_t key = 0; key < 1000; key++) {
        add_key(filter, key);
        uint64_t bytes = info_of(filter).bytes;
        REQUIRE(!add_key(filter, key) && !add_new_key(filter, key / 2));
        add_range(filter, 0, key);
        REQUIRE(info_of(filter).bytes == bytes);
    }
    ck_assert_uint_gt(info_of(filter).tiers, 2);
    OK(evb_close(filter));
}

START_TEST(the_capacity_fits_before_the_first_growth)
{
    for (uint64_t capacity = 1; capacity < 200000; capacity = capacity * 3 + 1) {
        evb_filter *filter = create(NULL, OPTIONS(.variant = _i, .capacity = capacity));
        add_range(filter, 0, capacity);
        ck_assert_uint_eq(info_of(filter).tiers, 1);
        OK(evb_close(filter));
    }
}

START_TEST(a_full_filter_refuses_and_keeps_what_it_has)
{
    const char *location = location_in(_i / 2, SEEN);
    evb_filter *filter =
        create(location, OPTIONS(.variant = EVB_CLASSIC + _i % 2, .capacity = 5000, .fpr = 0.001));
    uint64_t refused = fill(filter, 0);
    double rate = stats_of(filter).fpr;
    for (int opening = 0; opening < 2; opening++) {
        uint64_t numbers[] = {1, refused, 2};
        evb_key keys[] = {{numbers, 8}, {numbers + 1, 8}, {numbers + 2, 8}};
        uint8_t results[3];
        REFUSED(evb_add_new(filter, &refused, 8), EVB_EFULL, location, "5000", "0.001");
        REFUSED(evb_add_batch(filter, keys, 3, results), EVB_EFULL, "full");
        ck_assert(results[0] == 0 && results[1] == EVB_SKIPPED && results[2] == EVB_SKIPPED);
        ck_assert(!has_key(filter, refused) && !add_key(filter, 0));
        require_range(filter, 0, refused);
        ck_assert_double_eq(stats_of(filter).fpr, rate);
        OK(evb_close(filter));
        filter = reopen(location, NULL);
    }
    OK(evb_close(filter));
}

/* The twin stays in memory. What is stored must also grow at the same keys from then on. */
START_TEST(target_and_keys_outlast_closing_and_kill_9)
{
    enum { STEP = 3000 };
    const char *location = location_in(_i / 2, SEEN);
    evb_options *options = OPTIONS(.variant = EVB_SCALABLE + _i % 2, .capacity = 100, .fpr = 0.003);
    evb_filter *twin = create(NULL, options);
    create_with_range(location, options, 0, 0);
    for (uint64_t step = 0; step < 6; step++) {
        add_range(twin, step * STEP, (step + 1) * STEP);
        pid_t child = fork();
        if (child == 0) {
            evb_filter *filter = reopen(location, NULL);
            add_range(filter, step * STEP, (step + 1) * STEP);
            OK(step % 2 ? evb_close(filter) : evb_commit(filter));
            if (step % 2 == 0)
                add_range(filter, 100 * STEP, 110 * STEP);
            raise(SIGKILL);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
        evb_filter *filter = reopen(location, NULL);
        evb_stats stored = stats_of(filter), wanted = stats_of(twin);
        ck_assert_mem_eq(&stored, &wanted, sizeof wanted);
        require_same_cells(filter, twin);
        OK(evb_close(filter));
    }
    OK(evb_close(twin));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, grown_1000x_the_rate_holds_at_every_size, 0, 4);
    tcase_add_loop_test(tests, a_filter_grows_from_one_key_at_any_rate, 0, 6);
    tcase_add_loop_test(tests, repeats_never_grow_a_filter, EVB_SCALABLE,
                        EVB_SCALABLE_COUNTING + 1);
    tcase_add_loop_test(tests, the_capacity_fits_before_the_first_growth, EVB_SCALABLE,
                        EVB_SCALABLE_COUNTING + 1);
    tcase_add_loop_test(tests, a_full_filter_refuses_and_keeps_what_it_has, 0, 2 * STORES);
    tcase_add_loop_test(tests, target_and_keys_outlast_closing_and_kill_9, 0, 2 * STORES);
}
