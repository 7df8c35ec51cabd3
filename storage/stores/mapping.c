#include "storage/stores/mapping.h"

#include "core/error.h"
#include "core/thread.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SEGMENT = 64 << 20,
    MAPPED = SEGMENT + (2 << 20), /* what starts in a segment ends in the same mapping */
    LARGE_FILE = 256 << 20,
    READ_AHEAD_MAX = 128 << 10 /* Linux may read no more than this for one call */
};

int evb_mapping_at(struct evb_mapping *mapping, int fd, uint64_t position, const uint8_t **bytes)
{
    size_t index = position / SEGMENT;
    if (index >= mapping->count) {
        uint8_t **segments = realloc(mapping->segments, (index + 2) * sizeof *segments);
        if (!segments)
            return evb_no_memory();
        for (mapping->segments = segments; mapping->count <= index;)
            segments[mapping->count++] = NULL;
        segments[mapping->count] = MAP_FAILED;
    }
    if (!mapping->segments[index]) {
        void *segment = mmap(NULL, MAPPED, PROT_READ, MAP_SHARED, fd, (off_t)(index * SEGMENT));
        if (segment == MAP_FAILED)
            return errno == ENOMEM ? evb_fail(-ENOMEM, "cannot map the filter: out of memory for "
                                                       "addresses, which ulimit -v limits")
                                   : evb_fail_errno("map the filter");
        /* Or a lookup that misses the cache would read the pages around its own as well. */
        madvise(segment, MAPPED, MADV_RANDOM);
        mapping->segments[index] = segment;
    }
    *bytes = mapping->segments[index] + position % SEGMENT;
    return 0;
}

static void *unmap(void *segments)
{
    for (uint8_t **segment = segments; *segment != MAP_FAILED; segment++)
        if (*segment)
            munmap(*segment, MAPPED);
    free(segments);
    return NULL;
}

/* When a rewrite has replaced a file, its last mapping is all that keeps it. Linux then frees the
 * file's pages and blocks before munmap() returns, at about 0.13 s a gigabyte. */
void evb_mapping_clear(struct evb_mapping *mapping)
{
    pthread_t thread;
    if (mapping->count > LARGE_FILE / SEGMENT &&
        evb_thread_start(&thread, unmap, mapping->segments))
        pthread_detach(thread);
    else if (mapping->segments)
        unmap(mapping->segments);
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
