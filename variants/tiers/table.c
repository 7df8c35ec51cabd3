#include "variants/tiers/table.h"

static_assert(sizeof(struct evb_entry) == 64, "an entry is stored as it stands");

/* A large tier starts on a huge page, so that the kernel can map it with them. */
static uint64_t tier_offset(uint64_t after, const struct evb_shape *shape)
{
    uint64_t alignment = evb_shape_bytes(shape) >= 16 * EVB_HUGE_PAGE ? EVB_HUGE_PAGE : EVB_PAGE;
    return roundup(after, alignment);
}

uint64_t *evb_image_origins(struct evb_image image)
{
    return (uint64_t *)(image.table + image.header->tiers);
}

struct evb_place evb_image_find(struct evb_image image, uint32_t id)
{
    if (!image.table)
        return (struct evb_place){0};
    uint64_t offset = EVB_TABLE_OFFSET + image.header->table_bytes;
    uint64_t *checksums = evb_image_origins(image) + image.header->origins;
    for (size_t i = 0; i < image.header->tiers; i++) {
        const struct evb_entry *entry = &image.table[i];
        offset = tier_offset(offset, &entry->shape);
        if (entry->ledger.id == id)
            return (struct evb_place){entry, offset, checksums};
        offset += evb_shape_bytes(&entry->shape);
        checksums += evb_shape_chunks(&entry->shape);
    }
    return (struct evb_place){0};
}

struct evb_place evb_stack_place(const struct evb_stack *stack, uint32_t id)
{
    return evb_image_find((struct evb_image){&stack->base.stored->header, stack->table}, id);
}

bool evb_image_sizes(struct evb_image image, uint64_t *table_bytes, uint64_t *image_bytes)
{
    *table_bytes =
        image.header->tiers * sizeof(struct evb_entry) + image.header->origins * sizeof(uint64_t);
    for (size_t i = 0; i < image.header->tiers; i++)
        *table_bytes += evb_shape_chunks(&image.table[i].shape) * sizeof(uint64_t);
    *image_bytes = EVB_TABLE_OFFSET + *table_bytes;
    for (size_t i = 0; i < image.header->tiers && *image_bytes < EVB_IMAGE_BYTES_MAX; i++) {
        const struct evb_shape *shape = &image.table[i].shape;
        *image_bytes = tier_offset(*image_bytes, shape) + evb_shape_bytes(shape);
    }
    /* The journal starts on a page of its own, so a torn append cannot touch the image. */
    *image_bytes = roundup(*image_bytes, EVB_PAGE);
    return *image_bytes < EVB_IMAGE_BYTES_MAX;
}

/* ---- Chunks ---- */

uint64_t evb_chunk_checksum(const uint64_t *words, size_t bytes)
{
    if (!words[0] && memcmp(words, words + 1, bytes - sizeof *words) == 0)
        return 0;
    return evb_kernel()->checksum(0, words, bytes) | 1;
}

int evb_chunk_verify(struct evb_place place, uint64_t chunk, const uint64_t *words)
{
    size_t bytes = evb_chunk_bytes(&place.entry->shape, chunk);
    if (evb_chunk_checksum(words, bytes) == place.checksums[chunk])
        return 0;
    return evb_fail(EVB_EDAMAGED,
                    "damaged: chunk %" PRIu64 " of the tier with id %" PRIu32 ", at byte %" PRIu64
                    ", fails its checksum",
                    chunk, place.entry->ledger.id, place.offset + chunk * EVB_CHUNK_BYTES);
}

int evb_chunk_read(struct evb_store *store, struct evb_place place, uint64_t chunk, uint64_t *words)
{
    if (!place.entry || !place.checksums[chunk])
        return 0;
    TRY(evb_store_read(store, place.offset + chunk * EVB_CHUNK_BYTES, words,
                       evb_chunk_bytes(&place.entry->shape, chunk)));
    TRY(evb_chunk_verify(place, chunk, words));
    return 1;
}

int evb_tiers_verify(const struct evb_contents *contents, bool, evb_check_fn *check, void *context)
{
    const struct evb_stack *stack = evb_stack_of(contents);
    uint64_t *buffer = evb_pages_allocate(EVB_CHUNK_BYTES);
    int result = buffer ? 0 : evb_no_memory();
    for (size_t i = 0; stack->table && i < contents->stored->header.tiers; i++) {
        struct evb_place place = evb_stack_place(stack, stack->table[i].ledger.id);
        assert(place.entry); /* the id came from the table */
        for (uint64_t chunk = 0; result == 0 && chunk < evb_shape_chunks(&place.entry->shape);
             chunk++) {
            uint64_t offset = place.offset + chunk * EVB_CHUNK_BYTES;
            size_t size = evb_chunk_bytes(&place.entry->shape, chunk);
            if (offset + size > contents->stored->size)
                break; /* the open has reported that */
            result = evb_store_read(contents->stored->store, offset, buffer, size);
            result = check(context, offset, size,
                           result < 0 ? result : evb_chunk_verify(place, chunk, buffer));
        }
    }
    evb_pages_free(buffer, EVB_CHUNK_BYTES);
    return result;
}
