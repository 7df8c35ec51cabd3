/* Memory for cells, taken from the kernel, and how much of it this process may have. */
#pragma once

#include <stdint.h>

enum { EVB_HUGE_PAGE = 2 << 20 };

/* Zeroed memory, on huge pages if it is large enough; NULL if there is none. */
void *evb_pages_allocate(uint64_t bytes);

/* The same in two steps: addresses, which count against no limit on memory, and then the use of
 * some of them, from the start of a page. So one key can be looked up in a filter that is larger
 * than the process may be. */
void *evb_pages_reserve(uint64_t bytes);
int evb_pages_use(void *pages, uint64_t bytes);

/* Moves pages, or NULL for none, to a mapping of another size. NULL if that fails; they then stay.
 */
void *evb_pages_resize(void *pages, uint64_t bytes, uint64_t new_bytes);

/* What an allocation of so many bytes is rounded up to. */
uint64_t evb_pages_size(uint64_t bytes);
void evb_pages_free(void *pages, uint64_t bytes);

uint64_t evb_physical_memory(void);

/* Fails if so many bytes of cells exceed the machine's memory or the limit of the process's
 * cgroup. The kernel would hand the pages out, and kill the process once it touched them. */
int evb_machine_holds(uint64_t bytes);
