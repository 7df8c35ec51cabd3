/* Shards that are fed apart and merged, once or again and again. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"

START_TEST(eight_scalable_shards_merge_within_the_target)
{
    enum { SHARDS = 8 };
    static const struct {
        uint32_t variant;
        uint64_t capacity, keys;
        double rate;
    } cases[] = {{EVB_SCALABLE, 0, 1100000, 0},      {EVB_SCALABLE, 0, 50000, 0},
                 {EVB_SCALABLE, 100, 140000, 0.01},  {EVB_SCALABLE, 1000, 21000, 0.5},
                 {EVB_SCALABLE, 1000, 85000, 1e-12}, {EVB_SCALABLE_COUNTING, 100, 35000, 0.01}};
    const char *inputs[SHARDS];
    uint64_t keys = cases[_i].keys;
    for (int i = 0; i < SHARDS; i++)
        create_with_range(inputs[i] = location_in(IN_FILE, i),
                          OPTIONS(.variant = cases[_i].variant, .capacity = cases[_i].capacity,
                                  .fpr = cases[_i].rate),
                          i * keys, (i + 1) * keys);
    evb_merge_report report = merge("all", inputs, SHARDS, NULL);
    evb_filter *all = reopen("all", NULL);
    require_range(all, 0, SHARDS * keys);
    note("8 x %" PRIu64 " keys at %g: %.2f of the target in %" PRIu64 " tiers", keys,
         report.fpr_target, require_rate_kept(all, 200000), report.tiers_kept);
    ck_assert_double_eq(report.fpr_target, cases[_i].rate ? cases[_i].rate : 1e-6);
    require_near(report.keys, (double)(SHARDS * keys), 0.1);
    add_range(all, SHARDS * keys, SHARDS * keys + 200000);
    require_rate_kept(all, 200000);
    OK(evb_close(all));
}

struct crawl {
    uint64_t capacity, keys; /* for each shard in each round */
    double shared;           /* of those, the share that every shard sees */
    double rate;
    bool uneven; /* the shards see from a quarter of the keys to all of them */
};

static const struct crawl crawls[] = {
    {1000, 100, 0, 1e-3, false},    {1000, 1000, 0, 1e-3, false},   {1000, 1000, 0.5, 1e-6, false},
    {1000, 1000, 1, 1e-3, false},   {100, 2000, 0.1, 0.01, true},   {10000, 500, 0, 1e-6, true},
    {10000, 3000, 0.9, 0.1, false}, {100000, 2000, 0, 1e-6, false},
};

/* A large run tries the default options, and then many more, each drawn from its number. */
static struct crawl crawl_for(int run)
{
    if ((size_t)run < COUNT(crawls))
        return crawls[run];
    if (run == COUNT(crawls))
        return (struct crawl){1000000, 60000, 0, 1e-6, false};
    uint64_t random = run;
    struct crawl crawl = {.capacity = (uint64_t)pow(10, 2 + (int)(next_random(&random) % 4))};
    crawl.keys = 50 << next_random(&random) % 9;
    crawl.shared = (double)(next_random(&random) % 5) / 4;
    crawl.rate = pow(10, -1 - (int)(next_random(&random) % 7));
    crawl.uneven = next_random(&random) % 2;
    return crawl;
}

enum { CRAWLERS = 4, ROUNDS = 50 };

/* Gives the shards the keys of one round, and returns where the next round's start. */
static uint64_t feed(evb_filter **shards, const struct crawl *crawl, uint64_t first)
{
    uint64_t shared = (uint64_t)(crawl->shared * (double)crawl->keys), next = first + shared;
    for (int i = 0; i < CRAWLERS; i++) {
        uint64_t own = (crawl->keys - shared) * (crawl->uneven ? i + 1 : CRAWLERS) / CRAWLERS;
        add_range(shards[i], first, first + shared);
        add_range(shards[i], next, next + own);
        next += own;
    }
    return next;
}

static evb_filter *union_of(evb_filter *const *inputs, size_t count)
{
    evb_filter *result;
    OK(evb_union(inputs, count, NULL, NULL, &result));
    return result;
}

START_TEST(four_shards_take_the_result_back_for_50_rounds)
{
    struct crawl crawl = crawl_for(_i);
    evb_options *options = OPTIONS(.capacity = crawl.capacity, .fpr = crawl.rate);
    evb_filter *shards[CRAWLERS], *single = create(NULL, options);
    for (int i = 0; i < CRAWLERS; i++)
        shards[i] = create(NULL, options);
    uint64_t keys = 0;
    double rate = 0, size = 0, worst = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t first = keys;
        keys = feed(shards, &crawl, first);
        add_range(single, first, keys);
        evb_filter *all = union_of(shards, CRAWLERS);
        for (int i = 0; i < CRAWLERS; i++) {
            evb_filter *updated = union_of((evb_filter *[]){shards[i], all}, 2);
            OK(evb_close(shards[i]));
            shards[i] = updated;
            size = (double)info_of(updated).bytes / (double)info_of(single).bytes;
            worst = fmax(worst, size);
        }
        rate = fmax(rate, require_rate_kept(shards[round % CRAWLERS], 2000));
        OK(evb_close(all));
    }
    note("capacity %" PRIu64 ", %" PRIu64 " keys a round, %.0f%% shared%s, %g: at most %.2f of the "
         "rate and %.2fx the size; %.2fx and %" PRIu64 " tiers at the end",
         crawl.capacity, crawl.keys, 100 * crawl.shared, crawl.uneven ? ", uneven" : "", crawl.rate,
         rate, worst, size, info_of(shards[0]).tiers);
    require_range(shards[0], 0, keys);
    ck_assert_double_le(worst, 4);
    for (int i = 0; i < CRAWLERS; i++)
        OK(evb_close(shards[i]));
    OK(evb_close(single));
}

static uint64_t today;

/* A day passes in a second. */
static int64_t read_day(void *)
{
    return (int64_t)today * 1000;
}

/* A day fills a share of its filter's first tier, or outgrows it. */
START_TEST(a_running_total_stays_in_proportion_to_its_keys)
{
    static const struct {
        uint64_t keys, days, ttl;
        uint32_t variant;
    } cases[] = {{100, 400, 0, EVB_SCALABLE},          {10, 100, 0, EVB_SCALABLE},
                 {1000, 200, 0, EVB_SCALABLE},         {3000, 100, 0, EVB_SCALABLE},
                 {6000, 60, 0, EVB_SCALABLE},          {12000, 30, 0, EVB_SCALABLE},
                 {100, 400, 0, EVB_SCALABLE_COUNTING}, {100, 400, 200, EVB_SCALABLE}};
    uint64_t keys = cases[_i / 2].keys, days = cases[_i / 2].days, ttl = cases[_i / 2].ttl;
    evb_options *options =
        OPTIONS(.capacity = 10000, .variant = cases[_i / 2].variant, .ttl = ttl, .clock = read_day);
    evb_filter *all = create(NULL, options), *single = create(NULL, options);
    double worst = 0;
    for (today = 0; today < days; today++) {
        evb_filter *inputs[2] = {all, all}, *day = inputs[_i % 2] = create(NULL, options);
        add_range(day, today * keys, (today + 1) * keys);
        add_range(single, today * keys, (today + 1) * keys);
        all = union_of(inputs, 2);
        OK(evb_close(inputs[0]));
        OK(evb_close(inputs[1]));
        worst = fmax(worst, (double)info_of(all).bytes / (double)info_of(single).bytes);
    }
    note("%" PRIu64 " days of %" PRIu64 " keys: at most %.2fx the size; %" PRIu64
         " tiers and %.2f of the rate at the end",
         days, keys, worst, info_of(all).tiers, require_rate_kept(all, 20000));
    require_range(all, ttl ? (days - ttl) * keys : 0, days * keys);
    ck_assert_double_le(worst, 3);
    OK(evb_close(all));
    OK(evb_close(single));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, eight_scalable_shards_merge_within_the_target, 0, 6);
    tcase_add_loop_test(tests, a_running_total_stays_in_proportion_to_its_keys, 0, 16);
    tcase_add_loop_test(tests, four_shards_take_the_result_back_for_50_rounds, 0,
                        large_runs() ? 60 : (int)COUNT(crawls));
}
