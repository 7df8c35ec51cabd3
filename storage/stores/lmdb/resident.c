#include "storage/stores/lmdb/resident.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* One fault maps neighbouring pages too, but with 4 KiB pages never beyond its block of 2 MiB. */
enum { BLOCK_BYTES = 2 << 20 };

static void give_back(const struct evb_resident *resident, uintptr_t block)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t start = MAX(block, resident->lowest / page * page);
    uintptr_t end = MIN(block + BLOCK_BYTES, resident->highest + 1);
    /* This fails for a program that has locked its memory, which then stays as it wished. */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is only for the kernel */
    madvise((void *)start, end - start, MADV_DONTNEED);
}

void evb_resident_touch(struct evb_resident *resident, uint64_t mapping, const void *address)
{
    uintptr_t at = (uintptr_t)address, block = at / BLOCK_BYTES * BLOCK_BYTES;
    if (!resident->lowest || resident->mapping != mapping)
        *resident = (struct evb_resident){.mapping = mapping, .lowest = at};
    resident->lowest = MIN(resident->lowest, at);
    resident->highest = MAX(resident->highest, at);
    for (size_t i = 0; i < EVB_RESIDENT_BLOCKS; i++)
        if (resident->blocks[i] == block)
            return;
    if (resident->blocks[resident->oldest])
        give_back(resident, resident->blocks[resident->oldest]);
    resident->blocks[resident->oldest] = block;
    resident->oldest = (resident->oldest + 1) % EVB_RESIDENT_BLOCKS;
}
