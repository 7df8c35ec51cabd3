/* Reading a file in place. It is mapped in segments, each at its first use, and no segment ever
 * moves: so the file can grow, and other threads can go on reading, while more of it is mapped. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zero at first. */
struct evb_mapping {
    uint8_t **segments; /* NULL for each that is not mapped, and then MAP_FAILED */
    size_t count;
};

/* Points at up to 1 MiB of the file, from this position. The caller may read what the file has. */
int evb_mapping_at(struct evb_mapping *mapping, int fd, uint64_t position, const uint8_t **bytes);
/* A large file is unmapped on a thread of its own, which ends when that is done. */
void evb_mapping_clear(struct evb_mapping *mapping);

/* Starts reading mapped bytes from the disk, unless they are cached, and does not wait for them. */
void evb_read_ahead(const uint8_t *bytes, size_t size);

/* How many pages this thread has asked the disk for. */
uint64_t evb_pages_read(void);
