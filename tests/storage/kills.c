/* kill -9 at random moments of the tools' work. EVB_TEST_KILLS is how many kills in all.
 *
 * A victim adds keys from OLD to ALL in order, or removes those below OLD, and the filter must
 * then hold one unbroken range of keys. */
#include "tests/support/filters.h"
#include "tests/support/generations.h"
#include "tests/support/system.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>

enum { OLD = 20000, ALL = 120000, LINE = 8, PIECE = 2000 /* keys fed or checkpointed at once */ };
enum job { DEDUP, ADD, REMOVE, MERGE, CHECKPOINT, JOBS };

static char lines[ALL * LINE + 1];
static evb_key keys[ALL];
static uint8_t counts[ALL];

static struct bytes text(size_t first, size_t end)
{
    return (struct bytes){lines + first * LINE, (end - first) * LINE};
}

static void fill(const char *location, size_t first, size_t end)
{
    evb_filter *filter = open_filter(location, EVB_CREATE);
    OK(evb_add_batch(filter, keys + first, end - first, NULL));
    OK(evb_close(filter));
}

/* The pauses make a tool commit often. */
static void feed(size_t first, size_t end)
{
    int ends[2];
    REQUIRE(pipe2(ends, O_CLOEXEC) == 0);
    if (start_child()) {
        REQUIRE(dup2(ends[0], STDIN_FILENO) >= 0);
        return;
    }
    for (; first < end; first += PIECE) {
        struct bytes piece = text(first, first + PIECE);
        if (write(ends[1], piece.data, piece.size) < 0)
            break;
        usleep(first / PIECE % 8 ? 100 : 10000);
    }
    _exit(0);
}

static void checkpoint_often(const char *location)
{
    evb_filter *filter = open_filter(location, 0);
    for (size_t first = OLD; first < ALL; first += 5 * PIECE) {
        OK(evb_add_batch(filter, keys + first, 5 * PIECE, NULL));
        OK(evb_checkpoint(filter));
    }
    OK(evb_close(filter));
    _exit(0);
}

static void do_job(enum job job, enum store store)
{
    const char *seen = location_in(store, SEEN);
    if (job == CHECKPOINT)
        checkpoint_often(seen);
    if (job == MERGE)
        execlp("bloom-merge", "bloom-merge", "-o", seen, seen, location_in(store, OTHER), NULL);
    else
        feed(job == ADD ? OLD : 0, job == REMOVE ? OLD : ALL);
    const char *tool = job == DEDUP ? "bloom-dedup" : job == ADD ? "bloom-add" : "bloom-remove";
    if (job != MERGE)
        execlp(tool, tool, seen, NULL);
    ck_abort_msg("the tools are not on the PATH");
}

static pid_t start_victim(enum job job, enum store store)
{
    int out = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0666);
    REQUIRE(out >= 0);
    pid_t victim = start_child();
    if (!victim) {
        REQUIRE(dup2(out, STDOUT_FILENO) >= 0 && freopen("err", "w", stderr));
        do_job(job, store);
    }
    REQUIRE(close(out) == 0);
    return victim;
}

/* How many keys the job has dealt with, as the handle sees it. Each must count once. */
static size_t progress(enum job job, evb_filter *filter)
{
    OK(evb_count_batch(filter, keys, ALL, counts));
    size_t first = 0, end;
    while (job == REMOVE && first < OLD && !counts[first])
        first++;
    for (end = first; end < ALL && counts[end] == 1;)
        end++;
    for (size_t key = end; key < ALL; key++)
        REQUIRE(!counts[key]);
    REQUIRE(job == REMOVE ? end == ALL : end >= OLD);
    return job == REMOVE ? first : end - OLD;
}

static size_t whole_job(enum job job)
{
    return job == REMOVE ? OLD : ALL - OLD;
}

/* How many whole lines dedup printed, which must be the keys from `first` on. */
static size_t printed(size_t first)
{
    struct bytes out = read_file("out"), expected = text(first, ALL);
    REQUIRE(out.size <= expected.size && memcmp(out.data, expected.data, out.size) == 0);
    free(out.data);
    return out.size / LINE;
}

static void inspect_remains(enum job job, enum store store, size_t at_least)
{
    evb_filter *filter = open_filter(location_in(store, SEEN), 0);
    size_t done = progress(job, filter);
    ck_assert_uint_ge(done, at_least);
    OK(evb_verify(filter, NULL, NULL));
    if (job == REMOVE || job == MERGE)
        REQUIRE(done == 0 || done == whole_job(job));
    if (job == CHECKPOINT)
        REQUIRE(done % (5 * PIECE) == 0);
    if (job == DEDUP) {
        ck_assert_uint_ge(printed(OLD), done);
        REQUIRE(!was_killed(start_victim(job, store)));
        ck_assert_uint_eq(printed(OLD + done), whole_job(job) - done);
    }
    OK(evb_add(filter, "one more", 8));
    OK(evb_close(filter));
    REQUIRE(access(DRAFT, F_OK) != 0);
}

static uint64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Kills the victim after `*span` microseconds. If that is 0, it sets it to the job's time. */
static bool run(enum job job, enum store store, uint64_t *span)
{
    clear_stores();
    fill(location_in(store, SEEN), 0, job == REMOVE ? ALL : OLD);
    if (job == MERGE)
        fill(location_in(store, OTHER), OLD, ALL);
    evb_filter *witness = open_filter(location_in(store, SEEN), EVB_READ_ONLY);
    uint64_t start = microseconds();
    pid_t victim = start_victim(job, store);
    if (*span) {
        usleep(*span / 2);
        OK(evb_refresh(witness));
        usleep(*span - MIN(*span, microseconds() - start));
        REQUIRE(kill(victim, SIGKILL) == 0);
    }
    bool killed = was_killed(victim);
    *span = microseconds() - start;
    size_t at_least = killed ? progress(job, witness) : whole_job(job);
    /* With the witness open, LMDB must recover its locks; without, it starts them afresh. */
    if (*span % 2) {
        OK(evb_close(witness));
        witness = NULL;
    }
    inspect_remains(job, store, at_least);
    OK(evb_close(witness));
    return killed;
}

static void kill_during(enum job job, enum store store)
{
    for (size_t key = 0; key < ALL; key++) {
        snprintf(lines + key * LINE, LINE + 1, "%07zu\n", key);
        keys[key] = (evb_key){lines + key * LINE, LINE - 1};
    }
    uint64_t seed = setting("EVB_TEST_SEED", 1) * JOBS * STORES + job * STORES + store, whole = 0;
    run(job, store, &whole);
    for (unsigned left = howmany(setting("EVB_TEST_KILLS", 30), JOBS * STORES); left;) {
        uint64_t delay = 1 + next_random(&seed) % whole, span = delay;
        if (run(job, store, &span))
            left--;
        else
            whole = MAX(delay, whole * 3 / 4); /* it was over sooner this time */
    }
}

START_TEST(dedup_swallows_no_line)
{
    kill_during(DEDUP, _i);
}
END_TEST

START_TEST(add_loses_no_committed_key)
{
    kill_during(ADD, _i);
}
END_TEST

START_TEST(remove_is_all_or_nothing)
{
    kill_during(REMOVE, _i);
}
END_TEST

START_TEST(merge_is_all_or_nothing)
{
    kill_during(MERGE, _i);
}
END_TEST

START_TEST(a_checkpoint_is_all_or_nothing)
{
    kill_during(CHECKPOINT, _i);
}
END_TEST

void add_tests(TCase *tests)
{
    ALSO_ON_QUOTIENT(tests, dedup_swallows_no_line, STORES);
    ALSO_ON_QUOTIENT(tests, add_loses_no_committed_key, STORES);
    ALSO_ON_QUOTIENT(tests, remove_is_all_or_nothing, STORES);
    ALSO_ON_QUOTIENT(tests, merge_is_all_or_nothing, STORES);
    ALSO_ON_QUOTIENT(tests, a_checkpoint_is_all_or_nothing, STORES);
}
