/* Writing a whole filter somewhere new, and reading one from bytes. */
#include "storage/survey.h"

#include <stdlib.h>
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
    /* Keys that were synced stay safe through a replacement that may hold them. */
    output->sync |= durable != 0 || (filter && result < 0);
    return 0;
}

int evb_output_claim(struct evb_output *output, const evb_options *options, bool replace)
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

int evb_output_release(struct evb_output *output, int result)
{
    struct evb_store *store = output->store;
    if (result == 0 && output->sync)
        result = store->ops->sync(store);
    store->ops->unlock(store);
    return result;
}

static int save(evb_filter *filter, struct evb_store *store, const evb_options *options)
{
    struct evb_output output = {.store = store, .options = options};
    if (filter->store && strcmp(filter->store->identity, store->identity) == 0)
        return evb_fail(EVB_EMISUSE, "the filter is stored there already: commit it instead");
    TRY(evb_output_claim(&output, options, options->flags & EVB_REPLACE));
    return evb_output_release(&output, evb_write_image(filter, &output, 0, NULL));
}

int evb_save(evb_filter *filter, const char *location, const evb_options *options)
{
    evb_options own;
    struct evb_store *store;
    TRY(evb_at(location, evb_options_read(options, &own)));
    TRY(evb_at(location, evb_store_open(location, EVB_TO_CREATE, &store)));
    int result = save(filter, store, &own);
    store->ops->close(store, false);
    return evb_at(location, result);
}

int evb_export(evb_filter *filter, void **bytes, size_t *size)
{
    struct evb_memory_store memory = evb_memory_store(NULL, 0);
    struct evb_output output = {.store = &memory.store};
    int result = evb_write_image(filter, &output, 0, NULL);
    *bytes = memory.bytes;
    *size = result < 0 ? 0 : memory.size;
    return evb_at(filter->location, result);
}

int evb_import(const void *bytes, size_t size, const evb_options *options, evb_filter **filter)
{
    struct evb_memory_store memory = evb_memory_store(bytes, size);
    evb_filter *made;
    *filter = NULL;
    TRY(evb_filter_new(NULL, options, &made));
    made->store = &memory.store;
    int result = evb_reload(made);
    if (result == 0)
        result = evb_load_all(made);
    made->store = NULL;
    if (result < 0) {
        evb_filter_free(made);
        return result;
    }
    free(made->image.table);
    made->image = (struct evb_image){0};
    made->stack.changes.off = true;
    *filter = made;
    return 0;
}
