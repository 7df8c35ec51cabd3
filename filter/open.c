/* Creating, opening, closing and dropping a filter. */
#include "core/heap.h"
#include "core/pages.h"
#include "filter/filter.h"
#include "storage/stores/posix.h"

#include <stdlib.h>
#include <string.h>

int evb_filter_new(const char *location, const evb_options *options, evb_filter **made)
{
    evb_options read;
    *made = NULL;
    TRY(evb_options_read(options, &read));
    if (read.flags & EVB_SALVAGE)
        read.flags |= EVB_READ_ONLY;
    const evb_options *heap = !location && read.allocate ? &read : NULL;
    evb_filter *filter = evb_heap_allocate(heap, sizeof *filter, false);
    char *name = location ? strdup(location) : NULL;
    if (!filter || (location && !name)) {
        evb_heap_free(heap, filter);
        free(name);
        return evb_no_memory();
    }
    *filter = (evb_filter){.position.stored = {.location = name,
                                               .read_only = read.flags & EVB_READ_ONLY,
                                               .options = &filter->options,
                                               .heap = heap ? &filter->options : NULL},
                           .loading.mutex = PTHREAD_MUTEX_INITIALIZER,
                           .syncing.last = evb_uptime(),
                           .kernel = evb_kernel(),
                           .options = read,
                           .fork_depth = evb_fork_depth()};
    *made = filter;
    return 0;
}

void evb_filter_free(evb_filter *filter)
{
    if (!filter)
        return;
    evb_abandon_rewrite(filter);
    evb_lease_file_close(&filter->leases.file, evb_store_of(filter));
    if (evb_store_of(filter))
        evb_store_of(filter)->ops->close(evb_store_of(filter),
                                         filter->fork_depth != evb_fork_depth());
    evb_contents_free(filter->contents);
    free(filter->staging);
    free(filter->position.cause);
    free(filter->position.stored.location);
    evb_heap_free(filter->position.stored.heap, filter);
}

static int make_contents(evb_filter *filter, struct evb_contents **contents)
{
    TRY(evb_contents_create(&filter->options, evb_clock(&filter->options), &filter->position.stored,
                            contents));
    return evb_machine_holds(evb_describe(*contents).bytes);
}

static int create_in_memory(evb_filter *filter)
{
    TRY(make_contents(filter, &filter->contents));
    filter->hashing = evb_hashing_of(&filter->contents->config);
    return evb_detach(filter);
}

static int open_store(evb_filter *filter, struct MDB_env *env, enum evb_access access)
{
    struct evb_stored *stored = &filter->position.stored;
    return stored->store ? 0
           : env         ? evb_lmdb_store(NULL, env, stored->location, access, &stored->store)
                         : evb_store_open(stored->location, access, &stored->store);
}

/* The options are checked before anything is made, an LMDB environment included. */
static int create_stored(evb_filter *filter, struct MDB_env *env, bool replace)
{
    struct evb_contents *empty = NULL;
    int result = filter->position.stored.read_only
                     ? evb_fail(EVB_EOPTION, "a filter cannot be created read-only")
                     : make_contents(filter, &empty);
    if (result == 0)
        result = open_store(filter, env, EVB_TO_CREATE);
    struct evb_output output = {.store = evb_store_of(filter)};
    if (result == 0)
        result = evb_output_lock(&output, &filter->options, replace);
    if (result == 0)
        result = evb_output_unlock(&output, empty->variant->write(empty, &output));
    evb_contents_free(empty);
    return result;
}

static int open_existing(evb_filter *filter, struct MDB_env *env)
{
    TRY(open_store(filter, env, filter->position.stored.read_only ? EVB_TO_READ : EVB_TO_WRITE));
    int result = evb_reload(filter);
    if (result == EVB_EDAMAGED && filter->options.flags & EVB_SALVAGE && filter->contents)
        return 0;
    TRY(result);
    return evb_options_agree(&filter->options, filter->contents);
}

static int open_or_create(evb_filter *filter, struct MDB_env *env)
{
    int result = open_existing(filter, env);
    if (result != -ENOENT || !(filter->options.flags & EVB_CREATE))
        return result;
    /* If several processes create the filter at once, one wins, and all open the winner's. */
    result = create_stored(filter, env, false);
    return result < 0 && result != -EEXIST ? result : open_existing(filter, env);
}

static int hand_out(const char *location, int result, evb_filter **filter)
{
    if (result < 0) {
        evb_filter_free(*filter);
        *filter = NULL;
    }
    return evb_at(location, result);
}

int evb_create(const char *location, const evb_options *options, evb_filter **filter)
{
    int result = evb_filter_new(location, options, filter);
    if (result == 0 && !location)
        return hand_out(location, create_in_memory(*filter), filter);
    if (result == 0)
        result = create_stored(*filter, NULL, (*filter)->options.flags & EVB_REPLACE);
    return hand_out(location, result < 0 ? result : evb_reload(*filter), filter);
}

static int open_in(struct MDB_env *env, const char *location, const evb_options *options,
                   size_t sharers, evb_filter **filter)
{
    int result = evb_filter_new(location, options, filter);
    if (result == 0) {
        (*filter)->position.stored.sharers = sharers;
        result = open_or_create(*filter, env);
    }
    return hand_out(location, result, filter);
}

int evb_open(const char *location, const evb_options *options, evb_filter **filter)
{
    return open_in(NULL, location, options, 0, filter);
}

int evb_open_input(const char *location, size_t count, evb_filter **filter)
{
    evb_options reading = {.size = sizeof reading, .flags = EVB_READ_ONLY};
    return open_in(NULL, location, &reading, count, filter);
}

int evb_lmdb_open(struct MDB_env *env, const char *name, const evb_options *options,
                  evb_filter **filter)
{
    *filter = NULL;
    if (!env)
        return evb_fail(EVB_EMISUSE, "evb_lmdb_open() needs an environment");
    return open_in(env, name, options, 0, filter);
}

int evb_close(evb_filter *filter)
{
    int result = 0;
    if (filter && evb_store_of(filter) && filter->fork_depth == evb_fork_depth()) {
        if (filter->writing.state == EVB_HANDED_OVER)
            result = evb_lmdb_end(filter);
        if (result == 0)
            result = evb_finish(filter);
    }
    evb_filter_free(filter);
    return result;
}

int evb_is_at(const evb_filter *filter, const char *location)
{
    struct evb_store *store;
    if (!evb_store_of(filter) || evb_store_open(location, EVB_TO_READ, &store) < 0)
        return 0;
    bool same = evb_same_store(store, evb_store_of(filter));
    store->ops->close(store, false);
    return same;
}

/* A filter is dropped however damaged it is, but any other file is refused. */
static int drop(struct evb_store *store)
{
    struct evb_header header;
    uint64_t size;
    TRY(store->ops->lock(store, true));
    TRY(store->ops->follow(store, &size));
    int result = evb_header_read(store, &header, &size);
    if (result < 0 && result != EVB_EDAMAGED && result != EVB_EVERSION)
        return result;
    evb_lease_file_delete(store);
    return store->ops->drop(store);
}

int evb_drop(const char *location)
{
    struct evb_store *store;
    TRY(evb_at(location, evb_store_open(location, EVB_TO_WRITE, &store)));
    int result = drop(store);
    store->ops->close(store, false);
    return evb_at(location, result);
}
