/* A filter in a file of its own. A draft is a second file beside it, renamed into place. */
#include "storage/lock.h"
#include "storage/store.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DRAFT_SUFFIX ".evb-draft"
#define ACL "system.posix_acl_access"
enum { WRITER_BYTE = 0, DRAFTER_BYTE = 2 };

struct file_store {
    struct evb_store store; /* its identity is the path, with symbolic links resolved */
    char *folder, *draft_path;
    int fd, draft_fd;
    struct stat status; /* of fd, when it was opened */
    bool writable, locked, replacing;
    bool folder_synced; /* since fd was opened, so its name is durable */
};

static struct file_store *self(struct evb_store *store)
{
    return (struct file_store *)store;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* Were the program started with standard output closed, its lines would land in the filter. */
static int open_above_stdio(const char *path, int flags, mode_t mode)
{
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK, mode);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

/* Closing is not enough to unlock while a mapping or a child keeps the file open. */
static void adopt(struct file_store *file, int fd, const struct stat *status)
{
    if (file->fd >= 0) {
        if (file->locked)
            evb_unlock_byte(file->fd, WRITER_BYTE);
        close(file->fd);
    }
    file->fd = fd;
    file->status = *status;
    file->folder_synced = false;
    file->store.adoption++;
}

static int reopen(struct file_store *file)
{
    struct stat status;
    int fd = open_above_stdio(file->store.identity, file->writable ? O_RDWR : O_RDONLY, 0);
    if (fd < 0)
        return evb_fail_errno(file->writable ? "open for writing" : "open");
    int result = fstat(fd, &status) < 0 ? evb_fail_errno("open") : 0;
    if (result == 0 && file->locked)
        result = evb_lock_in_turn(fd, WRITER_BYTE);
    if (result < 0)
        close(fd);
    else
        adopt(file, fd, &status);
    return result;
}

static int follow(struct evb_store *store, uint64_t *size)
{
    struct file_store *file = self(store);
    for (;;) {
        struct stat status;
        if (stat(store->identity, &status) < 0)
            return evb_fail_errno("open");
        if (!S_ISREG(status.st_mode))
            return evb_fail(EVB_ENOTFILTER, "not an everbloom filter: it is %s",
                            S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
        if (file->fd >= 0 && same_file(&status, &file->status)) {
            *size = (uint64_t)status.st_size;
            return 0;
        }
        TRY(reopen(file));
    }
}

static ssize_t read_at(struct evb_store *store, uint64_t offset, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(self(store)->fd, (char *)bytes + done, size - done, offset + done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return evb_fail_errno("read");
        done += got > 0 ? got : 0;
    }
    return (ssize_t)done;
}

static int map(struct evb_store *store, uint64_t offset, void *address, size_t size)
{
    return offset % getpagesize() == 0 &&
           mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
                self(store)->fd, (off_t)offset) != MAP_FAILED;
}

/* With no file yet there is nothing to lock; follow() locks any that appears. */
static int lock(struct evb_store *store)
{
    if (self(store)->fd >= 0)
        TRY(evb_lock_in_turn(self(store)->fd, WRITER_BYTE));
    self(store)->locked = true;
    return 0;
}

static void unlock(struct evb_store *store)
{
    if (self(store)->fd >= 0)
        evb_unlock_byte(self(store)->fd, WRITER_BYTE);
    self(store)->locked = false;
}

static int write_all(int fd, uint64_t offset, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, bytes + done, size - done, offset + done);
        if (put < 0 && errno != EINTR)
            return evb_fail_errno("write");
        done += put > 0 ? put : 0;
    }
    /* Start a large write on its way to the disk, so that a sync finds little left to wait for. */
    if (size >= 1 << 20)
        sync_file_range(fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int write_at(struct evb_store *store, uint64_t offset, const void *bytes, size_t size)
{
    return write_all(self(store)->fd, offset, bytes, size);
}

static int cut(struct evb_store *store, uint64_t size)
{
    return ftruncate(self(store)->fd, (off_t)size) < 0 ? evb_fail_errno("cut off a torn tail") : 0;
}

static int sync_file(struct evb_store *store)
{
    struct file_store *file = self(store);
    if (fdatasync(file->fd) < 0)
        return evb_fail_errno("sync");
    if (file->folder_synced)
        return 0;
    int fd = open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return evb_fail_errno("open its folder to sync it");
    int result = fsync(fd) < 0 ? evb_fail_errno("sync its folder") : 0;
    close(fd);
    file->folder_synced = result == 0;
    return result;
}

/* A draft belongs to whoever holds its lock. Returns 1 if the draft's path still names `fd`. */
static int own_draft(struct file_store *file, int fd)
{
    struct stat opened, named;
    TRY(evb_lock_byte(fd, DRAFTER_BYTE));
    return fstat(fd, &opened) == 0 && lstat(file->draft_path, &named) == 0 &&
           same_file(&opened, &named);
}

/* Waits for a live drafter. A dead one's file is never reused: killed between link() and unlink(),
 * it leaves a second name for the filter itself. */
static int clear_draft(struct file_store *file)
{
    int fd = open_above_stdio(file->draft_path, O_RDWR | O_NOFOLLOW, 0);
    if (fd < 0)
        return errno == ENOENT ? 0 : evb_fail_errno("clear the " DRAFT_SUFFIX " file beside it");
    int result = own_draft(file, fd);
    if (result == 1 && unlink(file->draft_path) < 0)
        result = evb_fail_errno("clear the " DRAFT_SUFFIX " file beside it");
    evb_unlock_byte(fd, DRAFTER_BYTE);
    close(fd);
    return result;
}

static void sweep(struct evb_store *store)
{
    clear_draft(self(store));
}

static int drop(struct evb_store *store)
{
    sweep(store);
    return unlink(store->identity) < 0 ? evb_fail_errno("delete") : 0;
}

static void discard(struct evb_store *store)
{
    struct file_store *file = self(store);
    unlink(file->draft_path);
    evb_unlock_byte(file->draft_fd, DRAFTER_BYTE);
    close(file->draft_fd);
    file->draft_fd = -1;
}

static int create_draft(struct file_store *file)
{
    for (;;) {
        int fd = open_above_stdio(file->draft_path, O_RDWR | O_CREAT | O_EXCL,
                                  file->replacing ? 0600 : 0666);
        if (fd < 0 && errno != EEXIST)
            return evb_fail_errno("create a file in its folder");
        if (fd < 0) {
            TRY(clear_draft(file));
            continue;
        }
        int owned = own_draft(file, fd);
        if (owned == 1) {
            file->draft_fd = fd;
            return 0;
        }
        close(fd);
        TRY(owned);
    }
}

static int copy_access(int from, int to)
{
    struct statx old;
    if (statx(from, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &old) < 0)
        return evb_fail_errno("read its mode");
    if (old.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return evb_fail(-EBUSY, "cannot replace a file that is a mount point");
    char acl[1024];
    ssize_t acl_size = fgetxattr(from, ACL, acl, sizeof acl);
    if (fchown(to, old.stx_uid, old.stx_gid) < 0 || fchmod(to, old.stx_mode & ALLPERMS) < 0 ||
        (acl_size > 0 && fsetxattr(to, ACL, acl, acl_size, 0) < 0))
        return evb_fail_errno("give a new file the same owner and mode");
    return 0;
}

static int prepare_draft(struct file_store *file, uint64_t size)
{
    /* Filling the disk only to find that out would stop the journal too, and other programs. */
    struct statvfs disk;
    if (fstatvfs(file->draft_fd, &disk) == 0 && disk.f_blocks &&
        size / disk.f_frsize > (geteuid() ? disk.f_bavail : disk.f_bfree))
        return evb_fail(-ENOSPC, "no space on the disk for an image of %" PRIu64 " bytes", size);
    if (file->replacing)
        TRY(copy_access(file->fd, file->draft_fd));
    return ftruncate(file->draft_fd, (off_t)size) < 0 ? evb_fail_errno("write") : 0;
}

static int draft(struct evb_store *store, uint64_t size, bool replace)
{
    self(store)->replacing = replace;
    TRY(create_draft(self(store)));
    int result = prepare_draft(self(store), size);
    if (result < 0)
        discard(store);
    return result;
}

static int draft_write(struct evb_store *store, uint64_t offset, const void *bytes, size_t size)
{
    return write_all(self(store)->draft_fd, offset, bytes, size);
}

/* The folder is synced by the next sync(): until then, the old file holds all that was synced. */
static int publish(struct evb_store *store, bool sync)
{
    struct file_store *file = self(store);
    struct stat status;
    if (sync && fsync(file->draft_fd) < 0)
        return evb_fail_errno("sync");
    if (fstat(file->draft_fd, &status) < 0)
        return evb_fail_errno("write");
    if (file->locked)
        TRY(evb_lock_byte(file->draft_fd, WRITER_BYTE));
    if (file->replacing) {
        if (rename(file->draft_path, store->identity) < 0)
            return evb_fail_errno("rename a new image into place");
    } else {
        if (link(file->draft_path, store->identity) < 0)
            return evb_fail_errno("create");
        unlink(file->draft_path);
    }
    evb_unlock_byte(file->draft_fd, DRAFTER_BYTE);
    adopt(file, file->draft_fd, &status);
    file->draft_fd = -1;
    return 0;
}

static void close_store(struct evb_store *store, bool inherited)
{
    struct file_store *file = self(store);
    if (file->locked && !inherited)
        unlock(store);
    if (file->fd >= 0)
        close(file->fd);
    free(file->folder);
    free(file->draft_path);
    free(store->identity);
    free(file);
}

static char *joined(const char *a, const char *b, const char *c)
{
    size_t size = strlen(a) + strlen(b) + strlen(c) + 1;
    char *text = malloc(size);
    if (text)
        snprintf(text, size, "%s%s%s", a, b, c);
    return text;
}

/* Resolves links, so that a checkpoint replaces the file and not a link to it, and so that a later
 * chdir() does not matter. Of a file that is missing, the folder must exist. */
static int resolve(struct file_store *file, const char *path)
{
    char real[PATH_MAX], copy[PATH_MAX];
    const char *slash = strrchr(path, '/'), *name = "";
    if (!realpath(path, real)) {
        if (errno != ENOENT || strlen(path) >= sizeof copy)
            return evb_fail_errno("open");
        name = slash ? slash + 1 : path;
        snprintf(copy, sizeof copy, "%s", path);
        if (!*name || !realpath(dirname(copy), real))
            return evb_fail_errno("open");
    }
    char *whole = file->store.identity = joined(real, *name && real[1] ? "/" : "", name);
    if (!whole)
        return evb_no_memory();
    file->draft_path = joined(whole, DRAFT_SUFFIX, "");
    file->folder = strndup(whole, (size_t)(strrchr(whole, '/') - whole) + 1);
    return file->draft_path && file->folder ? 0 : evb_no_memory();
}

int evb_file_store(const char *path, enum evb_access access, struct evb_store **store)
{
    static const struct evb_store_ops ops = {
        follow, read_at, map,   lock,        unlock,  write_at, cut,        sync_file,
        sweep,  drop,    draft, draft_write, publish, discard,  close_store};
    struct file_store *file = malloc(sizeof *file);
    if (!file)
        return evb_no_memory();
    *file = (struct file_store){
        .store.ops = &ops, .fd = -1, .draft_fd = -1, .writable = access != EVB_TO_READ};
    int result = resolve(file, path);
    if (result < 0)
        close_store(&file->store, false);
    else
        *store = &file->store;
    return result;
}
