/* Creating, opening and closing an environment's files.
 *
 * Whoever opens an idle environment resets its lock file, transaction number included, while later
 * openers wait. If it dies or fails before it has set the number, they go on from transaction 0:
 * their commits succeed, and are gone at the next opening. Three things stand against that:
 *
 * - Our openers take turns, by flock() on the data file, so none waits inside LMDB for another.
 * - Other programs do not take turns. For their sake, we hold off signals while LMDB opens, and
 *   find out beforehand what we may write to, so that it does not fail half way.
 * - One of them may die while we wait, so we check the number, and open again if it is wrong. */
#include "storage/stores/lmdb/env.h"

#include "storage/stores/posix.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

constexpr uint32_t LMDB_MAGIC = 0xBEEFC0DE;
enum {
    /* The magic number follows a page's header, which grew from 16 bytes to 24 in LMDB 1.0. */
    MAGIC_WORD = 16 / sizeof(uint32_t),
    MAGIC_WORD_1_0 = 24 / sizeof(uint32_t),
    /* A lock file of 64 KiB. With LMDB's 126, a crowd of our readers would shut out other programs,
     * which do not wait for a slot. */
    READER_SLOTS = 1022,
    /* Pauses of 1, 2, 4 ms and so on: half a second for others who met the same death to leave. */
    REOPENINGS = 9,
    /* A turn takes milliseconds, but any program can flock() the file for as long as it likes. */
    TURN_WAIT_MS = 10000,
    TURN_PAUSE_MS = 20 /* at most: a crowd that asked more often would slow the one it waits for */
};

/* Takes flock(). Returns false, with errno set, if the wait was too long or a signal ended it. */
static bool await_turn(int fd)
{
    for (unsigned waited = 0, pause = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; waited += pause) {
        if (errno != EWOULDBLOCK || waited >= TURN_WAIT_MS || usleep(1000 * pause) < 0)
            return false;
        pause += pause < TURN_PAUSE_MS;
    }
    return true;
}

static int take_turn(int fd)
{
    if (await_turn(fd))
        return 0;
    if (errno != EWOULDBLOCK)
        return evb_fail_errno("lock the environment");
    return evb_fail(-EBUSY, "another program has held flock() on the environment for %d seconds",
                    TURN_WAIT_MS / 1000);
}

static void end_turn(int fd)
{
    flock(fd, LOCK_UN); /* a child that is being spawned may share the descriptor */
    close(fd);
}

static int write_data_file(const char *folder)
{
    char data_path[PATH_MAX + 16], draft[PATH_MAX + 32];
    MDB_env *mdb;
    snprintf(data_path, sizeof data_path, "%s/data.mdb", folder);
    snprintf(draft, sizeof draft, "%s" EVB_DRAFT_SUFFIX, data_path);
    unlink(draft);
    TRY(evb_lmdb_check(mdb_env_create(&mdb), "create"));
    int code = mdb_env_open(mdb, draft, MDB_NOSUBDIR | MDB_NOLOCK, 0666);
    int result = evb_lmdb_check(code ? code : mdb_env_sync(mdb, 1), "create");
    mdb_env_close(mdb);
    if (result == 0)
        result = evb_rename_new(draft, data_path);
    if (result < 0)
        unlink(draft);
    return result == -EEXIST ? 0 : result;
}

/* LMDB cannot open a file whose first write failed part way, so the data file is made under
 * another name, by one creator at a time. */
int evb_env_create(const char *path)
{
    if (mkdir(path, 0777) < 0 && errno != EEXIST)
        return evb_fail_errno("create the environment's folder");
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return evb_fail_errno("open the environment's folder");
    int result = take_turn(folder);
    if (result == 0)
        result = write_data_file(path);
    end_turn(folder);
    return result;
}

/* LMDB would make an empty file into an environment, and leave a lock file beside any other. */
static int check_magic(int fd)
{
    uint32_t words[MAGIC_WORD_1_0 + 1] = {0};
    if (pread(fd, words, sizeof words, 0) < 0)
        return evb_fail_errno("read the environment");
    if (words[MAGIC_WORD] == LMDB_MAGIC)
        return 0;
    if (words[MAGIC_WORD_1_0] == LMDB_MAGIC)
        return evb_fail(
            -ENOTSUP,
            "the environment is in the data format of LMDB 1.0 or later, "
            "and everbloom reads that of LMDB 0.9; give the filter an environment of its own");
    return evb_fail(EVB_ENOTFILTER, "not an LMDB environment, or its first page is damaged");
}

static int open_undisturbed(MDB_env *mdb, const char *path, unsigned flags)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    struct evb_stdio_hold hold = evb_stdio_hold();
    int code = mdb_env_open(mdb, path, flags, 0666);
    evb_stdio_release(hold);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return evb_lmdb_check(code, "open");
}

static int stop_at_our_id(const char *reader, void *)
{
    return strtol(reader, NULL, 10) == getpid() ? -1 : 0;
}

/* A container that is killed while reading comes back under the same process ID. Its old reader
 * then passes for alive, and no freed page is ever used again. Closing the environment clears the
 * readers that have our ID, so this failure has it closed and opened again. */
static int check_no_predecessor(MDB_env *mdb)
{
    if (mdb_reader_list(mdb, stop_at_our_id, NULL) < 0)
        return evb_fail(-EUCLEAN, "the lock file holds a dead reader with this process's ID");
    return 0;
}

/* Each commit syncs its pages but not its root: any less, and a power loss could ruin every filter
 * in the environment. */
static int open_mdb(struct evb_env *env, const char *path, unsigned flags, enum evb_access access)
{
    TRY(evb_lock_file_open(&env->lock_file, access != EVB_TO_READ));
    if (env->lock_file.unseen)
        flags |= MDB_RDONLY | MDB_NOLOCK;
    TRY(evb_lmdb_check(mdb_env_create(&env->mdb), "open"));
    mdb_env_set_maxdbs(env->mdb, 1);
    mdb_env_set_maxreaders(env->mdb, READER_SLOTS);
    TRY(open_undisturbed(env->mdb, path, flags | MDB_NOTLS | MDB_NOMETASYNC));
    int fd;
    mdb_env_get_fd(env->mdb, &fd);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    TRY(evb_env_check_step(env));
    TRY(check_no_predecessor(env->mdb));
    MDB_txn *txn = NULL;
    TRY(evb_env_read(env, &txn));
    TRY(evb_env_end(env, txn, evb_env_check_length(env->mdb, txn)));
    return evb_lock_file_hold(&env->lock_file);
}

static void close_mdb(struct evb_env *env)
{
    if (env->mdb)
        mdb_env_close(env->mdb);
    env->mdb = NULL;
    evb_lock_file_close(&env->lock_file);
}

/* If another program dies even earlier in its opening, we find a lock file that is empty (EINVAL)
 * or has no magic number ("damaged"). A second try succeeds then, unless the fault is real. */
static int open_in_step(struct evb_env *env, const char *path, unsigned flags,
                        enum evb_access access)
{
    for (int tries = 0;; tries++) {
        int result = open_mdb(env, path, flags, access);
        if (result == 0)
            return 0;
        close_mdb(env);
        bool unfinished = result == -EINVAL || result == EVB_EDAMAGED;
        if (tries >= (result == -EUCLEAN ? REOPENINGS : unfinished))
            return result;
        usleep(1000U << tries);
    }
}

int evb_env_open(struct evb_env *env, const char *path, bool single, enum evb_access access)
{
    unsigned flags = single ? MDB_NOSUBDIR : 0;
    int fd = evb_open_file(env->data_path, O_RDWR, 0);
    if (fd < 0 && access == EVB_TO_READ && evb_write_denied()) {
        flags |= MDB_RDONLY;
        fd = evb_open_file(env->data_path, O_RDONLY, 0);
    }
    if (fd < 0)
        return evb_fail_errno("open");
    int result = check_magic(fd);
    if (result == 0)
        result = take_turn(fd);
    if (result == 0)
        result = open_in_step(env, path, flags, access);
    end_turn(fd);
    return result;
}

/* In LMDB 0.9.26 to 0.9.31 the last user to close destroys the mutexes, which an opener that is
 * waiting for it would then use. Without a turn we close all the same: that opener tries again. */
void evb_env_close(struct evb_env *env)
{
    int fd = evb_open_file(env->data_path, O_RDONLY, 0);
    if (fd >= 0)
        await_turn(fd);
    close_mdb(env);
    if (fd >= 0)
        end_turn(fd);
}
