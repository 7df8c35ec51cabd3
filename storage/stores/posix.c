#include "storage/stores/posix.h"

#include "core/error.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

int evb_open_file(const char *path, int flags, mode_t mode)
{
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK, mode);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

ssize_t evb_read_file(int fd, uint64_t offset, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, offset + done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return evb_fail_errno("read");
        done += got > 0 ? got : 0;
    }
    return (ssize_t)done;
}

int evb_write_file(int fd, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, size - done, offset + done);
        if (put < 0 && errno != EINTR)
            return evb_fail_errno("write");
        done += put > 0 ? put : 0;
    }
    return 0;
}

struct evb_stdio_hold evb_stdio_hold(void)
{
    struct evb_stdio_hold hold = {.count = 0};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            hold.fds[hold.count++] = open("/", O_PATH | O_CLOEXEC); /* needs no permission */
    return hold;
}

void evb_stdio_release(struct evb_stdio_hold hold)
{
    while (hold.count--)
        close(hold.fds[hold.count]);
}

/* NFS has only the first way, and FAT only the second. */
int evb_rename_new(const char *from, const char *to)
{
    enum { NO_REPLACE = 1 }; /* musl has neither RENAME_NOREPLACE nor renameat2() */
    if (link(from, to) == 0) {
        unlink(from); /* if this fails, the next writer sweeps the name away */
        return 0;
    }
    if ((errno == EPERM || errno == EOPNOTSUPP) &&
        syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, NO_REPLACE) == 0)
        return 0;
    return evb_fail_errno("create");
}

int evb_sync_name(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A folder that may be entered but not listed is synced with the rest of its file system. */
    bool whole = fd < 0 && errno == EACCES;
    if (whole)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return evb_fail_errno("open its folder to sync it");
    /* EINVAL: a file system that has no such thing to do. */
    bool failed = (whole ? syncfs(fd) : fsync(fd)) < 0 && errno != EINVAL;
    int result = failed ? evb_fail_errno("sync its folder") : 0;
    close(fd);
    return result;
}

int evb_read_proc(const char *path, char *text, size_t size)
{
    memset(text, 0, size);
    int fd = evb_open_file(path, O_RDONLY, 0);
    if (fd < 0)
        return errno == ENOENT ? 0 : evb_fail_errno("read /proc");
    int result = read(fd, text, size - 1) < 0 ? evb_fail_errno("read /proc") : 0;
    close(fd);
    return result;
}

int evb_describe_fd(int fd, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%d", fd);
    return evb_read_proc(path, text, size);
}

int evb_mount_of(int fd)
{
    char text[256]; /* the id is on the third short line */
    const char *line = evb_describe_fd(fd, text, sizeof text) == 0 ? strstr(text, "mnt_id:") : NULL;
    return line ? (int)strtol(line + strlen("mnt_id:"), NULL, 10) : -1;
}

int evb_stat_without_times(const char *path, struct stat *status)
{
#ifdef STATX_INO /* musl has statx() only from 1.2.5, and some sandboxes refuse it */
    const unsigned wanted = STATX_TYPE | STATX_INO | STATX_SIZE;
    struct statx found;
    int result = statx(AT_FDCWD, path, 0, wanted, &found);
    if (result < 0 && errno == ENOENT)
        return result;
    if (result == 0 && (found.stx_mask & wanted) == wanted) {
        *status = (struct stat){.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
                                .st_ino = found.stx_ino,
                                .st_mode = found.stx_mode,
                                .st_size = (off_t)found.stx_size};
        return 0;
    }
#endif
    return stat(path, status);
}

int evb_lock_bytes(int fd, int command, short type, off_t start, off_t count)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = count};
    return fcntl(fd, command, &range) < 0 ? -1 : range.l_type;
}

int evb_lock_byte(int fd, off_t byte, bool wait)
{
    if (evb_lock_bytes(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, F_WRLCK, byte, 1) < 0)
        return evb_fail_errno("take the writer lock");
    return 0;
}

void evb_unlock_byte(int fd, off_t byte)
{
    evb_lock_bytes(fd, F_OFD_SETLK, F_UNLCK, byte, 1);
}

static atomic_uint forks; /* that this process has made */
static unsigned depth;

static void count_fork(void)
{
    forks++;
}

static void enter_child(void)
{
    depth++;
}

[[gnu::constructor]] static void watch_forks(void)
{
    pthread_atfork(NULL, count_fork, enter_child);
}

unsigned evb_fork_depth(void)
{
    return depth;
}

int64_t evb_uptime(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

int evb_lock_take(struct evb_lock *lock, const char *path, bool wait)
{
    if (lock->fd < 0 || lock->forks != forks) {
        evb_lock_close(lock, false);
        lock->forks = forks;
        lock->fd = evb_open_file(path, O_RDWR, 0);
        if (lock->fd < 0 || fstat(lock->fd, &lock->status) < 0) {
            int result = evb_fail_errno("open for writing");
            evb_lock_close(lock, false); /* or the next try would go by another file's status */
            return result;
        }
    }
    /* With no other writer about, one call takes both bytes. */
    int result = 0;
    if (evb_lock_bytes(lock->fd, F_OFD_SETLK, F_WRLCK, lock->byte, 2) < 0) {
        TRY(evb_lock_byte(lock->fd, lock->byte + 1, wait));
        result = evb_lock_byte(lock->fd, lock->byte, wait);
    }
    evb_unlock_byte(lock->fd, lock->byte + 1);
    lock->held = result == 0;
    return result;
}

int evb_lock_is_awaited(const struct evb_lock *lock)
{
    int type =
        lock->held ? evb_lock_bytes(lock->fd, F_OFD_GETLK, F_WRLCK, lock->byte + 1, 1) : F_UNLCK;
    return type < 0 ? evb_fail_errno("look for waiting writers") : type != F_UNLCK;
}

/* Each minute since the machine started has a byte. A rewriter locks this minute and the next. */
enum { FIRST_MINUTE = 1 << 10, MINUTES = 1 << 24 };

bool evb_lock_announce_rewrite(const struct evb_lock *lock)
{
    off_t minute = lock->byte + FIRST_MINUTE + evb_uptime() / 60000 % MINUTES;
    return evb_lock_bytes(lock->fd, F_OFD_SETLK, F_WRLCK, minute, 2) >= 0;
}

void evb_lock_end_rewrite(const struct evb_lock *lock)
{
    evb_lock_bytes(lock->fd, F_OFD_SETLK, F_UNLCK, lock->byte + FIRST_MINUTE, MINUTES + 1);
}

void evb_lock_release(struct evb_lock *lock)
{
    if (lock->held)
        evb_unlock_byte(lock->fd, lock->byte);
    lock->held = false;
}

void evb_lock_close(struct evb_lock *lock, bool inherited)
{
    if (!inherited)
        evb_lock_release(lock);
    if (lock->fd >= 0)
        close(lock->fd);
    lock->fd = -1;
}
