/* Others who use an LMDB environment: openers that die, crowds, other libraries, other versions. */
#include "tests/support/filters.h"
#include "tests/support/generations.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <fcntl.h>
#include <lmdb.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#define LOCATION location_in(IN_LMDB, SEEN)
#define MDB(call) REQUIRE((call) == MDB_SUCCESS)

/* The environment as any other program or library opens it. */
static MDB_env *open_plainly(void)
{
    MDB_env *env;
    REQUIRE(mkdir("env", 0777) == 0 || errno == EEXIST);
    MDB(mdb_env_create(&env));
    MDB(mdb_env_set_maxdbs(env, 2));
    MDB(mdb_env_set_mapsize(env, 64 << 20));
    MDB(mdb_env_open(env, "env", MDB_NOTLS, 0666));
    return env;
}

/* ---- Openers that die ---- */

static bool stop_in_open;

/* LMDB reads the data file's header, which is longer than our own look at its magic number, between
 * zeroing the lock file's transaction number and setting it. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    if (stop_in_open && size > 100) {
        stop_in_open = false;
        raise(SIGSTOP);
    }
    return syscall(SYS_pread64, fd, bytes, size, offset);
}

static pid_t start_stopped_opener(bool ours)
{
    int status;
    pid_t child = start_child();
    if (!child) {
        signal(SIGTERM, SIG_DFL);
        stop_in_open = true;
        if (ours)
            open_filter(LOCATION, EVB_READ_ONLY);
        else
            open_plainly();
        _exit(1);
    }
    REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    return child;
}

/* Waits until the process sleeps, which these do only for a lock or a reader slot, or has ended. */
static void await_sleep(pid_t process)
{
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    do {
        usleep(1000);
        FILE *file = fopen(path, "re");
        REQUIRE(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    } while (!strchr("SZ", strrchr(line, ')')[2]));
}

/* Runs `writer` in a process that is waiting to open the environment when its first opener dies. */
static void write_behind_a_dying_opener(bool ours, int signal_number, void (*writer)(void))
{
    require_writable(LOCATION, 0);
    require_writable(LOCATION, 1);
    pid_t opener = start_stopped_opener(ours), waiter = start_child();
    if (!waiter) {
        writer();
        _exit(0);
    }
    await_sleep(waiter);
    int status;
    REQUIRE(kill(opener, signal_number) == 0 && kill(opener, SIGCONT) == 0);
    REQUIRE(waitpid(opener, &status, 0) == opener && WTERMSIG(status) == signal_number);
    REQUIRE(!was_killed(waiter));
}

static void write_by_location(void)
{
    require_writable(LOCATION, 2);
}

START_TEST(a_commit_behind_a_killed_opener_is_kept)
{
    write_behind_a_dying_opener(_i, SIGKILL, write_by_location);
    ck_assert_int_eq(generation_at(LOCATION), 3);
}
END_TEST

static void put(MDB_env *env, int number)
{
    MDB_txn *txn;
    MDB_dbi dbi;
    MDB_val key = {3, "key"}, value = {sizeof number, &number};
    MDB(mdb_txn_begin(env, NULL, 0, &txn));
    MDB(mdb_dbi_open(txn, NULL, 0, &dbi));
    MDB(mdb_put(txn, dbi, &key, &value, 0));
    MDB(mdb_txn_commit(txn));
}

static MDB_txn *snapshot(MDB_env *env)
{
    MDB_txn *txn;
    MDB(mdb_txn_begin(env, NULL, MDB_RDONLY, &txn));
    return txn;
}

/* Requires the snapshot to hold the number, and closes it and its environment. */
static void finish(MDB_txn *txn, int number)
{
    MDB_env *env = mdb_txn_env(txn);
    MDB_dbi dbi;
    MDB_val key = {3, "key"}, value;
    MDB(mdb_dbi_open(txn, NULL, 0, &dbi));
    MDB(mdb_get(txn, dbi, &key, &value));
    REQUIRE(memcmp(value.mv_data, &number, sizeof number) == 0);
    mdb_txn_abort(txn);
    mdb_env_close(env);
}

static void write_plainly(void)
{
    put(open_plainly(), 7);
}

START_TEST(our_terminated_opener_costs_another_program_no_commit)
{
    write_behind_a_dying_opener(true, SIGTERM, write_plainly);
    finish(snapshot(open_plainly()), 7);
    ck_assert_int_eq(generation_at(LOCATION), 2);
}
END_TEST

static void be_refused_and_open_again(void)
{
    evb_filter *filter;
    MDB_env *env = open_plainly();
    REFUSED(evb_lmdb_open(env, "seen", SMALL(EVB_CREATE), &filter), -EUCLEAN, "out of step");
    mdb_env_close(env);
    OK(evb_lmdb_open(open_plainly(), "seen", SMALL(EVB_CREATE), &filter));
    OK(evb_begin(filter));
    commit_generation(filter, 3);
    OK(evb_close(filter));
}

START_TEST(the_callers_environment_behind_a_killed_opener_is_refused)
{
    write_behind_a_dying_opener(true, SIGKILL, be_refused_and_open_again);
    ck_assert_int_eq(generation_at(LOCATION), 3);
}
END_TEST

/* ---- Crowds ---- */

/* The lock file is of LMDB's default size, and every slot is taken when the crowd arrives. */
START_TEST(two_hundred_processes_wait_for_reader_slots)
{
    enum { CROWD = 200 };
    require_writable(LOCATION, 0);
    REQUIRE(unlink("env/lock.mdb") == 0);
    MDB_env *env = open_plainly();
    MDB_txn *readers[CROWD];
    int taken = 0;
    while (taken < CROWD && mdb_txn_begin(env, NULL, MDB_RDONLY, &readers[taken]) == 0)
        taken++;
    ck_assert_int_eq(taken, 126);
    pid_t crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        if (!(crowd[i] = start_child()))
            _exit(generation_at(LOCATION) != 1);
    for (int i = 0; i < CROWD; i++)
        await_sleep(crowd[i]);
    while (taken--)
        mdb_txn_abort(readers[taken]);
    for (int i = 0; i < CROWD; i++)
        REQUIRE(!was_killed(crowd[i]));
    mdb_env_close(env);
}
END_TEST

/* The child dies as a reader and comes back with the same ID, by closing its descriptors. */
START_TEST(a_dead_reader_with_our_process_id_does_not_make_the_file_grow)
{
    require_writable(LOCATION, 0);
    MDB_env *env = open_plainly();
    pid_t child = start_child();
    if (!child) {
        struct stat lock = status_of("env/lock.mdb"), status;
        snapshot(open_plainly());
        for (int fd = 0; fd < 100; fd++)
            if (fstat(fd, &status) == 0 && status.st_ino == lock.st_ino)
                close(fd);
        evb_filter *filter = open_filter(LOCATION, 0);
        for (int key = 0; key < 500; key++) {
            add_range(filter, key, key + 1);
            OK(evb_commit(filter));
        }
        _exit(evb_close(filter) < 0);
    }
    REQUIRE(!was_killed(child));
    ck_assert_int_lt(status_of(DATA[IN_LMDB]).st_size, 2 << 20);
    mdb_env_close(env);
}
END_TEST

/* ---- A program that holds flock() ---- */

static bool skip_pauses;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int usleep(useconds_t time)
{
    struct timespec pause = {time / 1000000, time % 1000000 * 1000L};
    return skip_pauses ? 0 : nanosleep(&pause, NULL);
}

static void do_nothing(int)
{
}

START_TEST(an_outside_flock_holds_up_neither_opening_nor_closing_for_good)
{
    evb_filter *filter = open_filter(LOCATION, EVB_CREATE);
    int fd = open(DATA[IN_LMDB], O_RDONLY | O_CLOEXEC);
    REQUIRE(flock(fd, LOCK_SH) == 0);
    skip_pauses = true;
    OK(evb_close(filter));
    REFUSED(evb_open(LOCATION, NULL, &filter), -EBUSY, "another program", "flock()");
    skip_pauses = false;
    REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL) == 0);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL) == 0);
    ck_assert_int_eq(evb_open(LOCATION, NULL, &filter), -EINTR);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0 && close(fd) == 0);
    require_writable(LOCATION, 0);
}
END_TEST

/* ---- Another library in the process ---- */

/* Enough commits to reuse every page that no known reader needs. */
static void overwrite_from_another_process(void)
{
    pid_t child = start_child();
    if (!child) {
        MDB_env *env = open_plainly();
        MDB(mdb_reader_check(env, NULL));
        for (int number = 100; number < 120; number++)
            put(env, number);
        _exit(0);
    }
    REQUIRE(!was_killed(child));
}

START_TEST(an_environment_that_another_library_has_open_is_refused_and_unharmed)
{
    require_writable(LOCATION, 0);
    MDB_env *env = open_plainly();
    put(env, 7);
    MDB_txn *txn = snapshot(env);
    REFUSED(generation_at(LOCATION), -EBUSY, "another library");
    REFUSED(evb_drop("lmdb:env/data.mdb#seen"), -EBUSY, "another library");
    overwrite_from_another_process();
    finish(txn, 7);
    require_writable(LOCATION, 1);
}
END_TEST

START_TEST(a_library_that_opens_after_us_keeps_its_snapshot_when_we_close)
{
    evb_filter *filter = open_filter(LOCATION, EVB_CREATE);
    MDB_env *env = open_plainly();
    put(env, 7);
    MDB_txn *txn = snapshot(env);
    commit_generation(filter, 1);
    OK(evb_close(filter));
    REFUSED(generation_at(LOCATION), -EBUSY, "another library");
    overwrite_from_another_process();
    finish(txn, 7);
    require_writable(LOCATION, 1);
}
END_TEST

START_TEST(a_library_that_comes_and_goes_leaves_us_our_locks)
{
    evb_filter *filter = open_filter(LOCATION, EVB_CREATE);
    mdb_env_close(open_plainly());
    OK(evb_verify(filter, NULL, NULL));
    pid_t child = start_child();
    if (!child) {
        struct flock user = {.l_type = F_WRLCK, .l_len = 1}, reader = user;
        reader.l_start = getppid();
        int fd = open("env/lock.mdb", O_RDWR | O_CLOEXEC);
        REQUIRE(fcntl(fd, F_GETLK, &user) == 0 && fcntl(fd, F_GETLK, &reader) == 0);
        _exit(user.l_type != F_RDLCK || reader.l_type != F_WRLCK);
    }
    REQUIRE(!was_killed(child));
    OK(evb_close(filter));
}
END_TEST

START_TEST(our_own_hold_on_a_replaced_data_file_is_not_blamed_on_another_library)
{
    evb_filter *filter = open_filter(LOCATION, EVB_CREATE);
    struct bytes data = read_file(DATA[IN_LMDB]);
    REQUIRE(unlink(DATA[IN_LMDB]) == 0);
    write_file(DATA[IN_LMDB], data);
    free(data.data);
    REFUSED(generation_at(LOCATION), EVB_EREPLACED, "close its filters");
    OK(evb_close(filter));
    require_writable(LOCATION, 0);
}
END_TEST

/* ---- Other versions ---- */

/* A root page as LMDB 1.0 begins it, with 8 bytes more of header; or 0.9's with a later number. */
START_TEST(another_data_format_is_named_and_left_alone)
{
    enum { HEADER = 16, FORMAT = HEADER + 4, MORE = 8 };
    evb_filter *filter;
    require_writable(LOCATION, 0);
    struct bytes data = read_file(DATA[IN_LMDB]);
    data.data[FORMAT] = 3;
    if (_i) {
        memmove(data.data + 8 + MORE, data.data + 8, 256);
        memset(data.data + 8, 0, MORE);
    }
    write_file(DATA[IN_LMDB], data);
    REFUSED(evb_open(LOCATION, SMALL(EVB_CREATE), &filter), -ENOTSUP,
            _i ? "LMDB 1.0" : "another version of LMDB");
    ck_assert_int_eq(evb_drop(LOCATION), -ENOTSUP);
    struct bytes after = read_file(DATA[IN_LMDB]);
    REQUIRE(after.size == data.size && memcmp(after.data, data.data, data.size) == 0);
    free(data.data);
    free(after.data);
}
END_TEST

static int loaded_version = MDB_VERSION_FULL;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
char *__wrap_mdb_version(int *major, int *minor, int *patch);
char *__wrap_mdb_version(int *major, int *minor, int *patch)
{
    *major = loaded_version >> 24;
    *minor = loaded_version >> 16 & 0xff;
    *patch = loaded_version & 0xffff;
    return "";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

START_TEST(a_library_of_lmdb_1_0_is_refused_before_it_writes)
{
    evb_filter *filter;
    loaded_version = MDB_VERINT(1, 0, 0);
    REFUSED(evb_open(LOCATION, SMALL(EVB_CREATE), &filter), -ENOTSUP, "LMDB 1.0.0");
    ck_assert(access("env", F_OK) != 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_commit_behind_a_killed_opener_is_kept, 0, 2);
    tcase_add_test(tests, our_terminated_opener_costs_another_program_no_commit);
    tcase_add_test(tests, the_callers_environment_behind_a_killed_opener_is_refused);
    tcase_add_test(tests, an_outside_flock_holds_up_neither_opening_nor_closing_for_good);
    tcase_add_test(tests, two_hundred_processes_wait_for_reader_slots);
    tcase_add_test(tests, a_dead_reader_with_our_process_id_does_not_make_the_file_grow);
    tcase_add_test(tests, an_environment_that_another_library_has_open_is_refused_and_unharmed);
    tcase_add_test(tests, a_library_that_opens_after_us_keeps_its_snapshot_when_we_close);
    tcase_add_test(tests, a_library_that_comes_and_goes_leaves_us_our_locks);
    tcase_add_test(tests, our_own_hold_on_a_replaced_data_file_is_not_blamed_on_another_library);
    tcase_add_loop_test(tests, another_data_format_is_named_and_left_alone, 0, 2);
    tcase_add_test(tests, a_library_of_lmdb_1_0_is_refused_before_it_writes);
}
