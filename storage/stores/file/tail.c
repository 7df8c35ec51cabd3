#include "storage/stores/file/tail.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Another program can rename a file over ours, which only stat() shows. We promise to notice
     * within 10 ms. */
    PERIOD_NS = 5 * 1000 * 1000,
    /* A caller who asks less often than this in a period would gain too little to pay for a
     * mapping. One who asks all the time spends about 1% of the period on them. */
    CHECKS = 64
};

void evb_tail_close(struct evb_tail *tail)
{
    if (tail->page)
        munmap(tail->page, (size_t)getpagesize());
    *tail = (struct evb_tail){0};
}

static bool map_page(struct evb_tail *tail, int fd, uint64_t offset)
{
    char *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, (off_t)offset);
    if (page == MAP_FAILED) {
        tail->checks = 0;
        return false;
    }
    if (tail->page)
        munmap(tail->page, (size_t)getpagesize());
    tail->page = page;
    tail->offset = offset;
    return true;
}

bool evb_tail_is_at(struct evb_tail *tail, int fd, uint64_t size)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
    if (now >= tail->period_end) {
        tail->period_end = now + PERIOD_NS;
        tail->checks = 0;
    }
    /* If the file ends with a whole page, reading the next would raise SIGBUS. */
    uint64_t within = size & (uint64_t)(getpagesize() - 1);
    if (tail->checks < CHECKS || !within)
        return false;
    if ((!tail->page || tail->offset != size - within) && !map_page(tail, fd, size - within))
        return false;
    /* Records lie at multiples of 8, and each starts with its checksum. */
    return __atomic_load_n((const uint64_t *)(tail->page + within), __ATOMIC_ACQUIRE) == 0;
}

/* To readers and writers the byte is a torn tail. It goes into a page that the file has already;
 * should the disk refuse it even so, watchers learn of the change when their period ends. */
uint64_t evb_tail_disturb(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size % getpagesize() == 0)
        return 0;
    return pwrite(fd, "\377", 1, status.st_size) == 1 ? (uint64_t)status.st_size : 0;
}
