#include "storage/image.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct evb_header) == 120 && sizeof(struct evb_entry) == 64 &&
                   sizeof(struct evb_record) == 16,
               "structures are stored as they stand");

#define IMAGE_BYTES_MAX (UINT64_C(1) << 62)

/* A large tier starts on a huge page, so that the kernel can map it with them. */
static uint64_t tier_offset(uint64_t after, const struct evb_shape *shape)
{
    uint64_t alignment = evb_shape_bytes(shape) >= 16 * EVB_HUGE_PAGE ? EVB_HUGE_PAGE : EVB_PAGE;
    return roundup(after, alignment);
}

uint64_t *evb_image_origins(const struct evb_image *image)
{
    return (uint64_t *)(image->table + image->header.tiers);
}

struct evb_place evb_image_first(const struct evb_image *image)
{
    if (!image->table || !image->header.tiers)
        return (struct evb_place){0};
    return (struct evb_place){
        image->table,
        tier_offset(EVB_TABLE_OFFSET + image->header.table_bytes, &image->table->shape),
        evb_image_origins(image) + image->header.origins};
}

struct evb_place evb_image_next(const struct evb_image *image, struct evb_place place)
{
    const struct evb_shape *shape = &place.entry->shape;
    const struct evb_entry *next = place.entry + 1;
    if (next == image->table + image->header.tiers)
        return (struct evb_place){0};
    return (struct evb_place){next,
                              tier_offset(place.offset + evb_shape_bytes(shape), &next->shape),
                              place.checksums + evb_shape_chunks(shape)};
}

struct evb_place evb_image_find(const struct evb_image *image, uint32_t id)
{
    struct evb_place place = evb_image_first(image);
    while (place.entry && place.entry->ledger.id != id)
        place = evb_image_next(image, place);
    return place;
}

static uint64_t fixed_table_bytes(const struct evb_header *header)
{
    return header->tiers * sizeof(struct evb_entry) + header->origins * sizeof(uint64_t);
}

bool evb_image_sizes(const struct evb_image *image, uint64_t *table_bytes, uint64_t *image_bytes)
{
    *table_bytes = fixed_table_bytes(&image->header);
    for (size_t i = 0; i < image->header.tiers; i++)
        *table_bytes += evb_shape_chunks(&image->table[i].shape) * sizeof(uint64_t);
    *image_bytes = EVB_TABLE_OFFSET + *table_bytes;
    for (size_t i = 0; i < image->header.tiers && *image_bytes < IMAGE_BYTES_MAX; i++) {
        const struct evb_shape *shape = &image->table[i].shape;
        *image_bytes = tier_offset(*image_bytes, shape) + evb_shape_bytes(shape);
    }
    /* The journal starts on a page of its own, so a torn append cannot touch the image. */
    *image_bytes = roundup(*image_bytes, EVB_PAGE);
    return *image_bytes < IMAGE_BYTES_MAX;
}

/* ---- Header and slots ---- */

struct slot {
    uint64_t durable, checksum;
};

static struct slot make_slot(uint64_t nonce, uint64_t durable)
{
    return (struct slot){durable, evb_kernel()->checksum(nonce, &durable, sizeof durable)};
}

/* What a slot says, or -1 if it is torn or damaged. */
static int64_t slot_value(const char *page, uint64_t nonce)
{
    struct slot slot;
    memcpy(&slot, page, sizeof slot);
    bool sound = slot.checksum == make_slot(nonce, slot.durable).checksum;
    return sound && slot.durable <= INT64_MAX ? (int64_t)slot.durable : -1;
}

void evb_slots_fill(char *pages, uint64_t nonce, uint64_t durable)
{
    struct slot slot = make_slot(nonce, durable);
    memcpy(pages, &slot, sizeof slot);
    memcpy(pages + EVB_PAGE, &slot, sizeof slot);
}

/* This takes no lock. Whatever a slot says is true, so a race only makes it say less. */
int evb_slot_write(struct evb_store *store, uint64_t nonce, uint64_t durable)
{
    char pages[EVB_PAGE + sizeof(struct slot)];
    TRY(evb_store_read(store, EVB_PAGE, pages, sizeof pages));
    bool second = slot_value(pages + EVB_PAGE, nonce) < slot_value(pages, nonce);
    struct slot slot = make_slot(nonce, durable);
    return store->ops->write(store, second ? 2 * EVB_PAGE : EVB_PAGE, &slot, sizeof slot);
}

int evb_slot_verify(struct evb_store *store, uint64_t nonce, uint64_t offset)
{
    char page[sizeof(struct slot)];
    TRY(evb_store_read(store, offset, page, sizeof page));
    return slot_value(page, nonce) >= 0;
}

uint64_t evb_header_checksum(const struct evb_header *header)
{
    return evb_kernel()->checksum(0, header, offsetof(struct evb_header, checksum));
}

static int check_header(const struct evb_header *header)
{
    if (header->checksum != evb_header_checksum(header))
        return evb_fail(EVB_EDAMAGED, "damaged: the header fails its checksum");
    if (header->format != EVB_FORMAT || header->flags)
        return evb_fail(EVB_EVERSION,
                        "written in format %" PRIu32 " with flags %#" PRIx32
                        ", which needs a later everbloom than " EVB_VERSION,
                        header->format, header->flags);
    if (!evb_config_valid(&header->config) || header->zero || header->tiers > EVB_TIERS_MAX ||
        header->origins > EVB_ORIGINS_MAX || header->image_bytes >= IMAGE_BYTES_MAX ||
        header->table_bytes < fixed_table_bytes(header) ||
        header->table_bytes - fixed_table_bytes(header) >
            (header->image_bytes / EVB_CHUNK_BYTES + header->tiers) * sizeof(uint64_t))
        return evb_fail(EVB_EDAMAGED, "damaged: the header's values are impossible");
    return 0;
}

int evb_header_read(struct evb_store *store, struct evb_header *header, uint64_t *durable)
{
    char pages[2 * EVB_PAGE + sizeof(struct slot)];
    ssize_t got = store->ops->read(store, 0, pages, sizeof pages);
    if (got < 0)
        return (int)got;
    if (got < (ssize_t)sizeof header->magic || memcmp(pages, EVB_MAGIC, sizeof header->magic) != 0)
        return store->atomic
                   ? evb_fail(EVB_EDAMAGED, "damaged: its head or its header is unreadable")
                   : evb_fail(EVB_ENOTFILTER, "not an everbloom filter: %s",
                              got ? "it does not start as one does" : "it is empty");
    if (got < (ssize_t)sizeof pages)
        return evb_fail(EVB_EDAMAGED, "damaged: cut short within the header, at byte %zd", got);
    memcpy(header, pages, sizeof *header);
    TRY(check_header(header));
    int64_t first = slot_value(pages + EVB_PAGE, header->nonce);
    int64_t second = slot_value(pages + 2 * EVB_PAGE, header->nonce);
    if (first < 0 && second < 0)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: both notes of the synced length fail their checksum");
    *durable = (uint64_t)MAX(first, second);
    return 0;
}

/* ---- Table and chunks ---- */

static int check_table(const struct evb_image *image, const struct evb_stack *stack)
{
    const struct evb_header *header = &image->header;
    if (evb_kernel()->checksum(0, image->table, header->table_bytes) != header->table_checksum)
        return evb_fail(EVB_EDAMAGED, "damaged: the tier table fails its checksum");
    bool sound = true;
    for (size_t i = 0; i < header->tiers && sound; i++) {
        uint32_t id = image->table[i].ledger.id;
        sound = evb_stack_admits(stack, &image->table[i]) && id < header->next_id;
        for (size_t j = 0; j < i && sound; j++)
            sound = image->table[j].ledger.id != id;
    }
    uint64_t table_bytes, image_bytes;
    if (!sound || !evb_image_sizes(image, &table_bytes, &image_bytes) ||
        table_bytes != header->table_bytes || image_bytes != header->image_bytes)
        return evb_fail(EVB_EDAMAGED, "damaged: the tier table's values are impossible");
    return 0;
}

int evb_table_read(struct evb_store *store, uint64_t size, struct evb_image *image,
                   struct evb_stack *stack)
{
    const struct evb_header *header = &image->header;
    if (size < EVB_TABLE_OFFSET + header->table_bytes)
        return evb_fail(EVB_EDAMAGED, "damaged: cut short within the tier table, at byte %" PRIu64,
                        size);
    /* Only the file's length vouches for a large table. A small one is worth reading to salvage. */
    if (size < header->image_bytes && header->table_bytes > 16 << 20)
        return evb_fail(EVB_EDAMAGED, "damaged: cut short, to %" PRIu64 " of %" PRIu64 " bytes",
                        size, header->image_bytes);
    struct evb_image read = {*header, malloc(header->table_bytes + 1)};
    if (!read.table)
        return evb_no_memory();
    int result = evb_store_read(store, EVB_TABLE_OFFSET, read.table, header->table_bytes);
    if (result == 0)
        result = check_table(&read, stack);
    if (result < 0) {
        free(read.table);
        return result;
    }
    image->table = read.table;
    stack->next_id = header->next_id;
    for (size_t i = 0; i < header->tiers; i++)
        TRY(evb_stack_push(stack, &image->table[i].shape, &image->table[i].ledger));
    return evb_stack_add_origins(stack, evb_image_origins(image), header->origins);
}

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
