/* The memory that a filter keeps. `heap` is the options of a filter that has the caller's
 * allocator, or NULL for the library's own. Each function returns NULL if there is no memory. */
#pragma once

#include <everbloom.h>

/* In place of calloc(), realloc() and free(). The caller's memory is aligned to a cache line. */
void *evb_heap_allocate(const evb_options *heap, size_t bytes, bool zeroed);
void *evb_heap_resize(const evb_options *heap, void *memory, size_t bytes);
void evb_heap_free(const evb_options *heap, void *memory);

/* In place of the functions in pages.h. */
void *evb_heap_allocate_pages(const evb_options *heap, uint64_t bytes);
void evb_heap_free_pages(const evb_options *heap, void *pages, uint64_t bytes);
