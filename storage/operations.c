/* The public operations on keys: hash, load what the digests need, and hand them to the stack. */
#include "storage/filter.h"
#include "variants/growth.h"

#include <stdlib.h>
#include <string.h>

static bool is_ready(const evb_filter *filter)
{
    return atomic_load_explicit(&filter->ready, memory_order_acquire);
}

static bool is_query(enum evb_operation operation)
{
    return operation == EVB_OP_CONTAINS || operation == EVB_OP_COUNT;
}

static int draw_origin(struct evb_stack *stack)
{
    uint64_t origin;
    TRY(evb_random(&origin));
    TRY(evb_changes_reserve(&stack->changes, 0, 1));
    TRY(evb_stack_add_origins(stack, &origin, 1));
    evb_changes_note(&stack->changes, EVB_RECORD_ORIGIN, 0, &origin, sizeof origin);
    return 0;
}

/* All that must come before an operation, but for loading. */
static int start(evb_filter *filter, enum evb_operation operation, int64_t *now)
{
    struct evb_stack *stack = &filter->stack;
    if ((unsigned)operation > EVB_OP_REMOVE)
        return evb_fail(EVB_EMISUSE, "there is no operation %d", operation);
    if (operation == EVB_OP_REMOVE && !evb_counts(&stack->config))
        return evb_fail(EVB_EMISUSE,
                        "keys cannot be removed from a %s filter, only from a counting or "
                        "scalable-counting one",
                        evb_variant_name(stack->config.variant));
    if (!is_query(operation))
        TRY(evb_start_changes(filter));
    *now = evb_now(filter);
    if (is_query(operation))
        return 0;
    if (stack->config.ttl)
        TRY(evb_drop_expired(stack, *now));
    if (operation != EVB_OP_REMOVE && evb_counts(&stack->config) && !stack->origin_count)
        TRY(draw_origin(stack));
    if (stack->changes.size > filter->bulk_bytes)
        evb_consider_bulk(filter);
    return 0;
}

static int load(evb_filter *filter, const evb_digest *digests, size_t count)
{
    return is_ready(filter) ? 0 : evb_load_keys(filter, digests, count);
}

static int prepare(evb_filter *filter, enum evb_operation operation, const evb_digest *digests,
                   size_t count, int64_t *now)
{
    TRY(start(filter, operation, now));
    return load(filter, digests, count);
}

/* Does the first so many of the digests, or else of the keys, and returns how many. */
static int run_block(evb_filter *filter, enum evb_operation operation, const evb_digest *digests,
                     const evb_key *keys, size_t count, uint8_t *results)
{
    evb_digest hashed[EVB_BLOCK];
    size_t block = MIN(count, EVB_BLOCK);
    int64_t now;
    TRY(start(filter, operation, &now));
    if (!digests) {
        struct evb_unhashed unhashed = {keys, block, count - block, hashed};
        int done = is_ready(filter)
                       ? evb_stack_apply_unhashed(&filter->stack, operation, &unhashed, results)
                       : 0;
        if (done)
            return done;
        evb_hash(filter, keys, block, hashed);
        digests = hashed;
    }
    TRY(load(filter, digests, block));
    return evb_stack_apply(&filter->stack, operation, digests, block, results, now);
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
            return evb_at(filter->location, result);
        }
        done += (size_t)result;
    }
    return 0;
}

void evb_hash(const evb_filter *filter, const evb_key *keys, size_t count, evb_digest *digests)
{
    filter->kernel->hash(filter->hashing, keys, count, digests);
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

/* ---- One key. The common cases go round the set-up of a block. ---- */

EVB_INLINE evb_digest hash_one(const evb_filter *filter, const void *key, size_t size)
{
    return filter->kernel->hash_one(filter->hashing, key, size);
}

EVB_INLINE int change_one(evb_filter *filter, enum evb_operation operation, evb_digest digest,
                          int64_t now)
{
    return evb_at(filter->location,
                  operation == EVB_OP_REMOVE
                      ? evb_stack_remove_one(&filter->stack, digest)
                      : evb_stack_add_one(&filter->stack, operation, digest, now));
}

__attribute__((noinline)) static int run_one(evb_filter *filter, enum evb_operation operation,
                                             evb_digest digest)
{
    const struct evb_stack *stack = &filter->stack;
    int64_t now;
    TRY(evb_at(filter->location, prepare(filter, operation, &digest, 1, &now)));
    if (operation == EVB_OP_CONTAINS)
        return evb_stack_contains(stack, digest, now);
    if (operation == EVB_OP_COUNT) {
        uint8_t count = 0;
        evb_stack_apply(&filter->stack, operation, &digest, 1, &count, now);
        return count;
    }
    filter->changing = is_ready(filter) && !stack->config.ttl &&
                       (stack->origin_count || !evb_counts(&stack->config));
    return change_one(filter, operation, digest, now);
}

int evb_contains(evb_filter *filter, const void *key, size_t size)
{
    const struct evb_stack *stack = &filter->stack;
    if (is_ready(filter) && stack->common_ops)
        return stack->common_ops->hash_contains(stack->tiers, key, size, stack->count);
    return run_one(filter, EVB_OP_CONTAINS, hash_one(filter, key, size));
}

EVB_INLINE int change(evb_filter *filter, enum evb_operation operation, const void *key,
                      size_t size)
{
    const struct evb_stack *stack = &filter->stack;
    evb_digest digest = hash_one(filter, key, size);
    if (!filter->changing || stack->changes.size > filter->bulk_bytes ||
        (operation == EVB_OP_REMOVE && !evb_counts(&stack->config)))
        return run_one(filter, operation, digest);
    return change_one(filter, operation, digest, EVB_TIMELESS);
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

int evb_count(evb_filter *filter, const void *key, size_t size)
{
    return run_one(filter, EVB_OP_COUNT, hash_one(filter, key, size));
}

/* ---- Staging ---- */

static int stage(evb_filter *filter, const evb_digest *digests, size_t count, uint8_t *results)
{
    int64_t now;
    if (!count)
        return 0;
    TRY(prepare(filter, EVB_OP_ADD_NEW, digests, count, &now));
    if (!filter->staging)
        filter->staging = calloc(1, sizeof *filter->staging);
    if (!filter->staging)
        return evb_no_memory();
    filter->changing = false;
    return evb_stack_stage(&filter->stack, filter->staging, digests, count, results, now);
}

int evb_stage(evb_filter *filter, const evb_digest *digests, size_t count, uint8_t *results)
{
    return evb_at(filter->location, stage(filter, digests, MIN(count, EVB_STAGE_MAX), results));
}

static int add_staged(evb_filter *filter, size_t count)
{
    size_t staged = filter->staging ? filter->staging->count : 0;
    if (count > staged)
        return evb_fail(EVB_EMISUSE, "%zu keys are staged, not %zu", staged, count);
    if (!staged)
        return 0;
    filter->staging->count = 0;
    return evb_stack_add_staged(&filter->stack, filter->staging, count);
}

int evb_add_staged(evb_filter *filter, size_t count)
{
    return evb_at(filter->location, add_staged(filter, count));
}
