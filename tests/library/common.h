/* What the tests of the library share. Keys are numbers, as in tests/support.h. */
#ifndef TESTS_LIBRARY_COMMON_H
#define TESTS_LIBRARY_COMMON_H

#include "tests/support.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* No test adds a key from here on. */
#define NEVER_ADDED (UINT64_C(1) << 62)

/* A count of false positives may stray this many standard deviations from what is expected. */
#define DEVIATIONS 5

/* REQUIRE(), with a message. */
#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg(__VA_ARGS__);                                                             \
    } while (0)

/* The call must fail with `code`, and its message hold each of the strings that follow. */
#define REFUSED(call, code, ...)                                                                   \
    require_refusal(#call, call, code, (const char *[]){__VA_ARGS__, NULL})
void require_refusal(const char *call, int result, int code, const char *const *words);

/* Prints a measured figure as a TAP comment. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether EVB_TEST_LARGE asks for the runs that take minutes and gigabytes. */
bool large_runs(void);

/* The location of filter `number` in a file (store 0) or in LMDB (store 1). */
enum { STORES = 2 };
const char *location_in(int store, int number);

/* These fail the test if the library does. None of them syncs. */
evb_filter *create(const char *location, const evb_options *options);
evb_filter *reopen(const char *location, const evb_options *options);
void create_with_range(const char *location, const evb_options *options, uint64_t first,
                       uint64_t end);
evb_merge_report merge(const char *output, const char *const *inputs, size_t count,
                       const evb_options *options);
evb_info info_of(evb_filter *filter);
evb_stats stats_of(evb_filter *filter);
evb_tier_info tier_of(evb_filter *filter, size_t index);
uint64_t file_size(const char *path);
void *allocate(size_t count, size_t size);

/* The filters' locations, and how many they are. */
#define INPUTS(...) (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__}))

int add_key(evb_filter *filter, uint64_t key);
int add_new_key(evb_filter *filter, uint64_t key);
int remove_key(evb_filter *filter, uint64_t key);
int has_key(evb_filter *filter, uint64_t key);
int count_key(evb_filter *filter, uint64_t key);

/* Adds keys from `first` on until the filter is full, and returns the one that it refused. */
uint64_t fill(evb_filter *filter, uint64_t first);

void require_range(evb_filter *filter, uint64_t first, uint64_t end);
void require_same_cells(evb_filter *one, evb_filter *other);
void require_near(double value, double expected, double tolerance);

/* Of `trials` absent keys, `hits` tested present. That must suit a rate of at most, or of just,
 * `rate`. */
void require_hits_within(uint64_t hits, uint64_t trials, double rate);
void require_hits_match(uint64_t hits, uint64_t trials, double rate);

/* The filter must keep its target, by its own measure and on `trials` absent keys. Returns the
 * former as a share of the target. */
double require_rate_kept(evb_filter *filter, uint64_t trials);

#endif
