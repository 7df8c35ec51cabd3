/* The image: a filter's whole state at one commit, never changed once written.
 *
 *   header | slot | slot | table: entries, origins, chunk checksums | each tier's cells
 *
 * docs/format.md specifies it. */
#ifndef STORAGE_IMAGE_H
#define STORAGE_IMAGE_H

#include "storage/store.h"
#include "variants/stack.h"

#define EVB_MAGIC "\211EVB\r\n\032\n"
enum { EVB_FORMAT = 1, EVB_PAGE = 4096, EVB_TABLE_OFFSET = 3 * EVB_PAGE };

struct evb_header {
    char magic[8];
    uint32_t format;
    uint32_t flags; /* none is defined */
    struct evb_config config;
    uint64_t nonce; /* starts the journal's chain of checksums */
    uint64_t commit;
    uint32_t tiers, origins;
    uint32_t next_id, zero;
    uint64_t table_bytes, image_bytes;
    uint64_t table_checksum, checksum;
};

struct evb_image {
    struct evb_header header;
    struct evb_entry *table; /* the entries, and what follows them */
};

/* Where a tier's cells are. A checksum of 0 marks a chunk of zeros, which need not be stored. */
struct evb_place {
    const struct evb_entry *entry; /* NULL if the tier is not in the image */
    uint64_t offset;
    uint64_t *checksums;
};

struct evb_place evb_image_first(const struct evb_image *image);
struct evb_place evb_image_next(const struct evb_image *image, struct evb_place place);
struct evb_place evb_image_find(const struct evb_image *image, uint32_t id);
uint64_t *evb_image_origins(const struct evb_image *image);

static inline size_t evb_chunk_bytes(const struct evb_shape *shape, uint64_t chunk)
{
    return MIN(evb_shape_bytes(shape) - chunk * EVB_CHUNK_BYTES, EVB_CHUNK_BYTES);
}

/* The sizes that the table's entries imply. False if they are absurd. */
bool evb_image_sizes(const struct evb_image *image, uint64_t *table_bytes, uint64_t *image_bytes);

/* Reads the header, and how long the filter was when last synced (0 if it never was). */
int evb_header_read(struct evb_store *store, struct evb_header *header, uint64_t *durable);
uint64_t evb_header_checksum(const struct evb_header *header);

/* Fills in the two pages of slots for a new image. */
void evb_slots_fill(char *pages, uint64_t nonce, uint64_t durable);
/* Notes that the filter is synced up to `durable`, in the slot that says less. */
int evb_slot_write(struct evb_store *store, uint64_t nonce, uint64_t durable);
/* Whether the slot at this offset is sound; negative if it cannot be read. */
int evb_slot_verify(struct evb_store *store, uint64_t nonce, uint64_t offset);

/* Reads the table of the header in `image`, and puts its tiers and origins on an empty stack. */
int evb_table_read(struct evb_store *store, uint64_t size, struct evb_image *image,
                   struct evb_stack *stack);

uint64_t evb_chunk_checksum(const uint64_t *words, size_t bytes);
int evb_chunk_verify(struct evb_place place, uint64_t chunk, const uint64_t *words);
/* Reads and verifies a chunk. Returns 0, and leaves `words` alone, if it is all zeros. */
int evb_chunk_read(struct evb_store *store, struct evb_place place, uint64_t chunk,
                   uint64_t *words);

/* ---- Writing one, as a store's draft ---- */

struct evb_image_writer {
    struct evb_store *store;
    struct evb_image image;
};

/* Lays out an image for the stack's tiers, whose shapes and order must then stay. */
int evb_writer_begin(struct evb_image_writer *writer, struct evb_store *store,
                     const struct evb_stack *stack, bool replace);
/* Chunks that are never put are zeros. */
int evb_writer_put(struct evb_image_writer *writer, struct evb_place place, uint64_t first_chunk,
                   uint64_t chunks, const uint64_t *words);
/* If `result`, the outcome so far, is a failure, discards the draft and returns that. Otherwise
 * publishes it with the stack's present ledgers, and moves the image to `kept` unless NULL. */
int evb_writer_end(struct evb_image_writer *writer, int result, const struct evb_stack *stack,
                   uint64_t commit, bool sync, struct evb_image *kept);

#endif
