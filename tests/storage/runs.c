/* A stored quotient filter's flushes, compactions and rewrites, beside other writers and threads.
 */
#include "storage/runs/limits.h"
#include "storage/stores/mapping.h"
#include "tests/support/clock.h"
#include "tests/support/disk.h"
#include "tests/support/generations.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>

static uint64_t seed;

static uint64_t below(uint64_t limit)
{
    return next_random(&seed) % limit;
}

static bool is_compacting(evb_filter *filter)
{
    for (size_t i = 0; i < info_of(filter).runs; i++) {
        evb_run_info run = EVB_INIT(evb_run_info);
        OK(evb_get_run(filter, i, &run));
        if (run.inputs)
            return true;
    }
    return false;
}

static uint64_t stored_bytes(evb_filter *filter)
{
    return info_of(filter).image_bytes + info_of(filter).journal_bytes;
}

/* ---- Several writers ---- */

enum { KEYS = 30000, BATCH = 400 };

static evb_digest digest_of(uint64_t key)
{
    uint64_t state = key;
    return (evb_digest){next_random(&state), 0};
}

static void change_some(evb_filter *filter, int64_t *expires, bool timed)
{
    evb_digest digests[BATCH];
    uint8_t results[BATCH];
    uint64_t first = below(KEYS - BATCH), count = 1 + below(BATCH);
    enum evb_operation operation = below(3) ? EVB_OP_ADD : EVB_OP_REMOVE;
    for (size_t i = 0; i < count; i++)
        digests[i] = digest_of(first + i);
    evb_look_ahead(filter, digests, count); /* before the handle catches up, so it may go stale */
    OK(evb_apply(filter, operation, digests, count, results));
    for (size_t i = 0; i < count; i++) {
        REQUIRE(results[i] == ((expires[first + i] > now) == (operation == EVB_OP_REMOVE)));
        expires[first + i] = operation == EVB_OP_REMOVE ? 0
                             : timed                    ? (now / SLICE + 9) * SLICE
                                                        : INT64_MAX;
    }
}

static uint64_t require_keys(evb_filter *filter, const int64_t *expires)
{
    static evb_digest digests[KEYS];
    static uint8_t results[KEYS];
    uint64_t keys = 0;
    for (size_t key = 0; key < KEYS; key++)
        digests[key] = digest_of(key);
    OK(evb_apply(filter, EVB_OP_CONTAINS, digests, KEYS, results));
    for (size_t key = 0; key < KEYS; key++) {
        EXPECT(results[key] == (expires[key] > now), "key %zu", key);
        keys += results[key];
    }
    return keys;
}

static void require_model(evb_filter *filter, const int64_t *expires)
{
    REQUIRE(stats_of(filter).keys == require_keys(filter, expires));
    OK(evb_verify(filter, NULL, NULL));
}

/* Each writer carries on the others' compactions, and commits in the middle of their rewrites. */
START_TEST(writers_take_turns_at_upkeep_and_lose_nothing)
{
    enum { WRITERS = 3 };
    static int64_t expires[KEYS];
    const char *location = location_in(_i % STORES, SEEN);
    bool timed = _i / STORES;
    evb_filter *writers[WRITERS];
    unsigned compactions = 0, steps = 0, rewrites = 0;
    seed = _i + setting("EVB_TEST_SEED", 0) * UINT64_C(100);
    use_small_runs();
    evb_limits.step_entries = 2000;
    writers[0] = create(location, CLOCKED(.ttl = timed ? TTL / 1000 : 0));
    for (size_t i = 1; i < WRITERS; i++)
        writers[i] = reopen(location, CLOCKED());
    for (int step = 0; step < 700; step++, now += SLICE / 20) {
        evb_filter **writer = &writers[below(WRITERS)];
        OK(evb_refresh(*writer));
        uint64_t before = stored_bytes(*writer), choice = below(100);
        if (choice < 2) {
            OK(evb_close(*writer));
            *writer = reopen(location, CLOCKED());
        } else if (choice < 20) {
            int more = evb_tidy_step(*writer);
            OK(more);
            steps += more;
        } else {
            evb_filter *other = writers[below(WRITERS)];
            change_some(other, expires, timed);
            OK(evb_commit(other));
            OK(evb_refresh(*writer));
        }
        compactions += is_compacting(*writer);
        rewrites += stored_bytes(*writer) < before;
        REQUIRE(info_of(*writer).runs < 24);
        if (step % 50 == 0 || stored_bytes(*writer) < before)
            require_model(*writer, expires);
    }
    note("%u steps left a compaction unfinished; %u steps; %u rewrites", compactions, steps,
         rewrites);
    ck_assert(compactions > 0 && steps > rewrites && rewrites > 2);
    for (size_t i = 0; i < WRITERS; i++)
        OK(evb_close(writers[i]));
    REQUIRE(access(DRAFT, F_OK) != 0);
}

/* The many calls of one commit take steps of upkeep between them. Those steps must store nothing of
 * the commit, which may yet be aborted. */
START_TEST(upkeep_within_a_commit_shows_none_of_its_changes)
{
    static int64_t committed[KEYS], expires[KEYS];
    const char *location = location_in(_i % STORES, SEEN);
    bool timed = _i / STORES;
    unsigned compacted = 0, rewrites = 0;
    seed = _i + setting("EVB_TEST_SEED", 0) * UINT64_C(100);
    use_small_runs();
    evb_limits.step_entries = 2000;
    evb_filter *writer = create(location, CLOCKED(.ttl = timed ? TTL / 1000 : 0));
    evb_filter *reader = reopen(location, CLOCKED(.flags = EVB_READ_ONLY));
    for (int commit = 0; commit < 150; commit++, now += SLICE / 3) {
        uint64_t before = stored_bytes(reader);
        for (int call = 0; call < 6; call++)
            change_some(writer, expires, timed);
        OK(evb_refresh(reader));
        if (stored_bytes(reader) > before && compacted++ % 4 == 0) {
            require_model(reader, committed);
            require_keys(writer, expires);
        }
        bool aborts = below(4) == 0;
        OK(aborts ? evb_abort(writer) : evb_commit(writer));
        memcpy(aborts ? expires : committed, aborts ? committed : expires, sizeof expires);
        OK(evb_refresh(reader));
        if (stored_bytes(reader) < before && ++rewrites)
            require_model(reader, committed);
    }
    note("%u commits had compactions within them; %u rewrites", compacted, rewrites);
    ck_assert(compacted > 10 && rewrites > 1);
    require_model(writer, committed);
    OK(evb_close(writer));
    OK(evb_close(reader));
}

/* Returns a writer that has begun a rewrite, of a filter that has the keys from 4000 to 8000. */
static evb_filter *begin_rewrite(const char *location)
{
    use_small_runs();
    evb_filter *writer = create(location, NULL);
    add_range(writer, 0, 8000);
    OK(evb_checkpoint(writer));
    for (uint64_t key = 0; key < 4000; key++)
        remove_key(writer, key);
    ck_assert_int_eq(evb_tidy_step(writer), 1);
    return writer;
}

START_TEST(a_rewrite_that_has_stalled_holds_up_nobody)
{
    const char *location = location_in(_i, SEEN);
    evb_filter *stalled = begin_rewrite(location), *other = reopen(location, NULL);
    add_range(other, 8000, 9000);
    OK(evb_close(other));
    create_with_range(location_in(_i, OTHER), NULL, 9000, 20000);
    merge(location, INPUTS(location, location_in(_i, OTHER)), NULL);
    add_key(stalled, 20000);
    OK(evb_close(stalled));
    other = reopen(location, NULL);
    require_range(other, 4000, 20001);
    ck_assert(stats_of(other).keys == 16001);
    OK(evb_close(other));
    REQUIRE(access(DRAFT, F_OK) != 0);
}

/* A change erases the keys that expired long ago, and a rewrite leaves erased keys out. After an
 * abort they are not erased any more, so the count of keys includes them. */
START_TEST(a_rewrite_keeps_the_keys_that_an_aborted_change_erased)
{
    const char *location = location_in(_i, SEEN);
    use_small_runs();
    evb_filter *writer = create(location, CLOCKED(.ttl = TTL / 1000));
    for (uint64_t key = 0; key < 12000; key += 1000, now += SLICE) {
        add_range(writer, key, key + 1000);
        OK(evb_checkpoint(writer));
    }
    now -= SLICE;
    for (uint64_t key = 20000; key < 26000; key += 200) {
        add_range(writer, key, key + 200);
        OK(evb_commit(writer));
    }
    ck_assert_int_eq(evb_tidy_step(writer), 1);
    now += SLICE;
    add_range(writer, 12000, 13000);
    add_key(writer, 13000);
    OK(evb_abort(writer));
    OK(evb_tidy(writer));
    OK(evb_verify(writer, NULL, NULL));
    OK(evb_close(writer));
}

START_TEST(a_close_gives_back_the_space_of_keys_that_were_just_erased)
{
    const char *location = location_in(_i, SEEN);
    use_small_runs();
    evb_filter *writer = create(location, CLOCKED(.ttl = TTL / 1000));
    add_range(writer, 0, 20000);
    for (uint64_t key = 20000; now < START + TTL; key++) {
        now += SLICE;
        add_key(writer, key);
    }
    OK(evb_checkpoint(writer));
    uint64_t before = stored_bytes(writer);
    now += SLICE;
    ck_assert(remove_key(writer, NEVER_ADDED) == EVB_ABSENT);
    OK(evb_close(writer));
    writer = reopen(location, CLOCKED());
    ck_assert_uint_lt(stored_bytes(writer), before / 5);
    OK(evb_close(writer));
}

START_TEST(a_writer_that_changes_nothing_does_the_rewrite_that_a_kill_stopped)
{
    const char *location = location_in(_i, SEEN);
    pid_t victim = start_child();
    if (!victim && begin_rewrite(location))
        raise(SIGKILL);
    REQUIRE(was_killed(victim));
    use_small_runs();
    evb_filter *writer = reopen(location, NULL);
    uint64_t before = stored_bytes(writer);
    ck_assert(remove_key(writer, 0) == EVB_ABSENT);
    OK(evb_tidy(writer));
    ck_assert_uint_lt(stored_bytes(writer), before / 2);
    OK(evb_close(writer));
}

START_TEST(a_forked_child_takes_no_step_of_upkeep)
{
    evb_filter *writer = begin_rewrite("seen");
    add_key(writer, 8000);
    uint64_t before = file_size(DRAFT);
    pid_t child = start_child();
    if (!child) {
        add_range(writer, 10000, 20000);
        _exit(evb_commit(writer) != EVB_EMISUSE);
    }
    REQUIRE(!was_killed(child));
    ck_assert_uint_eq(file_size(DRAFT), before);
    OK(evb_close(writer));
}

START_TEST(a_forked_child_leaves_its_parents_rewrite_alone)
{
    evb_filter *writer = begin_rewrite(location_in(_i, SEEN));
    uint64_t before = stored_bytes(writer);
    pid_t child = start_child();
    if (!child)
        _exit(evb_close(writer));
    REQUIRE(!was_killed(child));
    OK(evb_tidy(writer));
    ck_assert_uint_lt(stored_bytes(writer), before / 2);
    ck_assert(count_present(writer, 0, 8000) == 4000 && info_of(writer).runs == 1);
    OK(evb_close(writer));
}

/* A hint is of no use to another process, which may be given the digests for a filter of its own.
 */
START_TEST(a_hint_from_another_process_is_not_believed)
{
    evb_digest digest = digest_of(1);
    uint8_t present;
    int ends[2];
    for (uint64_t key = 0; key < 2; key++) {
        evb_filter *writer = create(key ? "seen" : "other", NULL);
        OK(evb_apply(writer, EVB_OP_ADD, (evb_digest[]){digest_of(key)}, 1, NULL));
        OK(evb_checkpoint(writer));
        OK(evb_close(writer));
    }
    REQUIRE(pipe(ends) == 0);
    pid_t child = start_child();
    evb_filter *filter = open_reader(child ? "seen" : "other");
    if (!child) {
        evb_look_ahead(filter, &digest, 1);
        _exit(write(ends[1], &digest, sizeof digest) != sizeof digest);
    }
    REQUIRE(!was_killed(child) && read(ends[0], &digest, sizeof digest) == sizeof digest);
    OK(evb_apply(filter, EVB_OP_CONTAINS, &digest, 1, &present));
    ck_assert(digest.high && present);
    OK(evb_close(filter));
}

/* Commit n adds a stretch of keys and removes the first half of the stretch before it. */
START_TEST(a_kill_at_any_moment_leaves_whole_commits)
{
    enum { STRETCH = 200 };
    const char *location = location_in(_i, SEEN);
    use_small_runs();
    OK(evb_close(create(location, NULL)));
    for (unsigned round = 0; round < setting("EVB_TEST_KILLS", 25); round++) {
        evb_filter *filter = reopen(location, NULL);
        uint64_t keys = info_of(filter).keys, commits = keys ? keys / (STRETCH / 2) - 1 : 0;
        REQUIRE(count_present(filter, 0, (commits + 1) * STRETCH) == keys);
        for (uint64_t commit = 1; commit <= commits; commit++)
            require_range(filter, commit * STRETCH - STRETCH / 2, commit * STRETCH);
        OK(evb_verify(filter, NULL, NULL));
        OK(evb_close(filter));
        pid_t victim = start_child();
        filter = victim ? NULL : reopen(location, NULL);
        while (!victim) {
            add_range(filter, commits * STRETCH, (commits + 1) * STRETCH);
            for (uint64_t i = 0; commits && i < STRETCH / 2; i++)
                remove_key(filter, (commits - 1) * STRETCH + i);
            OK(commits++ % 16 ? evb_commit(filter) : evb_tidy(filter));
        }
        usleep(1000 + below(15000));
        REQUIRE(kill(victim, SIGKILL) == 0 && was_killed(victim));
    }
}

/* ---- Threads ---- */

enum { MANY = 1 << 20, AT_ONCE = 1 << 14 };

static struct {
    evb_filter *filter;
    evb_digest digests[MANY];
    atomic_size_t ready, taken;
} feed;

static void *look_ahead(void *unused)
{
    for (size_t first = 0; first < MANY; feed.ready = first += AT_ONCE) {
        for (size_t i = first; i < first + AT_ONCE; i++)
            feed.digests[i] = digest_of(i % 3 ? i : i / 2);
        evb_look_ahead(feed.filter, feed.digests + first, AT_ONCE);
        while (feed.taken + 2 * AT_ONCE < first)
            usleep(100);
    }
    return unused;
}

START_TEST(looking_ahead_and_scanning_ahead_change_no_result)
{
    static uint8_t results[AT_ONCE], seen[MANY];
    pthread_t thread;
    uint64_t keys = 0, hinted = 0;
    evb_limits.bulk_bytes = 300 << 10;
    evb_limits.step_entries = 300 << 10;
    feed.filter = create(location_in(_i, SEEN), OPTIONS(.threads = 2));
    REQUIRE(pthread_create(&thread, NULL, look_ahead, NULL) == 0);
    for (size_t first = 0; first < MANY; first += AT_ONCE) {
        while (feed.ready <= first)
            usleep(100);
        for (size_t done = 0; done < AT_ONCE; done += EVB_STAGE_MAX) {
            size_t fresh = 0;
            REQUIRE(evb_stage(feed.filter, feed.digests + first + done, EVB_STAGE_MAX, results) ==
                    EVB_STAGE_MAX);
            for (size_t i = first + done, j = 0; j < EVB_STAGE_MAX; i++, j++) {
                REQUIRE(results[j] == !seen[i % 3 ? i : i / 2]);
                seen[i % 3 ? i : i / 2] = 1;
                fresh += results[j];
                hinted += feed.digests[i].high != 0;
            }
            OK(evb_add_staged(feed.filter, fresh));
            keys += fresh;
        }
        if (first / AT_ONCE % 4 == 3)
            OK(first % (MANY / 2) == 3 * AT_ONCE ? evb_tidy(feed.filter) : evb_commit(feed.filter));
        feed.taken = first + AT_ONCE;
    }
    REQUIRE(pthread_join(thread, NULL) == 0);
    OK(evb_tidy(feed.filter));
    OK(evb_verify(feed.filter, NULL, NULL));
    ck_assert(info_of(feed.filter).keys == keys && hinted > MANY / 4);
    OK(evb_close(feed.filter));
}

/* ---- Damage to pieces that are mapped ---- */

START_TEST(damage_to_a_mapped_piece_gives_no_wrong_answer_and_is_not_passed_on)
{
    enum { COUNT = 300000 };
    static evb_key keys[COUNT];
    static uint64_t numbers[COUNT];
    static uint8_t results[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        numbers[i] = i;
        keys[i] = (evb_key){&numbers[i], sizeof *numbers};
    }
    create_with_range("seen", NULL, 0, COUNT);
    merge("seen", INPUTS("seen"), NULL);
    for (uint64_t place = 3 * 4096, size = file_size("seen"); place < size; place += 70001) {
        evb_filter *filter;
        flip("seen", place);
        OK(evb_open("seen", OPTIONS(.flags = EVB_READ_ONLY), &filter));
        REFUSED(evb_contains_batch(filter, keys, COUNT, results), EVB_EDAMAGED, "checksum");
        for (size_t i = 0; i < COUNT; i++)
            REQUIRE(results[i] == 1 || results[i] == EVB_SKIPPED);
        REFUSED(evb_verify(filter, NULL, NULL), EVB_EDAMAGED, "1 place");
        OK(evb_close(filter));
        REFUSED(evb_merge("copy", INPUTS("seen"), OPTIONS(.threads = 2), NULL), EVB_EDAMAGED,
                "seen: damaged");
        flip("seen", place);
    }
    REQUIRE(access("copy", F_OK) != 0);
}

/* ---- Size ---- */

/* A slow crawler that adds, renews, removes and lets expire, for forty TTLs. */
START_TEST(the_size_follows_the_live_keys_through_small_commits)
{
    const char *location = location_in(_i, SEEN);
    use_small_runs();
    evb_limits.step_entries = 4000;
    evb_filter *filter = create(location, CLOCKED(.ttl = TTL / 1000));
    double busiest = 0, idlest = 0;
    for (uint64_t step = 0; step < 40 * 64; step++, now += TTL / 64) {
        add_range(filter, step * 150, step * 150 + 200);
        for (uint64_t key = step * 150; key < step * 150 + 30; key++)
            remove_key(filter, key);
        OK(step % 97 ? evb_commit(filter) : evb_tidy(filter));
        double *worst = step % 97 ? &busiest : &idlest;
        if (step > 64)
            *worst = fmax(*worst, (double)(stored_bytes(filter) - 3 * 4096) /
                                      (7.5 * stats_of(filter).keys));
    }
    note("at most %.2f times what the keys need while busy, and %.2f when idle", busiest, idlest);
    ck_assert(busiest > 1 && busiest <= 6 && idlest > 0.9 && idlest <= 2);
    OK(evb_close(filter));
}

enum { COMMIT = 4000, LIVE = 5 * COMMIT };

/* Replaces the oldest fifth of the keys, in a commit many times the size of a rewrite's usual step.
 */
static void commit_from(evb_filter *filter, uint64_t first)
{
    add_range(filter, first, first + COMMIT);
    for (uint64_t i = 0; first >= LIVE && i < COMMIT; i++)
        remove_key(filter, first - LIVE + i);
    OK(evb_commit(filter));
}

START_TEST(a_rewrite_keeps_up_with_large_commits)
{
    use_small_runs();
    evb_filter *filter = create(location_in(_i, SEEN), NULL);
    uint64_t largest = 0;
    for (uint64_t first = 0; first < 60 * COMMIT; first += COMMIT) {
        commit_from(filter, first);
        largest = MAX(largest, stored_bytes(filter));
    }
    require_range(filter, 60 * COMMIT - LIVE, 60 * COMMIT);
    ck_assert(stats_of(filter).keys == LIVE);
    note("at most %.2f times what the keys need", (double)largest / (double)info_of(filter).bytes);
    ck_assert_uint_lt(largest, 6 * info_of(filter).bytes);
    OK(evb_close(filter));
}

/* However shortly before its end the load has rewritten the filter. */
START_TEST(a_bulk_load_ends_in_a_file_with_no_dead_space)
{
    use_small_runs();
    evb_filter *filter = create(location_in(_i, SEEN), NULL);
    uint64_t keys = 0;
    for (uint64_t before = 0; keys < 20000 || stored_bytes(filter) > before; keys += 200) {
        before = stored_bytes(filter);
        add_range(filter, keys, keys + 200);
        OK(evb_commit(filter));
    }
    add_range(filter, keys, keys + keys / 10);
    OK(evb_tidy(filter));
    ck_assert_uint_eq(info_of(filter).runs, 1);
    ck_assert_uint_eq(info_of(filter).journal_bytes, 0);
    OK(evb_close(filter));
}

START_TEST(a_slow_writer_leaves_the_rewrite_to_a_fast_one)
{
    const char *location = location_in(_i, SEEN);
    evb_filter *slow = begin_rewrite(location), *fast = reopen(location, NULL);
    for (uint64_t commit = 0; commit < 40; commit++) {
        commit_from(fast, commit * COMMIT);
        if (commit % 4 == 3) {
            add_key(slow, NEVER_ADDED - commit);
            OK(evb_commit(slow));
        }
    }
    OK(evb_refresh(fast));
    ck_assert(stats_of(fast).keys == LIVE + 10);
    ck_assert_uint_lt(stored_bytes(fast), 8 * info_of(fast).bytes);
    OK(evb_close(slow));
    OK(evb_close(fast));
}

START_TEST(a_reader_starts_from_the_latest_manifest)
{
    evb_filter *writer;
    OK(evb_create("seen", OPTIONS(.flags = _i ? EVB_NO_SYNC : 0), &writer));
    add_range(writer, 0, 1000000);
    OK(evb_checkpoint(writer));
    evb_limits.busy_journal = 64 << 10;
    for (uint64_t key = 1000000; key < 1020000; key++) {
        add_key(writer, key);
        OK(evb_commit(writer));
    }
    OK(evb_sync(writer));
    uint64_t before = bytes_read;
    evb_filter *reader = open_reader("seen");
    ck_assert(has_key(reader, 1000000) && info_of(reader).keys == 1020000);
    ck_assert_uint_lt(bytes_read - before, 300 << 10);
    ck_assert_uint_gt(stored_bytes(reader), 6000000 + 20000 * 40);
    OK(evb_close(reader));
    OK(evb_close(writer));
}

static size_t mappings_of(const char *name)
{
    size_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps);
    for (char line[1024]; fgets(line, sizeof line, maps);)
        count += strstr(line, name) != NULL;
    fclose(maps);
    return count;
}

/* The thread that unmaps a large file must miss no segment, or the disk space would stay in use. */
START_TEST(a_large_file_is_unmapped_whole)
{
    struct evb_mapping mapping = {0};
    const uint8_t *bytes;
    int fd = open("sparse", O_RDWR | O_CREAT, 0600);
    REQUIRE(fd >= 0 && ftruncate(fd, INT64_C(3) << 30) == 0);
    for (uint64_t i = 0; i < 3; i++)
        OK(evb_mapping_at(&mapping, fd, i << 30, &bytes));
    close(fd);
    ck_assert_uint_eq(mappings_of("/sparse"), 3);
    evb_mapping_clear(&mapping);
    for (int tries = 0; tries < 20000 && mappings_of("/sparse"); tries++)
        usleep(1000);
    ck_assert_uint_eq(mappings_of("/sparse"), 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, writers_take_turns_at_upkeep_and_lose_nothing, 0, 2 * STORES);
    tcase_add_loop_test(tests, upkeep_within_a_commit_shows_none_of_its_changes, 0, 2 * STORES);
    ON_BOTH_STORES(tests, a_rewrite_that_has_stalled_holds_up_nobody);
    ON_BOTH_STORES(tests, a_rewrite_keeps_the_keys_that_an_aborted_change_erased);
    ON_BOTH_STORES(tests, a_close_gives_back_the_space_of_keys_that_were_just_erased);
    ON_BOTH_STORES(tests, a_writer_that_changes_nothing_does_the_rewrite_that_a_kill_stopped);
    tcase_add_test(tests, a_forked_child_takes_no_step_of_upkeep);
    ON_BOTH_STORES(tests, a_forked_child_leaves_its_parents_rewrite_alone);
    ON_BOTH_STORES(tests, a_kill_at_any_moment_leaves_whole_commits);
    ON_BOTH_STORES(tests, looking_ahead_and_scanning_ahead_change_no_result);
    tcase_add_test(tests, a_hint_from_another_process_is_not_believed);
    tcase_add_test(tests, damage_to_a_mapped_piece_gives_no_wrong_answer_and_is_not_passed_on);
    ON_BOTH_STORES(tests, the_size_follows_the_live_keys_through_small_commits);
    ON_BOTH_STORES(tests, a_rewrite_keeps_up_with_large_commits);
    ON_BOTH_STORES(tests, a_bulk_load_ends_in_a_file_with_no_dead_space);
    ON_BOTH_STORES(tests, a_slow_writer_leaves_the_rewrite_to_a_fast_one);
    tcase_add_test(tests, a_large_file_is_unmapped_whole);
    tcase_add_loop_test(tests, a_reader_starts_from_the_latest_manifest, 0, 2);
}
