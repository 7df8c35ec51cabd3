/* Numbers as 8-byte keys. Each call fails the test if the library does. */
#ifndef TESTS_SUPPORT_KEYS_H
#define TESTS_SUPPORT_KEYS_H

#include "tests/support/runner.h"

/* No test adds a key from here on. */
#define NEVER_ADDED (UINT64_C(1) << 62)

int add_key(evb_filter *filter, uint64_t key);
int add_new_key(evb_filter *filter, uint64_t key);
int remove_key(evb_filter *filter, uint64_t key);
int has_key(evb_filter *filter, uint64_t key);
int count_key(evb_filter *filter, uint64_t key);

/* Adds keys from `first` on until the filter is full, and returns the one that it refused. */
uint64_t fill(evb_filter *filter, uint64_t first);

/* These take the numbers from `first` up to but not including `end`. */
void add_range(evb_filter *filter, uint64_t first, uint64_t end);
uint64_t count_present(evb_filter *filter, uint64_t first, uint64_t end);
void require_range(evb_filter *filter, uint64_t first, uint64_t end);

#endif
