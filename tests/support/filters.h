/* Making, opening, merging and examining filters. */
#ifndef TESTS_SUPPORT_FILTERS_H
#define TESTS_SUPPORT_FILTERS_H

#include "tests/support/locations.h"

#define OPTIONS(...) (&(evb_options){.size = sizeof(evb_options), __VA_ARGS__})

/* These fail the test if the library does. None of them syncs. */
evb_filter *create(const char *location, const evb_options *options);
evb_filter *reopen(const char *location, const evb_options *options);
evb_filter *open_reader(const char *location);
void create_with_range(const char *location, const evb_options *options, uint64_t first,
                       uint64_t end);
evb_merge_report merge(const char *output, const char *const *inputs, size_t count,
                       const evb_options *options);
evb_info info_of(evb_filter *filter);
evb_stats stats_of(evb_filter *filter);
evb_tier_info tier_of(evb_filter *filter, size_t index);
/* The keys that a quotient filter spends space on, expired ones included. */
uint64_t keys_held(evb_filter *filter);
/* Of quotient filters, the same digests. */
void require_same_cells(evb_filter *one, evb_filter *other);

/* The filters' locations, and how many they are. */
#define INPUTS(...) (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__}))

#endif
