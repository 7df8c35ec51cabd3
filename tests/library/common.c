#include "tests/library/common.h"

#include <stdarg.h>
#include <sys/stat.h>

void require_refusal(const char *call, int result, int code, const char *const *words)
{
    EXPECT(result == code, "%s gave %d, not %d: %s", call, result, code, evb_last_error());
    for (; *words; words++)
        EXPECT(strstr(evb_last_error(), *words), "\"%s\" lacks \"%s\"", evb_last_error(), *words);
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("# ", stdout);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): wrong when run on several files */
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

bool large_runs(void)
{
    return getenv("EVB_TEST_LARGE");
}

const char *location_in(int store, int number)
{
    static char names[STORES][16][32];
    REQUIRE(number < (int)COUNT(*names));
    char *name = names[store][number];
    snprintf(name, sizeof **names, store ? "lmdb:env#filter-%d" : "filter-%d", number);
    return name;
}

static evb_options unsynced(const evb_options *given)
{
    evb_options options = given ? *given : (evb_options)EVB_INIT(evb_options);
    options.flags |= EVB_NO_SYNC;
    return options;
}

evb_filter *create(const char *location, const evb_options *options)
{
    evb_options own = unsynced(options);
    evb_filter *filter;
    OK(evb_create(location, &own, &filter));
    return filter;
}

evb_filter *reopen(const char *location, const evb_options *options)
{
    evb_options own = unsynced(options);
    evb_filter *filter;
    OK(evb_open(location, &own, &filter));
    return filter;
}

void create_with_range(const char *location, const evb_options *options, uint64_t first,
                       uint64_t end)
{
    evb_filter *filter = create(location, options);
    add_range(filter, first, end);
    OK(evb_close(filter));
}

evb_merge_report merge(const char *output, const char *const *inputs, size_t count,
                       const evb_options *options)
{
    evb_options own = unsynced(options);
    evb_merge_report report = EVB_INIT(evb_merge_report);
    OK(evb_merge(output, inputs, count, &own, &report));
    return report;
}

evb_info info_of(evb_filter *filter)
{
    evb_info info = EVB_INIT(evb_info);
    OK(evb_get_info(filter, &info));
    return info;
}

evb_stats stats_of(evb_filter *filter)
{
    evb_stats stats = EVB_INIT(evb_stats);
    OK(evb_get_stats(filter, &stats));
    return stats;
}

evb_tier_info tier_of(evb_filter *filter, size_t index)
{
    evb_tier_info tier = EVB_INIT(evb_tier_info);
    OK(evb_get_tier(filter, index, &tier));
    return tier;
}

uint64_t file_size(const char *path)
{
    struct stat status;
    REQUIRE(stat(path, &status) == 0);
    return (uint64_t)status.st_size;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    REQUIRE(memory);
    return memory;
}

static int call_on(int (*call)(evb_filter *, const void *, size_t), evb_filter *filter,
                   uint64_t key)
{
    int result = call(filter, &key, sizeof key);
    OK(result);
    return result;
}

int add_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_add, filter, key);
}

int add_new_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_add_new, filter, key);
}

int remove_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_remove, filter, key);
}

int has_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_contains, filter, key);
}

int count_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_count, filter, key);
}

uint64_t fill(evb_filter *filter, uint64_t first)
{
    for (uint64_t key = first;; key++) {
        int result = evb_add(filter, &key, sizeof key);
        if (result == EVB_EFULL)
            return key;
        OK(result);
    }
}

void require_range(evb_filter *filter, uint64_t first, uint64_t end)
{
    uint64_t lost = end - first - count_present(filter, first, end);
    EXPECT(!lost, "%" PRIu64 " of the keys from %" PRIu64 " to %" PRIu64 " are lost", lost, first,
           end);
}

void require_same_cells(evb_filter *one, evb_filter *other)
{
    uint64_t tiers = info_of(one).tiers;
    ck_assert_uint_eq(info_of(other).tiers, tiers);
    for (size_t i = 0; i < tiers; i++) {
        const uint8_t *these, *those;
        uint64_t bytes = tier_of(one, i).bytes;
        REQUIRE(tier_of(other, i).bytes == bytes);
        OK(evb_tier_cells(one, i, &these));
        OK(evb_tier_cells(other, i, &those));
        EXPECT(memcmp(these, those, bytes) == 0, "the cells of tier %zu differ", i);
    }
}

void require_near(double value, double expected, double tolerance)
{
    EXPECT(fabs(value - expected) <= tolerance * expected, "%.6g is not within %g%% of %.6g", value,
           100 * tolerance, expected);
}

/* The constant is for small means, where the Poisson tail is longer than the normal one. */
static double margin(double mean)
{
    return DEVIATIONS * sqrt(mean) + 3;
}

void require_hits_within(uint64_t hits, uint64_t trials, double rate)
{
    double mean = rate * (double)trials;
    EXPECT((double)hits <= mean + margin(mean),
           "%" PRIu64 " false positives in %" PRIu64 " are too many for a rate of %g", hits, trials,
           rate);
}

void require_hits_match(uint64_t hits, uint64_t trials, double rate)
{
    double mean = rate * (double)trials;
    require_hits_within(hits, trials, rate);
    EXPECT((double)hits >= mean - margin(mean),
           "%" PRIu64 " false positives in %" PRIu64 " are too few for a rate of %g", hits, trials,
           rate);
}

double require_rate_kept(evb_filter *filter, uint64_t trials)
{
    evb_stats stats = stats_of(filter);
    EXPECT(stats.fpr <= stats.fpr_target, "the rate is %g, over the target of %g", stats.fpr,
           stats.fpr_target);
    require_hits_within(count_present(filter, NEVER_ADDED, NEVER_ADDED + trials), trials,
                        stats.fpr);
    return stats.fpr / stats.fpr_target;
}
