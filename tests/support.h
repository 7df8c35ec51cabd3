/* What the C tests share: main(), a scratch folder, seeded keys and assertions. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <check.h>
#include <everbloom.h>

/* Each test program defines this, and adds its tests to `tests`. Every test runs in a process of
 * its own, with an empty scratch folder as its working directory. */
void add_tests(TCase *tests);

/* Fails the test, with the library's message, if the call does. */
#define OK(call)                                                                                   \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            ck_abort_msg("%s: %s", #call, evb_last_error());                                       \
    } while (0)

/* Like ck_assert(), which writes to a pipe even when it passes and so is too slow for loops. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s", #condition);                                                        \
    } while (0)

#define OPTIONS(...) (&(evb_options){.size = sizeof(evb_options), __VA_ARGS__})

/* The next number of the sequence that *state seeds. */
uint64_t next_random(uint64_t *state);

/* These take the numbers from `first` up to but not including `end` as 8-byte keys. */
void add_range(evb_filter *filter, uint64_t first, uint64_t end);
uint64_t count_present(evb_filter *filter, uint64_t first, uint64_t end);

#endif
