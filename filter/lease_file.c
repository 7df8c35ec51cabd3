#include "filter/lease_file.h"

#include "storage/stores/file/access.h"
#include "storage/stores/posix.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SUFFIX ".evb-leases"
#define THE_FILE "the " SUFFIX " file beside it"
constexpr uint64_t MAGIC = 0x31657361656c7665; /* "evlease1" */

enum { USERS_BYTE = 0, BITS_MIN = 5, BITS_MAX = 32 };

/* A table lies from here to twice as far. A bucket takes 120 bytes. */
static size_t offset_of(unsigned bits)
{
    return (size_t)128 << bits;
}

struct path {
    char text[PATH_MAX + 64];
};

/* The filters of one LMDB environment differ in the byte that their writers lock. */
static const char *path_of(const struct evb_store *store, struct path *path)
{
    if (store->lock->byte)
        snprintf(path->text, sizeof path->text, "%s.%jx" SUFFIX, store->path,
                 (uintmax_t)store->lock->byte);
    else
        stpcpy(stpncpy(path->text, store->path, strnlen(store->path, PATH_MAX)), SUFFIX);
    return path->text;
}

static int lock_byte(int fd, int command, off_t byte, short type)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
}

bool evb_lease_owner_lives(const struct evb_lease_file *file, unsigned owner)
{
    struct flock byte = {.l_type = F_RDLCK, .l_start = owner, .l_len = 1};
    return file->fd && fcntl(file->fd, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

/* ---- Opening and closing ---- */

static void unmap(const struct evb_lease_table *table)
{
    if (table->header)
        munmap(table->header, 2 * offset_of(table->bits));
}

static int open_file(struct evb_lease_file *file, const char *path, int flags)
{
    int fd = evb_open_file(path, flags | O_NOFOLLOW, 0600);
    file->fd = MAX(fd, 0);
    file->fork_depth = evb_fork_depth();
    return fd < 0 || fstat(fd, &file->status) < 0 ? evb_fail_errno("open " THE_FILE) : 0;
}

static bool is_named(const struct evb_lease_file *file, const char *path)
{
    struct stat status;
    return evb_stat_without_times(path, &status) == 0 && evb_same_file(&status, &file->status);
}

/* Unlocking is explicit, since a forked child may keep the descriptor open. */
static bool delete_if_alone(const struct evb_lease_file *file, const char *path)
{
    bool deleted = lock_byte(file->fd, F_OFD_SETLK, USERS_BYTE, F_WRLCK) == 0 &&
                   is_named(file, path) && unlink(path) == 0;
    evb_unlock_byte(file->fd, USERS_BYTE);
    return deleted;
}

void evb_lease_file_close(struct evb_lease_file *file, const struct evb_store *store)
{
    if (file->fd && file->fork_depth == evb_fork_depth()) {
        if (file->pin)
            munmap(file->pin, 1);
        /* First, so that of two handles that close at once, one finds itself alone. */
        evb_unlock_byte(file->fd, USERS_BYTE);
        if (store)
            delete_if_alone(file, path_of(store, &(struct path){0}));
    }
    unmap(&file->table);
    if (file->fd)
        close(file->fd);
    *file = (struct evb_lease_file){.fork_depth = evb_fork_depth()};
}

void evb_lease_file_delete(const struct evb_store *store)
{
    unlink(path_of(store, &(struct path){0}));
}

/* With no descriptor, it maps zeros. Memory that is shared does not count against ulimit -d. */
static int map(int fd, unsigned bits, bool writes, struct evb_lease_table *table)
{
    size_t offset = offset_of(bits);
    char *bytes = mmap(NULL, 2 * offset, PROT_READ | (writes ? PROT_WRITE : 0),
                       MAP_SHARED | (fd ? 0 : MAP_ANONYMOUS), fd ? fd : -1, 0);
    if (bytes == MAP_FAILED)
        return evb_fail(-ENOMEM, "cannot map the table of leases: %s", strerror(errno));
    *table = (struct evb_lease_table){(void *)bytes, (void *)(bytes + offset),
                                      (void *)(bytes + offset + (sizeof(uint64_t) << bits)),
                                      .bits = bits};
    return 0;
}

static int map_current(struct evb_lease_file *file, bool writes)
{
    struct evb_lease_header header = {0};
    struct evb_lease_table table = {0};
    TRY((int)evb_read_file(file->fd, 0, &header, sizeof header));
    if (header.magic != MAGIC || header.bits < BITS_MIN || header.bits > BITS_MAX ||
        lseek(file->fd, 0, SEEK_END) < (off_t)(2 * offset_of(header.bits)))
        return evb_fail(EVB_EDAMAGED, THE_FILE " is not a table of leases");
    TRY(map(file->fd, header.bits, writes, &table));
    table.multiplier = header.multiplier;
    unmap(&file->table);
    file->table = table;
    return 0;
}

/* Leaves the file closed if it is gone, or was only what killed owners left. */
static int open_existing(struct evb_lease_file *file, const struct evb_store *store,
                         const char *path, bool writes)
{
    const struct stat *filter = &store->lock->status;
    int result = open_file(file, path, writes ? O_RDWR : O_RDONLY);
    if (result == -ENOENT || (result == 0 && writes && delete_if_alone(file, path)))
        return 0;
    TRY(result);
    /* In a folder such as /tmp, a stranger could plant the file, and hold back any key. */
    if (writes && file->status.st_uid != filter->st_uid && file->status.st_uid != geteuid() &&
        !(filter->st_mode & (S_IWGRP | S_IWOTH)))
        return evb_fail(-EPERM, THE_FILE " belongs to another user");
    while (lock_byte(file->fd, F_OFD_SETLKW, USERS_BYTE, F_RDLCK) < 0)
        if (errno != EINTR)
            return evb_fail_errno("lock " THE_FILE);
    return is_named(file, path) ? map_current(file, writes) : 0;
}

int evb_lease_file_follow(struct evb_lease_file *file, const struct evb_store *store, bool writes)
{
    struct path path;
    struct stat status;
    bool exists = evb_stat_without_times(path_of(store, &path), &status) == 0;
    if (file->fd && exists && evb_same_file(&status, &file->status))
        return file->table.bits == file->table.header->bits ? 0 : map_current(file, writes);
    if (file->fd)
        evb_lease_file_close(file, NULL);
    int result = exists ? open_existing(file, store, path.text, writes) : 0;
    if (exists && !file->table.header)
        evb_lease_file_close(file, NULL);
    return result;
}

/* ---- Making a table ---- */

/* Blocks are allocated first: on a full disk, a store to a hole would raise SIGBUS. */
static int allocate(int fd, size_t offset, size_t size)
{
    errno = posix_fallocate(fd, (off_t)offset, (off_t)size);
    return errno ? evb_fail_errno("extend " THE_FILE) : 0;
}

int evb_lease_file_grow(struct evb_lease_file *file, uint64_t buckets)
{
    struct evb_lease_table old = file->table, table = {0};
    unsigned bits = MAX(old.bits + 1, BITS_MIN);
    while (bits < BITS_MAX && UINT64_C(1) << bits < buckets)
        bits++;
    if (file->fd)
        TRY(allocate(file->fd, offset_of(bits), offset_of(bits)));
    uint64_t multiplier = old.multiplier, count = old.header ? old.header->count : 0;
    if (!old.header)
        TRY(evb_random(&multiplier));
    TRY(map(file->fd, bits, true, &table));
    table.multiplier = multiplier | 1;
    memset(table.words, 0, sizeof(uint64_t) << bits); /* a killed writer may have begun this */
    const struct evb_lease *lease;
    EVB_EACH_LEASE(&old, lease)
    {
        evb_lease_insert(&table, *lease, evb_lease_tag_of(&old, lease));
    }
    atomic_signal_fence(memory_order_release);
    *table.header = (struct evb_lease_header){MAGIC, bits, count, table.multiplier};
    unmap(&old);
    file->table = table;
    return 0;
}

static int create(struct evb_lease_file *file, const struct evb_store *store, const char *path)
{
    TRY(open_file(file, path, O_RDWR | O_CREAT | O_EXCL));
    if (lock_byte(file->fd, F_OFD_SETLK, USERS_BYTE, F_RDLCK) < 0)
        return evb_fail_errno("lock " THE_FILE);
    TRY(evb_copy_access(store->path, store->lock->fd, file->fd));
    TRY(allocate(file->fd, 0, sizeof(struct evb_lease_header)));
    return evb_lease_file_grow(file, 0);
}

/* A forked child that shared the owner's lock would keep a dead parent's leases standing. But a
 * lock lasts as long as any mapping of its descriptor. So the descriptor is closed, and the lock is
 * left to a mapping that no child inherits. */
static int lock_owner(struct evb_lease_file *file, int fd)
{
    while (lock_byte(fd, F_OFD_SETLK, ++file->owner, F_WRLCK) < 0)
        if (errno != EAGAIN || file->owner == EVB_OWNERS_MAX)
            return evb_fail_errno("lock " THE_FILE);
    void *pin = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    file->pin = pin == MAP_FAILED ? NULL : pin;
    return !file->pin || madvise(pin, 1, MADV_DONTFORK) < 0 ? evb_fail_errno("map " THE_FILE) : 0;
}

int evb_lease_file_join(struct evb_lease_file *file, const struct evb_store *store)
{
    struct path path;
    if (!store) {
        TRY(evb_lease_file_grow(file, 0));
        file->owner = 1;
        return 0;
    }
    path_of(store, &path);
    if (!file->fd)
        TRY(create(file, store, path.text));
    int fd = evb_open_file(path.text, O_RDWR | O_NOFOLLOW, 0);
    if (fd < 0)
        return evb_fail_errno("open " THE_FILE);
    int result = lock_owner(file, fd);
    close(fd);
    return result;
}
