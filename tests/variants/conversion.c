/* Quotient filters converted to Bloom filters, and merged with them. */
#include "tests/support/clock.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"
#include "tests/support/system.h"

#define CONVERTING(...) CLOCKED(.flags = EVB_CONVERT | EVB_REPLACE, __VA_ARGS__)

static evb_info require_sound(const char *location, uint64_t first, uint64_t end, uint64_t trials)
{
    evb_filter *filter = reopen(location, CLOCKED(.flags = EVB_READ_ONLY));
    evb_info info = info_of(filter);
    require_range(filter, first, end);
    require_rate_kept(filter, trials);
    OK(evb_close(filter));
    return info;
}

/* Each Bloom variant, in each layout. */
START_TEST(a_conversion_is_sized_to_the_exact_count_and_keeps_its_rate)
{
    static const uint64_t counts[] = {0, 1, 2, 7, 50, 333, 2500, 100000};
    uint32_t variant = EVB_CLASSIC + _i / 2, layout = EVB_LINES + _i % 2;
    for (size_t i = 0; i < COUNT(counts); i++) {
        uint64_t keys = counts[i];
        create_with_range("a", OPTIONS(.flags = EVB_REPLACE, .seed = i), 0, keys * 2 / 3);
        create_with_range("b", OPTIONS(.flags = EVB_REPLACE, .seed = i), keys / 3, keys);
        merge("out", INPUTS("a", "b"),
              CONVERTING(.variant = variant, .layout = layout, .fpr = 0.01));
        evb_info info = require_sound("out", 0, keys, 100000);
        ck_assert(info.variant == variant && info.layout == layout && info.seed == i);
        ck_assert(info.capacity == (keys ? keys : 1) && info.format == 1 &&
                  info.fpr_target == 0.01);
        if (variant == EVB_CLASSIC && keys > 10000)
            ck_assert_uint_le(8 * info.bytes, 11 * keys);
    }
}

START_TEST(a_conversion_takes_a_capacity_and_can_follow_a_difference)
{
    create_with_range("a", NULL, 0, 3000);
    create_with_range("b", NULL, 1000, 3000);
    merge("out", INPUTS("a", "b"),
          OPTIONS(.flags = EVB_CONVERT | EVB_SUBTRACT, .variant = EVB_COUNTING, .capacity = 5000));
    evb_filter *filter = reopen("out", OPTIONS(.capacity = 5000));
    require_range(filter, 0, 1000);
    ck_assert_uint_eq(count_present(filter, 1000, 3000), 0);
    add_range(filter, 1000, 5000);
    ck_assert(remove_key(filter, 0) == EVB_REMOVED && !has_key(filter, 0));
    OK(evb_close(filter));
}

START_TEST(a_conversion_is_refused_with_its_cause)
{
    create_with_range("exact", NULL, 0, 1000);
    REFUSED(
        evb_merge("out", INPUTS("exact"), CONVERTING(.variant = EVB_CLASSIC, .fpr = 1e-9), NULL),
        EVB_EMISMATCH, "128");
    REFUSED(evb_merge("out", INPUTS("exact"), CONVERTING(.variant = EVB_CLASSIC, .capacity = 999),
                      NULL),
            EVB_EOPTION, "1000", "999");
    REFUSED(evb_merge("out", INPUTS("exact"), CONVERTING(.variant = EVB_CLASSIC, .ttl = 60), NULL),
            EVB_EOPTION, "TTL");
    REFUSED(evb_merge("exact", INPUTS("exact"),
                      OPTIONS(.flags = EVB_CONVERT, .variant = EVB_CLASSIC), NULL),
            EVB_EMISMATCH, "for good");
    ck_assert_int_ne(access("out", F_OK), 0);
    ck_assert_uint_eq(require_sound("exact", 0, 1000, 1000).variant, EVB_QUOTIENT);
    merge("exact", INPUTS("exact"), CONVERTING(.variant = EVB_CLASSIC));
    ck_assert_uint_eq(require_sound("exact", 0, 1000, 1000).variant, EVB_CLASSIC);
}

/* The quotient filter has a few keys, as many as the other's capacity, or far more. */
START_TEST(a_union_with_a_bloom_filter_keeps_its_rate)
{
    uint64_t end = 10000 + (const uint64_t[]){10, 10000, 400000}[_i % 3];
    create_with_range(
        "bloom", OPTIONS(.capacity = 10000, .fpr = 0.01, .layout = EVB_LINES + _i / 3), 0, 10000);
    create_with_range("exact", NULL, 5000, end);
    merge("out", INPUTS("exact", "bloom"), NULL);
    evb_info info = require_sound("out", 0, end, 500000);
    ck_assert(info.variant == EVB_SCALABLE && info.fpr_target == 0.01 && info.capacity == 10000);
}

START_TEST(a_classic_filter_takes_what_fits_and_refuses_the_rest)
{
    create_with_range("bloom", OPTIONS(.variant = EVB_CLASSIC, .capacity = 10000, .fpr = 0.01), 0,
                      5000);
    create_with_range("exact", NULL, 4000, 9500);
    merge("bloom", INPUTS("bloom", "exact"), NULL);
    ck_assert_uint_eq(require_sound("bloom", 0, 9500, 200000).variant, EVB_CLASSIC);
    create_with_range("more", NULL, 9500, 19400);
    REFUSED(evb_merge("bloom", INPUTS("bloom", "more"), NULL, NULL), EVB_ERATE, "rate");
    require_sound("bloom", 0, 9500, 200000);
}

/* The shard keeps all its keys, and is merged in again each night. */
START_TEST(nightly_repeats_take_no_more_cells)
{
    create_with_range("total", OPTIONS(.capacity = 10000, .fpr = 1e-3), 0, 30000);
    create_with_range("shard", NULL, 20000, 60000);
    evb_merge_report first = merge("total", INPUTS("total", "shard"), NULL);
    for (int night = 0; night < 20; night++) {
        evb_merge_report report = merge("total", INPUTS("total", "shard"), NULL);
        ck_assert(report.bytes == first.bytes && report.fpr == first.fpr);
    }
    require_sound("total", 0, 60000, 500000);
}

/* And now it gains keys each day, until the total has grown tenfold. */
START_TEST(a_growing_shard_merges_into_a_bloom_filter_night_after_night)
{
    enum { OLD = 30000, DAILY = 5000, NIGHTS = 60 };
    const evb_options *options = OPTIONS(.capacity = 10000, .fpr = 1e-3);
    create_with_range("total", options, 0, OLD);
    evb_filter *shard = create("shard", NULL);
    for (uint64_t night = 0; night < NIGHTS; night++) {
        add_range(shard, OLD + night * DAILY, OLD + (night + 1) * DAILY);
        OK(evb_commit(shard));
        merge("total", INPUTS("total", "shard"), NULL);
    }
    OK(evb_close(shard));
    evb_info info = require_sound("total", 0, OLD + NIGHTS * DAILY, 500000);
    create_with_range("direct", options, 0, OLD + NIGHTS * DAILY);
    evb_info direct = require_sound("direct", 0, OLD, 1);
    note("%" PRIu64 " tiers in %" PRIu64 " bytes, and by adds %" PRIu64 " in %" PRIu64, info.tiers,
         info.bytes, direct.tiers, direct.bytes);
    ck_assert_uint_le(info.bytes, 3 * direct.bytes);
}

/* Run n adds its keys at the end of slice n. The Bloom filter met them all in the first. */
START_TEST(no_key_expires_sooner_in_a_bloom_filter)
{
    enum { RUNS = 8, EACH = 300 };
    create_with_range("bloom", CLOCKED(.ttl = TTL / 1000, .capacity = 10000, .fpr = 1e-7), 0,
                      RUNS * EACH);
    evb_filter *filter = create("exact", CLOCKED(.ttl = TTL / 1000));
    for (int64_t run = 0; run < RUNS; run++) {
        now = START + (run + 1) * SLICE - 1;
        add_range(filter, run * EACH, (run + 1) * EACH);
    }
    OK(evb_close(filter));
    if (_i)
        merge("out", INPUTS("exact"), CONVERTING(.variant = EVB_SCALABLE, .fpr = 1e-7));
    else
        merge("out", INPUTS("bloom", "exact"), CLOCKED(.flags = 0));
    filter = reopen("out", CLOCKED(.ttl = TTL / 1000));
    for (int64_t run = 0; run < RUNS; run++) {
        now = START + (run + 1) * SLICE - 1 + TTL;
        require_range(filter, run * EACH, RUNS * EACH);
        ck_assert_uint_eq(count_present(filter, 0, run * EACH), 0);
    }
    OK(evb_close(filter));
}

START_TEST(a_union_with_a_bloom_filter_is_refused_with_its_cause)
{
    create_with_range("exact", NULL, 0, 100);
    create_with_range("counts", OPTIONS(.variant = EVB_SCALABLE_COUNTING, .capacity = 10), 0, 10);
    create_with_range("wide", OPTIONS(.capacity = 10, .fpr = 1e-10), 0, 10);
    create_with_range("timed", OPTIONS(.capacity = 10, .fpr = 1e-3, .ttl = 60), 0, 10);
    create_with_range("bloom", OPTIONS(.capacity = 10, .fpr = 1e-3), 0, 10);
    REFUSED(evb_merge("out", INPUTS("exact", "counts"), NULL, NULL), EVB_EMISMATCH,
            "counts repeats");
    REFUSED(evb_merge("out", INPUTS("wide", "exact"), NULL, NULL), EVB_EMISMATCH, "128");
    REFUSED(evb_merge("out", INPUTS("exact", "timed"), NULL, NULL), EVB_EMISMATCH, "TTL");
    REFUSED(evb_merge("exact", INPUTS("bloom", "exact"), OPTIONS(.flags = EVB_REPLACE), NULL),
            EVB_EMISMATCH, "for good");
    ck_assert_int_ne(access("out", F_OK), 0);
    ck_assert_uint_eq(require_sound("exact", 0, 100, 1000).variant, EVB_QUOTIENT);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_conversion_is_sized_to_the_exact_count_and_keeps_its_rate, 0, 8);
    tcase_add_test(tests, a_conversion_takes_a_capacity_and_can_follow_a_difference);
    tcase_add_test(tests, a_conversion_is_refused_with_its_cause);
    tcase_add_loop_test(tests, a_union_with_a_bloom_filter_keeps_its_rate, 0, 6);
    tcase_add_test(tests, a_classic_filter_takes_what_fits_and_refuses_the_rest);
    tcase_add_test(tests, nightly_repeats_take_no_more_cells);
    tcase_add_test(tests, a_growing_shard_merges_into_a_bloom_filter_night_after_night);
    tcase_add_loop_test(tests, no_key_expires_sooner_in_a_bloom_filter, 0, 2);
    tcase_add_test(tests, a_union_with_a_bloom_filter_is_refused_with_its_cause);
}
