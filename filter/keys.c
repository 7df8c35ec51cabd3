/* The public operations on keys: hash them, load what they need, and hand them to the variant. */
#include "filter/filter.h"
#include "filter/pipeline.h"

#include <string.h>

static bool is_query(enum evb_operation operation)
{
    return operation == EVB_OP_CONTAINS || operation == EVB_OP_COUNT;
}

static int check_variant(const struct evb_variant_ops *variant, enum evb_operation operation)
{
    if (operation == EVB_OP_REMOVE && !variant->removes)
        return evb_fail(EVB_EMISUSE,
                        "keys cannot be removed from a %s filter, only from a quotient, counting "
                        "or scalable-counting one",
                        variant->name);
    if (operation == EVB_OP_REMOVE_EVERYWHERE && variant->removes != EVB_REMOVES_EVERYWHERE)
        return evb_fail(EVB_EMISUSE,
                        "keys cannot be removed everywhere from a %s filter, whose cells do not "
                        "tell a merge which keys it has; only a quotient filter can do that",
                        variant->name);
    return 0;
}

/* Checks the operation, takes the lock for a change, and reads the clock. Loads nothing. */
static int start(evb_filter *filter, enum evb_operation operation, int64_t *now)
{
    if ((unsigned)operation > EVB_OP_REMOVE_EVERYWHERE)
        return evb_fail(EVB_EMISUSE, "there is no operation %d", operation);
    if (is_query(operation)) {
        *now = evb_now(filter);
        return 0;
    }
    /* Taking the lock may bring in another variant, which has replaced this one. */
    TRY(check_variant(filter->contents->variant, operation));
    TRY(evb_start_change(filter, now));
    return check_variant(filter->contents->variant, operation);
}

/* ---- Many keys ---- */

/* A call for many keys, which come in one of three forms. */
struct batch {
    evb_filter *filter;
    enum evb_operation operation;
    size_t count;
    uint8_t *results;
    const evb_digest *digests;
    const evb_key *keys;
    const evb_column *column;
    int64_t now; /* for a query, which sees the filter at one moment */
    size_t done;
};

/* The digests of `count` keys from number `first`. Those that need hashing are put in `room`. */
static const evb_digest *digests_of(const struct batch *batch, size_t first, size_t count,
                                    evb_digest *room)
{
    const evb_filter *filter = batch->filter;
    if (batch->digests)
        return batch->digests + first;
    if (batch->column)
        filter->kernel->hash_column(filter->hashing, batch->column, first, count, room);
    else
        filter->kernel->hash(filter->hashing, batch->keys + first, count,
                             batch->count - first - count, room);
    return room;
}

/* Takes at most EVB_BLOCK digests. The variant may stop early, so it returns how many were done. */
static int run_block(const struct batch *batch, const evb_digest *digests, size_t count,
                     uint8_t *results)
{
    evb_filter *filter = batch->filter;
    enum evb_operation operation = batch->operation;
    int64_t now = batch->now;
    if (!is_query(operation))
        TRY(start(filter, operation, &now));
    struct evb_contents *contents = filter->contents;
    int held = evb_load_begin(filter, digests, count);
    int done = held < 0 ? held
               : !is_query(operation) && evb_has_leases(filter)
                   ? evb_change_beside_leases(filter, operation, digests, count, results, now)
                   : contents->variant->apply(contents, operation, digests, count, results, now);
    evb_load_end(filter, held);
    return done;
}

/* Moves `*next` on to `end`, or to the key that fails. `hashed` has those keys' digests, or is
 * NULL. Blocks begin at multiples of EVB_BLOCK however the work is shared, so the journal gets the
 * same records for any number of threads. */
static int run_range(const struct batch *batch, size_t *next, size_t end, const evb_digest *hashed)
{
    evb_digest room[EVB_BLOCK];
    uint8_t unwanted[EVB_BLOCK];
    for (size_t origin = *next; *next < end;) {
        size_t first = *next, block_end = MIN(first + EVB_BLOCK, end);
        const evb_digest *digests =
            hashed ? hashed + (first - origin) : digests_of(batch, first, block_end - first, room);
        while (*next < block_end) {
            int done = run_block(batch, digests + (*next - first), block_end - *next,
                                 batch->results ? batch->results + *next : unwanted);
            TRY(done);
            *next += (size_t)done;
        }
    }
    return 0;
}

/* ---- Many keys on several threads ----
 *
 * The caller does the first block alone, which takes the lock or loads the filter. The other keys
 * go through a pipeline. There, other threads answer a query outright. For a change they hash the
 * keys and look them up in the runs, and the caller makes the changes in order. Only the caller
 * reports a failure or calls the program back. */

enum {
    STEP = 8 * EVB_BLOCK,
    KEYS_PER_THREAD = 32 * EVB_BLOCK, /* fewer take about as long as starting a thread does */
    CHANGE_THREADS = 4                /* more would only wait for the caller */
};

static size_t step_start(const struct batch *batch, size_t step)
{
    return MIN(EVB_BLOCK + step * STEP, batch->count);
}

/* Answers the step's keys, and stores in the slot the number of the first key that it could not
 * answer. The caller goes on from there, and so meets any failure itself. */
static void prepare_query(const void *context, size_t step, void *slot)
{
    size_t next = step_start(context, step);
    if (evb_is_loaded(((const struct batch *)context)->filter))
        run_range(context, &next, step_start(context, step + 1), NULL);
    *(size_t *)slot = next;
}

static int finish_query(void *context, size_t step, const void *slot)
{
    struct batch *batch = context;
    batch->done = *(const size_t *)slot;
    return run_range(batch, &batch->done, step_start(batch, step + 1), NULL);
}

static void prepare_change(const void *context, size_t step, void *slot)
{
    const struct batch *batch = context;
    size_t first = step_start(batch, step), count = step_start(batch, step + 1) - first;
    digests_of(batch, first, count, slot);
    evb_give_hints(batch->filter, slot, count);
}

static int finish_change(void *context, size_t step, const void *slot)
{
    struct batch *batch = context;
    return run_range(batch, &batch->done, step_start(batch, step + 1), slot);
}

static int run_on_threads(struct batch *batch, size_t threads)
{
    size_t steps = howmany(batch->count - EVB_BLOCK, STEP);
    TRY(run_range(batch, &batch->done, EVB_BLOCK, NULL));
    if (is_query(batch->operation))
        return evb_pipeline_run(&(struct evb_pipeline){steps, threads, sizeof(size_t),
                                                       prepare_query, finish_query, batch});
    return evb_pipeline_run(&(struct evb_pipeline){steps, MIN(threads, CHANGE_THREADS),
                                                   sizeof(evb_digest[STEP]), prepare_change,
                                                   finish_change, batch});
}

static int run(struct batch batch)
{
    bool queries = is_query(batch.operation);
    size_t threads = MIN(batch.filter->options.threads, batch.count / KEYS_PER_THREAD);
    batch.now = queries ? evb_now(batch.filter) : 0;
    int result = threads > 1 && (queries || !batch.digests) ? run_on_threads(&batch, threads) : 0;
    if (result == 0)
        result = run_range(&batch, &batch.done, batch.count, NULL);
    if (result < 0 && batch.results)
        memset(batch.results + batch.done, EVB_SKIPPED, batch.count - batch.done);
    return evb_from(batch.filter, result);
}

void evb_hash(const evb_filter *filter, const evb_key *keys, size_t count, evb_digest *digests)
{
    filter->kernel->hash(filter->hashing, keys, count, 0, digests);
}

void evb_route(const evb_digest *digests, size_t count, uint32_t shards, uint32_t *owners)
{
    for (size_t i = 0; i < count; i++)
        owners[i] = evb_shard_of(digests[i].low, shards);
}

int evb_apply(evb_filter *filter, enum evb_operation operation, const evb_digest *digests,
              size_t count, uint8_t *results)
{
    return run((struct batch){filter, operation, count, results, .digests = digests});
}

int evb_contains_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run((struct batch){filter, EVB_OP_CONTAINS, count, results, .keys = keys});
}

int evb_count_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run((struct batch){filter, EVB_OP_COUNT, count, results, .keys = keys});
}

int evb_add_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run((struct batch){filter, EVB_OP_ADD, count, results, .keys = keys});
}

int evb_add_new_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run((struct batch){filter, EVB_OP_ADD_NEW, count, results, .keys = keys});
}

int evb_remove_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run((struct batch){filter, EVB_OP_REMOVE, count, results, .keys = keys});
}

/* An offset that fell would give a key a size of nearly 2^64. */
static int check_column(const evb_column *keys)
{
    if (keys->size < sizeof *keys)
        return evb_fail(EVB_EMISUSE,
                        "a column's size is not set; start it as EVB_INIT(evb_column)");
    if (!keys->offsets)
        return 0;
    if (keys->width != 4 && keys->width != 8)
        return evb_fail(EVB_EMISUSE, "a column's offsets have 4 or 8 bytes, not %zu", keys->width);
    int64_t start = keys->count ? evb_column_offset(keys, 0) : 0, end;
    for (size_t i = 0; i < keys->count; i++, start = end)
        if ((end = evb_column_offset(keys, i + 1)) < start || start < 0)
            return evb_fail(EVB_EMISUSE, "the column's offsets are impossible at row %zu", i);
    return 0;
}

int evb_hash_column(const evb_filter *filter, const evb_column *keys, evb_digest *digests)
{
    TRY(evb_from(filter, check_column(keys)));
    if (keys->count)
        filter->kernel->hash_column(filter->hashing, keys, 0, keys->count, digests);
    return 0;
}

int evb_apply_column(evb_filter *filter, enum evb_operation operation, const evb_column *keys,
                     uint8_t *results)
{
    int result = evb_from(filter, check_column(keys));
    if (result == 0)
        return run((struct batch){filter, operation, keys->count, results, .column = keys});
    if (results && keys->size >= sizeof *keys)
        memset(results, EVB_SKIPPED, keys->count);
    return result;
}

static int take_back(evb_filter *filter, const evb_digest *digests, size_t count, int64_t expiry)
{
    int64_t now;
    TRY(evb_start_change(filter, &now));
    struct evb_contents *contents = filter->contents;
    TRY(evb_load(filter, digests, count));
    return contents->variant->take_back(contents, digests, count, expiry);
}

int evb_take_back(evb_filter *filter, const evb_digest *digests, size_t count, int64_t expiry)
{
    for (size_t done = 0; done < count; done += EVB_BLOCK)
        TRY(evb_from(filter,
                     take_back(filter, digests + done, MIN(count - done, EVB_BLOCK), expiry)));
    return 0;
}

/* ---- One key ---- */

/* Out of line, so that the common cases below need no stack frame for it. */
[[gnu::noinline]] static int run_one(evb_filter *filter, enum evb_operation operation,
                                     evb_digest digest)
{
    int64_t now;
    TRY(evb_from(filter, start(filter, operation, &now)));
    if (!is_query(operation) && evb_has_leases(filter)) {
        uint8_t outcome = 0;
        TRY(evb_apply(filter, operation, &digest, 1, &outcome));
        return outcome;
    }
    int held = evb_load_begin(filter, &digest, 1);
    int result =
        held < 0 ? held
                 : filter->contents->variant->apply_one(filter->contents, operation, digest, now);
    evb_load_end(filter, held);
    return evb_from(filter, result);
}

int evb_contains(evb_filter *filter, const void *key, size_t size)
{
    if (evb_is_loaded(filter) && filter->contents->contains)
        return filter->contents->contains(filter->contents, key, size);
    return run_one(filter, EVB_OP_CONTAINS, filter->kernel->hash_one(filter->hashing, key, size));
}

/* In a run of changes, the first has taken the lock and loaded the cells. The others go straight
 * to the variant, unless there is a clock to read, or staged keys, leases or upkeep to see to. */
EVB_INLINE int change(evb_filter *filter, enum evb_operation operation, const void *key,
                      size_t size)
{
    evb_digest digest = filter->kernel->hash_one(filter->hashing, key, size);
    struct evb_contents *contents = filter->contents;
    const struct evb_writing *writing = &filter->writing;
    if (writing->state != EVB_LOCKED || !evb_is_loaded(filter) ||
        contents->config.ttl | writing->staged | filter->leases.pending || evb_has_leases(filter) ||
        evb_step_is_owed(filter) || (operation == EVB_OP_REMOVE && !contents->variant->removes))
        return run_one(filter, operation, digest);
    return evb_from(filter,
                    contents->variant->apply_one(contents, operation, digest, EVB_TIMELESS));
}

int evb_add(evb_filter *filter, const void *key, size_t size)
{
    return change(filter, EVB_OP_ADD, key, size);
}

int evb_add_new(evb_filter *filter, const void *key, size_t size)
{
    return change(filter, EVB_OP_ADD_NEW, key, size);
}

int evb_remove(evb_filter *filter, const void *key, size_t size)
{
    return change(filter, EVB_OP_REMOVE, key, size);
}

int evb_remove_everywhere(evb_filter *filter, const void *key, size_t size)
{
    uint8_t result = 0;
    TRY(run((struct batch){filter, EVB_OP_REMOVE_EVERYWHERE, 1, &result,
                           .keys = &(evb_key){key, size}}));
    return result;
}

int evb_count(evb_filter *filter, const void *key, size_t size)
{
    return run_one(filter, EVB_OP_COUNT, filter->kernel->hash_one(filter->hashing, key, size));
}
