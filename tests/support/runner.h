/* The main() of every C test, its settings and its assertions. */
#ifndef TESTS_SUPPORT_RUNNER_H
#define TESTS_SUPPORT_RUNNER_H

#include <check.h>
#include <errno.h>
#include <everbloom.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each test program defines this, and adds its tests to `tests`. Every test runs in a process of
 * its own, with an empty scratch folder as its working directory. */
void add_tests(TCase *tests);

/* Adds a test for each `_i` below `count`, and again with `on_quotient` set, where it makes
 * quotient filters in place of Bloom filters. CK_RUN_CASE=quotient runs only the latter. */
extern bool on_quotient;
extern TCase *quotient_tests;
#define ALSO_ON_QUOTIENT(tests, test, count)                                                       \
    do {                                                                                           \
        tcase_add_loop_test(tests, test, 0, count);                                                \
        tcase_add_loop_test(quotient_tests, test, 0, count);                                       \
    } while (0)
/* The same, and a third time with the limits of use_small_runs(). */
extern TCase *small_run_tests;
#define ALSO_ON_SMALL_RUNS(tests, test, count)                                                     \
    do {                                                                                           \
        ALSO_ON_QUOTIENT(tests, test, count);                                                      \
        tcase_add_loop_test(small_run_tests, test, 0, count);                                      \
    } while (0)
/* Makes a stored quotient filter of a few hundred keys spill, flush, compact and rewrite in slices.
 */
void use_small_runs(void);
#define QUOTIENT_OR(variant) (on_quotient ? EVB_QUOTIENT : (variant))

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

/* The number in an environment variable, or else `usual`. */
unsigned setting(const char *name, unsigned usual);

/* The next number of the sequence that *state seeds. */
uint64_t next_random(uint64_t *state);

#define COUNT(array) (sizeof(array) / sizeof *(array))

#endif
