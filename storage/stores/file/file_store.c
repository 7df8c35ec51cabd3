/* A filter in a file of its own. A draft is a second file beside it, renamed into place. */
#include "storage/stores/file/access.h"
#include "storage/stores/file/tail.h"
#include "storage/stores/posix.h"
#include "storage/stores/store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { WRITER_BYTE = 0, DRAFTER_BYTE = 2, LARGE_WRITE = 1 << 20, CACHED_JOURNAL = 32 << 20 };
enum { OVERLAY_MAGIC = 0x794c7630 };

struct file_store {
    struct evb_store store;
    char path[PATH_MAX]; /* with symbolic links resolved */
    /* A draft has the usual name or, if another user's is in the way, one with this user's id. */
    char usual_draft[PATH_MAX + 32], spare_draft[PATH_MAX + 32];
    const char *draft_path; /* whichever is in use */
    struct evb_lock lock;
    struct evb_tail tail;
    int draft_fd;
    struct stat status; /* of store.fd, when it was opened */
    bool writable, replacing;
    bool locked, waits; /* as lock() was told: follow() does the same for the next file */
    bool name_synced, swept;
    bool maybe_lower; /* store.fd may be of an overlay's lower layer: see reopen() */
    off_t size_before_open;
    uint64_t cached; /* start of the large appends that are still cached, or 0 */
};

static struct file_store *self(struct evb_store *store)
{
    return (struct file_store *)store;
}

static void adopt(struct file_store *file, int fd, const struct stat *status)
{
    evb_tail_close(&file->tail);
    if (file->store.fd >= 0)
        close(file->store.fd);
    file->store.fd = fd;
    file->status = *status;
    file->name_synced = file->maybe_lower = false;
    file->cached = 0;
    file->store.lost_writes = false;
    file->store.generation++;
}

/* In an overlay, such as a container's root, the first writer copies a file from the lower layer to
 * the upper one. The copy keeps its inode number, and read() follows it, but mappings through an
 * earlier descriptor still show the lower file. So a reader there does not watch the tail until the
 * file has grown, which proves that it was copied, and then takes a new descriptor. */
static int reopen(struct file_store *file, off_t size_before)
{
    struct stat status;
    struct statfs disk;
    int fd = evb_open_file(file->path, file->writable ? O_RDWR : O_RDONLY, 0);
    if (fd < 0)
        return evb_fail_errno(file->writable ? "open for writing" : "open");
    if (fstat(fd, &status) < 0) {
        int result = evb_fail_errno("open");
        close(fd);
        return result;
    }
    if (file->maybe_lower && evb_same_file(&status, &file->status)) {
        close(file->store.fd);
        file->store.fd = fd;
        file->maybe_lower = false;
    } else {
        adopt(file, fd, &status);
        file->size_before_open = size_before;
        file->maybe_lower =
            !file->writable && fstatfs(fd, &disk) == 0 && disk.f_type == OVERLAY_MAGIC;
    }
    return 0;
}

/* A lock counts only if, once it is held, the path still names its file. */
static int find_file(struct evb_store *store, uint64_t *size)
{
    struct file_store *file = self(store);
    for (;;) {
        struct stat status;
        if (evb_stat_without_times(store->path, &status) < 0)
            return evb_fail_errno("open");
        if (!S_ISREG(status.st_mode))
            return evb_fail(EVB_ENOTFILTER, "not an everbloom filter: it is %s",
                            S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
        if (!evb_same_file(&status, &file->lock.status))
            evb_lock_close(&file->lock, false);
        if (file->locked && !file->lock.held) {
            TRY(evb_lock_take(&file->lock, store->path, file->waits));
        } else if (store->fd < 0 || !evb_same_file(&status, &file->status) ||
                   (file->maybe_lower && status.st_size != file->size_before_open)) {
            TRY(reopen(file, status.st_size));
        } else {
            *size = (uint64_t)status.st_size;
            return 0;
        }
    }
}

static int follow(struct evb_store *store, uint64_t *size)
{
    int result = find_file(store, size);
    self(store)->tail.checks = result < 0 ? 0 : self(store)->tail.checks + 1;
    return result;
}

static bool still_ends_at(struct evb_store *store, uint64_t size)
{
    struct file_store *file = self(store);
    return store->watched && !file->maybe_lower && evb_tail_is_at(&file->tail, store->fd, size);
}

static int map(struct evb_store *store, uint64_t offset, void *address, size_t size, bool writable)
{
    return offset % getpagesize() == 0 &&
           mmap(address, size, PROT_READ | (writable ? PROT_WRITE : 0),
                MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, store->fd, (off_t)offset) != MAP_FAILED;
}

static int write_all(int fd, uint64_t offset, const char *bytes, size_t size)
{
    TRY(evb_write_file(fd, offset, bytes, size));
    /* Start a large write on its way to the disk, so that a sync finds little left to wait for. */
    if (size >= LARGE_WRITE)
        sync_file_range(fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return 0;
}

/* A Bloom filter's long journal is seldom read again before a checkpoint ends it, so only its tail
 * is left in the page cache. */
static int write_at(struct evb_store *store, uint64_t offset, const void *bytes, size_t size)
{
    struct file_store *file = self(store);
    if (size >= LARGE_WRITE && !file->cached && !store->watched)
        file->cached = offset;
    if (file->cached && offset > file->cached + 2 * CACHED_JOURNAL) {
        posix_fadvise(store->fd, (off_t)file->cached, CACHED_JOURNAL, POSIX_FADV_DONTNEED);
        file->cached += CACHED_JOURNAL;
    }
    return write_all(store->fd, offset, bytes, size);
}

static int put(struct evb_store *store, bool draft, uint64_t offset, const void *bytes, size_t size)
{
    return write_all(draft ? self(store)->draft_fd : store->fd, offset, bytes, size);
}

static int cut(struct evb_store *store, uint64_t size)
{
    return ftruncate(store->fd, (off_t)size) < 0 ? evb_fail_errno("cut off a torn tail") : 0;
}

static int sync_file(struct evb_store *store)
{
    struct file_store *file = self(store);
    int result = file->name_synced ? 0 : evb_sync_name(store->path);
    /* As with the file, a second sync of the folder would succeed without writing what was lost. */
    store->lost_writes |= result == -EIO;
    TRY(result);
    file->name_synced = true;
    if (fdatasync(store->fd) == 0)
        return 0;
    store->lost_writes = true;
    return evb_fail_errno("sync");
}

/* Returns 1 if the path of a draft still names it. */
static int names(const char *path, int fd)
{
    struct stat opened, named;
    if (fstat(fd, &opened) < 0 || lstat(path, &named) < 0)
        return errno == ENOENT ? 0 : evb_fail_errno("examine the " EVB_DRAFT_SUFFIX " file");
    return evb_same_file(&opened, &named);
}

/* What to do with a draft that is live, which means that its writer still holds its lock. */
enum if_live { WAIT, LEAVE, DELETE };

/* Deletes a draft. It is never truncated and used again, because a creator that is killed between
 * link() and unlink() leaves the filter itself under the draft's name. */
static int clear_draft(const char *path, enum if_live if_live)
{
    int fd = evb_open_file(path, O_RDWR | O_NOFOLLOW, 0);
    if (fd < 0)
        return errno == ENOENT ? 0
                               : evb_fail_errno("clear the " EVB_DRAFT_SUFFIX " file beside it");
    int result = if_live == DELETE ? 0 : evb_lock_byte(fd, DRAFTER_BYTE, if_live == WAIT);
    if (result == 0 && (result = names(path, fd)) == 1 && unlink(path) < 0)
        result = evb_fail_errno("clear the " EVB_DRAFT_SUFFIX " file beside it");
    evb_unlock_byte(fd, DRAFTER_BYTE);
    close(fd);
    return result;
}

/* A failure is ignored here. It is reported if it later stands in the way of a draft. */
static void clear_drafts(const struct file_store *file, enum if_live if_live)
{
    clear_draft(file->usual_draft, if_live);
    clear_draft(file->spare_draft, if_live);
}

/* With no file yet there is nothing to lock; follow() locks any that appears. A handle's first lock
 * also clears away any draft that a killed writer left. */
static int lock(struct evb_store *store, bool wait)
{
    struct file_store *file = self(store);
    file->waits = wait;
    if (store->fd >= 0) {
        TRY(evb_lock_take(&file->lock, file->path, wait));
        if (!file->swept)
            clear_drafts(file, LEAVE);
        file->swept = true;
    }
    file->locked = true;
    return 0;
}

static void unlock(struct evb_store *store)
{
    evb_lock_release(store->lock);
    self(store)->locked = false;
}

/* Renames `next` over the file, or for NULL deletes it. Readers are warned first. If we renamed
 * first and then died, they would go on watching the old file, and miss commits to the new one. */
static int retire(struct file_store *file, const char *next)
{
    const char *path = file->path;
    uint64_t size = file->store.watched ? evb_tail_disturb(file->store.fd) : 0;
    if ((next ? rename(next, path) : unlink(path)) == 0)
        return 0;
    int error = errno;
    if (size)
        cut(&file->store, size);
    errno = error;
    return evb_fail_errno(next ? "rename a new image into place" : "delete");
}

static int drop(struct evb_store *store)
{
    clear_drafts(self(store), DELETE);
    return retire(self(store), NULL);
}

static void discard(struct evb_store *store)
{
    struct file_store *file = self(store);
    if (names(file->draft_path, file->draft_fd) == 1)
        unlink(file->draft_path);
    evb_unlock_byte(file->draft_fd, DRAFTER_BYTE);
    close(file->draft_fd);
    file->draft_fd = -1;
}

static int create_draft(struct file_store *file)
{
    /* A live draft beside a filter that we have locked is a rewrite, which would need the lock to
     * end. Its work is lost, but no key. */
    enum if_live if_live = file->replacing ? DELETE : WAIT;
    file->draft_path = file->usual_draft;
    for (;;) {
        int fd = evb_open_file(file->draft_path, O_RDWR | O_CREAT | O_EXCL,
                               file->replacing ? 0600 : 0666);
        if (fd < 0 && errno != EEXIST)
            return evb_fail_errno("create a file in its folder");
        if (fd < 0) {
            /* Another user's draft, if we may not lock or delete it, may be live or may stay for
             * ever. It is left for that user's next run to clear. */
            int cleared = clear_draft(file->draft_path, if_live);
            if ((cleared == -EACCES || cleared == -EPERM) && file->draft_path == file->usual_draft)
                file->draft_path = file->spare_draft;
            else
                TRY(cleared);
            continue;
        }
        int locked = evb_lock_byte(fd, DRAFTER_BYTE, true);
        if (locked == 0 && (locked = names(file->draft_path, fd)) == 1) {
            file->draft_fd = fd;
            return 0;
        }
        close(fd);
        TRY(locked);
    }
}

/* A writer that has once been given a draft may stop keeping a journal of its changes. So whatever
 * would stop publish() from replacing the file must be found now. */
static int check_replaceable(struct file_store *file)
{
    const char *path = file->path;
    int mount = evb_mount_of(file->store.fd), folder_mount = evb_mount_of(file->draft_fd);
    if (mount >= 0 && folder_mount >= 0 && mount != folder_mount)
        return evb_fail(-EBUSY, "cannot replace a file that is a mount point");
    /* Its permissions may have changed since it was opened. */
    int fd = evb_open_file(path, O_RDWR, 0);
    if (fd < 0)
        return evb_fail_errno("open for writing");
    close(fd);

    char copy[PATH_MAX];
    struct stat folder;
    snprintf(copy, sizeof copy, "%s", path);
    if (stat(dirname(copy), &folder) < 0)
        return evb_fail_errno("read its folder's owner and mode");
    if (folder.st_mode & S_ISVTX && geteuid() != folder.st_uid && !evb_acts_as_owner(path))
        return evb_fail(-EPERM,
                        "cannot replace another user's file in a folder with the sticky bit");
    return 0;
}

static int prepare_draft(struct file_store *file, uint64_t size)
{
    /* Filling the disk only to find that out would stop the journal too, and other programs. */
    struct statvfs disk;
    if (fstatvfs(file->draft_fd, &disk) == 0 && disk.f_blocks &&
        size / disk.f_frsize > (geteuid() ? disk.f_bavail : disk.f_bfree))
        return evb_fail(-ENOSPC, "no space on the disk for an image of %" PRIu64 " bytes", size);
    if (file->replacing) {
        TRY(check_replaceable(file));
        TRY(evb_copy_access(file->path, file->store.fd, file->draft_fd));
    }
    return 0;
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

/* The draft is locked before it gets the filter's name, so that the writer lock never lapses. The
 * folder is synced by the next sync(): until then, the old file holds all that was synced. */
static int publish(struct evb_store *store, uint64_t size, bool sync)
{
    struct file_store *file = self(store);
    if (ftruncate(file->draft_fd, (off_t)size) < 0)
        return evb_fail_errno("write");
    /* A large draft takes a while to write, and a chmod in that time must not be undone. */
    if (file->replacing)
        TRY(evb_copy_access(store->path, store->fd, file->draft_fd));
    if (sync && fsync(file->draft_fd) < 0)
        return evb_fail_errno("sync");
    int named = names(file->draft_path, file->draft_fd);
    TRY(named);
    if (!named)
        return evb_fail(-EEXIST, "another writer has taken over its " EVB_DRAFT_SUFFIX " file");
    struct evb_lock next = {.byte = WRITER_BYTE, .fd = -1};
    int result = evb_lock_take(&next, file->draft_path, true);
    if (result == 0)
        result = file->replacing ? retire(file, file->draft_path)
                                 : evb_rename_new(file->draft_path, file->path);
    evb_lock_close(result < 0 ? &next : &file->lock, false);
    TRY(result);
    file->lock = next;
    evb_unlock_byte(file->draft_fd, DRAFTER_BYTE);
    adopt(file, file->draft_fd, &next.status);
    file->draft_fd = -1;
    return 0;
}

static void close_store(struct evb_store *store, bool inherited)
{
    struct file_store *file = self(store);
    evb_tail_close(&file->tail);
    if (file->draft_fd >= 0) /* in a forked child, whose parent is rewriting the filter */
        close(file->draft_fd);
    evb_store_free(store, inherited);
}

/* Resolves links, so that a checkpoint replaces the file and not a link to it, and so that a later
 * chdir() does not matter. The file may be missing, even behind a link, but not its folder. */
static int resolve(const char *path, char real[PATH_MAX])
{
    if (realpath(path, real))
        return 0;
    if (errno != ENOENT)
        return evb_fail_errno("open");
    char text[PATH_MAX], link[PATH_MAX] = "";
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    snprintf(text, sizeof text, "%.*s.", (int)(name - path), path);
    if (!realpath(text, real))
        return evb_fail_errno("open");
    if (readlink(path, link, sizeof link - 1) > 0)
        name = link;
    else if (errno != ENOENT && errno != EINVAL) /* no file, or not a link */
        return evb_fail_errno("read the link");
    if (snprintf(text, sizeof text, "%s/%s", *name == '/' || !real[1] ? "" : real, name) >=
        PATH_MAX)
        return evb_fail(-ENAMETOOLONG, "the filter's path is too long");
    memcpy(real, text, strlen(text) + 1);
    return *link ? resolve(text, real) : 0; /* this ends, as realpath() found no loop */
}

int evb_file_store(const char *path, enum evb_access access, struct evb_store **store)
{
    static const struct evb_store_ops ops = {
        .follow = follow,
        .still_ends_at = still_ends_at,
        .read = evb_store_read_fd,
        .lock = lock,
        .unlock = unlock,
        .write = write_at,
        .put = put,
        .map = map,
        .view = evb_store_view_fd,
        .cut = cut,
        .sync = sync_file,
        .drop = drop,
        .draft = draft,
        .publish = publish,
        .discard = discard,
        .close = close_store,
    };
    struct file_store *file = malloc(sizeof *file);
    if (!file)
        return evb_no_memory();
    *file = (struct file_store){.store = {&ops, &file->lock, file->path, file->path, .fd = -1},
                                .lock = {.byte = WRITER_BYTE, .fd = -1},
                                .draft_fd = -1,
                                .writable = access != EVB_TO_READ};
    int result = resolve(path, file->path);
    if (result < 0) {
        free(file);
        return result;
    }
    snprintf(file->usual_draft, sizeof file->usual_draft, "%s" EVB_DRAFT_SUFFIX, file->path);
    snprintf(file->spare_draft, sizeof file->spare_draft, "%s" EVB_DRAFT_SUFFIX "-%u", file->path,
             geteuid());
    *store = &file->store;
    return 0;
}
