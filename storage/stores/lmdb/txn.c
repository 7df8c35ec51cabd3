/* Transactions, and the size of the map that they run in. */
#include "storage/stores/lmdb/env.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* More than can be mapped; a damaged count must not wrap. */
constexpr uint64_t PAGES_MAX = UINT64_C(1) << 44;
enum {
    MAP_SLACK = 64 << 20,
    RESIDENT_BYTES = 4 << 20,
    FAULT_BYTES = 64 << 10, /* Linux maps this much around a page that is touched */
    FULL_DISK = 1 << 20,    /* a file system may refuse a write while it shows a few bytes free */
    /* Our readers keep a slot for one call, so a table that stays full for ten seconds is held by
     * some other program's. */
    SLOT_PAUSE_MICROSECONDS = 5000,
    SLOT_PAUSES = 2000
};

int evb_lmdb_check(int code, const char *action)
{
    if (code == 0)
        return 0;
    if (code == MDB_CORRUPTED || code == MDB_PAGE_NOTFOUND || code == MDB_INVALID)
        return evb_fail(EVB_EDAMAGED, "damaged: cannot %s: %s", action, mdb_strerror(code));
    if (code == MDB_VERSION_MISMATCH)
        return evb_fail(-ENOTSUP,
                        "cannot %s: another version of LMDB wrote the environment, "
                        "or is using its lock file",
                        action);
    bool map = code == MDB_MAP_FULL || code == MDB_MAP_RESIZED;
    return evb_fail(code > 0 ? -code
                    : map    ? EVB_EMAPFULL
                             : EVB_ELMDB,
                    "cannot %s: %s", action, mdb_strerror(code));
}

/* The size of map needed to take so many bytes more, or 0 if it is that large already. */
static uint64_t map_needed(struct evb_env *env, uint64_t bytes)
{
    MDB_envinfo info;
    MDB_stat tree;
    mdb_env_info(env->mdb, &info);
    mdb_env_stat(env->mdb, &tree);
    uint64_t needed = (MIN(info.me_last_pgno, PAGES_MAX) + 1) * tree.ms_psize + bytes + MAP_SLACK;
    return needed > info.me_mapsize ? needed : 0;
}

/* LMDB unmaps before it maps, so a failure leaves the environment unusable. */
static int grow_map(struct evb_env *env, uint64_t bytes)
{
    pthread_rwlock_wrlock(&env->resizing);
    uint64_t needed = env->map_failure ? 0 : map_needed(env, bytes);
    if (needed)
        env->map_failure = mdb_env_set_mapsize(env->mdb, 2 * needed / MAP_SLACK * MAP_SLACK);
    int code = env->map_failure;
    pthread_rwlock_unlock(&env->resizing);
    return evb_lmdb_check(code, "map the environment");
}

bool evb_env_has_room(struct evb_env *env, uint64_t bytes)
{
    return !env->borrowed || !map_needed(env, bytes + bytes / 4);
}

/* A Bloom filter's cells are copied out of the map, whose pages would then count as the process's
 * memory a second time. Mapping it afresh leaves them to the page cache. */
void evb_env_note_copied(struct evb_env *env, uint64_t bytes)
{
    env->copied += MAX(bytes, FAULT_BYTES);
    if (env->borrowed || env->copied < RESIDENT_BYTES ||
        pthread_rwlock_trywrlock(&env->resizing) != 0)
        return;
    MDB_envinfo info;
    if (!env->map_failure && mdb_env_info(env->mdb, &info) == 0)
        env->map_failure = mdb_env_set_mapsize(env->mdb, info.me_mapsize);
    env->copied = 0;
    pthread_rwlock_unlock(&env->resizing);
}

static uint64_t last_commit(const struct evb_env *env)
{
    MDB_envinfo info;
    mdb_env_info(env->mdb, &info);
    return info.me_last_txnid;
}

static int out_of_step(void)
{
    return evb_fail(-EUCLEAN, "the lock file is out of step with the data, as when a process dies "
                              "while opening the environment, and commits would be lost; close "
                              "the environment in every process, and open it again");
}

/* A commit reaches the data file just before the lock file, so a reader may be one behind. */
int evb_env_check_step(struct evb_env *env)
{
    MDB_txn *txn = NULL;
    uint64_t before = last_commit(env);
    TRY(evb_env_read(env, &txn));
    uint64_t seen = mdb_txn_id(txn);
    bool in_step = seen + 1 >= before && seen <= last_commit(env);
    return evb_env_end(env, txn, in_step ? 0 : out_of_step());
}

int evb_env_check_writer(const struct evb_env *env, MDB_txn *txn)
{
    return mdb_txn_id(txn) == last_commit(env) + 1 ? 0 : out_of_step();
}

static int clear_dead_readers(struct evb_env *env, int *dead)
{
    return evb_lmdb_check(mdb_reader_check(env->mdb, dead), "clear dead readers");
}

/* The table of readers has the size that its first user gave it, and cannot grow while in use. */
static int await_slot(struct evb_env *env, int *pauses)
{
    int dead = 0;
    TRY(clear_dead_readers(env, &dead));
    if (dead)
        return 0;
    if (++*pauses > SLOT_PAUSES)
        return evb_lmdb_check(MDB_READERS_FULL, "begin a transaction");
    usleep(SLOT_PAUSE_MICROSECONDS);
    return 0;
}

static int begin(struct evb_env *env, unsigned flags, uint64_t bytes, MDB_txn **txn)
{
    bytes += bytes / 4; /* for keys, and pages left part empty */
    for (int pauses = 0;;) {
        pthread_rwlock_rdlock(&env->resizing);
        int code = env->map_failure ? env->map_failure : mdb_txn_begin(env->mdb, NULL, flags, txn);
        if (code == 0 && (flags || env->borrowed || !map_needed(env, bytes)))
            return 0;
        if (code == 0)
            mdb_txn_abort(*txn);
        pthread_rwlock_unlock(&env->resizing);
        if (code == MDB_READERS_FULL)
            TRY(await_slot(env, &pauses));
        else if (code == 0 || (code == MDB_MAP_RESIZED && !env->borrowed))
            TRY(grow_map(env, bytes));
        else if (code == EAGAIN && flags) /* LMDB could not lock the byte of our process ID */
            return evb_lock_file_id_taken();
        else
            return evb_lmdb_check(code, "begin a transaction");
    }
}

int evb_env_read(struct evb_env *env, MDB_txn **txn)
{
    TRY(evb_lock_file_check_idle(&env->lock_file));
    return begin(env, MDB_RDONLY, 0, txn);
}

/* A dead reader would keep every page that is freed from being used again. */
int evb_env_write(struct evb_env *env, uint64_t bytes, MDB_txn **txn)
{
    TRY(clear_dead_readers(env, NULL));
    TRY(begin(env, 0, bytes, txn));
    int result = evb_env_check_writer(env, *txn);
    return result < 0 ? evb_env_end(env, *txn, result) : 0;
}

/* A write that runs out of room is cut short with no error, and LMDB reports that as EIO. */
static int explain_short_write(const struct evb_env *env)
{
    int fd;
    struct statvfs disk;
    struct stat status;
    struct rlimit limit;
    mdb_env_get_fd(env->mdb, &fd);
    if (fstatvfs(fd, &disk) == 0 && disk.f_blocks && disk.f_bavail * disk.f_frsize < FULL_DISK)
        return evb_lmdb_check(ENOSPC, "write");
    if (fstat(fd, &status) == 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
        (rlim_t)status.st_size >= limit.rlim_cur)
        return evb_lmdb_check(EFBIG, "write");
    return -EIO;
}

int evb_env_end(struct evb_env *env, MDB_txn *txn, int result)
{
    /* A writer that started during an unseen read may have reused the pages that it read. */
    int disturbed = evb_lock_file_check_idle(&env->lock_file);
    if (disturbed < 0)
        result = disturbed;
    if (result < 0) {
        mdb_txn_abort(txn);
    } else {
        result = evb_lmdb_check(mdb_txn_commit(txn), "commit");
        if (result == -EIO)
            env->disk_failures++;
    }
    pthread_rwlock_unlock(&env->resizing);
    return result == -EIO ? explain_short_write(env) : result;
}
