/* How large a filter is made, and that it then takes its capacity within its rate. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"
#include "tests/support/system.h"

#include <unistd.h>

static evb_tier_info plan(const evb_options *options)
{
    evb_tier_info tier = EVB_INIT(evb_tier_info);
    OK(evb_plan(options, NULL, &tier));
    return tier;
}

static double textbook_bits(double keys, double rate)
{
    return -keys * log(rate) / (M_LN2 * M_LN2);
}

START_TEST(huge_textbook_sizes_do_not_overflow)
{
    static const struct {
        double rate;
        uint64_t bits;
    } cases[] = {{1e-10, 479252918869}, {1e-5, 239626459435}};
    evb_tier_info tier = plan(OPTIONS(.variant = EVB_CLASSIC, .layout = EVB_TEXTBOOK,
                                      .capacity = 10000000000, .fpr = cases[_i].rate));
    ck_assert_uint_ge(tier.cells, cases[_i].bits);
    require_near((double)tier.cells, (double)cases[_i].bits, 0.01);
    ck_assert_double_le(tier.fpr, cases[_i].rate);
}

START_TEST(the_largest_options_are_planned_within_the_rate)
{
    for (uint32_t layout = EVB_LINES; layout <= EVB_TEXTBOOK; layout++) {
        evb_tier_info tier = plan(OPTIONS(.variant = _i, .layout = layout, .shards = 65536,
                                          .capacity = 1000000000000000, .fpr = 1e-15));
        ck_assert_double_gt((double)tier.cells, textbook_bits(1e15, 1e-15 / 65536));
        ck_assert_double_le(tier.fpr, 1e-15 / 65536);
    }
}

START_TEST(a_size_past_the_machine_is_refused_before_any_writing)
{
    const char *locations[] = {NULL, "filter", "lmdb:env#filter"};
    evb_filter *filter;
    REFUSED(evb_create(locations[_i], OPTIONS(.variant = EVB_SCALABLE, .capacity = 100000000000000),
                       &filter),
            EVB_ETOOBIG, "GiB");
    REFUSED(evb_create(locations[_i], OPTIONS(.cells = UINT64_C(1) << 60, .hashes = 1), &filter),
            EVB_ETOOBIG, "GiB");
    ck_assert(access("filter", F_OK) != 0 && access("env", F_OK) != 0);
}

START_TEST(large_filters_are_near_textbook_size)
{
    double worst = 0, worst_rate = 0;
    for (int step = 0; step <= 280; step++) {
        double rate = pow(10, -2 - step / 40.0);
        for (uint64_t keys = 1000000; keys <= 1000000000; keys *= 1000) {
            evb_tier_info tier =
                plan(OPTIONS(.variant = EVB_CLASSIC, .capacity = keys, .fpr = rate));
            double ratio = 8 * (double)tier.bytes / textbook_bits((double)keys, rate);
            REQUIRE(tier.fpr <= rate);
            worst_rate = ratio > worst ? rate : worst_rate;
            worst = fmax(worst, ratio);
        }
    }
    note("at most %.3fx textbook, at %.2g", worst, worst_rate);
    ck_assert_double_le(worst, 1.12);
}

/* Fills a fixed filter until it refuses, and returns it. */
static evb_filter *full_filter(int run, uint64_t capacity, double rate)
{
    evb_filter *filter = create(NULL, OPTIONS(.variant = run % 2 ? EVB_COUNTING : EVB_CLASSIC,
                                              .layout = run / 2 ? EVB_TEXTBOOK : EVB_LINES,
                                              .capacity = capacity, .fpr = rate, .seed = capacity));
    uint64_t taken = fill(filter, 0);
    EXPECT(taken >= capacity, "made for %" PRIu64 " keys at %g, it took %" PRIu64, capacity, rate,
           taken);
    require_range(filter, 0, taken);
    return filter;
}

START_TEST(tiny_filters_keep_their_rate)
{
    uint64_t hits = 0, trials = large_runs() ? 1000000 : 4000;
    for (uint64_t capacity = 1; capacity <= 500; capacity++) {
        evb_filter *filter = full_filter(_i, capacity, 1e-7);
        require_rate_kept(filter, 0);
        hits += count_present(filter, NEVER_ADDED, NEVER_ADDED + trials);
        OK(evb_close(filter));
    }
    require_hits_within(hits, 500 * trials, 1e-7);
}

START_TEST(loose_filters_keep_their_rate)
{
    static const double rates[] = {0.5, 0.3, 0.1};
    for (size_t i = 0; i < COUNT(rates); i++) {
        for (uint64_t capacity = 1; capacity < 100000; capacity += capacity / 2 + 1) {
            evb_filter *filter = full_filter(_i, capacity, rates[i]);
            require_rate_kept(filter, 20000);
            OK(evb_close(filter));
        }
    }
}

START_TEST(cells_and_hashes_give_the_textbook_rate)
{
    enum { KEYS = 100000, TRIALS = 1000000 };
    static const struct {
        uint64_t cells_per_key, hashes;
        double rate;
    } cases[] = {
        {4, 3, 0.147}, {8, 6, 0.0216}, {10, 7, 0.00819}, {16, 8, 0.000574}, {10, 5, 0.00943}};
    evb_options *options = OPTIONS(.cells = KEYS * cases[_i].cells_per_key,
                                   .hashes = cases[_i].hashes, .capacity = KEYS);
    require_near(plan(options).fpr, cases[_i].rate, 0.003);
    evb_filter *filter = create(NULL, options);
    add_range(filter, 0, KEYS);
    double measured = stats_of(filter).fpr;
    require_near(measured, cases[_i].rate, 0.02);
    require_hits_match(count_present(filter, KEYS, KEYS + TRIALS), TRIALS, measured);
    OK(evb_close(filter));
}

START_TEST(a_sparse_textbook_filter_is_planned_without_rounding_to_zero)
{
    require_near(plan(OPTIONS(.cells = 1000000000, .hashes = 5, .capacity = 1000000)).fpr, 3.1e-12,
                 0.01);
}

START_TEST(cells_are_exact_and_never_refuse_a_key)
{
    static const uint64_t sizes[] = {1, 32, 513, 70400};
    uint64_t cells = sizes[_i / 2];
    create_with_range("filter",
                      OPTIONS(.variant = _i % 2 ? EVB_COUNTING : 0, .cells = cells, .hashes = 3), 0,
                      10 * cells);
    evb_filter *filter = reopen("filter", NULL);
    evb_tier_info tier = tier_of(filter, 0);
    ck_assert_uint_eq(tier.cells, cells);
    ck_assert_uint_eq(tier.hashes, 3);
    const uint8_t *bytes;
    OK(evb_tier_cells(filter, 0, &bytes));
    for (uint64_t i = 0; i < tier.bytes * 8 / tier.cell_bits; i++) {
        uint64_t bit = i * tier.cell_bits;
        bool used = bytes[bit / 8] >> bit % 8 & ((1 << tier.cell_bits) - 1);
        REQUIRE(used == (i < cells));
    }
    evb_stats stats = stats_of(filter);
    ck_assert(stats.fpr == 1 && stats.fill == 1 && stats.fpr_target == 0);
    ck_assert(stats.room == UINT64_MAX && isfinite(stats.keys));
    OK(evb_close(filter));
}

/* The filters are empty, so they take no memory. Had positions only 32 bits to come from, they
 * would miss most of the ranges or most of the remainders. */
START_TEST(positions_spread_evenly_past_32_bits)
{
    enum { KEYS = 20000, BINS = 64 };
    evb_filter *filter = create(NULL, _i ? OPTIONS(.cells = UINT64_C(1) << 34, .hashes = 7)
                                         : OPTIONS(.variant = EVB_CLASSIC, .capacity = 550000000));
    uint64_t cells = tier_of(filter, 0).cells, ranges[BINS] = {0}, remainders[BINS] = {0};
    uint64_t total = 0;
    ck_assert_uint_ge(cells, UINT64_C(1) << 34);
    for (uint64_t key = 0; key < KEYS; key++) {
        evb_cell found[EVB_KEY_CELLS_MAX];
        int count = evb_key_cells(filter, 0, &key, sizeof key, found);
        OK(count);
        for (int i = 0; i < count; i += _i ? 1 : 8, total++) {
            REQUIRE(found[i].position < cells);
            ranges[found[i].position * BINS / cells]++;
            remainders[found[i].position % BINS]++;
        }
    }
    for (int i = 0; i < BINS; i++) {
        require_hits_match(ranges[i], total, 1.0 / BINS);
        require_hits_match(remainders[i], total, 1.0 / BINS);
    }
    OK(evb_close(filter));
}

START_TEST(a_file_over_4_gib_reopens)
{
    enum { KEYS = 20 };
    create_with_range("filter", OPTIONS(.cells = UINT64_C(35) << 30, .hashes = 3), 0, KEYS);
    ck_assert_uint_gt(file_size("filter"), UINT64_C(1) << 32);
    evb_filter *filter = reopen("filter", OPTIONS(.flags = EVB_READ_ONLY));
    uint64_t farthest = 0;
    for (uint64_t key = 0; key < KEYS; key++) {
        evb_cell cells[EVB_KEY_CELLS_MAX];
        REQUIRE(has_key(filter, key) && !has_key(filter, KEYS + key));
        REQUIRE(evb_key_cells(filter, 0, &key, sizeof key, cells) == 3);
        for (int i = 0; i < 3; i++)
            farthest = cells[i].position > farthest ? cells[i].position : farthest;
    }
    ck_assert_uint_gt(farthest / 8, UINT64_C(1) << 32);
    OK(evb_close(filter));
}

START_TEST(the_rate_holds_in_a_full_file_over_4_gib)
{
    enum { KEYS = 300000000, TRIALS = 20000000 };
    create_with_range("filter", OPTIONS(.variant = EVB_COUNTING, .capacity = KEYS, .fpr = 5e-6), 0,
                      KEYS);
    ck_assert_uint_gt(file_size("filter"), UINT64_C(1) << 32);
    evb_filter *filter = reopen("filter", OPTIONS(.flags = EVB_READ_ONLY));
    ck_assert_uint_gt(tier_of(filter, 0).cells, UINT64_C(1) << 32);
    require_range(filter, KEYS - TRIALS, KEYS);
    note("%.2f of the target", require_rate_kept(filter, TRIALS));
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, huge_textbook_sizes_do_not_overflow, 0, 2);
    tcase_add_loop_test(tests, the_largest_options_are_planned_within_the_rate, EVB_CLASSIC,
                        EVB_SCALABLE_COUNTING + 1);
    tcase_add_loop_test(tests, a_size_past_the_machine_is_refused_before_any_writing, 0, 3);
    tcase_add_test(tests, large_filters_are_near_textbook_size);
    tcase_add_loop_test(tests, tiny_filters_keep_their_rate, 0, 4);
    tcase_add_loop_test(tests, loose_filters_keep_their_rate, 0, 4);
    tcase_add_loop_test(tests, cells_and_hashes_give_the_textbook_rate, 0, 5);
    tcase_add_test(tests, a_sparse_textbook_filter_is_planned_without_rounding_to_zero);
    tcase_add_loop_test(tests, cells_are_exact_and_never_refuse_a_key, 0, 8);
    tcase_add_loop_test(tests, positions_spread_evenly_past_32_bits, 0, 2);
    tcase_add_test(tests, a_file_over_4_gib_reopens);
    if (large_runs())
        tcase_add_test(tests, the_rate_holds_in_a_full_file_over_4_gib);
}
