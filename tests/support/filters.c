#include "tests/support/filters.h"

#include "tests/support/keys.h"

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

evb_filter *open_reader(const char *location)
{
    return reopen(location, OPTIONS(.flags = EVB_READ_ONLY));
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

static void count_held(void *keys, size_t, const evb_part_info *part)
{
    *(uint64_t *)keys += part->keys;
}

uint64_t keys_held(evb_filter *filter)
{
    uint64_t keys = 0;
    OK(evb_visit_parts(filter, count_held, &keys));
    return keys;
}

evb_tier_info tier_of(evb_filter *filter, size_t index)
{
    evb_tier_info tier = EVB_INIT(evb_tier_info);
    OK(evb_get_tier(filter, index, &tier));
    return tier;
}

static uint64_t keys_only_in(evb_filter *one, evb_filter *other)
{
    evb_filter *none;
    evb_merge_report report = EVB_INIT(evb_merge_report);
    OK(evb_union((evb_filter *[]){one, other}, 2, OPTIONS(.flags = EVB_SUBTRACT | EVB_DRY_RUN),
                 &report, &none));
    return (uint64_t)report.keys;
}

void require_same_cells(evb_filter *one, evb_filter *other)
{
    if (info_of(one).parts)
        ck_assert(!keys_only_in(one, other) && !keys_only_in(other, one));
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
