/* Writing a whole filter somewhere new, and reading one from bytes. */
#include "filter/filter.h"

static int save(evb_filter *filter, struct evb_store *store, const evb_options *options)
{
    struct evb_output output = {.store = store, .options = options};
    if (evb_store_of(filter) && evb_same_store(evb_store_of(filter), store))
        return evb_fail(EVB_EMISUSE, "the filter is stored there already: commit it instead");
    TRY(evb_check_readable(filter));
    TRY(evb_output_lock(&output, options, options->flags & EVB_REPLACE));
    return evb_output_unlock(&output, filter->contents->variant->write(filter->contents, &output));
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
    int result = evb_check_readable(filter);
    if (result == 0)
        result = filter->contents->variant->write(filter->contents, &output);
    *bytes = memory.bytes;
    *size = result < 0 ? 0 : memory.size;
    return evb_from(filter, result);
}

int evb_import(const void *bytes, size_t size, const evb_options *options, evb_filter **filter)
{
    struct evb_memory_store memory = evb_memory_store(bytes, size);
    TRY(evb_filter_new(NULL, options, filter));
    (*filter)->position.stored.store = &memory.store;
    int result = evb_reload(*filter);
    if (result == 0)
        result = evb_detach(*filter);
    (*filter)->position.stored.store = NULL;
    if (result < 0) {
        evb_filter_free(*filter);
        *filter = NULL;
    }
    return result;
}
