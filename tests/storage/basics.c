/* What a store does when nothing goes wrong. */
#include "tests/support/disk.h"
#include "tests/support/filters.h"
#include "tests/support/generations.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <signal.h>
#include <sys/time.h>

enum { BULK_KEYS = 1500000, FAR = 1000000 /* no generation has keys from here on */ };

START_TEST(readers_see_commits_and_only_commits)
{
    evb_filter *writer = open_filter(location_in(_i, SEEN), EVB_CREATE);
    evb_filter *reader = open_filter(location_in(_i, SEEN), EVB_READ_ONLY);
    for (int generation = 1; generation <= GENERATIONS; generation++) {
        OK(change_to(writer, generation));
        OK(evb_refresh(reader));
        ck_assert_int_eq(generation_of(reader), generation - 1);
        OK(generation % 4 ? evb_commit(writer) : evb_checkpoint(writer));
        ck_assert_int_eq(generation_of(reader), generation - 1);
        OK(evb_refresh(reader));
        ck_assert_int_eq(generation_of(reader), generation);
        ck_assert_uint_eq(info_of(reader).commit, generation);
    }
    OK(evb_close(reader));
    OK(evb_close(writer));
}
END_TEST

START_TEST(a_reader_that_has_loaded_nothing_outlives_a_checkpoint)
{
    require_writable(location_in(_i, SEEN), 0);
    evb_filter *reader = open_filter(location_in(_i, SEEN), EVB_READ_ONLY),
               *writer = open_filter(location_in(_i, SEEN), 0);
    OK(change_to(writer, 2));
    OK(evb_checkpoint(writer));
    ck_assert_uint_eq(info_of(writer).journal_bytes, 0);
    ck_assert_int_eq(generation_of(reader), 1);
    OK(evb_close(reader));
    OK(evb_close(writer));
}
END_TEST

START_TEST(writers_catch_up_and_abort_undoes_growth)
{
    evb_filter *writers[] = {open_filter(location_in(_i, SEEN), EVB_CREATE),
                             open_filter(location_in(_i, SEEN), 0)};
    for (int generation = 1; generation <= GENERATIONS; generation++) {
        evb_filter *writer = writers[generation % 2];
        OK(evb_begin(writer));
        uint64_t tiers = info_of(writer).tiers;
        OK(change_to(writer, generation));
        add_range(writer, FAR, FAR + 10000);
        ck_assert(on_quotient || info_of(writer).tiers > tiers);
        OK(evb_abort(writer));
        ck_assert_int_eq(generation_of(writer), generation - 1);
        ck_assert_uint_eq(info_of(writer).tiers, tiers);
        ck_assert_uint_eq(count_present(writer, FAR, FAR + 10000), 0);
        commit_generation(writer, generation);
    }
    OK(evb_close(writers[0]));
    OK(evb_close(writers[1]));
    ck_assert_int_eq(generation_at(location_in(_i, SEEN)), GENERATIONS);
}
END_TEST

/* Each handle loads only the chunks that its few keys need, from the image and the journal. */
START_TEST(counts_are_exact_in_a_filter_loaded_piecemeal)
{
    enum { KEYS = 12, ROUNDS = 40 };
    evb_filter *filter;
    OK(evb_create(location_in(_i, SEEN),
                  OPTIONS(.variant = EVB_COUNTING, .capacity = 2000000, .fpr = 1e-3), &filter));
    int counts[KEYS] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        evb_filter *brief = open_filter(location_in(_i, SEEN), 0);
        for (int turn = 0; turn < 3; turn++) {
            evb_filter *writer = turn == 1 ? filter : brief;
            uint64_t key = next_random(&seed) % KEYS;
            bool removing = counts[key] > 1;
            OK(evb_begin(writer));
            ck_assert_int_eq(evb_count(writer, &key, sizeof key), counts[key]);
            OK((removing ? evb_remove : evb_add)(writer, &key, sizeof key));
            counts[key] += removing ? -1 : 1;
            OK(round == ROUNDS / 2 ? evb_checkpoint(writer) : evb_commit(writer));
        }
        OK(evb_close(brief));
    }
    OK(evb_close(filter));
}
END_TEST

START_TEST(a_checkpoint_keeps_mode_owner_and_links)
{
    require_writable(location_in(_i, SEEN), 0);
    REQUIRE(chmod(DATA[_i], 0604) == 0 && (geteuid() || chown(DATA[_i], 1234, 5678) == 0));
    REQUIRE(symlink(_i == IN_FILE ? "seen" : "env", "link") == 0);
    struct stat before = status_of(DATA[_i]);
    evb_filter *filter = open_filter(_i == IN_FILE ? "link" : "lmdb:link#seen", 0);
    OK(change_to(filter, 2));
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    struct stat after = status_of(DATA[_i]);
    ck_assert(after.st_mode == before.st_mode && S_ISLNK(status_of("link").st_mode));
    ck_assert(after.st_uid == before.st_uid && after.st_gid == before.st_gid);
    ck_assert_int_eq(generation_at(location_in(_i, SEEN)), 2);
}
END_TEST

START_TEST(the_journal_goes_on_where_a_checkpoint_cannot_run)
{
    evb_filter *filter;
    OK(evb_create("seen", OPTIONS(.cells = 1 << 25, .hashes = 1), &filter));
    REQUIRE(mkdir(DRAFT, 0777) == 0);
    add_range(filter, 0, 3 * BULK_KEYS);
    ck_assert_int_lt(evb_checkpoint(filter), 0);
    OK(evb_close(filter));
    filter = open_filter("seen", 0);
    ck_assert_uint_gt(info_of(filter).journal_bytes, 4 * info_of(filter).bytes);
    ck_assert_uint_eq(count_present(filter, 0, 3 * BULK_KEYS), 3 * BULK_KEYS);
    REQUIRE(rmdir(DRAFT) == 0);
    add_range(filter, 3 * BULK_KEYS, 3 * BULK_KEYS + 100);
    OK(evb_commit(filter));
    ck_assert_uint_eq(info_of(filter).journal_bytes, 0);
    OK(evb_close(filter));
}
END_TEST

START_TEST(a_bulk_load_skips_the_journal_and_can_be_aborted)
{
    evb_filter *filter;
    uint64_t keys = on_quotient ? 2 * BULK_KEYS : BULK_KEYS; /* its digests are half as long */
    OK(evb_create(location_in(_i, SEEN),
                  OPTIONS(.variant = QUOTIENT_OR(EVB_CLASSIC), .capacity = keys, .fpr = 1e-9),
                  &filter));
    add_range(filter, 0, keys);
    OK(evb_abort(filter));
    add_range(filter, 0, 10);
    OK(evb_commit(filter));
    ck_assert_uint_eq(info_of(filter).journal_commits, 1);
    ck_assert_uint_eq(count_present(filter, 0, 1000), 10);
    bytes_written = 0;
    add_range(filter, 0, keys);
    OK(evb_commit(filter));
    ck_assert_uint_lt(bytes_written, info_of(filter).bytes * 5 / 4);
    OK(evb_close(filter));
    filter = open_filter(location_in(_i, SEEN), EVB_READ_ONLY);
    ck_assert_uint_eq(count_present(filter, 0, keys), keys);
    OK(evb_close(filter));
}
END_TEST

START_TEST(racing_creators_share_one_filter)
{
    enum { RACERS = 6 };
    for (int round = 0; round < 15; round++) {
        pid_t racers[RACERS];
        int gate[2];
        REQUIRE(pipe(gate) == 0);
        for (uint64_t racer = 0; racer < RACERS; racer++) {
            if ((racers[racer] = start_child()))
                continue;
            char byte;
            REQUIRE(close(gate[1]) == 0 && read(gate[0], &byte, 1) == 0);
            evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE);
            add_range(filter, racer, racer + 1);
            OK(evb_close(filter));
            _exit(0);
        }
        REQUIRE(close(gate[0]) == 0 && close(gate[1]) == 0);
        for (int racer = 0; racer < RACERS; racer++)
            REQUIRE(!was_killed(racers[racer]));
        evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_READ_ONLY);
        ck_assert_uint_eq(count_present(filter, 0, RACERS), RACERS);
        ck_assert_int_ne(access(DRAFT, F_OK), 0);
        OK(evb_close(filter));
        clear_stores();
    }
}
END_TEST

/* A creator that dies just after publishing leaves a second name for the filter itself. */
START_TEST(a_draft_that_is_the_filter_is_cleared_without_harm)
{
    require_writable("seen", 0);
    REQUIRE(link("seen", DRAFT) == 0);
    require_writable("seen", 1);
    ck_assert_int_ne(access(DRAFT, F_OK), 0);
}
END_TEST

START_TEST(a_read_only_handle_changes_nothing)
{
    require_writable(location_in(_i, SEEN), 0);
    bytes_written = 0;
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_READ_ONLY);
    ck_assert_int_eq(change_to(filter, 2), EVB_EMISUSE);
    ck_assert_int_eq(evb_checkpoint(filter), EVB_EMISUSE);
    ck_assert_int_eq(generation_of(filter), 1);
    OK(evb_close(filter));
    ck_assert_uint_eq(bytes_written, 0);
}
END_TEST

static void do_nothing(int)
{
}

static void require_locked(const char *location)
{
    evb_filter *rival = open_filter(location, 0);
    REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL) == 0);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL) == 0);
    int result = evb_begin(rival);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
    ck_assert_int_eq(result, -EINTR);
    OK(evb_close(rival));
}

START_TEST(a_forked_child_neither_commits_nor_unlocks)
{
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE);
    OK(change_to(filter, 1));
    pid_t child = start_child();
    if (!child) {
        REQUIRE(evb_commit(filter) == EVB_EMISUSE);
        OK(evb_close(filter));
        REQUIRE(generation_at(location_in(_i, SEEN)) == 0);
        _exit(0);
    }
    REQUIRE(!was_killed(child));
    require_locked(location_in(_i, SEEN));
    OK(evb_close(filter));
    require_writable(location_in(_i, SEEN), 1);
}
END_TEST

START_TEST(handles_follow_a_replacement_unless_it_hashes_otherwise)
{
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE), *successor;
    commit_generation(filter, 1);
    ck_assert_int_eq(evb_create(location_in(_i, SEEN), SMALL(0), &successor), -EEXIST);
    OK(evb_create(location_in(_i, SEEN), SMALL(EVB_REPLACE), &successor));
    OK(evb_close(successor));
    OK(evb_refresh(filter));
    ck_assert_int_eq(generation_of(filter), 0);
    commit_generation(filter, 1);
    ck_assert_int_eq(generation_at(location_in(_i, SEEN)), 1);

    OK(evb_create(location_in(_i, SEEN), OPTIONS(.flags = EVB_REPLACE, .capacity = 10, .seed = 7),
                  &successor));
    OK(evb_close(successor));
    ck_assert_int_eq(change_to(filter, 2), EVB_EREPLACED);
    ck_assert_int_eq(generation_of(filter), EVB_EREPLACED);
    evb_close(filter);
    ck_assert_int_eq(generation_at(location_in(_i, SEEN)), 0);
}
END_TEST

START_TEST(a_dropped_filter_takes_no_commit)
{
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE);
    commit_generation(filter, 1);
    OK(evb_drop(location_in(_i, SEEN)));
    ck_assert_int_eq(change_to(filter, 2), -ENOENT);
    OK(evb_close(filter));
    ck_assert_int_eq(generation_at(location_in(_i, SEEN)), -ENOENT);
    ck_assert_int_eq(evb_drop(location_in(_i, SEEN)), -ENOENT);
}
END_TEST

START_TEST(filters_are_copied_between_stores)
{
    require_writable(location_in(_i, SEEN), 0);
    for (int store = 0; store < STORES; store++) {
        OK(evb_merge(location_in(store, OTHER), INPUTS(location_in(_i, SEEN)), NULL, NULL));
        require_writable(location_in(store, OTHER), 1);
    }
    ck_assert_int_eq(generation_at(location_in(_i, SEEN)), 1);
}
END_TEST

/* The journal is long enough for a checkpoint on closing, but not for one while running. */
START_TEST(closing_does_not_wait_for_another_writer)
{
    evb_filter *closing, *busy;
    OK(evb_create(location_in(_i, SEEN), OPTIONS(.variant = EVB_SCALABLE, .capacity = 3000000),
                  &closing));
    OK(evb_open(location_in(_i, SEEN), NULL, &busy));
    add_range(closing, 0, 700000);
    OK(evb_commit(closing));
    OK(evb_begin(busy));
    OK(evb_close(closing));
    ck_assert_uint_gt(info_of(busy).journal_bytes, 0);
    ck_assert_uint_eq(count_present(busy, 0, 700000), 700000);
    OK(evb_close(busy));
}
END_TEST

static int cancel_once_begun(void *calls, uint64_t done, uint64_t total)
{
    REQUIRE(done > 0 && done <= total);
    return ++*(int *)calls == 1;
}

START_TEST(a_save_reports_its_progress_and_can_be_cancelled)
{
    int calls = 0;
    evb_filter *filter = open_filter(location_in(_i, SEEN), EVB_CREATE);
    commit_generation(filter, 1);
    const evb_options *watched = OPTIONS(.progress = cancel_once_begun, .context = &calls);
    ck_assert_int_eq(evb_save(filter, location_in(_i, OTHER), watched), -ECANCELED);
    ck_assert_int_eq(generation_at(location_in(_i, OTHER)), -ENOENT);
    OK(evb_save(filter, location_in(_i, OTHER), watched));
    ck_assert(calls > 1 && generation_at(location_in(_i, OTHER)) == 1);
    OK(evb_close(filter));
}
END_TEST

START_TEST(a_reader_verifies_and_measures_after_the_checkpoints_of_others)
{
    require_writable(location_in(_i, SEEN), 0);
    evb_filter *reader = open_filter(location_in(_i, SEEN), EVB_READ_ONLY),
               *writer = open_filter(location_in(_i, SEEN), 0);
    for (int generation = 2; generation <= 4; generation++) {
        evb_stats stats = EVB_INIT(evb_stats);
        OK(change_to(writer, generation));
        OK(evb_checkpoint(writer));
        OK(evb_verify(reader, NULL, NULL));
        OK(evb_get_stats(reader, &stats));
        ck_assert(stats.keys > GENERATION_KEYS * 0.9 && stats.keys < GENERATION_KEYS * 1.1);
    }
    OK(evb_close(reader));
    OK(evb_close(writer));
}
END_TEST

void add_tests(TCase *tests)
{
    ALSO_ON_QUOTIENT(tests, a_save_reports_its_progress_and_can_be_cancelled, STORES);
    ALSO_ON_QUOTIENT(tests, a_reader_verifies_and_measures_after_the_checkpoints_of_others, STORES);
    ON_BOTH_STORES(tests, closing_does_not_wait_for_another_writer);
    ALSO_ON_QUOTIENT(tests, readers_see_commits_and_only_commits, STORES);
    ALSO_ON_QUOTIENT(tests, a_reader_that_has_loaded_nothing_outlives_a_checkpoint, STORES);
    ALSO_ON_QUOTIENT(tests, writers_catch_up_and_abort_undoes_growth, STORES);
    ON_BOTH_STORES(tests, counts_are_exact_in_a_filter_loaded_piecemeal);
    ON_BOTH_STORES(tests, a_checkpoint_keeps_mode_owner_and_links);
    tcase_add_test(tests, the_journal_goes_on_where_a_checkpoint_cannot_run);
    ALSO_ON_QUOTIENT(tests, a_bulk_load_skips_the_journal_and_can_be_aborted, STORES);
    ON_BOTH_STORES(tests, racing_creators_share_one_filter);
    tcase_add_test(tests, a_draft_that_is_the_filter_is_cleared_without_harm);
    ALSO_ON_QUOTIENT(tests, a_read_only_handle_changes_nothing, STORES);
    ALSO_ON_QUOTIENT(tests, a_forked_child_neither_commits_nor_unlocks, STORES);
    ALSO_ON_QUOTIENT(tests, handles_follow_a_replacement_unless_it_hashes_otherwise, STORES);
    ALSO_ON_QUOTIENT(tests, a_dropped_filter_takes_no_commit, STORES);
    ALSO_ON_QUOTIENT(tests, filters_are_copied_between_stores, STORES);
}
