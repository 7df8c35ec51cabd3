#include "tests/support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 4096 };

uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

typedef int batch_fn(evb_filter *, const evb_key *, size_t, uint8_t *);

static uint64_t sum_over_range(batch_fn *batch, evb_filter *filter, uint64_t first, uint64_t end)
{
    /* Not on the stack, of which musl gives a thread only 128 KiB. */
    static _Thread_local uint64_t numbers[BATCH];
    static _Thread_local evb_key keys[BATCH];
    uint64_t sum = 0;
    uint8_t results[BATCH];
    while (first < end) {
        size_t count = 0;
        for (; count < BATCH && first < end; count++) {
            numbers[count] = first++;
            keys[count] = (evb_key){&numbers[count], sizeof numbers[count]};
        }
        OK(batch(filter, keys, count, results));
        for (size_t i = 0; i < count; i++)
            sum += results[i];
    }
    return sum;
}

void add_range(evb_filter *filter, uint64_t first, uint64_t end)
{
    sum_over_range(evb_add_batch, filter, first, end);
}

uint64_t count_present(evb_filter *filter, uint64_t first, uint64_t end)
{
    return sum_over_range(evb_contains_batch, filter, first, end);
}

static char scratch[4096];

static void enter_empty_folder(void)
{
    char name[] = "XXXXXX";
    REQUIRE(chdir(scratch) == 0 && mkdtemp(name) && chdir(name) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/everbloom-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(scratch)) {
        perror(scratch);
        return EXIT_FAILURE;
    }
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 600); /* only to end a deadlock */
    tcase_add_checked_fixture(tests, enter_empty_folder, NULL);
    add_tests(tests);

    Suite *suite = suite_create("everbloom");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
