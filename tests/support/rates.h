/* Assertions about measured figures, false positives above all. */
#ifndef TESTS_SUPPORT_RATES_H
#define TESTS_SUPPORT_RATES_H

#include "tests/support/runner.h"

/* A count of false positives may stray this many standard deviations from what is expected. */
#define DEVIATIONS 5

void require_near(double value, double expected, double tolerance);

/* Of `trials` absent keys, `hits` tested present. That must suit a rate of at most, or of just,
 * `rate`. */
void require_hits_within(uint64_t hits, uint64_t trials, double rate);
void require_hits_match(uint64_t hits, uint64_t trials, double rate);

/* The filter must keep its target, by its own measure and on `trials` absent keys. Returns the
 * former as a share of the target. */
double require_rate_kept(evb_filter *filter, uint64_t trials);

#endif
