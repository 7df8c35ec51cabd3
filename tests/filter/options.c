/* Options and their defaults, structures of other releases, and calls that do not suit a handle. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"

#include <stddef.h>
#include <unistd.h>

START_TEST(defaults_are_as_documented)
{
    evb_filter *filter;
    OK(evb_create(NULL, OPTIONS(.variant = EVB_SCALABLE), &filter));
    evb_info info = info_of(filter);
    ck_assert(info.variant == EVB_SCALABLE && info.layout == EVB_LINES && info.shards == 8);
    ck_assert(info.capacity == 1000000 && info.fpr_target == 1e-6 && info.digest_bits == 64);
    ck_assert(!info.seed && !info.ttl && !info.format && !info.image_bytes && info.tiers == 1);
    OK(evb_close(filter));

    OK(evb_create(NULL, NULL, &filter));
    ck_assert_uint_eq(info_of(filter).variant, EVB_QUOTIENT);
    OK(evb_close(filter));

    OK(evb_plan(OPTIONS(.variant = EVB_COUNTING, .capacity = 10, .fpr = 1e-9), &info, NULL));
    ck_assert(info.shards == 1 && info.digest_bits == 128);
    OK(evb_plan(OPTIONS(.cells = 100, .hashes = 2), &info, NULL));
    ck_assert(info.variant == EVB_CLASSIC && info.layout == EVB_TEXTBOOK && info.fpr_target == 0);
}

START_TEST(the_plan_is_what_is_made)
{
    evb_options *options = OPTIONS(.variant = _i, .capacity = 20000, .fpr = 0.01);
    evb_tier_info planned = EVB_INIT(evb_tier_info), made = EVB_INIT(evb_tier_info);
    OK(evb_plan(options, NULL, &planned));
    evb_filter *filter = create(NULL, options);
    add_range(filter, 0, 20000);
    OK(evb_measure_tier(filter, 0, &made));
    ck_assert(made.cells == planned.cells && made.hashes == planned.hashes);
    require_near(made.fill, planned.fill, 0.02);
    require_near(made.fpr, planned.fpr, 0.15);
    OK(evb_close(filter));
}

static const struct {
    evb_options options;
    const char *word;
} invalid[] = {
    {{.fpr = 1}, "rate"},
    {{.fpr = 2}, "rate"},
    {{.fpr = -1}, "rate"},
    {{.fpr = 0.51}, "rate"},
    {{.fpr = 9e-16}, "rate"},
    {{.fpr = NAN}, "nan"},
    {{.fpr = INFINITY}, "inf"},
    {{.capacity = (uint64_t)-5}, "capacity"},
    {{.capacity = 1000000000000001}, "capacity"},
    {{.variant = EVB_CLASSIC}, "capacity"},
    {{.variant = EVB_COUNTING}, "capacity"},
    {{.variant = 6}, "variant"},
    {{.variant = EVB_QUOTIENT, .layout = EVB_TEXTBOOK}, "textbook"},
    {{.variant = EVB_QUOTIENT, .cells = 100, .hashes = 2}, "no cells"},
    {{.variant = EVB_QUOTIENT, .fpr = 1e-15, .capacity = 20000}, "18446 keys"},
    {{.variant = 256 + EVB_SCALABLE}, "variant"},
    {{.layout = 3}, "layout"},
    {{.shards = 65537}, "shards"},
    {{.flags = 1U << 31}, "option"},
    {{.ttl = UINT64_C(101) * 366 * 86400}, "TTL"},
    {{.ttl = 60, .variant = EVB_CLASSIC, .capacity = 10}, "not classic"},
    {{.ttl = 60, .variant = EVB_COUNTING, .capacity = 10}, "not counting"},
    {{.ttl = 60, .variant = EVB_SCALABLE_COUNTING}, "not scalable-counting"},
    {{.ttl = 60, .cells = 100, .hashes = 2}, "TTL"},
    {{.cells = 100}, "both"},
    {{.hashes = 3}, "both"},
    {{.cells = 100, .hashes = 65}, "hashes"},
    {{.cells = UINT64_MAX, .hashes = 1}, "cells"},
    {{.cells = 100, .hashes = 2, .variant = EVB_SCALABLE}, "grow"},
    {{.cells = 100, .hashes = 2, .fpr = 0.1}, "rate"},
    {{.cells = 100, .hashes = 2, .shards = 2}, "shards"},
    {{.cells = 100, .hashes = 2, .layout = EVB_LINES}, "textbook"},
};

START_TEST(invalid_options_are_refused_and_make_nothing)
{
    for (size_t i = 0; i < COUNT(invalid); i++) {
        evb_options options = invalid[i].options;
        options.size = sizeof options;
        options.flags |= EVB_CREATE;
        const char *word = invalid[i].word, *location = location_in(_i, SEEN);
        evb_filter *filter = (evb_filter *)&options;
        REFUSED(evb_plan(&options, NULL, NULL), EVB_EOPTION, word);
        REFUSED(evb_create(location, &options, &filter), EVB_EOPTION, word, location);
        ck_assert_ptr_null(filter);
        REFUSED(evb_open(location, &options, &filter), EVB_EOPTION, word, location);
        ck_assert(access(DATA[IN_FILE], F_OK) != 0 && access("env", F_OK) != 0);
    }
}

START_TEST(a_contradicting_option_names_both_values)
{
    static const struct {
        evb_options options;
        const char *has, *asked;
    } cases[] = {
        {{.variant = EVB_COUNTING}, "scalable", "counting"},
        {{.layout = EVB_TEXTBOOK}, "lines", "textbook"},
        {{.shards = 13}, "12", "13"},
        {{.fpr = 0.002}, "0.001", "0.002"},
        {{.ttl = 90}, "2h", "90s"},
        {{.seed = 78}, "77", "78"},
        {{.flags = EVB_HAS_SEED}, "77", "not 0"},
        {{.cells = 555, .hashes = 2}, "0.001", "555"},
    };
    const char *location = location_in(_i, SEEN);
    evb_options *made = OPTIONS(.variant = EVB_SCALABLE, .layout = EVB_LINES, .shards = 12,
                                .capacity = 1234, .fpr = 0.001, .ttl = 7200, .seed = 77);
    create_with_range(location, made, 0, 10);
    evb_filter *filter;
    for (size_t i = 0; i < COUNT(cases); i++) {
        evb_options options = cases[i].options;
        options.size = sizeof options;
        options.flags |= EVB_CREATE;
        REFUSED(evb_open(location, &options, &filter), EVB_ECONFLICT, location, cases[i].has,
                cases[i].asked);
        ck_assert_ptr_null(filter);
    }
    made->capacity = 4321; /* it grows, so any will do */
    made->fpr = nextafter(made->fpr, 1);
    filter = reopen(location, made);
    require_range(filter, 0, 10);
    OK(evb_close(filter));
}

START_TEST(cells_and_hashes_can_be_contradicted_too)
{
    evb_filter *filter;
    create_with_range("filter", OPTIONS(.cells = 555, .hashes = 3, .capacity = 12), 0, 0);
    REFUSED(evb_open("filter", OPTIONS(.capacity = 13), &filter), EVB_ECONFLICT, "12", "13");
    REFUSED(evb_open("filter", OPTIONS(.cells = 556), &filter), EVB_ECONFLICT, "555", "556");
    REFUSED(evb_open("filter", OPTIONS(.hashes = 4), &filter), EVB_ECONFLICT, "3", "4");
    REFUSED(evb_open("filter", OPTIONS(.fpr = 0.1), &filter), EVB_ECONFLICT, "no target", "0.1");
    OK(evb_close(reopen("filter", OPTIONS(.cells = 555, .hashes = 3))));
}

START_TEST(options_of_other_releases_are_understood)
{
    struct {
        evb_options known;
        uint64_t later;
    } newer = {{.size = sizeof newer, .capacity = 123, .fpr = 0.25}, 0};
    evb_info info = EVB_INIT(evb_info);
    OK(evb_plan(&newer.known, &info, NULL));
    ck_assert(info.capacity == 123 && info.fpr_target == 0.25);
    newer.later = 1;
    REFUSED(evb_plan(&newer.known, &info, NULL), EVB_EOPTION, EVB_VERSION);

    newer.known.size = offsetof(evb_options, fpr);
    OK(evb_plan(&newer.known, &info, NULL));
    ck_assert(info.capacity == 123 && info.fpr_target == 1e-6);
    newer.known.size = 0;
    REFUSED(evb_plan(&newer.known, &info, NULL), EVB_EMISUSE, "EVB_INIT");
}

START_TEST(results_fit_the_callers_structure)
{
    evb_filter *filter = create(NULL, OPTIONS(.variant = EVB_SCALABLE));
    struct {
        evb_stats known;
        uint64_t later;
    } stats = {{.size = offsetof(evb_stats, room), .room = 99}, 99};
    OK(evb_get_stats(filter, &stats.known));
    ck_assert(stats.known.capacity == 1000000 && stats.known.room == 99);
    ck_assert_uint_eq(stats.known.size, offsetof(evb_stats, room));
    stats.known.size = sizeof stats;
    OK(evb_get_stats(filter, &stats.known));
    ck_assert(stats.known.tiers == 1 && stats.later == 0 && stats.known.size == sizeof stats);

    REFUSED(evb_get_stats(filter, &(evb_stats){0}), EVB_EMISUSE, "EVB_INIT");
    REFUSED(evb_get_info(filter, &(evb_info){0}), EVB_EMISUSE, "EVB_INIT");
    REFUSED(evb_get_tier(filter, 0, &(evb_tier_info){0}), EVB_EMISUSE, "EVB_INIT");
    REFUSED(evb_union(&filter, 1, NULL, &(evb_merge_report){0}, &(evb_filter *){0}), EVB_EMISUSE,
            "EVB_INIT");
    OK(evb_close(filter));
}

START_TEST(unsuitable_calls_are_refused)
{
    evb_filter *filter = create(NULL, OPTIONS(.variant = EVB_SCALABLE)), *other;
    evb_tier_info tier = EVB_INIT(evb_tier_info);
    evb_cell cells[EVB_KEY_CELLS_MAX];
    const uint8_t *bytes;
    uint8_t result = 0;
    REFUSED(evb_remove(filter, "a", 1), EVB_EMISUSE, "scalable", "counting");
    REFUSED(evb_apply(filter, EVB_OP_REMOVE_EVERYWHERE + 1, &(evb_digest){0}, 1, &result),
            EVB_EMISUSE, "operation");
    ck_assert_uint_eq(result, EVB_SKIPPED);
    REFUSED(evb_add_staged(filter, 1), EVB_EMISUSE, "staged");
    REFUSED(evb_abort(filter), EVB_EMISUSE, "memory");
    REFUSED(evb_get_tier(filter, 1, &tier), EVB_EMISUSE, "tier 1");
    REFUSED(evb_measure_tier(filter, 1, &tier), EVB_EMISUSE, "tier 1");
    REFUSED(evb_key_cells(filter, 1, "a", 1, cells), EVB_EMISUSE, "tier 1");
    REFUSED(evb_tier_cells(filter, 1, &bytes), EVB_EMISUSE, "tier 1");
    REFUSED(evb_merge("out", NULL, 0, NULL, NULL), EVB_EOPTION, "no filter");
    REFUSED(evb_open(NULL, NULL, &other), EVB_EOPTION, "location");
    REFUSED(evb_open("lmdb:env", NULL, &other), EVB_EOPTION, "lmdb:PATH#NAME");
    REFUSED(evb_open("missing", NULL, &other), -ENOENT, "missing");
    OK(evb_close(filter));
    OK(evb_close(NULL));
}

START_TEST(a_read_only_handle_refuses_every_change)
{
    const char *location = location_in(_i, SEEN);
    create_with_range(location, OPTIONS(.variant = EVB_COUNTING, .capacity = 10), 0, 1);
    evb_filter *filter = reopen(location, OPTIONS(.flags = EVB_READ_ONLY));
    uint64_t key = 0;
    uint8_t result;
    REFUSED(evb_add(filter, &key, sizeof key), EVB_EMISUSE, location, "read-only");
    REFUSED(evb_add_new(filter, "a", 1), EVB_EMISUSE, "read-only");
    REFUSED(evb_remove(filter, &key, sizeof key), EVB_EMISUSE, "read-only");
    REFUSED(evb_stage(filter, &(evb_digest){0}, 1, &result), EVB_EMISUSE, "read-only");
    REFUSED(evb_begin(filter), EVB_EMISUSE, "read-only");
    REFUSED(evb_checkpoint(filter), EVB_EMISUSE, "read-only");
    ck_assert_int_eq(count_key(filter, key), 1);
    OK(evb_close(filter));
}

START_TEST(codes_and_numbers_have_names)
{
    for (int code = EVB_EOPTION; code >= EVB_EMAPFULL; code--) {
        ck_assert_ptr_null(strstr(evb_strerror(code), "Unknown"));
        for (int other = EVB_EOPTION; other > code; other--)
            ck_assert_str_ne(evb_strerror(code), evb_strerror(other));
    }
    ck_assert_str_eq(evb_strerror(-ENOSPC), strerror(ENOSPC));
    ck_assert_str_eq(evb_variant_name(EVB_SCALABLE_COUNTING), "scalable-counting");
    ck_assert_str_eq(evb_layout_name(EVB_TEXTBOOK), "textbook");
    ck_assert(!evb_variant_name(0) && !evb_variant_name(6));
    ck_assert(!evb_layout_name(0) && !evb_layout_name(3));
    ck_assert_str_eq(evb_version(), EVB_VERSION);
}

START_TEST(inherited_options_make_a_filter_of_the_same_kind)
{
    static const evb_options kinds[] = {
        {.ttl = 60, .seed = 7, .key_rule = EVB_KEYS_URL},
        {.variant = EVB_QUOTIENT, .fpr = 1e-9, .capacity = 5000},
        {.fpr = 1e-12, .capacity = 500, .shards = 3, .layout = EVB_TEXTBOOK},
        {.variant = EVB_COUNTING, .cells = 4099, .hashes = 5}};
    evb_options given = kinds[_i], inherited = EVB_INIT(evb_options);
    given.size = sizeof given;
    evb_filter *filter = create(NULL, &given);
    OK(evb_inherit_options(filter, &inherited));
    evb_filter *twin = create(NULL, &inherited);
    evb_info one = info_of(filter), other = info_of(twin);
    one.expiry = other.expiry;
    ck_assert_mem_eq(&one, &other, sizeof one);
    ck_assert(inherited.cells == given.cells && inherited.hashes == given.hashes);

    evb_options *own = OPTIONS(.flags = EVB_HAS_SEED, .fpr = 0.01, .capacity = 9);
    OK(evb_inherit_options(filter, own));
    ck_assert(own->seed == 0 && own->fpr == 0.01 && own->capacity == 9 && !own->cells);
    OK(evb_close(twin));
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, defaults_are_as_documented);
    tcase_add_loop_test(tests, the_plan_is_what_is_made, EVB_CLASSIC, EVB_SCALABLE_COUNTING + 1);
    ON_BOTH_STORES(tests, invalid_options_are_refused_and_make_nothing);
    ON_BOTH_STORES(tests, a_contradicting_option_names_both_values);
    tcase_add_loop_test(tests, inherited_options_make_a_filter_of_the_same_kind, 0, 4);
    tcase_add_test(tests, cells_and_hashes_can_be_contradicted_too);
    tcase_add_test(tests, options_of_other_releases_are_understood);
    tcase_add_test(tests, results_fit_the_callers_structure);
    tcase_add_test(tests, unsuitable_calls_are_refused);
    ON_BOTH_STORES(tests, a_read_only_handle_refuses_every_change);
    tcase_add_test(tests, codes_and_numbers_have_names);
}
