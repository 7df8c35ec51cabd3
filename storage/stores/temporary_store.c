/* A file with no name, for runs that only one handle sees. It vanishes with the process. */
#include "storage/stores/posix.h"
#include "storage/stores/store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int put(struct evb_store *store, bool, uint64_t offset, const void *bytes, size_t size)
{
    int result = evb_write_file(store->fd, offset, bytes, size);
    return result < 0 ? evb_fail(result, "cannot write a temporary file: %s", strerror(-result))
                      : 0;
}

/* Not every file system has O_TMPFILE. */
static int open_unnamed(const char *folder)
{
    int fd = evb_open_file(folder, O_RDWR | O_TMPFILE, 0600);
    if (fd >= 0)
        return fd;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/everbloom-XXXXXX", folder);
    struct evb_stdio_hold hold = evb_stdio_hold();
    if ((fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    evb_stdio_release(hold);
    return fd;
}

/* The filter's own disk comes first, as /tmp is often small, or is memory. */
int evb_temporary_store(const struct evb_store *beside, struct evb_store **store)
{
    static const struct evb_store_ops ops = {
        .read = evb_store_read_fd, .view = evb_store_view_fd, .put = put, .close = evb_store_free};
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s", beside->path ? beside->path : "");
    const char *folders[] = {*own ? dirname(own) : NULL, getenv("TMPDIR"), "/tmp", "/dev/shm"};
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < sizeof folders / sizeof *folders; i++)
        fd = folders[i] && *folders[i] ? open_unnamed(folders[i]) : -1;
    if (fd < 0)
        return evb_fail_errno("make a temporary file beside the filter, or in TMPDIR");
    if (!(*store = malloc(sizeof **store))) {
        close(fd);
        return evb_no_memory();
    }
    **store = (struct evb_store){.ops = &ops, .fd = fd};
    return 0;
}
