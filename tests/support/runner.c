#include "tests/support/runner.h"

#include "storage/runs/limits.h"

#include <ftw.h>
#include <stdarg.h>

void require_refusal(const char *call, int result, int code, const char *const *words)
{
    EXPECT(result == code, "%s gave %d, not %d: %s", call, result, code, evb_last_error());
    for (; *words; words++)
        EXPECT(strstr(evb_last_error(), *words), "\"%s\" lacks \"%s\"", evb_last_error(), *words);
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("# ", stdout);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

bool large_runs(void)
{
    return getenv("EVB_TEST_LARGE");
}

unsigned setting(const char *name, unsigned usual)
{
    const char *value = getenv(name);
    return value ? (unsigned)strtoul(value, NULL, 10) : usual;
}

uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

static char scratch[4096];

static void enter_empty_folder(void)
{
    char name[] = "XXXXXX";
    REQUIRE(chdir(scratch) == 0 && mkdtemp(name) && chdir(name) == 0);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

bool on_quotient;
TCase *quotient_tests, *small_run_tests;

static void choose_quotient(void)
{
    on_quotient = true;
}

void use_small_runs(void)
{
    on_quotient = true;
    evb_limits = (struct evb_limits){.table_changes = 256,
                                     .bulk_bytes = 1024,
                                     .busy_journal = 2048,
                                     .idle_journal = 512,
                                     .busy_dead = 2048,
                                     .idle_dead = 1024,
                                     .step_entries = 500,
                                     .window_entries = 128};
}

static TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 600); /* only to end a deadlock */
    tcase_add_checked_fixture(tests, enter_empty_folder, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

int main(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/everbloom-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(scratch)) {
        perror(scratch);
        return EXIT_FAILURE;
    }
    Suite *suite = suite_create("everbloom");
    TCase *tests = add_case(suite, "all");
    quotient_tests = add_case(suite, "quotient");
    tcase_add_checked_fixture(quotient_tests, choose_quotient, NULL);
    small_run_tests = add_case(suite, "small runs");
    tcase_add_checked_fixture(small_run_tests, use_small_runs, NULL);
    add_tests(tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
