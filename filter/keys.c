/* The public operations on keys: hash them, load what they need, and hand them to the variant. */
#include "filter/filter.h"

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

/* All that must come before an operation, but for loading. */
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

/* Does the first so many of the digests, or else of the keys, and returns how many. */
static int run_block(evb_filter *filter, enum evb_operation operation, const evb_digest *digests,
                     const evb_key *keys, size_t count, uint8_t *results)
{
    evb_digest hashed[EVB_BLOCK];
    size_t block = MIN(count, EVB_BLOCK);
    int64_t now;
    TRY(start(filter, operation, &now));
    struct evb_contents *contents = filter->contents;
    if (!digests) {
        filter->kernel->hash(filter->hashing, keys, block, count - block, hashed);
        digests = hashed;
    }
    int held = evb_load_begin(filter, digests, block);
    int done = held < 0 ? held
               : !is_query(operation) && evb_has_leases(filter)
                   ? evb_change_beside_leases(filter, operation, digests, block, results, now)
                   : contents->variant->apply(contents, operation, digests, block, results, now);
    evb_load_end(filter, held);
    return done;
}

static int run(evb_filter *filter, enum evb_operation operation, const evb_digest *digests,
               const evb_key *keys, size_t count, uint8_t *results)
{
    uint8_t unwanted[EVB_BLOCK];
    for (size_t done = 0; done < count;) {
        int result = run_block(filter, operation, digests ? digests + done : NULL,
                               digests ? NULL : keys + done, count - done,
                               results ? results + done : unwanted);
        if (result < 0) {
            if (results)
                memset(results + done, EVB_SKIPPED, count - done);
            return evb_from(filter, result);
        }
        done += (size_t)result;
    }
    return 0;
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
    return run(filter, operation, digests, NULL, count, results);
}

int evb_contains_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run(filter, EVB_OP_CONTAINS, NULL, keys, count, results);
}

int evb_count_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run(filter, EVB_OP_COUNT, NULL, keys, count, results);
}

int evb_add_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run(filter, EVB_OP_ADD, NULL, keys, count, results);
}

int evb_add_new_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run(filter, EVB_OP_ADD_NEW, NULL, keys, count, results);
}

int evb_remove_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results)
{
    return run(filter, EVB_OP_REMOVE, NULL, keys, count, results);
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
__attribute__((noinline)) static int run_one(evb_filter *filter, enum evb_operation operation,
                                             evb_digest digest)
{
    int64_t now;
    TRY(evb_from(filter, start(filter, operation, &now)));
    if (!is_query(operation) && evb_has_leases(filter)) {
        uint8_t outcome = 0;
        TRY(run(filter, operation, &digest, NULL, 1, &outcome));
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
 * to the variant, unless there is a clock to read, or staged keys or leases to see to. */
EVB_INLINE int change(evb_filter *filter, enum evb_operation operation, const void *key,
                      size_t size)
{
    evb_digest digest = filter->kernel->hash_one(filter->hashing, key, size);
    struct evb_contents *contents = filter->contents;
    const struct evb_writing *writing = &filter->writing;
    if (writing->state != EVB_LOCKED || !evb_is_loaded(filter) ||
        contents->config.ttl | writing->staged | filter->leases.pending || evb_has_leases(filter) ||
        (operation == EVB_OP_REMOVE && !contents->variant->removes))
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
    TRY(run(filter, EVB_OP_REMOVE_EVERYWHERE, NULL, &(evb_key){key, size}, 1, &result));
    return result;
}

int evb_count(evb_filter *filter, const void *key, size_t size)
{
    return run_one(filter, EVB_OP_COUNT, filter->kernel->hash_one(filter->hashing, key, size));
}
