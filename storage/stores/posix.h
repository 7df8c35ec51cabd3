/* What stores need of the system: descriptors, durable names, and locks. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#define EVB_DRAFT_SUFFIX ".evb-draft"

/* open(), but never as descriptor 0, 1 or 2: were the program started with standard output closed,
 * its lines would land in the filter. */
int evb_open_file(const char *path, int flags, mode_t mode);

/* pread() and pwrite() of all the bytes. The first returns fewer only at the end of the file. */
ssize_t evb_read_file(int fd, uint64_t offset, void *bytes, size_t size);
int evb_write_file(int fd, uint64_t offset, const void *bytes, size_t size);

/* The same care for files that a library opens: occupies whichever of descriptors 0, 1 and 2 are
 * free, until released. */
struct evb_stdio_hold {
    int fds[3];
    int count;
};
struct evb_stdio_hold evb_stdio_hold(void);
void evb_stdio_release(struct evb_stdio_hold hold);

/* rename(), but failing with -EEXIST rather than replacing a file. */
int evb_rename_new(const char *from, const char *to);

/* The C library's. In C23, the <libgen.h> of musl before 1.2.5 contradicts its <string.h>. */
char *dirname(char *path);

/* Makes the name of a file or folder durable. The path is absolute. */
int evb_sync_name(const char *path);

/* The start of a file in /proc, as a string, which is empty if there is no such file. */
int evb_read_proc(const char *path, char *text, size_t size);
/* The same for what Linux says of an open file: its mount, and the locks taken through it. */
int evb_describe_fd(int fd, char *text, size_t size);
/* The id of the mount that an open file is on, or -1 if there is no /proc to tell. Unlike st_dev,
 * it tells a bind mount from its source. */
int evb_mount_of(int fd);

/* stat(), but for the type, the size and what evb_same_file() needs alone. Once a file's times have
 * been asked for, Linux stamps its next write exactly, which triples the cost of a small append. */
int evb_stat_without_times(const char *path, struct stat *status);

static inline bool evb_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* fcntl() with a lock command. Returns -1 with errno set, or else a type of lock: for F_OFD_GETLK
 * the type that is in the way, which is F_UNLCK if none is. */
int evb_lock_bytes(int fd, int command, short type, off_t start, off_t count);
/* Locks on single bytes of a file, held by the open file and not by a thread or a process. */
int evb_lock_byte(int fd, off_t byte, bool wait);
void evb_unlock_byte(int fd, off_t byte);

/* How many fork() calls lie between the first process and this one. That is as good as getpid()
 * for telling an inherited handle, and costs no system call. */
unsigned evb_fork_depth(void);

/* Milliseconds since the machine started. The clock never steps, and all processes share it. */
int64_t evb_uptime(void);

/* A writer lock. It has a descriptor of its own, renewed after a fork, so that no mapping and no
 * child can keep it held when its owner dies. A writer that has to wait holds a second byte, the
 * turnstile. So a busy writer that unlocks and locks again goes behind the one that waited. */
struct evb_lock {
    off_t byte; /* even: the next byte is the turnstile */
    int fd;     /* -1 if none */
    bool held;
    unsigned forks;
    struct stat status;
};

/* Locks the file that the descriptor is open on, or if there is none, the file at `path`. */
int evb_lock_take(struct evb_lock *lock, const char *path, bool wait);
/* 1 if it is held, and another writer is at the turnstile. */
int evb_lock_is_awaited(const struct evb_lock *lock);
/* Tells other writers that this one is rewriting the filter, or returns false if another writer has
 * said so. The notice lapses after a minute or two unless it is repeated, so that a writer that
 * goes idle half way through does not keep the others from rewriting. */
bool evb_lock_announce_rewrite(const struct evb_lock *lock);
void evb_lock_end_rewrite(const struct evb_lock *lock);
void evb_lock_release(struct evb_lock *lock);
/* In a forked child, `inherited` leaves the parent's hold alone. */
void evb_lock_close(struct evb_lock *lock, bool inherited);
