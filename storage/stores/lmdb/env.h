/* LMDB environments. Opening an environment twice in a process breaks its locks, so all handles on
 * the same data file share one struct evb_env.
 *
 *   env.c       finds an environment's files, and keeps the list of those that are open
 *   env_open.c  creates, opens and closes them, beside other programs that may die doing the same
 *   lock.c      protects the locks on the lock file from other libraries in the process
 *   length.c    refuses a data file that has been cut short
 *   txn.c       begins and ends transactions, and sizes the map */
#pragma once

#include "storage/stores/lmdb/lock.h"
#include "storage/stores/store.h"

#include <lmdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

/* LMDB 1.0 has another data format, and so have its previews, numbered from 0.9.90. With it no
 * stored filter would open, and length.c would misread its pages. */
#define EVB_LMDB_TOO_NEW MDB_VERINT(0, 9, 90)
#if MDB_VERSION_FULL >= EVB_LMDB_TOO_NEW
#error "everbloom needs LMDB 0.9: LMDB 1.0 has another data format"
#endif

struct evb_env {
    MDB_env *mdb;
    MDB_dbi dbi;              /* of the database "everbloom" */
    char data_path[PATH_MAX]; /* absolute */
    struct stat status;       /* of the data file that LMDB has open */
    bool borrowed;            /* the caller's: never resized or closed */
    /* The map may move only while this process has no transaction in it. */
    pthread_rwlock_t resizing;
    int map_failure;
    _Atomic uint64_t copied;   /* bytes read through the map since it was made */
    atomic_uint disk_failures; /* commits and syncs that the disk has failed */
    struct evb_lock_file lock_file;
    bool has_dbi;
    pid_t owner;
    size_t users;
    struct evb_env *next;
};

/* The environment at `path`, or else the caller's. -ENOENT unless it has, or may be given, our
 * database; in that case *env is still set if the environment itself exists. */
int evb_env_acquire(const char *path, MDB_env *borrowed, enum evb_access access,
                    struct evb_env **env);
void evb_env_release(struct evb_env *env);
/* Fails if the data file's path no longer leads to it: nobody would find what is written now. */
int evb_env_check_place(const struct evb_env *env);

/* For env.c. The first makes the data file of a new environment, in a folder. The second opens
 * env->mdb, at a folder or a `single` file. */
int evb_env_create(const char *path);
int evb_env_open(struct evb_env *env, const char *path, bool single, enum evb_access access);
void evb_env_close(struct evb_env *env);

int evb_env_read(struct evb_env *env, MDB_txn **txn);
/* The map is first grown to take `bytes` more, so that no transaction has to be redone. */
int evb_env_write(struct evb_env *env, uint64_t bytes, MDB_txn **txn);
/* Within a write transaction: false if the map is the caller's, and so many bytes would leave
 * little of it. */
bool evb_env_has_room(struct evb_env *env, uint64_t bytes);
/* After a read transaction that has copied so many bytes. */
void evb_env_note_copied(struct evb_env *env, uint64_t bytes);
/* Ends a transaction, aborting it if `result` is a failure, and returns the outcome. */
int evb_env_end(struct evb_env *env, MDB_txn *txn, int result);

/* These fail with -EUCLEAN if the lock file has lost count of the transactions; env_open.c says
 * how it can. The first is for a newly opened environment, the second for a write transaction. */
int evb_env_check_step(struct evb_env *env);
int evb_env_check_writer(const struct evb_env *env, MDB_txn *txn);

/* Fails if the file lacks a page that the read transaction could reach. */
int evb_env_check_length(MDB_env *mdb, MDB_txn *txn);

/* 0 if LMDB's code is, or else the failure to ACTION. */
int evb_lmdb_check(int code, const char *action);
