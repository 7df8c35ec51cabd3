/* The environments that this process has open, each once. */
#include "storage/stores/lmdb/env.h"

#include "storage/stores/posix.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DATABASE "everbloom"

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

[[gnu::constructor]] static void guard_fork(void)
{
    pthread_atfork(lock_envs, unlock_envs, unlock_envs);
}

/* The library that is loaded need not be the one whose header we were built with. */
static int check_library(void)
{
    int major, minor, patch;
    mdb_version(&major, &minor, &patch);
    if (MDB_VERINT(major, minor, patch) < EVB_LMDB_TOO_NEW)
        return 0;
    return evb_fail(-ENOTSUP,
                    "this process has loaded LMDB %d.%d.%d, which has the data format "
                    "of LMDB 1.0; everbloom needs LMDB 0.9",
                    major, minor, patch);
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

/* In a child, closing would clear the parent's readers, and drop any locks of the child's own. */
static void destroy(struct evb_env *env)
{
    if (env->mdb && !env->borrowed && env->owner == getpid())
        evb_env_close(env);
    free(env);
}

/* Closing an environment that another library has opened since would drop that library's locks, so
 * it stays in the list, unused, until a later call finds that the other has closed it. */
static void close_unused(void)
{
    for (struct evb_env **link = &envs, *env; (env = *link);) {
        if (env->users || (env->owner == getpid() && !evb_lock_file_may_close(&env->lock_file))) {
            link = &env->next;
        } else {
            *link = env->next;
            destroy(env);
        }
    }
}

/* Returns 1 if the file exists, and 0 if it is known not to. */
static int look_up(const char *path, struct stat *status)
{
    return stat(path, status) == 0 ? 1
           : errno == ENOENT       ? 0
                                   : evb_fail_errno("find the environment");
}

/* LMDB names its lock file after the path it is given, and two lock files would let two writers in
 * at once. So a single file is opened by its real path, and a folder's data file by that folder.
 * Real paths also outlast a change of the working folder. Returns 1 for a single file. */
static int find_files(struct evb_env *env, const char *path, char real[PATH_MAX])
{
    char data[PATH_MAX + sizeof "/data.mdb"];
    struct stat status;
    if (!realpath(path, real) || stat(real, &status) < 0)
        return evb_fail_errno("find the environment");
    bool single = !S_ISDIR(status.st_mode);
    char *name = strrchr(real, '/');
    if (single && strcmp(name, "/data.mdb") == 0) {
        snprintf(data, sizeof data, "%s-lock", real);
        int has_own_lock = look_up(data, &status);
        TRY(has_own_lock);
        if (!(single = has_own_lock))
            name[name == real] = '\0';
    }
    if (snprintf(env->lock_file.path, PATH_MAX, "%s%s", real, single ? "-lock" : "/lock.mdb") >=
        PATH_MAX)
        return evb_fail(-ENAMETOOLONG, "the environment's path is too long");
    snprintf(data, sizeof data, "%s%s", real, single ? "" : "/data.mdb");
    if (!realpath(data, env->data_path) || stat(data, &env->status) < 0)
        return evb_fail_errno("find the environment");
    return single;
}

/* The library that has the lock file open may be ourselves, for a data file that is gone. */
static int explain_busy(const struct evb_env *refused)
{
    for (const struct evb_env *env = envs; env; env = env->next)
        if (env->users && env->owner == getpid() &&
            strcmp(env->lock_file.path, refused->lock_file.path) == 0)
            return evb_fail(
                EVB_EREPLACED,
                "the environment's data file was replaced while open; close its filters first");
    return -EBUSY;
}

/* Sets *found to the environment if this process has it open, and else opens it as `fresh`. */
static int find_or_open(struct evb_env *fresh, const char *path, enum evb_access access,
                        struct evb_env **found)
{
    char real[PATH_MAX];
    if (fresh->borrowed)
        mdb_env_get_path(fresh->mdb, &path);
    if (!path)
        return evb_fail(EVB_EMISUSE, "the LMDB environment is not open");
    int single = find_files(fresh, path, real), fd;
    if (single == -ENOENT && access == EVB_TO_CREATE && !fresh->borrowed) {
        TRY(evb_env_create(path));
        single = find_files(fresh, path, real);
    }
    TRY(single == -ENOENT ? evb_fail(-ENOENT, "no such LMDB environment") : single);
    for (struct evb_env *env = envs; env; env = env->next) {
        if (!env->users || env->owner != getpid() || !evb_same_file(&env->status, &fresh->status))
            continue;
        if (fresh->borrowed && fresh->mdb != env->mdb)
            return evb_fail(EVB_EMISUSE, "this process has opened the environment twice");
        *found = env;
        return 0;
    }
    int result =
        fresh->borrowed ? evb_env_check_step(fresh) : evb_env_open(fresh, real, single, access);
    TRY(result == -EBUSY && !fresh->borrowed ? explain_busy(fresh) : result);
    /* Go by the file that LMDB has open: another may have taken its place already. */
    if (mdb_env_get_fd(fresh->mdb, &fd) != 0 || fstat(fd, &fresh->status) < 0)
        return evb_fail_errno("open");
    fresh->next = envs;
    *found = envs = fresh;
    return 0;
}

int evb_env_acquire(const char *path, MDB_env *borrowed, enum evb_access access,
                    struct evb_env **env)
{
    *env = NULL;
    TRY(check_library());
    struct evb_env *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return evb_no_memory();
    *fresh = (struct evb_env){.mdb = borrowed,
                              .borrowed = borrowed,
                              .resizing = PTHREAD_RWLOCK_INITIALIZER,
                              .lock_file.fd = -1,
                              .owner = getpid()};
    lock_envs();
    close_unused();
    int result = find_or_open(fresh, path, access, env);
    if (*env != fresh)
        destroy(fresh);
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
    int found = look_up(env->data_path, &status);
    TRY(found);
    if (!found || !evb_same_file(&env->status, &status))
        return evb_fail(EVB_EREPLACED, "the environment was moved, deleted or replaced while open");
    return 0;
}

void evb_env_release(struct evb_env *env)
{
    lock_envs();
    if (env && --env->users == 0)
        close_unused();
    unlock_envs();
}
