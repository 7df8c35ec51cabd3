/* A handle's birth and death. */
#include "storage/filter.h"
#include "variants/growth.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int64_t evb_clock(const evb_options *options)
{
    int64_t now;
    if (options->clock) {
        now = options->clock(options->context);
    } else {
        struct timespec time;
        clock_gettime(CLOCK_REALTIME, &time);
        now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    }
    return MIN(MAX(now, 0), EVB_TIME_MAX);
}

int evb_filter_new(const char *location, const evb_options *options, evb_filter **made)
{
    evb_options read;
    TRY(evb_options_read(options, &read));
    if (read.flags & EVB_SALVAGE)
        read.flags |= EVB_READ_ONLY;
    evb_filter *filter = malloc(sizeof *filter);
    char *name = location ? strdup(location) : NULL;
    if (!filter || (location && !name)) {
        free(filter);
        free(name);
        return evb_no_memory();
    }
    *filter = (evb_filter){.stack.load = evb_load_tier,
                           .kernel = evb_kernel(),
                           .options = read,
                           .location = name,
                           .process = getpid(),
                           .loading = PTHREAD_MUTEX_INITIALIZER};
    *made = filter;
    return 0;
}

void evb_filter_free(evb_filter *filter)
{
    if (!filter)
        return;
    if (filter->store)
        filter->store->ops->close(filter->store, filter->process != getpid());
    evb_stack_clear(&filter->stack);
    free(filter->image.table);
    free(filter->staging);
    free(filter->broken_why);
    free(filter->location);
    free(filter);
}

/* The stack of a new filter: one tier, with no cells yet. */
static int plan(const evb_options *options, struct evb_stack *stack)
{
    TRY(evb_config_new(options, &stack->config));
    struct evb_entry first = evb_first_tier(stack, options, evb_clock(options));
    TRY(evb_machine_holds(evb_shape_bytes(&first.shape)));
    return evb_stack_push(stack, &first.shape, &first.ledger);
}

static int create_in_memory(evb_filter *filter)
{
    TRY(plan(&filter->options, &filter->stack));
    filter->hashing.seed = filter->stack.config.seed;
    filter->hashing.wide = filter->stack.config.wide;
    filter->stack.changes.off = true;
    filter->ready = true;
    return evb_tier_allocate(filter->stack.tiers);
}

static int write_empty(evb_filter *filter, const struct evb_stack *stack, bool replace)
{
    struct evb_output output = {.store = filter->store};
    struct evb_image_writer writer;
    TRY(evb_output_claim(&output, &filter->options, replace));
    int result = evb_writer_begin(&writer, output.store, stack, output.replace);
    if (result == 0)
        result = evb_writer_end(&writer, 0, stack, 0, output.sync, NULL);
    return evb_output_release(&output, result);
}

static int open_store(evb_filter *filter, struct MDB_env *env, enum evb_access access)
{
    if (filter->store)
        return 0;
    filter->borrowed = env;
    return env ? evb_lmdb_store(NULL, env, filter->location, access, &filter->store)
               : evb_store_open(filter->location, access, &filter->store);
}

/* The options are checked before anything is made, an LMDB environment included. */
static int create_stored(evb_filter *filter, struct MDB_env *env, bool replace)
{
    struct evb_stack stack = {0};
    int result = filter->options.flags & EVB_READ_ONLY
                     ? evb_fail(EVB_EOPTION, "a filter cannot be created read-only")
                     : plan(&filter->options, &stack);
    if (result == 0)
        result = open_store(filter, env, EVB_TO_CREATE);
    if (result == 0)
        result = write_empty(filter, &stack, replace);
    evb_stack_clear(&stack);
    return result;
}

static int open_existing(evb_filter *filter, struct MDB_env *env)
{
    const struct evb_stack *stack = &filter->stack;
    uint32_t flags = filter->options.flags;
    TRY(open_store(filter, env, flags & EVB_READ_ONLY ? EVB_TO_READ : EVB_TO_WRITE));
    int result = evb_reload(filter);
    if (result == EVB_EDAMAGED && flags & EVB_SALVAGE && stack->config.variant)
        return 0;
    TRY(result);
    return evb_config_agrees(&stack->config,
                             stack->count ? &stack->tiers[stack->count - 1].shape : NULL,
                             &filter->options);
}

static int open_or_create(evb_filter *filter, struct MDB_env *env)
{
    int result = open_existing(filter, env);
    if (result != -ENOENT || !(filter->options.flags & EVB_CREATE))
        return result;
    /* Of racing creators one wins, and all open its filter. */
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
    *filter = NULL;
    int result = evb_filter_new(location, options, filter);
    if (result == 0 && !location)
        return hand_out(location, create_in_memory(*filter), filter);
    if (result == 0)
        result = create_stored(*filter, NULL, (*filter)->options.flags & EVB_REPLACE);
    return hand_out(location, result < 0 ? result : evb_reload(*filter), filter);
}

static int open_in(struct MDB_env *env, const char *location, const evb_options *options,
                   evb_filter **filter)
{
    *filter = NULL;
    int result = evb_filter_new(location, options, filter);
    if (result == 0)
        result = open_or_create(*filter, env);
    return hand_out(location, result, filter);
}

int evb_open(const char *location, const evb_options *options, evb_filter **filter)
{
    return open_in(NULL, location, options, filter);
}

int evb_lmdb_open(struct MDB_env *env, const char *name, const evb_options *options,
                  evb_filter **filter)
{
    *filter = NULL;
    if (!env)
        return evb_fail(EVB_EMISUSE, "evb_lmdb_open() needs an environment");
    return open_in(env, name, options, filter);
}

int evb_close(evb_filter *filter)
{
    int result = 0;
    if (filter && filter->store && filter->process == getpid())
        result = evb_at(filter->location, evb_finish(filter));
    evb_filter_free(filter);
    return result;
}

/* A damaged filter can be dropped; a file that never was one, or that cannot be read, cannot. */
static int drop(struct evb_store *store)
{
    struct evb_header header;
    uint64_t size;
    TRY(store->ops->lock(store, true));
    TRY(store->ops->follow(store, &size));
    int result = evb_header_read(store, &header, &size);
    if (result < 0 && result != EVB_EDAMAGED && result != EVB_EVERSION)
        return result;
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
