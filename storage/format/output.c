#include "storage/format/output.h"

#include <string.h>

int evb_output_check(struct evb_output *output, bool replace)
{
    struct evb_store *store = output->store;
    struct evb_header header;
    uint64_t size, durable = 0;
    int result = store->ops->follow(store, &size);
    if (result == -ENOENT)
        return 0;
    TRY(result);
    /* Only a filter, however damaged, or an empty file is ever replaced. A file that cannot be
     * read may be anything. */
    result = evb_header_read(store, &header, &durable);
    bool filter = result == 0 || result == EVB_EDAMAGED || result == EVB_EVERSION;
    if (!filter && size)
        return result;
    if (!replace)
        return evb_fail(-EEXIST, "it exists already");
    output->replace = true;
    /* The new image may hold keys that were synced in the old one, so it is synced too, even under
     * EVB_NO_SYNC. */
    output->sync |= durable != 0 || (filter && result < 0);
    return 0;
}

int evb_output_lock(struct evb_output *output, const evb_options *options, bool replace)
{
    struct evb_store *store = output->store;
    output->sync = !(options->flags & EVB_NO_SYNC);
    /* A refusal need not wait for the lock. */
    if (!replace)
        TRY(evb_output_check(output, false));
    TRY(store->ops->lock(store, true));
    int result = evb_output_check(output, replace);
    if (result < 0)
        store->ops->unlock(store);
    return result;
}

int evb_output_unlock(struct evb_output *output, int result)
{
    struct evb_store *store = output->store;
    if (result == 0 && output->sync)
        result = store->ops->sync(store);
    store->ops->unlock(store);
    return result;
}

int evb_output_begin(struct evb_output *output)
{
    memcpy(output->header.magic, EVB_MAGIC, sizeof output->header.magic);
    TRY(evb_random(&output->header.nonce));
    return output->store->ops->draft(output->store, output->header.image_bytes, output->replace);
}

static int publish(struct evb_store *store, struct evb_header *header, const void *table, bool sync)
{
    header->flags = header->config.urls ? EVB_HEADER_URLS : 0;
    header->table_checksum = evb_kernel()->checksum(0, table, header->table_bytes);
    header->checksum = evb_header_checksum(header);

    char pages[EVB_TABLE_OFFSET] = {0};
    memcpy(pages, header, sizeof *header);
    evb_slots_fill(pages + EVB_PAGE, header->nonce, sync ? header->image_bytes : 0);
    TRY(evb_store_put_draft(store, 0, pages, sizeof pages));
    TRY(evb_store_put_draft(store, evb_table_offset(header), table, header->table_bytes));
    return store->ops->publish(store, header->image_bytes, sync);
}

int evb_output_end(struct evb_output *output, int result, const void *table)
{
    if (result >= 0)
        result = publish(output->store, &output->header, table, output->sync);
    if (result < 0)
        output->store->ops->discard(output->store);
    return result;
}
