#include "storage/stores/mapping.h"

#include "core/error.h"
#include "core/thread.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    WINDOW = 64 << 20,
    MAPPED = WINDOW + (2 << 20), /* what starts in a window ends in the same mapping */
    LARGE_FILE = 256 << 20,
    READ_AHEAD_MAX = 128 << 10 /* Linux may read no more than this for one call */
};

int evb_mapping_at(struct evb_mapping *mapping, int fd, uint64_t position, const uint8_t **bytes)
{
    size_t index = position / WINDOW;
    if (index >= mapping->count) {
        uint8_t **windows = realloc(mapping->windows, (index + 2) * sizeof *windows);
        if (!windows)
            return evb_no_memory();
        for (mapping->windows = windows; mapping->count <= index;)
            windows[mapping->count++] = NULL;
        windows[mapping->count] = MAP_FAILED;
    }
    if (!mapping->windows[index]) {
        void *window = mmap(NULL, MAPPED, PROT_READ, MAP_SHARED, fd, (off_t)(index * WINDOW));
        if (window == MAP_FAILED)
            return errno == ENOMEM ? evb_fail(-ENOMEM, "cannot map the filter: out of memory for "
                                                       "addresses, which ulimit -v limits")
                                   : evb_fail_errno("map the filter");
        /* Or a lookup that misses the cache would read the pages around its own as well. */
        madvise(window, MAPPED, MADV_RANDOM);
        mapping->windows[index] = window;
    }
    *bytes = mapping->windows[index] + position % WINDOW;
    return 0;
}

static void *unmap(void *windows)
{
    for (uint8_t **window = windows; *window != MAP_FAILED; window++)
        if (*window)
            munmap(*window, MAPPED);
    free(windows);
    return NULL;
}

/* When a rewrite has replaced a file, its last mapping is all that keeps it. Linux then frees the
 * file's pages and blocks before munmap() returns, at about 0.13 s a gigabyte. */
void evb_mapping_clear(struct evb_mapping *mapping)
{
    pthread_t thread;
    if (mapping->count > LARGE_FILE / WINDOW && evb_thread_start(&thread, unmap, mapping->windows))
        pthread_detach(thread);
    else if (mapping->windows)
        unmap(mapping->windows);
    *mapping = (struct evb_mapping){0};
}

void evb_read_ahead(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = bytes + size;
    for (bytes -= (uintptr_t)bytes % (unsigned)getpagesize(); bytes < end; bytes += READ_AHEAD_MAX)
        madvise((void *)bytes, MIN((size_t)(end - bytes), READ_AHEAD_MAX), MADV_WILLNEED);
}

/* Not every kernel counts sectors, and a fault is not major once its page has been asked for. */
uint64_t evb_pages_read(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)(usage.ru_majflt + usage.ru_inblock / 8);
}
