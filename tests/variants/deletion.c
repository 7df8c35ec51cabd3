/* Removing keys from counting filters: fixed, grown and merged. */
#include "filter/filter.h"
#include "tests/support/disk.h"
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"
#include "variants/tiers/stack.h"

/* Four kinds: fixed or growing, in each layout. */
static evb_filter *create_kind(int kind, uint64_t capacity, double rate)
{
    return create(NULL, OPTIONS(.variant = kind % 2 ? EVB_SCALABLE_COUNTING : EVB_COUNTING,
                                .layout = kind / 2 ? EVB_TEXTBOOK : EVB_LINES, .capacity = capacity,
                                .fpr = rate));
}

START_TEST(a_key_added_300_times_takes_no_other_with_it)
{
    evb_filter *filter = create_kind(_i, 100, 0.1);
    add_range(filter, 1, 100);
    for (int i = 1; i <= 300; i++) {
        add_key(filter, 0);
        REQUIRE(count_key(filter, 0) >= (i < 15 ? i : 15) && count_key(filter, 0) <= 15);
    }
    for (int i = 0; i < 300; i++)
        REQUIRE(remove_key(filter, 0) == EVB_STUCK);
    require_range(filter, 0, 100);
    uint64_t stuck = stats_of(filter).stuck;
    ck_assert(stuck > 0 && stuck <= tier_of(filter, 0).hashes);
    for (uint64_t key = 1; key < 100; key++) {
        REQUIRE(remove_key(filter, key) != EVB_ABSENT);
        require_range(filter, key + 1, 100);
    }
    OK(evb_close(filter));
}

START_TEST(a_key_is_removed_as_often_as_it_was_added)
{
    evb_filter *filter = create_kind(_i, 1000, 1e-6), *twin = create_kind(_i, 1000, 1e-6);
    add_range(filter, 1, 100);
    add_range(twin, 1, 100);
    for (int times = 1; times <= 6; times++) {
        for (int i = 0; i < times; i++)
            REQUIRE(add_key(filter, 0) == !i && !add_new_key(filter, 0));
        for (int left = times; left; left--)
            REQUIRE(count_key(filter, 0) == left && remove_key(filter, 0) == EVB_REMOVED);
        ck_assert_int_eq(remove_key(filter, 0), EVB_ABSENT);
        require_same_cells(filter, twin);
    }
    OK(evb_close(filter));
    OK(evb_close(twin));
}

enum { KEYS = 20000 };
enum order { OLDEST_FIRST, NEWEST_FIRST, SHUFFLED, ORDERS };

/* Removes half of the keys, tallies the outcomes and closes the filter. */
static void remove_half(evb_filter *filter, enum order order, uint64_t *outcomes)
{
    static uint64_t keys[KEYS];
    uint64_t random = 1;
    for (uint64_t i = 0; i < KEYS; i++) {
        uint64_t place = order == SHUFFLED ? next_random(&random) % (i + 1) : i;
        keys[i] = keys[place];
        keys[place] = order == NEWEST_FIRST ? KEYS - 1 - i : i;
    }
    for (size_t i = 0; i < KEYS / 2; i++)
        outcomes[remove_key(filter, keys[i])]++;
    uint64_t left_in = 0;
    for (size_t i = 0; i < KEYS / 2; i++) {
        REQUIRE(has_key(filter, keys[KEYS / 2 + i]));
        left_in += has_key(filter, keys[i]);
    }
    ck_assert(!outcomes[EVB_ABSENT] && !outcomes[EVB_STUCK]);
    require_hits_within(left_in -
                            (left_in < outcomes[EVB_AMBIGUOUS] ? left_in : outcomes[EVB_AMBIGUOUS]),
                        KEYS / 2, info_of(filter).fpr_target);
    require_rate_kept(filter, KEYS);
    OK(evb_close(filter));
}

/* The rate is so loose that many keys are claimed by a tier older than their own. */
static evb_filter *create_loose(int layout, uint32_t shards)
{
    return create(NULL, OPTIONS(.variant = EVB_SCALABLE_COUNTING, .layout = EVB_LINES + layout,
                                .capacity = KEYS / 50 / shards, .fpr = 0.3, .shards = shards));
}

START_TEST(any_half_can_go_from_a_filter_grown_50x)
{
    uint64_t outcomes[EVB_STUCK + 1] = {0};
    evb_filter *filter = create_loose(_i / ORDERS, 1);
    add_range(filter, 0, KEYS);
    ck_assert_uint_ge(info_of(filter).tiers, 3);
    remove_half(filter, _i % ORDERS, outcomes);
    ck_assert_uint_eq(outcomes[EVB_REMOVED], KEYS / 2);
}

START_TEST(any_half_can_go_after_a_merge)
{
    enum { SHARDS = 3, EACH = KEYS / 4 };
    uint64_t outcomes[EVB_STUCK + 1] = {0};
    evb_filter *shards[SHARDS], *all;
    for (uint64_t i = 0; i < SHARDS; i++)
        add_range(shards[i] = create_loose(_i / ORDERS, SHARDS), i * EACH, (i + 1) * EACH);
    OK(evb_union(shards, SHARDS, NULL, NULL, &all));
    ck_assert(tier_of(all, 0).flags & EVB_TIER_UNORDERED);
    ck_assert_uint_eq(info_of(all).origins, SHARDS);
    add_range(all, SHARDS * EACH, KEYS);
    double rate = stats_of(all).fpr;
    remove_half(all, _i % ORDERS, outcomes);
    ck_assert_uint_gt(outcomes[EVB_AMBIGUOUS], 0);
    require_hits_within(outcomes[EVB_AMBIGUOUS], KEYS / 2, rate);
    for (int i = 0; i < SHARDS; i++)
        OK(evb_close(shards[i]));
}

START_TEST(a_key_in_two_shards_is_counted_twice)
{
    evb_filter *shards[2], *all;
    for (int i = 0; i < 2; i++)
        add_key(shards[i] = create_kind(1, 1000 + _i * i * 1000, 1e-6), 7);
    OK(evb_union(shards, 2, NULL, NULL, &all));
    ck_assert_int_eq(count_key(all, 7), 2);
    /* Tiers of one shape fold, and then there is no doubt where the counts are. */
    ck_assert_int_eq(remove_key(all, 7), _i ? EVB_AMBIGUOUS : EVB_REMOVED);
    ck_assert_int_eq(count_key(all, 7), _i ? 2 : 1);
    OK(evb_close(all));
    OK(evb_close(shards[0]));
    OK(evb_close(shards[1]));
}

START_TEST(emptied_tiers_are_dropped)
{
    const char *location = location_in(_i, SEEN);
    create_with_range(location, OPTIONS(.variant = EVB_SCALABLE_COUNTING, .capacity = 100), 0,
                      KEYS);
    evb_filter *filter = reopen(location, NULL), *reader = reopen(location, NULL);
    uint64_t tiers = info_of(filter).tiers;
    for (uint64_t key = 0; key < KEYS; key++) {
        REQUIRE(remove_key(filter, key) == EVB_REMOVED);
        if (key == KEYS / 10)
            ck_assert_uint_lt(info_of(filter).tiers, tiers - 1);
    }
    OK(evb_close(filter));
    OK(evb_refresh(reader));
    evb_stats stats = stats_of(reader);
    ck_assert(stats.tiers == 1 && stats.fill == 0 && stats.keys == 0);
    OK(evb_close(reader));
}

START_TEST(removal_makes_room_in_a_full_filter)
{
    evb_filter *filter = create_kind(2 * _i, 2000, 0.01);
    uint64_t refused = fill(filter, 0);
    for (uint64_t key = 0; key < 1000; key++)
        remove_key(filter, key);
    uint64_t end = fill(filter, refused);
    ck_assert_uint_ge(end - 1000, 2000);
    require_range(filter, 1000, end);
    require_rate_kept(filter, 100000);
    OK(evb_close(filter));
}

/* The room is there before the add, so the add measures nothing. */
START_TEST(a_full_filter_takes_a_key_for_each_that_is_removed)
{
    static const struct {
        uint64_t capacity, exchanges;
        double rate;
    } cases[] = {
        {50, 5000, 1e-3}, {2000, 50000, 1e-6}, {2000, 50000, 0.01}, {100000, 200000, 1e-6}};
    evb_filter *filter = create_kind(_i % 2 * 2, cases[_i / 2].capacity, cases[_i / 2].rate);
    uint64_t held = fill(filter, 0), exchanges = cases[_i / 2].exchanges;
    for (uint64_t key = 0; key < exchanges; key++) {
        REQUIRE(remove_key(filter, key) == EVB_REMOVED);
        REQUIRE(evb_stack_of(filter->contents)->tiers[0].ledger.room > 0);
        add_key(filter, held + key);
        if (key % (exchanges / 50) == 0)
            require_rate_kept(filter, 1000);
    }
    require_range(filter, exchanges, exchanges + held);
    OK(evb_close(filter));
}

/* Taking away a repeat frees no cell, so the room that it gives must run out. */
START_TEST(removing_repeats_cannot_overfill_a_filter)
{
    evb_filter *filter = create_kind(2 * _i, 2000, 1e-4);
    uint64_t end = fill(filter, 0);
    for (uint64_t key = 0; key < 2000; key++) {
        REQUIRE(!add_key(filter, key) && remove_key(filter, key) == EVB_REMOVED);
        end = fill(filter, end);
    }
    require_range(filter, 0, end);
    require_rate_kept(filter, 100000);
    OK(evb_close(filter));
}

/* What the ledger takes for the last key of a closed tier is removed, and the rest of that tier
 * cannot be read. */
START_TEST(a_removal_reports_a_tier_that_it_cannot_read)
{
    create_with_range("a", OPTIONS(.variant = EVB_SCALABLE_COUNTING, .capacity = 500000), 0, 100);
    create_with_range("b", OPTIONS(.variant = EVB_SCALABLE_COUNTING), 100, 200);
    merge("a", INPUTS("a", "b"), NULL);
    evb_filter *filter = reopen("a", NULL);
    uint64_t key = 0;
    REQUIRE(has_key(filter, key));
    evb_stack_of(filter->contents)->tiers[0].ledger.keys = 1;
    reads_fail = true;
    REFUSED(_i ? evb_remove(filter, &key, sizeof key)
               : evb_remove_batch(filter, &(evb_key){&key, sizeof key}, 1, NULL),
            -EIO, "cannot read");
    reads_fail = false;
    require_range(filter, 0, 200);
    OK(evb_close(filter));
}

START_TEST(steady_churn_keeps_size_and_rate)
{
    enum { LIVE = 2000 };
    double target = _i / 4 ? 0.1 : 1e-4, rate = 0;
    evb_filter *filter = create_kind(_i % 4, _i % 2 ? LIVE / 20 : LIVE, target);
    add_range(filter, 0, LIVE);
    uint64_t start = info_of(filter).bytes, most = 0;
    for (uint64_t key = 0; key < 100 * LIVE; key++) {
        add_key(filter, key + LIVE);
        REQUIRE(remove_key(filter, key) != EVB_ABSENT);
        if (key % (LIVE / 2))
            continue;
        require_range(filter, key + 1, key + 1 + LIVE);
        rate = fmax(rate, require_rate_kept(filter, 500));
        most = info_of(filter).bytes > most ? info_of(filter).bytes : most;
    }
    note("at most %.2fx the size and %.2f of the rate", (double)most / (double)start, rate);
    /* The open tier may be too small for all the live keys, and then one more is added. */
    ck_assert_uint_le(most, 5 * start);
    ck_assert_uint_eq(info_of(filter).tiers, 1);
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_key_added_300_times_takes_no_other_with_it, 0, 4);
    tcase_add_loop_test(tests, a_key_is_removed_as_often_as_it_was_added, 0, 4);
    tcase_add_loop_test(tests, any_half_can_go_from_a_filter_grown_50x, 0, 2 * ORDERS);
    tcase_add_loop_test(tests, any_half_can_go_after_a_merge, 0, 2 * ORDERS);
    tcase_add_loop_test(tests, a_key_in_two_shards_is_counted_twice, 0, 2);
    ON_BOTH_STORES(tests, emptied_tiers_are_dropped);
    tcase_add_loop_test(tests, removal_makes_room_in_a_full_filter, 0, 2);
    tcase_add_loop_test(tests, a_full_filter_takes_a_key_for_each_that_is_removed, 0, 8);
    tcase_add_loop_test(tests, removing_repeats_cannot_overfill_a_filter, 0, 2);
    tcase_add_loop_test(tests, a_removal_reports_a_tier_that_it_cannot_read, 0, 2);
    tcase_add_loop_test(tests, steady_churn_keeps_size_and_rate, 0, 8);
}
