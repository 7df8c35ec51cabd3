/* One life of a filter, run again and again with a fault at each disk call or allocation in turn.
 * Leaked memory shows under AddressSanitizer. */
#include "tests/support/disk.h"
#include "tests/support/filters.h"
#include "tests/support/generations.h"
#include "tests/support/keys.h"
#include "tests/support/script.h"
#include "tests/support/system.h"

#include <glob.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define SCRIPT "oacsacakacvxoqmacsx"

static long calls_left = -1; /* before the fault; negative for none */
static bool struck;
static bool lasting; /* the fault stays until the step has ended */
static bool allocations_fail;

static bool strikes(void)
{
    if (calls_left != 0) {
        calls_left -= calls_left > 0;
        return false;
    }
    calls_left = lasting ? 0 : -1;
    return struck = true;
}

/* The linker sends the library's calls here. */
#define FALLIBLE(type, name, failure, parameters, arguments)                                       \
    type real_##name parameters __asm__("__real_" #name);                                          \
    type wrap_##name parameters __asm__("__wrap_" #name);                                          \
    type wrap_##name parameters                                                                    \
    {                                                                                              \
        if (!allocations_fail || !strikes())                                                       \
            return real_##name arguments;                                                          \
        errno = ENOMEM;                                                                            \
        return failure;                                                                            \
    }
FALLIBLE(void *, malloc, NULL, (size_t size), (size))
FALLIBLE(void *, calloc, NULL, (size_t count, size_t size), (count, size))
FALLIBLE(void *, realloc, NULL, (void *old, size_t size), (old, size))
FALLIBLE(char *, strdup, NULL, (const char *text), (text))
FALLIBLE(char *, strndup, NULL, (const char *text, size_t size), (text, size))
FALLIBLE(char *, realpath, NULL, (const char *path, char *real), (path, real))
FALLIBLE(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int fd, off_t to),
         (at, size, access, flags, fd, to))
FALLIBLE(void *, mremap, MAP_FAILED, (void *at, size_t size, size_t new_size, int flags),
         (at, size, new_size, flags))

/* A disk that fills up takes part of a write first. */
static int break_disk(enum disk_call call, int fd)
{
    (void)fd;
    bool first = !struck;
    if (!strikes())
        return 0;
    return !lasting ? EIO : first && call == DISK_WRITE ? SHORT_WRITE : ENOSPC;
}

static size_t open_files(void)
{
    glob_t found;
    REQUIRE(glob("/proc/self/fd/*", 0, NULL, &found) == 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* Brings the handle back after a failed step, in one of the two ways that the header offers. */
static void recover(struct life *life, enum step failed, bool retry)
{
    bool committing = failed == COMMIT || failed == CHECKPOINT;
    int result = retry && committing ? take_step(life, failed) : evb_abort(life->filter);
    life->changed = life->committed;
    if (result == 0)
        result = evb_refresh(life->filter);
    /* LMDB refuses all work in a process once it has failed to write its root. */
    if (result == EVB_ELMDB && !allocations_fail) {
        evb_close(life->filter);
        life->filter = open_filter(location_in(life->store, SEEN), 0);
    } else {
        OK(result);
    }
    REQUIRE(generation_of(life->filter) == life->committed);
    OK(take_step(life, CHANGE));
    OK(take_step(life, failed == SYNC ? CHECKPOINT : COMMIT));
    OK(take_step(life, CLOSE));
}

/* Returns the error that a fault after so many calls led to, if any. */
static int live(enum store store, long calls, bool retry)
{
    struct life life = {.store = store};
    size_t files = open_files();
    const char *step = SCRIPT;
    int result = 0;
    struck = false;
    calls_left = calls;
    while (*step && (result = take_step(&life, *step)) == 0) {
        calls_left = struck ? -1 : calls_left;
        step++;
    }
    calls_left = -1;
    if (result < 0 && (!struck || !strstr(evb_last_error(), *step == SAVE ? "other" : "seen") ||
                       (allocations_fail && result != -ENOMEM)))
        ck_abort_msg("call %ld, before \"%s\": %d, %s", calls, step, result, evb_last_error());
    if (life.filter)
        recover(&life, *step, retry);
    require_writable(location_in(store, SEEN), life.committed);
    int saved = generation_at(location_in(store, OTHER));
    REQUIRE(saved == 4 || (saved == -ENOENT && step <= strchr(SCRIPT, SAVE)));
    REQUIRE(open_files() == files && access(DRAFT, F_OK) != 0);
    clear_stores();
    return result;
}

static void strike_each_call(enum store store, bool retry)
{
    long errors = 0, calls = 0;
    do
        errors += live(store, calls++, retry) < 0;
    while (struck);
    ck_assert_int_ge(errors, 30);
}

START_TEST(a_failed_disk_call_can_be_retried)
{
    before_disk_call = break_disk;
    strike_each_call(_i, true);
}
END_TEST

START_TEST(a_full_disk_keeps_the_last_commit)
{
    before_disk_call = break_disk;
    lasting = true;
    strike_each_call(_i, false);
}
END_TEST

START_TEST(a_failed_allocation_keeps_the_last_commit)
{
    allocations_fail = true;
    strike_each_call(_i, true);
}
END_TEST

START_TEST(memory_that_stays_short_keeps_the_last_commit)
{
    allocations_fail = lasting = true;
    strike_each_call(_i, false);
}
END_TEST

/* ---- A quotient filter that is large enough to be read a few keys at a time ---- */

enum { IMAGED = 60000, JOURNALED = 60100, MERGED = 60200 };

static int add_one_then_many(void)
{
    static evb_digest digests[IMAGED];
    evb_filter *filter;
    uint64_t seed = 1, key = JOURNALED;
    for (size_t i = 0; i < COUNT(digests); i++)
        digests[i].low = next_random(&seed);
    int result = evb_open("seen", OPTIONS(.flags = EVB_NO_SYNC), &filter);
    if (result < 0)
        return result;
    result = evb_add(filter, &key, sizeof key);
    REQUIRE(result != 0);
    if (result >= 0)
        result = evb_apply(filter, EVB_OP_ADD, digests, COUNT(digests), NULL);
    if (result >= 0)
        result = evb_apply(filter, EVB_OP_REMOVE, digests, COUNT(digests), NULL);
    calls_left = -1;
    require_range(filter, 0, JOURNALED); /* whatever failed, the handle has lost nothing */
    OK(evb_abort(filter));
    OK(evb_close(filter));
    return result;
}

static int work_on_large(int job)
{
    static const uint32_t flags[] = {0, EVB_SUBTRACT, EVB_CONVERT | EVB_REPLACE};
    return job == COUNT(flags)
               ? add_one_then_many()
               : evb_merge("seen", INPUTS("seen", "other"),
                           OPTIONS(.flags = flags[job] | EVB_NO_SYNC, .variant = EVB_SCALABLE,
                                   .fpr = job == 2 ? 1e-7 : 0),
                           NULL);
}

/* Each job, without and with a TTL. */
START_TEST(a_failed_allocation_in_a_large_quotient_filter_loses_no_key)
{
    const evb_options *options = OPTIONS(.ttl = _i % 2 ? 86400 : 0);
    create_with_range("other", options, JOURNALED, MERGED);
    create_with_range("seen", options, 0, IMAGED);
    evb_filter *filter = reopen("seen", NULL);
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    filter = reopen("seen", NULL);
    add_range(filter, IMAGED, JOURNALED);
    OK(evb_close(filter));
    struct bytes before = read_file("seen");
    long calls = 0;
    allocations_fail = true;
    do {
        write_file("seen", before);
        struck = false;
        calls_left = calls++;
        int result = work_on_large(_i / 2);
        calls_left = -1;
        EXPECT(result >= 0 || (struck && result == -ENOMEM), "call %ld: %s", calls,
               evb_last_error());
        filter = reopen("seen", NULL);
        require_range(filter, 0, JOURNALED);
        bool united = result >= 0 && _i / 2 % 2 == 0;
        REQUIRE(count_present(filter, JOURNALED, MERGED) == (united ? MERGED - JOURNALED : 0));
        OK(evb_close(filter));
    } while (struck);
    ck_assert_int_ge(calls, 15);
    free(before.data);
}
END_TEST

static int die(enum disk_call, int)
{
    return strikes() ? raise(SIGKILL) : 0;
}

START_TEST(death_at_any_disk_call_keeps_the_last_commit)
{
    struct life *life =
        mmap(NULL, sizeof *life, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long calls = 0;
    for (bool killed = true; killed; calls++) {
        *life = (struct life){.store = _i};
        pid_t child = start_child();
        if (!child) {
            before_disk_call = die;
            calls_left = calls;
            for (const char *step = SCRIPT; *step; step++)
                OK(take_step(life, *step));
            _exit(0);
        }
        killed = was_killed(child);
        int found = generation_at(location_in(_i, SEEN));
        found = found == -ENOENT && !life->changed ? 0 : found;
        ck_assert_msg(found == life->committed || found == life->changed, "call %ld: %d, %s", calls,
                      found, evb_last_error());
        require_writable(location_in(_i, SEEN), found);
        REQUIRE(access(DRAFT, F_OK) != 0);
        clear_stores();
    }
    ck_assert_int_ge(calls, 30);
}
END_TEST

/* The kernel drops the pages that it could not write, and reports that only once. */
START_TEST(a_failed_sync_is_not_forgotten)
{
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE);
    commit_generation(filter, 1);
    before_disk_call = fail_syncs;
    ck_assert_int_eq(evb_sync(filter), -EIO);
    before_disk_call = NULL;
    ck_assert_int_eq(evb_sync(filter), -EIO);
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    require_writable(location_in(_i, SEEN), 1);
}
END_TEST

START_TEST(a_file_size_limit_keeps_the_last_commit)
{
    struct rlimit usual, tight;
    REQUIRE(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE);
    commit_generation(filter, 1);
    tight = (struct rlimit){status_of(DATA[_i]).st_size + 20001, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &tight) == 0);
    int generation = 1;
    do
        OK(change_to(filter, ++generation));
    while (evb_commit(filter) == 0);
    ck_assert_int_lt(evb_close(filter), 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    require_writable(location_in(_i, SEEN), generation - 1);
}
END_TEST

START_TEST(a_file_that_cannot_be_read_is_neither_dropped_nor_replaced)
{
    evb_filter *filter = open_filter("seen", EVB_CREATE), *created;
    write_file("notes", (struct bytes){"notes\n", 6});
    reads_fail = true;
    ck_assert_int_eq(evb_drop("notes"), -EIO);
    ck_assert_int_eq(evb_save(filter, "notes", OPTIONS(.flags = EVB_REPLACE)), -EIO);
    ck_assert_int_eq(evb_create("notes", OPTIONS(.flags = EVB_REPLACE), &created), -EIO);
    reads_fail = false;
    ck_assert_int_eq(status_of("notes").st_size, 6);
    OK(evb_close(filter));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(quotient_tests, a_failed_allocation_in_a_large_quotient_filter_loses_no_key,
                        0, 8);
    tcase_add_test(tests, a_file_that_cannot_be_read_is_neither_dropped_nor_replaced);
    ALSO_ON_SMALL_RUNS(tests, a_failed_disk_call_can_be_retried, STORES);
    ALSO_ON_SMALL_RUNS(tests, a_full_disk_keeps_the_last_commit, STORES);
    ALSO_ON_SMALL_RUNS(tests, a_failed_allocation_keeps_the_last_commit, STORES);
    ALSO_ON_QUOTIENT(tests, memory_that_stays_short_keeps_the_last_commit, STORES);
    ALSO_ON_SMALL_RUNS(tests, death_at_any_disk_call_keeps_the_last_commit, STORES);
    ALSO_ON_QUOTIENT(tests, a_failed_sync_is_not_forgotten, STORES);
    ALSO_ON_QUOTIENT(tests, a_file_size_limit_keeps_the_last_commit, STORES);
}
