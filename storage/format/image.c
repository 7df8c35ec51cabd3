#include "storage/format/image.h"

#include <stdlib.h>
#include <string.h>

static_assert(sizeof(struct evb_header) == 120, "the header is stored as it stands");

struct slot {
    uint64_t durable, checksum;
};

static struct slot make_slot(uint64_t nonce, uint64_t durable)
{
    return (struct slot){durable, evb_kernel()->checksum(nonce, &durable, sizeof durable)};
}

/* The synced length that a slot gives, or -1 if it is torn or damaged. */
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

/* This takes no lock. If two writers race, a slot may be left with the smaller of their lengths,
 * which has been synced too. */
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
    if (!header->format || header->format > EVB_FORMAT || header->flags & ~EVB_HEADER_URLS)
        return evb_fail(EVB_EVERSION,
                        "written in format %" PRIu32 " with flags %#" PRIx32
                        ", which needs a later everbloom than " EVB_VERSION,
                        header->format, header->flags);
    if (header->zero || header->config.urls != header->flags ||
        header->image_bytes >= EVB_IMAGE_BYTES_MAX || header->table_bytes > header->image_bytes ||
        evb_table_offset(header) < EVB_TABLE_OFFSET)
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
    /* Release 1.0, which may be writing format 1, replaces a file with no warning to readers. */
    store->watched = header->format >= 2;
    int64_t first = slot_value(pages + EVB_PAGE, header->nonce);
    int64_t second = slot_value(pages + 2 * EVB_PAGE, header->nonce);
    if (first < 0 && second < 0)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: both notes of the synced length fail their checksum");
    *durable = (uint64_t)MAX(first, second);
    return 0;
}

int evb_table_read(struct evb_store *store, uint64_t size, const struct evb_header *header,
                   void **table)
{
    if (size < evb_table_offset(header) + header->table_bytes)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: cut short before the end of the table, at byte %" PRIu64, size);
    /* A file that is cut short may still be salvaged, but it must not make us allocate much. */
    if (size < header->image_bytes && header->table_bytes > 16 << 20)
        return evb_fail(EVB_EDAMAGED, "damaged: cut short, to %" PRIu64 " of %" PRIu64 " bytes",
                        size, header->image_bytes);
    void *bytes = malloc(header->table_bytes + 1);
    int result = bytes ? evb_store_read(store, evb_table_offset(header), bytes, header->table_bytes)
                       : evb_no_memory();
    if (result == 0 &&
        evb_kernel()->checksum(0, bytes, header->table_bytes) != header->table_checksum)
        result = evb_fail(EVB_EDAMAGED, "damaged: the table fails its checksum");
    if (result < 0)
        free(bytes);
    *table = result < 0 ? NULL : bytes;
    return result;
}
