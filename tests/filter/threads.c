/* A large call gives the same results, bytes and errors on several threads as on one. */
#include "storage/runs/limits.h"
#include "tests/support/clock.h"
#include "tests/support/disk.h"
#include "tests/support/system.h"

#include <pthread.h>
#include <sys/resource.h>

enum { KEYS = 100003, DISTINCT = 80000, MANY_THREADS = 1000 };
enum form { AS_KEYS, AS_COLUMN, AS_DIGESTS, FORMS };

static uint64_t numbers[KEYS];
static evb_key keys[KEYS];
static evb_digest digests[KEYS];

/* ---- The library's threads are counted, and its random numbers repeat ---- */

static size_t started, running, threads_allowed = SIZE_MAX;
static uint64_t random_state;
static pthread_t caller;

typeof(pthread_create) real_create __asm__("__real_pthread_create"), wrap_create
    __asm__("__wrap_pthread_create");
typeof(pthread_join) real_join __asm__("__real_pthread_join"), wrap_join
    __asm__("__wrap_pthread_join");
int wrap_random(uint64_t *number) __asm__("__wrap_evb_random");

int wrap_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                void *context)
{
    int error = running < threads_allowed ? real_create(thread, attributes, run, context) : EAGAIN;
    started += !error;
    running += !error;
    return error;
}

int wrap_join(pthread_t thread, void **result)
{
    running--;
    return real_join(thread, result);
}

int wrap_random(uint64_t *number)
{
    *number = next_random(&random_state);
    return 0;
}

static int64_t callers_clock(void *context)
{
    REQUIRE(pthread_equal(pthread_self(), caller));
    return read_clock(context);
}

static evb_options with_threads(evb_options options, size_t threads)
{
    caller = pthread_self();
    options.size = sizeof options;
    options.clock = callers_clock;
    options.threads = threads;
    return options;
}

/* ---- Calls ---- */

/* There are repeats, so that the order of changes matters. */
static void choose_keys(uint64_t seed)
{
    for (size_t i = 0; i < KEYS; i++) {
        numbers[i] = next_random(&seed) % DISTINCT;
        keys[i] = (evb_key){&numbers[i], sizeof *numbers};
    }
}

static int call(evb_filter *filter, enum evb_operation operation, enum form form, uint8_t *results)
{
    static int (*const batches[])(evb_filter *, const evb_key *, size_t, uint8_t *) = {
        evb_contains_batch, evb_count_batch, evb_add_batch, evb_add_new_batch, evb_remove_batch};
    evb_column column = {sizeof column, numbers, KEYS, sizeof *numbers, NULL};
    if (form == AS_DIGESTS)
        evb_hash(filter, keys, KEYS, digests);
    int result = form == AS_DIGESTS  ? evb_apply(filter, operation, digests, KEYS, results)
                 : form == AS_COLUMN ? evb_apply_column(filter, operation, &column, results)
                                     : batches[operation](filter, keys, KEYS, results);
    REQUIRE(running == 0);
    return result;
}

/* ---- The same history on one thread and on three ---- */

static const struct {
    evb_options options;
    bool stored;
} kinds[] = {
    {{.variant = EVB_QUOTIENT}, false},
    {{.variant = EVB_QUOTIENT, .ttl = TTL / 1000}, true},
    {{.variant = EVB_SCALABLE_COUNTING, .capacity = 1000, .fpr = 1e-3}, true},
    {{.variant = EVB_CLASSIC, .capacity = DISTINCT / 2}, true}, /* it fills part way */
};

static const enum evb_operation history[] = {EVB_OP_ADD,    EVB_OP_CONTAINS, EVB_OP_ADD_NEW,
                                             EVB_OP_REMOVE, EVB_OP_COUNT,    EVB_OP_ADD};

static struct outcome {
    uint8_t results[COUNT(history)][KEYS];
    char errors[COUNT(history)][256];
} alone, together;

static struct bytes live_through_history(int kind, size_t threads, struct outcome *outcome)
{
    evb_options options = with_threads(kinds[kind].options, threads);
    random_state = 0;
    now = START;
    evb_filter *filter = create(kinds[kind].stored ? "seen" : NULL, &options);
    for (size_t i = 0; i < COUNT(history); i++, now += SLICE) {
        size_t before = started;
        choose_keys(i);
        if (call(filter, history[i], (i + (size_t)kind) % 2, outcome->results[i]) < 0)
            snprintf(outcome->errors[i], sizeof *outcome->errors, "%s", evb_last_error());
        else
            ck_assert_uint_eq(started - before, threads - 1);
        OK(evb_commit(filter));
        if (i == 0 && kinds[kind].stored) { /* the next query has to load the filter */
            OK(evb_checkpoint(filter));
            OK(evb_close(filter));
            filter = reopen("seen", &options);
        }
    }
    if (!kinds[kind].stored)
        OK(evb_save(filter, "seen", OPTIONS(.flags = EVB_NO_SYNC)));
    OK(evb_close(filter));
    struct bytes stored = read_file("seen");
    clear_stores();
    return stored;
}

START_TEST(results_bytes_and_errors_are_those_of_one_thread)
{
    evb_limits.table_changes = KEYS / 3; /* so the table spills while other threads read the runs */
    struct bytes wanted = live_through_history(_i, 1, &alone),
                 got = live_through_history(_i, 3, &together);
    ck_assert(memcmp(&alone, &together, sizeof alone) == 0);
    ck_assert(got.size == wanted.size && memcmp(got.data, wanted.data, got.size) == 0);
    ck_assert(memchr(together.results[1], 0, KEYS) && memchr(together.results[1], 1, KEYS));
    if (kinds[_i].options.variant == EVB_CLASSIC)
        ck_assert(strstr(together.errors[0], "full") &&
                  together.results[0][KEYS - 1] == EVB_SKIPPED);
    free(wanted.data);
    free(got.data);
}

/* The keys of the first half are all one, whose part of the file is sound. */
START_TEST(damage_stops_a_call_at_the_same_key)
{
    enum evb_operation operation = _i == FORMS ? EVB_OP_ADD_NEW : EVB_OP_CONTAINS;
    evb_filter *filter = create("seen", NULL);
    choose_keys(0);
    OK(call(filter, EVB_OP_ADD, AS_KEYS, NULL));
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    flip("seen", file_size("seen") * 3 / 4);
    for (size_t i = 0; i < KEYS / 2; i++)
        numbers[i] = numbers[0];
    for (size_t threads = 1; threads <= 3; threads += 2) {
        evb_options options = with_threads((evb_options){0}, threads);
        filter = reopen("seen", &options);
        REFUSED(
            call(filter, operation, _i % FORMS, (threads == 1 ? &alone : &together)->results[0]),
            EVB_EDAMAGED, "seen", "checksum");
        evb_close(filter);
    }
    ck_assert(memcmp(&alone, &together, sizeof alone) == 0 && started == 2);
    ck_assert(alone.results[0][KEYS / 3] != EVB_SKIPPED &&
              alone.results[0][KEYS - 1] == EVB_SKIPPED);
}

/* ---- How many threads ---- */

START_TEST(a_small_call_or_the_default_starts_no_thread)
{
    evb_filter *usual = create(NULL, NULL), *threaded = create(NULL, OPTIONS(.threads = 8));
    choose_keys(0);
    OK(evb_add_batch(usual, keys, KEYS, NULL));
    OK(evb_contains_batch(usual, keys, KEYS, NULL));
    OK(evb_add_batch(threaded, keys, 65535, NULL));
    OK(evb_contains_batch(threaded, keys, 65535, NULL));
    ck_assert_uint_eq(started, 0);
    OK(evb_contains_batch(threaded, keys, 65536, NULL));
    ck_assert_uint_eq(started, 1);
    OK(evb_close(usual));
    OK(evb_close(threaded));
}

START_TEST(a_thread_that_cannot_start_is_done_without)
{
    evb_filter *filter = create(NULL, OPTIONS(.threads = 3));
    threads_allowed = (size_t)_i;
    choose_keys(0);
    OK(call(filter, EVB_OP_ADD, AS_KEYS, NULL));
    OK(call(filter, EVB_OP_CONTAINS, AS_DIGESTS, together.results[0]));
    ck_assert(!memchr(together.results[0], 0, KEYS) && started == 2 * threads_allowed);
    OK(evb_close(filter));
}

/* A sanitizer takes megabytes of its own for each thread, so there the limit is left out. */
START_TEST(any_number_of_threads_takes_little_memory)
{
    enum { ROWS = 40 << 15 };
    uint8_t *results = allocate(ROWS, 1);
    evb_column empty_keys = {sizeof empty_keys, "", ROWS, 0, NULL};
    evb_filter *filter = create(NULL, OPTIONS(.threads = MANY_THREADS));
    OK(evb_add(filter, "", 0));
#if !defined __SANITIZE_THREAD__ && !defined __SANITIZE_ADDRESS__
    rlim_t most = resident_bytes("VmData:") + (20 << 20);
    ck_assert(setrlimit(RLIMIT_DATA, &(struct rlimit){most, most}) == 0);
#endif
    OK(evb_apply_column(filter, EVB_OP_CONTAINS, &empty_keys, results));
    ck_assert(!memchr(results, 0, ROWS) && started == 31);
    OK(evb_close(filter));
    free(results);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(quotient_tests, results_bytes_and_errors_are_those_of_one_thread, 0, 2);
    tcase_add_loop_test(tests, results_bytes_and_errors_are_those_of_one_thread, 2, COUNT(kinds));
    tcase_add_loop_test(quotient_tests, damage_stops_a_call_at_the_same_key, 0, FORMS + 1);
    tcase_add_test(tests, a_small_call_or_the_default_starts_no_thread);
    tcase_add_loop_test(tests, a_thread_that_cannot_start_is_done_without, 0, 2);
    tcase_add_test(tests, any_number_of_threads_takes_little_memory);
}
