/* A Bloom filter's image: the table of entries, origins and chunk checksums, and where it puts each
 * tier's cells. docs/format.md specifies it. */
#pragma once

#include "variants/tiers/stack.h"

struct evb_image {
    const struct evb_header *header;
    struct evb_entry *table; /* the entries, and what follows them */
};

/* Where a tier's cells are. A checksum of 0 marks a chunk of zeros, which need not be stored. */
struct evb_place {
    const struct evb_entry *entry; /* NULL if the tier is not in the image */
    uint64_t offset;
    uint64_t *checksums;
};

static inline struct evb_image evb_image_of(const struct evb_stack *stack)
{
    return (struct evb_image){&stack->base.stored->header, stack->table};
}

struct evb_place evb_image_find(struct evb_image image, uint32_t id);
uint64_t *evb_image_origins(struct evb_image image);

static inline size_t evb_chunk_bytes(const struct evb_shape *shape, uint64_t chunk)
{
    return MIN(evb_shape_bytes(shape) - chunk * EVB_CHUNK_BYTES, EVB_CHUNK_BYTES);
}

/* The sizes that the table's entries imply. False if they are absurd. */
bool evb_image_sizes(struct evb_image image, uint64_t *table_bytes, uint64_t *image_bytes);

uint64_t evb_chunk_checksum(const uint64_t *words, size_t bytes);
int evb_chunk_verify(struct evb_place place, uint64_t chunk, const uint64_t *words);
/* Reads and verifies a chunk. Returns 0, and leaves `words` alone, if it is all zeros. */
int evb_chunk_read(struct evb_store *store, struct evb_place place, uint64_t chunk,
                   uint64_t *words);

/* Starts an output's image of the stack's tiers, whose shapes and order must then stay. */
int evb_image_begin(struct evb_image *image, struct evb_output *output,
                    const struct evb_stack *stack);
/* Chunks that are never put are zeros. */
int evb_image_put(struct evb_output *output, struct evb_place place, uint64_t first_chunk,
                  uint64_t chunks, const uint64_t *words);
/* evb_output_end(), with the stack's present ledgers. The table is then the caller's to free. */
int evb_image_end(struct evb_image image, struct evb_output *output, const struct evb_stack *stack,
                  int result);
