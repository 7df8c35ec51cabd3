/* Notices in numbers that spill, and with more times than a piece has labels. */
#include "storage/runs/limits.h"
#include "tests/support/clock.h"
#include "tests/support/keys.h"

#define DAY (INT64_C(86400) * 1000)

static void remove_everywhere(evb_filter *filter, uint64_t first, uint64_t end, int64_t step)
{
    for (uint64_t key = first; key < end; key++, now += step)
        OK(evb_remove_everywhere(filter, &key, sizeof key));
}

START_TEST(notices_of_many_times_survive_all_upkeep_and_then_lapse)
{
    enum { KEYS = 40000, REMOVED = 10000, STEP = 500 };
    const char *location = _i == STORES ? NULL : location_in(_i, SEEN);
    use_small_runs();
    evb_limits.step_entries = 3000;
    evb_filter *filter = create(location, CLOCKED()), *other = create(NULL, CLOCKED()), *united;
    add_range(other, 0, KEYS);
    add_range(filter, 0, KEYS / 2);
    for (uint64_t key = 0; key < REMOVED; key += STEP) {
        remove_everywhere(filter, key, key + STEP, 1);
        add_key(filter, key);
        OK(key % (4 * STEP) ? evb_commit(filter) : evb_tidy(filter));
    }
    for (int lapsed = 0; lapsed <= 1; lapsed++, now += 90 * DAY) {
        evb_merge_report report = EVB_INIT(evb_merge_report);
        uint64_t dropped = lapsed ? 0 : REMOVED - REMOVED / STEP;
        OK(evb_verify(filter, NULL, NULL));
        OK(evb_union((evb_filter *[]){other, filter}, 2, NULL, &report, &united));
        ck_assert_uint_eq(count_present(united, 0, KEYS), KEYS - dropped);
        ck_assert_uint_eq(report.keys_dropped, dropped);
        ck_assert_uint_eq(report.notices, lapsed ? 0 : REMOVED);
        ck_assert(stats_of(united).notices == report.notices &&
                  stats_of(filter).notices == report.notices);
        OK(evb_close(united));
        OK(evb_checkpoint(filter));
    }
    OK(evb_close(filter));
    OK(evb_close(other));
}

/* A small delta goes into a large filter as one commit, which must be the union that a merge
 * writes. */
START_TEST(a_delta_applied_in_place_is_the_union)
{
    const char *total = location_in(_i, SEEN);
    evb_filter *filter = create(total, CLOCKED());
    add_range(filter, 0, 50000);
    remove_everywhere(filter, 0, 100, 0);
    OK(evb_close(filter));
    merge("shard", INPUTS(total), CLOCKED());
    filter = reopen("shard", CLOCKED());
    add_range(filter, 0, 10);
    add_range(filter, 60000, 60500);
    remove_everywhere(filter, 5, 8, 0); /* in the same millisecond as the notices they replace */
    remove_everywhere(filter, 200, 300, 1);
    add_range(filter, 200, 220);
    OK(evb_close(filter));
    evb_merge_report delta = merge("delta", INPUTS("shard", total), CLOCKED(.flags = EVB_SINCE));
    ck_assert(delta.keys == 7 + 500 + 20 && delta.notices == 110);

    evb_merge_report whole = merge("whole", INPUTS(total, "shard"), CLOCKED());
    evb_merge_report applied = merge(total, INPUTS(total, "delta"), CLOCKED());
    ck_assert(applied.keys == whole.keys && applied.notices == 200 && whole.notices == 200);
    ck_assert(applied.keys_dropped == 80 && whole.keys_dropped == 80);
    evb_filter *one = reopen(total, CLOCKED()), *other = reopen("whole", CLOCKED());
    ck_assert_uint_gt(info_of(one).runs, 1);
    ck_assert_uint_eq(count_present(one, 0, 70000), 50000 - 93 - 80 + 500);
    require_same_cells(one, other);
    OK(evb_verify(one, NULL, NULL));
    OK(evb_close(one));
    OK(evb_close(other));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, notices_of_many_times_survive_all_upkeep_and_then_lapse, 0,
                        STORES + 1);
    ON_BOTH_STORES(tests, a_delta_applied_in_place_is_the_union);
}
