/* What the storage tests share. Each runs once for each store, which check passes as `_i`. */
#ifndef TESTS_STORAGE_STORES_H
#define TESTS_STORAGE_STORES_H

#include "tests/support.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum store { IN_FILE, IN_LMDB, STORES };
#define ON_BOTH_STORES(tests, test) tcase_add_loop_test(tests, test, 0, STORES)

/* Two locations in each store, and the file that holds the first. */
extern const char *const SEEN[STORES], *const OTHER[STORES], *const DATA[STORES];
#define DRAFT "seen.evb-draft"

/* Deletes all of those. No handle may be open. */
void clear_stores(void);

/* A counting filter that soon grows, and has no false positive among a test's keys. */
#define SMALL(mode)                                                                                \
    OPTIONS(.flags = (mode), .variant = EVB_SCALABLE_COUNTING, .capacity = 300, .fpr = 1e-10)

/* Opens a filter, or with EVB_CREATE makes a SMALL one. */
evb_filter *open_filter(const char *location, uint32_t flags);
evb_info info_of(evb_filter *filter);

/* Generation 0 is an empty filter. Each later one adds keys, and removes some of the last one's,
 * so a commit that is lost, repeated or applied in part shows. */
enum { GENERATIONS = 12, GENERATION_KEYS = 300 };
int change_to(evb_filter *filter, int generation);
void commit_generation(evb_filter *filter, int generation);
/* The generation that the filter holds, or its error. Any other contents fail the test. */
int generation_of(evb_filter *filter);
/* The same through a new read-only handle. */
int generation_at(const char *location);
/* Requires the generation to be stored, and a new writer to store the next and leave all sound. */
void require_writable(const char *location, int generation);

struct bytes {
    char *data; /* to be freed */
    size_t size;
};
struct bytes read_file(const char *path);
void write_file(const char *path, struct bytes bytes);
struct stat status_of(const char *path);

/* fork(), but the child dies with its parent. */
pid_t start_child(void);
/* Waits, and returns true if SIGKILL ended the child. Otherwise it must have exited with 0. */
bool was_killed(pid_t child);

/* The number in an environment variable, or else `usual`. */
unsigned setting(const char *name, unsigned usual);

#endif
