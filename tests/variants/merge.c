/* Merging: what is folded, stacked and refused, and what the result can do afterwards. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"

#include <unistd.h>

/* The result must hold the keys below `end` within its target, and be as the report says. */
static void require_union(const char *location, const evb_merge_report *report, uint64_t end)
{
    evb_filter *filter = reopen(location, OPTIONS(.flags = EVB_READ_ONLY));
    evb_stats stats = stats_of(filter);
    OK(evb_verify(filter, NULL, NULL));
    require_range(filter, 0, end);
    require_rate_kept(filter, 100000);
    ck_assert(report->tiers_kept == stats.tiers && report->bytes == stats.bytes);
    ck_assert(report->tiers_read == report->tiers_folded + report->tiers_kept);
    ck_assert(report->keys == stats.keys && report->keys_upper_bound == stats.keys_upper_bound);
    ck_assert(report->fpr == stats.fpr && report->fpr_target == stats.fpr_target);
    if (stats.keys_upper_bound)
        ck_assert_double_ge(stats.keys, 0.95 * (double)end);
    else
        require_near(stats.keys, (double)end, 0.05);
    OK(evb_close(filter));
}

static void create_shards(const char **inputs, int count, const evb_options *options, uint64_t keys)
{
    for (int i = 0; i < count; i++)
        create_with_range(inputs[i] = location_in(i % STORES, i), options, i * keys,
                          (i + 1) * keys);
}

static void require_cells_of_one_pass(const char *location, const evb_options *options,
                                      uint64_t end)
{
    evb_filter *merged = reopen(location, NULL), *whole = create(NULL, options);
    add_range(whole, 0, end);
    require_same_cells(merged, whole);
    OK(evb_close(merged));
    OK(evb_close(whole));
}

START_TEST(shards_sized_for_the_union_give_the_cells_of_one_pass)
{
    enum { KEYS = 200000 };
    const char *inputs[4];
    evb_options *options = OPTIONS(.variant = EVB_CLASSIC + _i % 2, .layout = EVB_LINES + _i / 2,
                                   .capacity = KEYS, .fpr = 1e-3);
    create_shards(inputs, 4, options, KEYS / 4);
    evb_merge_report report = merge("all", inputs, 4, NULL);
    ck_assert(report.tiers_folded == 3 && !report.keys_upper_bound);
    require_union("all", &report, KEYS);
    require_cells_of_one_pass("all", options, KEYS);

    evb_filter *all = reopen("all", NULL);
    fill(all, KEYS);
    require_rate_kept(all, 100000);
    OK(evb_close(all));
}

START_TEST(full_shards_are_refused_with_a_rate_that_works)
{
    enum { KEYS = 10000 };
    const char *inputs[4];
    uint32_t flags = _i / 2 ? EVB_GROW : 0;
    create_shards(inputs, 4,
                  OPTIONS(.variant = EVB_CLASSIC + _i % 2, .capacity = KEYS, .fpr = 0.01), KEYS);
    evb_merge_report refusal = EVB_INIT(evb_merge_report);
    REFUSED(evb_merge("all", inputs, 4, OPTIONS(.flags = flags), &refusal), EVB_ERATE, "all",
            "0.01");
    ck_assert(access("all", F_OK) != 0);
    ck_assert(refusal.fpr > 0.01 && refusal.fpr < 0.04);
    ck_assert(refusal.fpr_needed > refusal.fpr && refusal.fpr_needed <= 0.04);

    evb_merge_report report =
        merge("all", inputs, 4, OPTIONS(.flags = flags, .fpr = refusal.fpr_needed));
    ck_assert(report.fpr == refusal.fpr && report.fpr_target == refusal.fpr_needed);
    require_union("all", &report, 4 * KEYS);
    evb_filter *all = reopen("all", NULL);
    if (flags)
        add_range(all, 4 * KEYS, 40 * KEYS);
    else
        fill(all, 4 * KEYS);
    require_rate_kept(all, 100000);
    OK(evb_close(all));
}

START_TEST(no_rate_is_offered_when_none_would_do)
{
    const char *inputs[3];
    create_shards(inputs, 3, OPTIONS(.variant = EVB_CLASSIC, .capacity = 10000, .fpr = 0.5), 10000);
    evb_merge_report report = EVB_INIT(evb_merge_report);
    REFUSED(evb_merge("all", inputs, 3, NULL, &report), EVB_ERATE, "0.5");
    ck_assert(report.fpr > 0.5 && report.fpr_needed == 0);
}

START_TEST(fixed_shards_that_keep_a_share_merge_when_full)
{
    const char *inputs[4];
    create_shards(inputs, 4,
                  OPTIONS(.variant = EVB_CLASSIC, .capacity = 10000, .fpr = 0.01, .shards = 4),
                  10000);
    evb_merge_report report = merge("all", inputs, 4, NULL);
    require_union("all", &report, 40000);
}

/* Inputs of any kind, size and overlap. Whatever is accepted must keep its rate as it is fed on. */
START_TEST(mixed_inputs_merge_or_name_the_rate_they_need)
{
    uint64_t random = _i, end = 0;
    const char *inputs[5];
    size_t count = 1 + next_random(&random) % COUNT(inputs);
    double strictest = 1;
    bool grows = next_random(&random) % 4 == 0;
    evb_options options = *OPTIONS(.flags = EVB_NO_SYNC | (grows ? EVB_GROW : 0));
    for (size_t i = 0; i < count; i++) {
        bool scalable = next_random(&random) % 3 == 0;
        uint64_t capacity = 1000 << next_random(&random) % 3;
        uint64_t keys = capacity * (1 + next_random(&random) % (scalable ? 40 : 4)) / 4;
        uint64_t first = end - next_random(&random) % 3 * end / 2;
        double rate = next_random(&random) % 4 ? 1e-3 : 1e-2;
        create_with_range(inputs[i] = location_in(IN_FILE, (int)i),
                          OPTIONS(.variant = (scalable ? EVB_SCALABLE : EVB_CLASSIC) + _i % 2,
                                  .layout = next_random(&random) % 5 ? EVB_LINES : EVB_TEXTBOOK,
                                  .capacity = capacity, .fpr = rate),
                          first, first + keys);
        end = first + keys > end ? first + keys : end;
        strictest = fmin(strictest, rate);
        grows |= scalable;
    }
    evb_merge_report report = EVB_INIT(evb_merge_report);
    int result = evb_merge("all", inputs, count, &options, &report);
    ck_assert_double_eq(report.fpr_target, strictest);
    if (result == EVB_ERATE) {
        options.fpr = report.fpr_needed;
        result = evb_merge("all", inputs, count, &options, &report);
    }
    OK(result);
    require_union("all", &report, end);
    evb_filter *all =
        reopen("all", OPTIONS(.variant = (grows ? EVB_SCALABLE : EVB_CLASSIC) + _i % 2));
    uint64_t fed = grows ? 5 * end : fill(all, end);
    if (grows)
        add_range(all, end, fed);
    require_range(all, 0, fed);
    require_rate_kept(all, 20000);
    OK(evb_close(all));
}

START_TEST(overlap_is_counted_once_where_shapes_allow)
{
    evb_options *options = OPTIONS(.capacity = 100000, .fpr = 1e-3);
    create_with_range("a", options, 0, 100000);
    create_with_range("b", options, 50000, 150000);
    create_with_range("unlike", OPTIONS(.capacity = 200000, .fpr = 1e-3), 0, 150000);
    evb_merge_report report = merge("all", INPUTS("a", "b"), NULL);
    ck_assert(report.tiers_kept == 2 && !report.keys_upper_bound);
    require_union("all", &report, 150000);
    report = merge("all", INPUTS("all", "unlike"), NULL);
    ck_assert(report.keys_upper_bound);
    require_union("all", &report, 150000);
}

START_TEST(a_copy_adds_nothing_to_bits_and_is_refused_for_counters)
{
    enum { KEYS = 20000 };
    evb_filter *filter =
        create("a", OPTIONS(.variant = _i, .capacity = _i < EVB_SCALABLE ? KEYS : 100));
    add_range(filter, 0, KEYS);
    OK(evb_save(filter, "copy", OPTIONS(.flags = EVB_NO_SYNC)));
    evb_stats before = stats_of(filter);
    OK(evb_close(filter));
    if (_i == EVB_COUNTING || _i == EVB_SCALABLE_COUNTING) {
        REFUSED(evb_merge("all", INPUTS("a", "copy"), NULL, NULL), EVB_EMISMATCH, "a and copy",
                "twice");
        return;
    }
    evb_merge_report report = merge("all", INPUTS("a", "copy", "a"), NULL);
    require_near(report.keys, before.keys, 1e-9);
    ck_assert(report.bytes == before.bytes && report.tiers_kept == before.tiers);
    require_union("all", &report, KEYS);
}

START_TEST(counters_cannot_take_a_result_back)
{
    evb_options *options = OPTIONS(.variant = EVB_SCALABLE_COUNTING, .capacity = 100);
    /* An empty filter has no origin yet, so it can serve as the template of several shards. */
    evb_filter *template = create(NULL, options);
    const char *inputs[] = {"north", "south"};
    for (uint64_t i = 0; i < 2; i++) {
        OK(evb_save(template, inputs[i], OPTIONS(.flags = EVB_NO_SYNC)));
        evb_filter *shard = reopen(inputs[i], NULL);
        add_range(shard, 10 * i, 10 * i + 10);
        OK(evb_close(shard));
    }
    OK(evb_close(template));
    merge("all", inputs, 2, NULL);
    create_with_range("east", options, 20, 30);
    REFUSED(evb_merge("south", INPUTS("east", "south", "all"), NULL, NULL), EVB_EMISMATCH,
            "south and all", "origin");
    evb_merge_report report = merge("all", INPUTS("east", "all"), NULL);
    require_union("all", &report, 30);
}

START_TEST(mismatches_name_the_files_and_the_difference)
{
    create_with_range("plain", OPTIONS(.variant = EVB_SCALABLE, .capacity = 10), 0, 1);
    create_with_range("seeded", OPTIONS(.variant = EVB_SCALABLE, .capacity = 10, .seed = 77), 0, 1);
    create_with_range("tight", OPTIONS(.capacity = 10, .fpr = 1e-12), 0, 1);
    create_with_range("other", OPTIONS(.capacity = 10, .variant = EVB_COUNTING), 0, 1);
    REFUSED(evb_merge("all", INPUTS("plain", "plain", "seeded"), NULL, NULL), EVB_EMISMATCH,
            "plain and seeded", "seeds", "77");
    REFUSED(evb_merge("all", INPUTS("plain", "tight"), NULL, NULL), EVB_EMISMATCH,
            "plain and tight", "digest widths", "64 and 128");
    REFUSED(evb_merge("all", INPUTS("plain", "other"), NULL, NULL), EVB_EMISMATCH,
            "plain and other", "counts repeats", "counting");
    REFUSED(evb_merge("all", INPUTS("plain", "missing"), NULL, NULL), -ENOENT, "missing");
    REFUSED(evb_merge("all", INPUTS("plain"), OPTIONS(.fpr = 1e-12), NULL), EVB_EOPTION, "64-bit");
    ck_assert(access("all", F_OK) != 0);
}

START_TEST(inputs_with_no_target_fold_until_one_is_given)
{
    enum { KEYS = 30000 };
    const char *inputs[3];
    evb_options *options = OPTIONS(.variant = _i, .cells = 10 * KEYS + 1, .hashes = 7);
    create_shards(inputs, 3, options, KEYS / 3);
    ck_assert_double_eq(merge("all", inputs, 3, NULL).fpr_target, 0);
    require_cells_of_one_pass("all", options, KEYS);
    evb_filter *all = reopen("all", options);
    add_range(all, 0, 10 * KEYS);
    OK(evb_close(all));

    REFUSED(evb_merge("grown", inputs, 3, OPTIONS(.flags = EVB_GROW), NULL), EVB_EOPTION, "target");
    REFUSED(evb_merge("grown", inputs, 3, OPTIONS(.fpr = 1e-6), NULL), EVB_ERATE, "1e-06");
    evb_merge_report report = merge("grown", inputs, 3, OPTIONS(.flags = EVB_GROW, .fpr = 0.01));
    require_union("grown", &report, KEYS);
    all = reopen("grown", NULL);
    add_range(all, KEYS, 10 * KEYS);
    require_rate_kept(all, 100000);
    OK(evb_close(all));

    merge("fixed", inputs, 3, OPTIONS(.fpr = 0.02));
    all = reopen("fixed", NULL);
    ck_assert_uint_gt(fill(all, KEYS), KEYS);
    require_rate_kept(all, 100000);
    OK(evb_close(all));
}

START_TEST(a_live_input_gives_what_it_has_committed)
{
    const char *live = location_in(_i, SEEN), *still = location_in(_i, 1),
               *all = location_in(_i, 2);
    evb_options *options = OPTIONS(.capacity = 100, .fpr = 1e-9);
    create_with_range(still, options, 0, 1000);
    evb_filter *writer = create(live, options);
    add_range(writer, 1000, 2000);
    OK(evb_commit(writer));
    add_range(writer, 2000, 3000);
    evb_merge_report report = merge(all, INPUTS(live, still), NULL);
    require_union(all, &report, 2000);
    evb_filter *result = reopen(all, NULL);
    ck_assert_uint_eq(count_present(result, 2000, 3000), 0);
    OK(evb_close(result));

    /* The output is the live filter now, and its writer goes on in the result. */
    OK(evb_commit(writer));
    merge(live, INPUTS(live, still), NULL);
    add_range(writer, 3000, 9000);
    require_range(writer, 0, 9000);
    require_rate_kept(writer, 1000);
    OK(evb_close(writer));
}

static int cancel(void *context, uint64_t done, uint64_t total)
{
    ++*(int *)context;
    return done <= total;
}

START_TEST(the_output_changes_only_when_it_may)
{
    const char *inputs[2], *output = location_in(_i, 2);
    create_shards(inputs, 2, OPTIONS(.variant = EVB_SCALABLE, .capacity = 100), 1000);
    create_with_range(output, OPTIONS(.variant = EVB_SCALABLE, .capacity = 100), 5000, 5010);
    REFUSED(evb_merge(output, inputs, 2, NULL, NULL), -EEXIST, output);
    evb_merge_report dry = merge(NULL, inputs, 2, OPTIONS(.flags = EVB_DRY_RUN));
    merge(output, inputs, 2, OPTIONS(.flags = EVB_DRY_RUN | EVB_REPLACE));
    int calls = 0;
    REFUSED(evb_merge(output, inputs, 2,
                      OPTIONS(.flags = EVB_REPLACE, .progress = cancel, .context = &calls), NULL),
            -ECANCELED, output);
    ck_assert_int_eq(calls, 1);
    evb_filter *filter = reopen(output, NULL);
    ck_assert_uint_eq(count_present(filter, 0, 5010), 10);
    OK(evb_close(filter));

    evb_merge_report report = merge(output, inputs, 2, OPTIONS(.flags = EVB_REPLACE));
    ck_assert_mem_eq(&dry, &report, sizeof report);
    require_union(output, &report, 2000);
}

START_TEST(a_damaged_input_is_not_merged)
{
    create_with_range("sound", OPTIONS(.variant = EVB_SCALABLE), 0, 1000);
    evb_filter *filter = create("damaged", OPTIONS(.variant = EVB_SCALABLE));
    add_range(filter, 0, 1000);
    OK(evb_checkpoint(filter));
    evb_tier_info tier = tier_of(filter, 0);
    OK(evb_close(filter));
    FILE *file = fopen("damaged", "r+");
    REQUIRE(file && fseek(file, (long)(tier.offset + tier.bytes / 2), SEEK_SET) == 0);
    REQUIRE(fputs("damage", file) >= 0 && fclose(file) == 0);
    REFUSED(evb_merge("all", INPUTS("sound", "damaged"), NULL, NULL), EVB_EDAMAGED, "damaged: ");
    ck_assert(access("all", F_OK) != 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, shards_sized_for_the_union_give_the_cells_of_one_pass, 0, 4);
    tcase_add_loop_test(tests, full_shards_are_refused_with_a_rate_that_works, 0, 4);
    tcase_add_test(tests, no_rate_is_offered_when_none_would_do);
    tcase_add_test(tests, fixed_shards_that_keep_a_share_merge_when_full);
    tcase_add_loop_test(tests, mixed_inputs_merge_or_name_the_rate_they_need, 0,
                        large_runs() ? 600 : 30);
    tcase_add_test(tests, overlap_is_counted_once_where_shapes_allow);
    tcase_add_loop_test(tests, a_copy_adds_nothing_to_bits_and_is_refused_for_counters, EVB_CLASSIC,
                        EVB_SCALABLE_COUNTING + 1);
    tcase_add_test(tests, counters_cannot_take_a_result_back);
    tcase_add_test(tests, mismatches_name_the_files_and_the_difference);
    tcase_add_loop_test(tests, inputs_with_no_target_fold_until_one_is_given, EVB_CLASSIC,
                        EVB_COUNTING + 1);
    ON_BOTH_STORES(tests, a_live_input_gives_what_it_has_committed);
    ON_BOTH_STORES(tests, the_output_changes_only_when_it_may);
    tcase_add_test(tests, a_damaged_input_is_not_merged);
}
