/* Where tests keep their filters, in either store. */
#ifndef TESTS_SUPPORT_LOCATIONS_H
#define TESTS_SUPPORT_LOCATIONS_H

#include "tests/support/runner.h"

/* A test that is added with ON_BOTH_STORES finds its store in `_i`. */
enum store { IN_FILE, IN_LMDB, STORES };
#define ON_BOTH_STORES(tests, test) tcase_add_loop_test(tests, test, 0, STORES)

/* The location of filter `number`. The first two are called "seen" and "other". */
enum { SEEN, OTHER };
const char *location_in(int store, int number);

/* The file that holds SEEN in each store, and the draft that replaces the first of them. */
extern const char *const DATA[STORES];
#define DRAFT "seen.evb-draft"

/* Deletes SEEN and OTHER from both stores. No handle may be open. */
void clear_stores(void);

#endif
