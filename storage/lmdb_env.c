#include "storage/lmdb_env.h"

#include "storage/posix.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATABASE "everbloom"
#define LMDB_MAGIC 0xBEEFC0DE
#define PAGES_MAX (UINT64_C(1) << 44) /* more than can be mapped; a damaged count must not wrap */
enum { MAGIC_OFFSET = 16, MAP_SLACK = 64 << 20 };

static struct evb_env *envs;
static pthread_mutex_t envs_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_envs(void)
{
    pthread_mutex_lock(&envs_mutex);
}

static void unlock_envs(void)
{
    pthread_mutex_unlock(&envs_mutex);
}

__attribute__((constructor)) static void guard_fork(void)
{
    pthread_atfork(lock_envs, unlock_envs, unlock_envs);
}

int evb_lmdb_check(int code, const char *action)
{
    if (code == 0)
        return 0;
    if (code == MDB_CORRUPTED || code == MDB_PAGE_NOTFOUND || code == MDB_INVALID)
        return evb_fail(EVB_EDAMAGED, "damaged: cannot %s: %s", action, mdb_strerror(code));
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

/* Writers cannot see a reader that has no place in the lock file, and would reuse its pages. Each
 * process that has a place holds a lock on the first byte. */
static int check_idle(const struct evb_env *env)
{
    struct flock first = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    if (env->watched_lock < 0 || fcntl(env->watched_lock, F_OFD_GETLK, &first) < 0 ||
        first.l_type == F_UNLCK)
        return 0;
    return evb_fail(-EBUSY, "the environment is in use, so reading it needs write permission on "
                            "its lock file");
}

static int begin(struct evb_env *env, unsigned flags, uint64_t bytes, MDB_txn **txn)
{
    TRY(check_idle(env));
    bytes += bytes / 4; /* for keys, and pages left part empty */
    for (;;) {
        pthread_rwlock_rdlock(&env->resizing);
        int code = env->map_failure ? env->map_failure : mdb_txn_begin(env->mdb, NULL, flags, txn);
        if (code == 0 && (flags || env->borrowed || !map_needed(env, bytes)))
            return 0;
        if (code == 0)
            mdb_txn_abort(*txn);
        pthread_rwlock_unlock(&env->resizing);
        int dead = 0;
        if (code == MDB_READERS_FULL && mdb_reader_check(env->mdb, &dead) == 0 && dead)
            continue;
        if (code && (code != MDB_MAP_RESIZED || env->borrowed))
            return evb_lmdb_check(code, "begin a transaction");
        TRY(grow_map(env, bytes));
    }
}

int evb_env_read(struct evb_env *env, MDB_txn **txn)
{
    return begin(env, MDB_RDONLY, 0, txn);
}

/* A dead reader would keep every page that is freed from being used again. */
int evb_env_write(struct evb_env *env, uint64_t bytes, MDB_txn **txn)
{
    mdb_reader_check(env->mdb, NULL);
    return begin(env, 0, bytes, txn);
}

int evb_env_end(struct evb_env *env, MDB_txn *txn, int result)
{
    if (result < 0)
        mdb_txn_abort(txn);
    else
        result = evb_lmdb_check(mdb_txn_commit(txn), "commit");
    pthread_rwlock_unlock(&env->resizing);
    return result;
}

static int open_database(struct evb_env *env, bool create)
{
    MDB_txn *txn = NULL;
    TRY(create ? evb_env_write(env, 0, &txn) : evb_env_read(env, &txn));
    int code = mdb_dbi_open(txn, DATABASE, create ? MDB_CREATE : 0, &env->dbi);
    TRY(evb_env_end(env, txn,
                    code == MDB_NOTFOUND ? evb_fail(-ENOENT, "no such filter")
                                         : evb_lmdb_check(code, "open the database " DATABASE)));
    env->has_dbi = true;
    return 0;
}

/* LMDB would make an empty file into an environment, and leave a lock file beside any other. */
static int check_magic(const char *path)
{
    uint32_t magic = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return evb_fail_errno("open");
    ssize_t got = pread(fd, &magic, sizeof magic, MAGIC_OFFSET);
    close(fd);
    if (got != sizeof magic || magic != LMDB_MAGIC)
        return evb_fail(EVB_ENOTFILTER, "not an LMDB environment, or its first page is damaged");
    return 0;
}

/* Each commit syncs its pages but not its root: any less, and a power loss could ruin every filter
 * in the environment. An environment that we may not write to is read without its lock file. */
static int open_mdb(struct evb_env *env, const char *path, unsigned flags, enum evb_access access)
{
    TRY(evb_lmdb_check(mdb_env_create(&env->mdb), "open"));
    mdb_env_set_maxdbs(env->mdb, 1);
    int code = mdb_env_open(env->mdb, path, flags | MDB_NOTLS | MDB_NOMETASYNC, 0666), fd;
    if (code == 0) {
        mdb_env_get_fd(env->mdb, &fd);
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        MDB_txn *txn = NULL;
        TRY(evb_env_read(env, &txn));
        return evb_env_end(env, txn, evb_env_check_length(env->mdb, txn));
    }
    mdb_env_close(env->mdb);
    env->mdb = NULL;
    if ((code != EACCES && code != EROFS) || access != EVB_TO_READ || flags & MDB_NOLOCK)
        return evb_lmdb_check(code, "open");
    return open_mdb(env, path, flags | MDB_RDONLY | (flags & MDB_RDONLY ? MDB_NOLOCK : 0), access);
}

static void destroy(struct evb_env *env)
{
    /* In a child, closing would clear the parent's readers. */
    if (env->mdb && !env->borrowed && env->owner == getpid())
        mdb_env_close(env->mdb);
    if (env->watched_lock >= 0)
        close(env->watched_lock);
    free(env->data_path);
    free(env);
}

static int identify(struct evb_env *env, const char *data_path)
{
    struct stat status;
    env->data_path = realpath(data_path, NULL);
    if (!env->data_path || stat(data_path, &status) < 0)
        return evb_fail_errno("open");
    env->device = status.st_dev;
    env->inode = status.st_ino;
    return 0;
}

static int write_data_file(const char *data_path)
{
    char draft[PATH_MAX + 16];
    MDB_env *mdb;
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

/* LMDB cannot open a file whose first write failed part way, so that is made under another name,
 * by one creator at a time. */
static int create_data_file(const char *path, const char *data_path)
{
    if (mkdir(path, 0777) < 0 && errno != EEXIST)
        return evb_fail_errno("create the environment's folder");
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return evb_fail_errno("open the environment's folder");
    int result = flock(folder, LOCK_EX) < 0 ? evb_fail_errno("lock the environment's folder")
                                            : write_data_file(data_path);
    close(folder);
    return result;
}

static void watch_unwritable_lock(struct evb_env *env, const char *path, bool single)
{
    char lock[PATH_MAX + 16];
    snprintf(lock, sizeof lock, "%s%s", path, single ? "-lock" : "/lock.mdb");
    /* A missing one is not unwritable: a racing creator may make it at any moment. */
    if (faccessat(AT_FDCWD, lock, W_OK, AT_EACCESS) < 0 && errno != ENOENT)
        env->watched_lock = evb_open_file(lock, O_RDONLY, 0);
}

static int open_env(struct evb_env *env, const char *path, const char *data_path, bool single,
                    enum evb_access access)
{
    struct stat status;
    if (stat(data_path, &status) < 0 && errno == ENOENT)
        TRY(access == EVB_TO_CREATE ? create_data_file(path, data_path)
                                    : evb_fail(-ENOENT, "no such LMDB environment"));
    TRY(check_magic(data_path));
    watch_unwritable_lock(env, path, single);
    struct evb_stdio_hold hold = evb_stdio_hold();
    int result = open_mdb(env, path, single ? MDB_NOSUBDIR : 0, access);
    evb_stdio_release(hold);
    return result;
}

/* LMDB names its lock file after the path it is given, and two lock files would let two writers in
 * at once. So a single file is opened by its real path, and a folder's data file by that folder. */
static const char *canonical(const char *path, char real[PATH_MAX], bool *single)
{
    struct stat status;
    *single = stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
    if (!*single || !realpath(path, real))
        return path;
    char *name = strrchr(real, '/'), own_lock[PATH_MAX + sizeof "-lock"];
    snprintf(own_lock, sizeof own_lock, "%s-lock", real);
    if (strcmp(name, "/data.mdb") == 0 && access(own_lock, F_OK) < 0) {
        name[1] = '\0';
        *single = false;
    }
    return real;
}

static int find_or_open(const char *path, MDB_env *borrowed, enum evb_access access,
                        struct evb_env **found)
{
    char real[PATH_MAX], data_path[PATH_MAX];
    struct stat status;
    bool single;
    if (borrowed)
        mdb_env_get_path(borrowed, &path);
    if (!path)
        return evb_fail(EVB_EMISUSE, "the LMDB environment is not open");
    path = canonical(path, real, &single);
    if (snprintf(data_path, sizeof data_path, "%s%s", path, single ? "" : "/data.mdb") >= PATH_MAX)
        return evb_fail(-ENAMETOOLONG, "the environment's path is too long");
    bool exists = stat(data_path, &status) == 0;
    for (struct evb_env *env = envs; exists && env; env = env->next) {
        if (env->owner != getpid() || env->device != status.st_dev || env->inode != status.st_ino)
            continue;
        if (borrowed && borrowed != env->mdb)
            return evb_fail(EVB_EMISUSE, "this process has opened the environment twice");
        *found = env;
        return 0;
    }

    struct evb_env *env = malloc(sizeof *env);
    if (!env)
        return evb_no_memory();
    *env = (struct evb_env){.mdb = borrowed,
                            .borrowed = borrowed,
                            .resizing = PTHREAD_RWLOCK_INITIALIZER,
                            .watched_lock = -1,
                            .owner = getpid(),
                            .next = envs};
    int result = borrowed ? 0 : open_env(env, path, data_path, single, access);
    if (result == 0)
        result = identify(env, data_path);
    if (result < 0)
        destroy(env);
    else
        *found = envs = env;
    return result;
}

int evb_env_acquire(const char *path, MDB_env *borrowed, enum evb_access access,
                    struct evb_env **env)
{
    *env = NULL;
    lock_envs();
    int result = find_or_open(path, borrowed, access, env);
    if (result == 0) {
        (*env)->users++;
        if (!(*env)->has_dbi)
            result = open_database(*env, false);
        if (result == -ENOENT && access == EVB_TO_CREATE)
            result = open_database(*env, true);
    }
    unlock_envs();
    return result;
}

int evb_env_check_place(const struct evb_env *env)
{
    struct stat status;
    bool found = stat(env->data_path, &status) == 0;
    if (!found && errno != ENOENT)
        return evb_fail_errno("find the environment");
    if (!found || status.st_dev != env->device || status.st_ino != env->inode)
        return evb_fail(EVB_EREPLACED, "the environment was moved, deleted or replaced while open");
    return 0;
}

void evb_env_release(struct evb_env *env)
{
    lock_envs();
    if (env && --env->users == 0) {
        struct evb_env **link = &envs;
        while (*link != env)
            link = &(*link)->next;
        *link = env->next;
        destroy(env);
    }
    unlock_envs();
}
