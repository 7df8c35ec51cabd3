#include "storage/stores/lmdb/lock.h"

#include "core/error.h"
#include "storage/stores/posix.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

bool evb_write_denied(void)
{
    return errno == EACCES || errno == EROFS || errno == EPERM;
}

/* Returns 1 if this process took a lock through the descriptor. A forked child has its parent's
 * descriptors but not these locks, and is free to open the environment for itself. */
static int has_locked(int fd)
{
    char text[1024];
    int result = evb_describe_fd(fd, text, sizeof text);
    return result < 0 ? result : strstr(text, " POSIX ") != NULL;
}

/* Counts this process's descriptors of a file, without opening one more. Where /proc is not
 * mounted there is no way to know, and none are found. */
static int count_descriptors(const struct stat *file, bool locked_only)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return errno == ENOENT ? 0 : evb_fail_errno("list this process's open files");
    int result = 0, count = 0;
    for (struct dirent *entry; result >= 0 && (entry = readdir(folder));) {
        struct stat status;
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || fstat(fd, &status) < 0 || !evb_same_file(&status, file))
            continue;
        result = locked_only ? has_locked(fd) : 1;
        count += result > 0;
    }
    closedir(folder);
    return result < 0 ? result : count;
}

/* A process's locks never conflict with each other. So a second opener in it would take itself for
 * the first anywhere and wipe the table of readers, and writers would reuse the pages of the other
 * library's snapshots. */
static int check_unused_here(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? 0 : evb_fail_errno("find the lock file");
    int users = count_descriptors(&status, true);
    if (users > 0)
        return evb_fail(-EBUSY, "another library in this process (such as py-lmdb) has the "
                                "environment open, and opening it twice would break its locks; "
                                "give the filter an environment of its own");
    return users;
}

int evb_lock_file_open(struct evb_lock_file *file, bool must_write)
{
    TRY(check_unused_here(file->path));
    file->fd = evb_open_file(file->path, O_RDWR | O_CREAT, 0666);
    file->unseen = file->fd < 0 && !must_write && evb_write_denied();
    if (file->unseen)
        file->fd = evb_open_file(file->path, O_RDONLY, 0);
    return file->fd < 0 && !file->unseen ? evb_fail_errno("open the lock file") : 0;
}

/* Another library may yet open the environment in this process. A lock that belongs to the open
 * file keeps it from wiping the table of readers, and outlasts its closing of the file. */
int evb_lock_file_hold(struct evb_lock_file *file)
{
    if (file->unseen)
        return 0;
    if (evb_lock_bytes(file->fd, F_OFD_SETLK, F_RDLCK, 0, 1) < 0)
        return evb_fail_errno("lock the lock file");
    if (fstat(file->fd, &file->status) < 0)
        return evb_fail_errno("examine the lock file");
    file->descriptors = count_descriptors(&file->status, false);
    return MIN(file->descriptors, 0);
}

/* Without a descriptor the file is looked for each time: the first writer may just have made it. */
int evb_lock_file_check_idle(const struct evb_lock_file *file)
{
    if (!file->unseen)
        return 0;
    int fd = file->fd >= 0 ? file->fd : evb_open_file(file->path, O_RDONLY, 0);
    if (fd < 0)
        return errno == ENOENT ? 0 : evb_fail_errno("read the lock file to look for writers");
    int held = evb_lock_bytes(fd, F_OFD_GETLK, F_WRLCK, 0, 1);
    int result = held < 0 ? evb_fail_errno("look for writers") : 0;
    if (fd != file->fd)
        close(fd);
    if (result == 0 && held != F_UNLCK)
        return evb_fail(-EBUSY, "the environment is in use, so reading it needs write permission "
                                "on its lock file");
    return result;
}

int evb_lock_file_id_taken(void)
{
    return evb_fail(-EBUSY,
                    "a process in another container has the environment open under the same "
                    "process ID (%d), and LMDB tells its users apart by that; let the containers "
                    "share one PID namespace",
                    (int)getpid());
}

/* LMDB locks our byte only once. Had another library closed the file since, writers would take our
 * readers for dead. */
int evb_lock_file_show_alive(const struct evb_lock_file *file)
{
    if (file->unseen || file->fd < 0 ||
        evb_lock_bytes(file->fd, F_SETLK, F_WRLCK, getpid(), 1) >= 0)
        return 0;
    return errno == EAGAIN ? evb_lock_file_id_taken() : evb_fail_errno("lock the lock file");
}

bool evb_lock_file_may_close(const struct evb_lock_file *file)
{
    int count = file->descriptors ? count_descriptors(&file->status, false) : 0;
    return count >= 0 && count <= file->descriptors;
}

void evb_lock_file_close(struct evb_lock_file *file)
{
    if (file->fd >= 0) {
        evb_unlock_byte(file->fd, 0); /* or a forked child would keep it */
        close(file->fd);
    }
    file->fd = -1;
    file->descriptors = 0;
}
