#include "storage/image.h"

#include <stdlib.h>
#include <string.h>

static void copy_entries(struct evb_image *image, const struct evb_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        image->table[i] = (struct evb_entry){stack->tiers[i].shape, stack->tiers[i].ledger};
}

int evb_writer_begin(struct evb_image_writer *writer, struct evb_store *store,
                     const struct evb_stack *stack, bool replace)
{
    struct evb_image image = {.header = {.format = EVB_FORMAT,
                                         .config = stack->config,
                                         .tiers = (uint32_t)stack->count,
                                         .origins = (uint32_t)stack->origin_count,
                                         .next_id = stack->next_id}};
    struct evb_header *header = &image.header;
    memcpy(header->magic, EVB_MAGIC, sizeof header->magic);
    TRY(evb_random(&header->nonce));
    size_t words = 1 + stack->origin_count;
    for (size_t i = 0; i < stack->count; i++)
        words += sizeof(struct evb_entry) / 8 + evb_shape_chunks(&stack->tiers[i].shape);
    image.table = calloc(words, 8);
    if (!image.table)
        return evb_no_memory();
    copy_entries(&image, stack);
    for (size_t i = 0; i < stack->origin_count; i++)
        evb_image_origins(&image)[i] = stack->origins[i];
    int result = evb_image_sizes(&image, &header->table_bytes, &header->image_bytes)
                     ? store->ops->draft(store, header->image_bytes, replace)
                     : evb_fail(EVB_ETOOBIG, "the image would be too large");
    if (result < 0)
        free(image.table);
    else
        *writer = (struct evb_image_writer){store, image};
    return result;
}

int evb_writer_put(struct evb_image_writer *writer, struct evb_place place, uint64_t first_chunk,
                   uint64_t chunks, const uint64_t *words)
{
    const char *bytes = (const char *)words;
    uint64_t offset = place.offset + first_chunk * EVB_CHUNK_BYTES, start = 0, end = 0;
    for (uint64_t chunk = first_chunk; chunk < first_chunk + chunks; chunk++) {
        size_t size = evb_chunk_bytes(&place.entry->shape, chunk);
        uint64_t checksum = evb_chunk_checksum((const uint64_t *)(bytes + end), size);
        place.checksums[chunk] = checksum;
        end += size;
        if (checksum && chunk + 1 < first_chunk + chunks)
            continue;
        /* A run of chunks is written at once; zeros end it, and are left as a hole. */
        uint64_t run = end - start - (checksum ? 0 : size);
        if (run)
            TRY(writer->store->ops->draft_write(writer->store, offset + start, bytes + start, run));
        start = end;
    }
    return 0;
}

static int publish(struct evb_image_writer *writer, const struct evb_stack *stack, uint64_t commit,
                   bool sync)
{
    struct evb_store *store = writer->store;
    struct evb_image *image = &writer->image;
    struct evb_header *header = &image->header;
    copy_entries(image, stack);
    header->commit = commit;
    header->table_checksum = evb_kernel()->checksum(0, image->table, header->table_bytes);
    header->checksum = evb_header_checksum(header);

    char pages[EVB_TABLE_OFFSET] = {0};
    memcpy(pages, header, sizeof *header);
    evb_slots_fill(pages + EVB_PAGE, header->nonce, sync ? header->image_bytes : 0);
    TRY(store->ops->draft_write(store, 0, pages, sizeof pages));
    TRY(store->ops->draft_write(store, EVB_TABLE_OFFSET, image->table, header->table_bytes));
    return store->ops->publish(store, sync);
}

int evb_writer_end(struct evb_image_writer *writer, int result, const struct evb_stack *stack,
                   uint64_t commit, bool sync, struct evb_image *kept)
{
    if (result >= 0)
        result = publish(writer, stack, commit, sync);
    if (result < 0)
        writer->store->ops->discard(writer->store);
    if (result == 0 && kept) {
        free(kept->table);
        *kept = writer->image;
    } else {
        free(writer->image.table);
    }
    return result;
}
