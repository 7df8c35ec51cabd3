/* What only the LMDB store does. */
#include "storage/stores/store.h"
#include "tests/support/disk.h"
#include "tests/support/filters.h"
#include "tests/support/generations.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <lmdb.h>
#include <signal.h>

#define LOCATION location_in(IN_LMDB, SEEN)
#define MDB(call) REQUIRE((call) == MDB_SUCCESS)

static uint64_t env_bytes(void)
{
    return status_of(DATA[IN_LMDB]).st_size;
}

static void append_name(void *list, const char *name)
{
    fprintf(list, "%s,", name);
}

static void require_names(const char *expected)
{
    char names[4096] = "";
    FILE *list = fmemopen(names, sizeof names, "w");
    OK(evb_lmdb_list("env", append_name, list));
    REQUIRE(fclose(list) == 0);
    ck_assert_str_eq(names, expected);
}

/* Each name begins with the one before it. */
START_TEST(many_filters_are_kept_apart_listed_and_dropped)
{
    enum { NAMES = 60 };
    char location[16 + NAMES] = "lmdb:env#", *name = location + strlen(location);
    evb_filter *filters[NAMES];
    for (int i = 0; i < NAMES; i++) {
        name[i] = "a\1/\377"[i % 4];
        filters[i] = open_filter(location, EVB_CREATE);
        add_range(filters[i], i, i + 1); /* all are locked at once */
    }
    for (int i = 0; i < NAMES; i++)
        OK(evb_close(filters[i]));
    for (int i = NAMES - 1; i >= 0; i--) {
        name[i + 1] = 0;
        evb_filter *filter = open_filter(location, EVB_READ_ONLY);
        REQUIRE(count_present(filter, 0, NAMES) == 1 && count_present(filter, i, i + 1) == 1);
        OK(evb_close(filter));
        if (i > 2 || i == 1)
            OK(evb_drop(location));
    }
    require_names("a,a\1/,");
    OK(evb_drop("lmdb:env#a"));
    OK(evb_drop("lmdb:env#a\1/"));
    require_names("");
}
END_TEST

START_TEST(what_is_no_environment_is_left_alone)
{
    evb_filter *filter;
    require_writable("seen", 0);
    ck_assert_int_eq(evb_open("lmdb:seen#a", SMALL(EVB_CREATE), &filter), EVB_ENOTFILTER);
    ck_assert_int_eq(generation_at("seen"), 1);
    ck_assert_int_eq(evb_open("lmdb:env#", SMALL(EVB_CREATE), &filter), EVB_EOPTION);
    ck_assert_int_eq(evb_open("lmdb:env", SMALL(EVB_CREATE), &filter), EVB_EOPTION);
    ck_assert_int_eq(generation_at(LOCATION), -ENOENT);
    ck_assert(access("seen-lock", F_OK) != 0 && access("env", F_OK) != 0);
}
END_TEST

START_TEST(the_map_grows_and_other_processes_follow)
{
    evb_filter *bystander = open_filter(LOCATION, EVB_CREATE), *large;
    pid_t child = start_child();
    if (!child) {
        OK(evb_create(location_in(IN_LMDB, OTHER), OPTIONS(.cells = 150 << 23, .hashes = 1),
                      &large));
        add_range(large, 0, 10000);
        OK(evb_checkpoint(large));
        OK(evb_close(large));
        _exit(0);
    }
    REQUIRE(!was_killed(child));
    ck_assert_uint_gt(env_bytes(), 150 << 20); /* the first map has 128 MiB */
    commit_generation(bystander, 1);
    large = open_filter(location_in(IN_LMDB, OTHER), EVB_READ_ONLY);
    ck_assert_uint_eq(count_present(large, 0, 10000), 10000);
    OK(evb_close(large));
    OK(evb_close(bystander));
}
END_TEST

static unsigned own_flags; /* besides MDB_NOTLS */

static MDB_env *own_env(size_t map_bytes)
{
    MDB_env *env;
    REQUIRE(mkdir("env", 0777) == 0 || errno == EEXIST);
    MDB(mdb_env_create(&env));
    MDB(mdb_env_set_maxdbs(env, 2));
    MDB(mdb_env_set_mapsize(env, map_bytes));
    MDB(mdb_env_open(env, "env", MDB_NOTLS | own_flags, 0666));
    return env;
}

static void leave_dead_readers(int most)
{
    pid_t child = start_child();
    if (!child) {
        MDB_env *env = own_env(0);
        MDB_txn *txn;
        int readers = 0;
        while (readers < most && mdb_txn_begin(env, NULL, MDB_RDONLY, &txn) == 0)
            readers++;
        REQUIRE(readers && raise(SIGKILL) == 0);
    }
    REQUIRE(was_killed(child));
}

START_TEST(dead_readers_shut_no_reader_out)
{
    evb_filter *filter = open_filter(LOCATION, EVB_CREATE);
    leave_dead_readers(10000);
    OK(evb_refresh(filter));
    OK(evb_close(filter));
}
END_TEST

START_TEST(ten_thousand_commits_stay_within_four_times_the_filter)
{
    enum { COMMITS = 10000 };
    uint64_t keys = _i < 2 ? 100 : 10;
    evb_filter *filter;
    OK(evb_create(LOCATION,
                  OPTIONS(.variant = _i ? EVB_CLASSIC : EVB_SCALABLE, .capacity = COMMITS * keys),
                  &filter));
    leave_dead_readers(1);
    for (uint64_t commit = 0; commit < COMMITS; commit++) {
        add_range(filter, commit * keys, (commit + 1) * keys);
        OK(evb_commit(filter));
    }
    uint64_t bytes = info_of(filter).bytes;
    OK(evb_close(filter));
    ck_assert_uint_le(env_bytes(), 4 * bytes);
    filter = open_filter(LOCATION, EVB_READ_ONLY);
    ck_assert_uint_eq(count_present(filter, 0, COMMITS * keys), COMMITS * keys);
    OK(evb_close(filter));
}
END_TEST

START_TEST(a_commit_writes_in_proportion_to_its_keys)
{
    evb_filter *filter;
    OK(evb_create(location_in(_i, SEEN), OPTIONS(.capacity = 4000000), &filter));
    add_range(filter, 0, 10000);
    OK(evb_checkpoint(filter));
    bytes_written = 0;
    add_range(filter, 10000, 11000);
    OK(evb_close(filter));
    ck_assert_uint_ge(bytes_written, 1000 * 8);
    ck_assert_uint_le(bytes_written, 1000 * 16 + 8 * getpagesize());
}
END_TEST

/* In order, and then by leaps. Each piece begins with its number. */
START_TEST(reading_a_large_filter_leaves_little_of_it_resident)
{
    enum { PIECE_WORDS = 8192, PIECES = 1024 };
    static uint64_t piece[PIECE_WORDS];
    struct evb_store *store;
    OK(evb_store_open(LOCATION, EVB_TO_CREATE, &store));
    OK(store->ops->draft(store, PIECES * sizeof piece, false));
    for (piece[0] = 0; piece[0] < PIECES; piece[0]++)
        OK(evb_store_put_draft(store, piece[0] * sizeof piece, piece, sizeof piece));
    OK(store->ops->publish(store, PIECES * sizeof piece, false));
    uint64_t before = resident_bytes("RssFile:");
    for (uint64_t i = 0; i < 2 * (uint64_t)PIECES; i++) {
        uint64_t number = i < PIECES ? i : i * 389 % PIECES;
        OK(evb_store_read(store, number * sizeof piece, piece, sizeof piece));
        REQUIRE(piece[0] == number && resident_bytes("RssFile:") < before + (20 << 20));
    }
    store->ops->close(store, false);
}
END_TEST

START_TEST(a_failed_creation_keeps_its_cause)
{
    evb_filter *filter;
    require_writable(location_in(IN_LMDB, OTHER), 0);
    before_disk_call = fail_writes;
    ck_assert_int_eq(evb_create(LOCATION, SMALL(0), &filter), -ENOSPC);
    ck_assert_msg(strstr(evb_last_error(), strerror(ENOSPC)), "%s", evb_last_error());
}
END_TEST

/* The failure may have been that of the root which holds our commit, and is reported only once. */
START_TEST(a_sync_writes_a_new_root_after_another_handle_met_a_disk_failure)
{
    evb_filter *ours = open_filter(LOCATION, EVB_CREATE);
    evb_filter *other = open_filter(location_in(IN_LMDB, OTHER), EVB_CREATE);
    commit_generation(other, 1);
    OK(change_to(other, 2));
    if (_i)
        OK(evb_commit(other));
    commit_generation(ours, 1);
    before_disk_call = fail_syncs;
    ck_assert_int_eq(evb_sync(other), -EIO);
    before_disk_call = NULL;
    bytes_written = 0;
    OK(evb_sync(ours));
    ck_assert_uint_gt(bytes_written, 0);
    OK(evb_close(ours));
    evb_close(other);
    ck_assert_int_eq(generation_at(LOCATION), 1);
}
END_TEST

/* ---- Pieces that are read in place ---- */

enum { MAPPED_KEYS = 200000 }; /* enough for pieces that are mapped, and not copied */

static evb_filter *create_mapped(const char *location, uint64_t first)
{
    evb_filter *filter = create(location, OPTIONS(.variant = EVB_QUOTIENT));
    add_range(filter, first, first + MAPPED_KEYS);
    OK(evb_checkpoint(filter));
    return filter;
}

/* Another filter takes whatever pages are free. */
static void reuse_free_pages(void)
{
    evb_filter *other = create_mapped(location_in(IN_LMDB, OTHER), MAPPED_KEYS);
    for (int i = 0; i < 3; i++)
        OK(evb_checkpoint(other));
    OK(evb_close(other));
    OK(evb_drop(location_in(IN_LMDB, OTHER)));
}

static evb_filter *latecomer;

static int open_before_the_commit(enum disk_call, int)
{
    before_disk_call = NULL;
    latecomer = open_reader(LOCATION);
    require_range(latecomer, 0, MAPPED_KEYS);
    return 0;
}

START_TEST(a_reader_that_opens_during_a_drop_keeps_its_pieces)
{
    OK(evb_close(create_mapped(LOCATION, 0)));
    before_disk_call = open_before_the_commit;
    OK(evb_drop(LOCATION));
    reuse_free_pages();
    require_range(latecomer, 0, MAPPED_KEYS);
    OK(evb_close(latecomer));
}
END_TEST

/* As when a rewrite fails between two commits, just after another writer's checkpoint. */
START_TEST(a_writer_that_discards_a_draft_keeps_what_it_reads)
{
    struct evb_store *store;
    uint64_t size;
    char magic[4];
    evb_filter *other = create_mapped(LOCATION, 0);
    OK(evb_store_open(LOCATION, EVB_TO_WRITE, &store));
    OK(store->ops->follow(store, &size));
    OK(store->ops->draft(store, 0, true));
    OK(evb_checkpoint(other));
    store->ops->discard(store);
    OK(evb_store_read(store, 0, magic, sizeof magic));
    ck_assert_mem_eq(magic, "\211EVB", sizeof magic);
    store->ops->close(store, false);
    OK(evb_close(other));
}
END_TEST

static size_t count_entries(void)
{
    MDB_env *env = own_env(0);
    MDB_txn *txn;
    MDB_dbi dbi;
    MDB_stat tree;
    MDB(mdb_txn_begin(env, NULL, MDB_RDONLY, &txn));
    MDB(mdb_dbi_open(txn, "everbloom", 0, &dbi));
    MDB(mdb_stat(txn, dbi, &tree));
    mdb_txn_abort(txn);
    mdb_env_close(env);
    return tree.ms_entries;
}

/* The filter has more extents than one transaction deletes. */
START_TEST(what_is_replaced_or_dropped_is_deleted_in_the_end)
{
    const evb_options *large = OPTIONS(.cells = 24 << 23, .hashes = 1, .flags = EVB_REPLACE);
    evb_filter *filter = create(LOCATION, large);
    add_range(filter, 0, 100000);
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    ck_assert_uint_gt(count_entries(), 6000);
    if (_i == 0) {
        OK(evb_close(create(LOCATION, SMALL(EVB_REPLACE))));
        ck_assert_uint_lt(count_entries(), 10);
    }
    evb_filter *reader = _i == 1 ? open_reader(LOCATION) : NULL;
    OK(evb_drop(LOCATION));
    if (reader) {
        require_range(reader, 0, 100000);
        OK(evb_close(reader));
        require_writable(location_in(IN_LMDB, OTHER), 0);
        OK(evb_drop(location_in(IN_LMDB, OTHER)));
    }
    ck_assert_uint_eq(count_entries(), 0);
}
END_TEST

/* Pieces would be found in one file, and mapped from the other. */
START_TEST(the_callers_environment_is_refused_once_a_copy_has_taken_its_place)
{
    evb_filter *filter;
    OK(evb_close(create_mapped(LOCATION, 0)));
    MDB_env *env = own_env(0);
    REQUIRE(mkdir("copy", 0777) == 0);
    MDB(mdb_env_copy2(env, "copy", MDB_CP_COMPACT));
    REQUIRE(rename("copy/data.mdb", DATA[IN_LMDB]) == 0);
    REFUSED(evb_lmdb_open(env, "seen", NULL, &filter), EVB_EREPLACED, "replaced");
    mdb_env_close(env);
    filter = open_reader(LOCATION);
    require_range(filter, 0, MAPPED_KEYS);
    OK(evb_close(filter));
}
END_TEST

/* ---- In the caller's environment ---- */

struct frontier {
    MDB_env *env;
    MDB_dbi queue;
    evb_filter *filter;
};

static struct frontier open_frontier(size_t map_bytes, bool create)
{
    struct frontier frontier = {.env = own_env(map_bytes)};
    MDB_txn *txn;
    MDB(mdb_txn_begin(frontier.env, NULL, 0, &txn));
    MDB(mdb_dbi_open(txn, "queue", MDB_CREATE, &frontier.queue));
    MDB(mdb_txn_commit(txn));
    OK(evb_lmdb_open(frontier.env, "seen", create ? SMALL(EVB_CREATE) : NULL, &frontier.filter));
    return frontier;
}

static void close_frontier(struct frontier frontier)
{
    OK(evb_close(frontier.filter));
    mdb_env_close(frontier.env);
}

static MDB_txn *begin(struct frontier frontier)
{
    MDB_txn *txn;
    OK(evb_begin(frontier.filter));
    MDB(mdb_txn_begin(frontier.env, NULL, 0, &txn));
    return txn;
}

START_TEST(the_callers_transaction_decides)
{
    struct frontier frontier = open_frontier(64 << 20, true);
    evb_filter *filter = frontier.filter;
    ck_assert_int_eq(change_to(filter, 1), EVB_EMISUSE);
    for (int generation = 1; generation < GENERATIONS; generation++) {
        for (int ending = 0; ending < 3; ending++) {
            MDB_val entry = {sizeof generation, &generation};
            MDB_txn *txn = begin(frontier);
            OK(change_to(filter, generation));
            MDB(mdb_put(txn, frontier.queue, &entry, &entry, MDB_NOOVERWRITE));
            if (ending > 0) {
                OK(evb_lmdb_commit(filter, txn));
                ck_assert_int_eq(evb_add(filter, "late", 4), EVB_EMISUSE);
            }
            if (ending == 2)
                MDB(mdb_txn_commit(txn));
            else
                mdb_txn_abort(txn);
            OK(evb_lmdb_end(filter));
            ck_assert_int_eq(generation_of(filter), generation - (ending < 2));
            ck_assert_int_eq(generation_at(LOCATION), generation - (ending < 2));
        }
    }
    close_frontier(frontier);
    require_writable(LOCATION, GENERATIONS - 1);
}
END_TEST

/* The second writer takes the filter's lock while the first one's transaction is still open. */
START_TEST(a_commit_that_comes_after_evb_lmdb_end_is_not_overwritten)
{
    struct frontier frontier = open_frontier(64 << 20, true);
    evb_filter *second = open_filter(LOCATION, 0);
    OK(evb_begin(second));
    OK(evb_commit(second));
    MDB_txn *txn = begin(frontier);
    add_key(frontier.filter, 1);
    OK(evb_lmdb_commit(frontier.filter, txn));
    OK(evb_lmdb_end(frontier.filter));
    OK(evb_begin(second));
    MDB(mdb_txn_commit(txn));
    add_key(second, 2);
    REFUSED(_i ? evb_checkpoint(second) : evb_commit(second), -ESTALE, "evb_lmdb_end()");
    OK(evb_abort(second));
    ck_assert(has_key(second, 1));
    OK(evb_close(second));
    close_frontier(frontier);
}
END_TEST

START_TEST(the_callers_full_map_is_reported_and_can_be_grown)
{
    enum { KEYS = 200000 };
    struct frontier frontier = open_frontier(1 << 20, true);
    MDB_txn *txn = begin(frontier);
    add_range(frontier.filter, 0, KEYS);
    ck_assert_int_eq(evb_lmdb_commit(frontier.filter, txn), EVB_EMAPFULL);
    mdb_txn_abort(txn);
    OK(evb_lmdb_end(frontier.filter));
    ck_assert_int_eq(generation_of(frontier.filter), 0);

    MDB(mdb_env_set_mapsize(frontier.env, 64 << 20));
    txn = begin(frontier);
    add_range(frontier.filter, 0, KEYS);
    OK(evb_lmdb_commit(frontier.filter, txn));
    MDB(mdb_txn_commit(txn));
    OK(evb_lmdb_end(frontier.filter));
    ck_assert_uint_eq(count_present(frontier.filter, 0, KEYS), KEYS);
    close_frontier(frontier);
}
END_TEST

/* What reading in place assumes of LMDB. The leaves that lead to the pieces are split and merged,
 * pages are freed and used again, transactions are aborted, and the map moves. */
START_TEST(mapped_pieces_stay_where_they_are_while_all_else_changes)
{
    own_flags = _i ? MDB_WRITEMAP : 0;
    OK(evb_close(create_mapped(LOCATION, 0)));
    struct frontier frontier = open_frontier(64 << 20, false);
    evb_filter *reader = open_reader(LOCATION);
    require_range(reader, 0, MAPPED_KEYS);
    for (uint64_t round = 1; round <= 4; round++) {
        MDB(mdb_env_set_mapsize(frontier.env, (64 + 32 * round) << 20));
        MDB_txn *txn = begin(frontier);
        add_range(frontier.filter, round * MAPPED_KEYS, (round + 1) * MAPPED_KEYS);
        OK(evb_lmdb_commit(frontier.filter, txn));
        if (round % 2)
            MDB(mdb_txn_commit(txn));
        else
            mdb_txn_abort(txn);
        OK(evb_lmdb_end(frontier.filter));
        OK(evb_checkpoint(frontier.filter));
    }
    require_range(reader, 0, MAPPED_KEYS);
    OK(evb_close(reader));
    close_frontier(frontier);
    own_flags = 0;
}
END_TEST

/* With room to spare the image takes several transactions, and without, nothing of it is left. */
START_TEST(a_large_checkpoint_never_leaves_the_callers_map_full)
{
    MDB_envinfo before, after;
    MDB_env *env = own_env(_i ? 10 << 20 : 128 << 20);
    evb_filter *filter;
    OK(evb_lmdb_open(env, "seen", OPTIONS(.cells = 16 << 23, .hashes = 1, .flags = EVB_CREATE),
                     &filter));
    OK(evb_begin(filter));
    add_range(filter, 0, 50000);
    OK(evb_commit(filter));
    MDB(mdb_env_info(env, &before));
    ck_assert_int_eq(evb_checkpoint(filter), _i ? EVB_EMAPFULL : 0);
    MDB(mdb_env_info(env, &after));
    size_t commits = after.me_last_txnid - before.me_last_txnid;
    ck_assert(_i ? commits == 0 : commits >= 4);
    require_range(filter, 0, 50000);
    OK(evb_close(filter));
    mdb_env_close(env);
}
END_TEST

/* LMDB does not write pages that one transaction takes and frees, so the file can end early. */
START_TEST(a_queue_that_fills_and_drains_is_no_damage)
{
    enum { ENTRIES = 5000 };
    require_writable(LOCATION, 0);
    struct frontier frontier = open_frontier(64 << 20, true);
    MDB_txn *txn;
    MDB(mdb_txn_begin(frontier.env, NULL, 0, &txn));
    for (int i = 0; i < 2 * ENTRIES; i++) {
        uint64_t number[8] = {i % ENTRIES};
        MDB_val entry = {sizeof number, number};
        MDB(i < ENTRIES ? mdb_put(txn, frontier.queue, &entry, &entry, 0)
                        : mdb_del(txn, frontier.queue, &entry, NULL));
    }
    MDB(mdb_txn_commit(txn));
    close_frontier(frontier);
    require_writable(LOCATION, 1);
}
END_TEST

/* Each handle reads, or writes, or makes a checkpoint, at an image of its own, and goes idle. */
START_TEST(idle_handles_that_have_loaded_everything_keep_no_old_image)
{
    enum { IDLE = 12, KEYS = 20000 };
    evb_filter *idle[IDLE];
    evb_filter *busy =
        create(LOCATION, OPTIONS(.variant = QUOTIENT_OR(EVB_CLASSIC), .capacity = 200000));
    for (uint64_t i = 0; i < IDLE; i++) {
        add_range(busy, i * KEYS / 2, i * KEYS / 2 + KEYS);
        OK(evb_commit(busy));
        idle[i] = open_filter(LOCATION, 0);
        require_range(idle[i], 0, KEYS);
        if (_i)
            add_key(idle[i], NEVER_ADDED / 2 + i);
        OK(_i == 2 ? evb_checkpoint(idle[i]) : evb_commit(idle[i]));
        OK(evb_checkpoint(busy));
    }
    /* A quotient filter is read in place, so each of its handles keeps an image. */
    ck_assert_uint_le(env_bytes(), (on_quotient ? IDLE : 5) * info_of(busy).bytes);
    for (uint64_t i = 0; i < IDLE; i++) {
        require_range(idle[i], 0, i * KEYS / 2 + KEYS);
        ck_assert(stats_of(idle[i]).keys > KEYS / 2.0);
        OK(evb_save(idle[i], "copy", OPTIONS(.flags = EVB_REPLACE | EVB_NO_SYNC)));
        if (i % 2)
            OK(evb_verify(idle[i], NULL, NULL));
        OK(evb_refresh(idle[i]));
        require_range(idle[i], 0, (IDLE + 1) * KEYS / 2);
        OK(evb_close(idle[i]));
    }
    OK(evb_close(busy));
}
END_TEST

/* An abort makes the handle read its image again, bit by bit. */
START_TEST(a_handle_that_must_load_again_keeps_its_image_again)
{
    evb_filter *busy =
        create(LOCATION, OPTIONS(.variant = QUOTIENT_OR(EVB_CLASSIC), .capacity = 2000000));
    add_range(busy, 0, 20000);
    OK(evb_checkpoint(busy));
    evb_filter *idle = open_filter(LOCATION, 0);
    add_range(idle, 20000, 40000);
    OK(evb_abort(idle));
    OK(evb_checkpoint(busy));
    require_range(idle, 0, 20000);
    OK(evb_close(idle));
    OK(evb_close(busy));
}
END_TEST

START_TEST(a_handle_that_has_loaded_little_keeps_the_image_that_it_made)
{
    evb_filter *busy =
        create(LOCATION, OPTIONS(.variant = QUOTIENT_OR(EVB_CLASSIC), .capacity = 2000000));
    add_range(busy, 0, 200000);
    OK(evb_checkpoint(busy));
    evb_filter *idle = open_filter(LOCATION, 0);
    add_key(idle, 200000);
    OK(evb_checkpoint(idle));
    OK(evb_checkpoint(busy));
    OK(evb_checkpoint(busy));
    ck_assert(has_key(idle, 200000));
    require_range(idle, 0, 200001);
    OK(evb_close(idle));
    OK(evb_close(busy));
}
END_TEST

void add_tests(TCase *tests)
{
    ALSO_ON_QUOTIENT(tests, a_handle_that_has_loaded_little_keeps_the_image_that_it_made, 1);
    ALSO_ON_QUOTIENT(tests, idle_handles_that_have_loaded_everything_keep_no_old_image, 3);
    ALSO_ON_QUOTIENT(tests, a_handle_that_must_load_again_keeps_its_image_again, 1);
    tcase_add_test(tests, many_filters_are_kept_apart_listed_and_dropped);
    tcase_add_test(tests, what_is_no_environment_is_left_alone);
    tcase_add_test(tests, the_map_grows_and_other_processes_follow);
    tcase_add_test(tests, dead_readers_shut_no_reader_out);
    tcase_add_loop_test(tests, ten_thousand_commits_stay_within_four_times_the_filter, 0, 3);
    ON_BOTH_STORES(tests, a_commit_writes_in_proportion_to_its_keys);
    tcase_add_test(tests, reading_a_large_filter_leaves_little_of_it_resident);
    tcase_add_test(tests, a_failed_creation_keeps_its_cause);
    tcase_add_loop_test(tests, a_sync_writes_a_new_root_after_another_handle_met_a_disk_failure, 0,
                        2);
    tcase_add_test(tests, a_reader_that_opens_during_a_drop_keeps_its_pieces);
    tcase_add_test(tests, a_writer_that_discards_a_draft_keeps_what_it_reads);
    tcase_add_loop_test(tests, what_is_replaced_or_dropped_is_deleted_in_the_end, 0, 2);
    tcase_add_test(tests, the_callers_environment_is_refused_once_a_copy_has_taken_its_place);
    ALSO_ON_QUOTIENT(tests, the_callers_transaction_decides, 1);
    ALSO_ON_QUOTIENT(tests, a_commit_that_comes_after_evb_lmdb_end_is_not_overwritten, 2);
    ALSO_ON_QUOTIENT(tests, the_callers_full_map_is_reported_and_can_be_grown, 1);
    tcase_add_loop_test(tests, mapped_pieces_stay_where_they_are_while_all_else_changes, 0, 2);
    tcase_add_loop_test(tests, a_large_checkpoint_never_leaves_the_callers_map_full, 0, 2);
    tcase_add_test(tests, a_queue_that_fills_and_drains_is_no_damage);
}
