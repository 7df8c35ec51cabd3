#include "core/pages.h"

#include "core/cgroup.h"
#include "core/error.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Any process can have this much, so small filters are spared the search for a limit. */
enum { ALWAYS_HELD = 16 << 20 };

/* Whole huge pages, from half of one up: on small pages a random line costs a walk of the page
 * tables. */
static uint64_t page_for(uint64_t bytes)
{
    return bytes >= EVB_HUGE_PAGE / 2 ? EVB_HUGE_PAGE : (uint64_t)getpagesize();
}

/* Huge pages need aligned addresses, so a large mapping is cut out of a larger one. */
static void *map(uint64_t bytes, int protection)
{
    uint64_t page = page_for(bytes), slack = page == EVB_HUGE_PAGE ? page : 0;
    bytes = roundup(bytes, page);
    char *start =
        mmap(NULL, bytes + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (slack) {
        uint64_t before = -(uintptr_t)start % page;
        if (before)
            munmap(start, before);
        start += before;
        munmap(start + bytes, slack - before);
        madvise(start, bytes, MADV_HUGEPAGE);
    }
    return start;
}

void *evb_pages_allocate(uint64_t bytes)
{
    return map(bytes, PROT_READ | PROT_WRITE);
}

void *evb_pages_reserve(uint64_t bytes)
{
    return map(bytes, PROT_NONE);
}

int evb_pages_use(void *pages, uint64_t bytes)
{
    return mprotect(pages, bytes, PROT_READ | PROT_WRITE) < 0 ? evb_no_memory() : 0;
}

/* The kernel moves page tables, and copies nothing. From Linux 6.7 it also keeps them aligned for
 * huge pages; before that, a move may split those until the kernel gathers them again. */
void *evb_pages_resize(void *pages, uint64_t bytes, uint64_t new_bytes)
{
    if (!pages)
        return evb_pages_allocate(new_bytes);
    pages = mremap(pages, evb_pages_size(bytes), evb_pages_size(new_bytes), MREMAP_MAYMOVE);
    if (pages == MAP_FAILED)
        return NULL;
    if (page_for(new_bytes) == EVB_HUGE_PAGE)
        madvise(pages, evb_pages_size(new_bytes), MADV_HUGEPAGE);
    return pages;
}

uint64_t evb_pages_size(uint64_t bytes)
{
    return roundup(bytes, page_for(bytes));
}

void evb_pages_free(void *pages, uint64_t bytes)
{
    if (pages)
        munmap(pages, evb_pages_size(bytes));
}

uint64_t evb_physical_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}

int evb_machine_holds(uint64_t bytes)
{
    if (bytes <= ALWAYS_HELD)
        return 0;
    uint64_t cgroup = evb_cgroup_memory(), memory = MIN(cgroup, evb_physical_memory());
    if (bytes > memory)
        return evb_fail(
            EVB_ETOOBIG, "a filter of %.3g GiB does not fit in this %s's %.3g GiB of memory",
            (double)bytes / (1 << 30), memory < evb_physical_memory() ? "cgroup" : "machine",
            (double)memory / (1 << 30));
    return 0;
}
