/* A clock that a test sets, and a TTL to go with it. Times are in milliseconds. */
#ifndef TESTS_SUPPORT_CLOCK_H
#define TESTS_SUPPORT_CLOCK_H

#include "tests/support/filters.h"

#define TTL INT64_C(80000)
#define SLICE (TTL / 8)
#define START INT64_C(1800000000000)

static int64_t now = START;

static inline int64_t read_clock(void *)
{
    return now;
}

#define CLOCKED(...) OPTIONS(.clock = read_clock, __VA_ARGS__)

#endif
