/* LMDB's lock file. A process shows that it uses the environment by a shared lock on the first
 * byte, and that its readers are alive by a lock on the byte whose offset is its process ID. These
 * locks belong to the process: closing any descriptor of the file drops them all, whoever in the
 * process took them. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

struct evb_lock_file {
    char path[PATH_MAX];
    int fd;      /* -1 if none, as in the caller's own environment */
    bool unseen; /* we may not write to it, so no writer knows of our readers */
    struct stat status;
    int descriptors; /* how many this process had of it, once LMDB had opened it for us */
};

/* Before mdb_env_open(). Fails if another library in this process has the environment open. */
int evb_lock_file_open(struct evb_lock_file *file, bool must_write);
/* After mdb_env_open(). */
int evb_lock_file_hold(struct evb_lock_file *file);
/* Around a read transaction: fails if it is unseen, and a writer might reuse its pages. */
int evb_lock_file_check_idle(const struct evb_lock_file *file);
/* Locks the byte of our process ID. It costs two system calls, so it is done before reading a
 * filter's bytes, and not for the look at the head that may come with every query. */
int evb_lock_file_show_alive(const struct evb_lock_file *file);
/* False if closing it might drop the locks of a library that opened the environment after us. */
bool evb_lock_file_may_close(const struct evb_lock_file *file);
void evb_lock_file_close(struct evb_lock_file *file);

/* The failure for a process whose ID is in use by another. */
int evb_lock_file_id_taken(void);

/* Whether errno says that a file may at most be read. */
bool evb_write_denied(void);
