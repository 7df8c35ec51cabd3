/* A filter whose contents show which commit it holds. */
#ifndef TESTS_SUPPORT_GENERATIONS_H
#define TESTS_SUPPORT_GENERATIONS_H

#include "tests/support/filters.h"

/* A filter that soon grows, can remove, and has no false positive among a test's keys. */
#define SMALL(mode)                                                                                \
    OPTIONS(.flags = (mode), .variant = QUOTIENT_OR(EVB_SCALABLE_COUNTING), .capacity = 300,       \
            .fpr = 1e-10)

/* Opens a filter, or with EVB_CREATE makes a SMALL one. */
evb_filter *open_filter(const char *location, uint32_t flags);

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

#endif
