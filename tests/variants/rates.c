/* False positives, counted: within the target, and what the filter says that they are. */
#include "tests/support/rates.h"
#include "tests/support/filters.h"
#include "tests/support/keys.h"

START_TEST(every_variant_keeps_and_knows_its_rate)
{
    uint32_t variant = EVB_CLASSIC + _i % 4, layout = _i / 16 ? EVB_TEXTBOOK : EVB_LINES;
    int digits = 1 + _i / 4 % 4;
    double rate = pow(10, -digits);
    bool grows = variant >= EVB_SCALABLE;
    /* With no share kept for other shards, a filter that grows comes closest to its target. */
    evb_filter *filter = create(NULL, OPTIONS(.variant = variant, .layout = layout, .fpr = rate,
                                              .capacity = grows ? 200 : 50000, .shards = 1));
    uint64_t keys = grows ? 60000 : fill(filter, 0), trials = digits < 3 ? 200000 : 1500000;
    if (grows)
        add_range(filter, 0, keys);
    require_range(filter, 0, keys);
    evb_stats stats = stats_of(filter);
    uint64_t hits = count_present(filter, NEVER_ADDED, NEVER_ADDED + trials);
    note("%s, %s, %g: counted %.3g, stated %.3g", evb_variant_name(variant),
         evb_layout_name(layout), rate, (double)hits / (double)trials, stats.fpr);
    ck_assert_double_le(stats.fpr, rate);
    require_hits_match(hits, trials, stats.fpr);
    /* A key that an older tier claimed by mistake leaves no trace. */
    require_near(stats.keys, (double)keys, 0.02 + (grows ? stats.fpr : 0));
    OK(evb_close(filter));
}

enum { KEY_MAX = 200 };

static size_t spell(int style, uint64_t number, char *key)
{
    if (style == 0)
        return (size_t)sprintf(key, "%" PRIu64, number);
    if (style == 1) {
        number = __builtin_bswap64(number);
        memcpy(key, &number, sizeof number);
        return sizeof number;
    }
    /* Each key differs from the one before it in a single character, by a Gray code. */
    size_t size = style == 2 ? 60 : KEY_MAX;
    memset(key, 'a', size);
    key[sprintf(key, "https://example.org")] = '/';
    for (uint64_t code = number ^ number >> 1, at = 30; code; code >>= 1, at++)
        key[at] = code & 1 ? 'b' : 'a';
    return size;
}

START_TEST(structured_keys_keep_the_rate)
{
    enum { KEYS = 50000, TRIALS = 400000 };
    char key[KEY_MAX];
    evb_filter *filter = create(NULL, OPTIONS(.variant = _i / 4 ? EVB_COUNTING : EVB_CLASSIC,
                                              .capacity = KEYS, .fpr = 1e-3));
    uint64_t hits = 0;
    for (uint64_t i = 0; i < KEYS; i++)
        OK(evb_add(filter, key, spell(_i % 4, i, key)));
    for (uint64_t i = KEYS; i < KEYS + TRIALS; i++)
        hits += evb_contains(filter, key, spell(_i % 4, i, key)) != 0;
    require_rate_kept(filter, 0);
    require_hits_match(hits, TRIALS, stats_of(filter).fpr);
    OK(evb_close(filter));
}

START_TEST(stats_add_up_the_tiers)
{
    evb_filter *filter = create(NULL, OPTIONS(.capacity = 1000, .fpr = 0.01));
    evb_stats stats = stats_of(filter);
    ck_assert(stats.keys == 0 && stats.fpr == 0 && stats.fill == 0 && stats.capacity == 1000);
    add_range(filter, 0, 30000);
    stats = stats_of(filter);
    double keys = 0, missed = 1, budgets = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < stats.tiers; i++) {
        evb_tier_info tier = EVB_INIT(evb_tier_info);
        OK(evb_measure_tier(filter, i, &tier));
        ck_assert_double_le(tier.fpr, tier.budget);
        ck_assert_uint_eq(tier.flags, i + 1 == stats.tiers ? EVB_TIER_OPEN : 0);
        keys += tier.keys;
        missed *= 1 - tier.fpr;
        budgets += tier.budget;
        bytes += tier.bytes;
    }
    require_near(stats.keys, keys, 1e-9);
    require_near(stats.fpr, 1 - missed, 1e-6);
    ck_assert_double_le(budgets, 0.01 / 8);
    ck_assert(stats.bytes == bytes && !stats.keys_upper_bound && !stats.stuck);
    OK(evb_close(filter));
}

START_TEST(room_is_what_still_fits)
{
    evb_filter *filter = create(NULL, OPTIONS(.variant = _i, .capacity = 100000, .fpr = 1e-3));
    add_range(filter, 0, 30000);
    uint64_t room = stats_of(filter).room, taken = fill(filter, 30000) - 30000;
    ck_assert_uint_le(room, taken);
    require_near((double)room, (double)taken, 0.05);
    ck_assert_uint_eq(stats_of(filter).room, 0);
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_variant_keeps_and_knows_its_rate, 0, 32);
    tcase_add_loop_test(tests, structured_keys_keep_the_rate, 0, 8);
    tcase_add_test(tests, stats_add_up_the_tiers);
    tcase_add_loop_test(tests, room_is_what_still_fits, EVB_CLASSIC, EVB_COUNTING + 1);
}
