/* How a Bloom filter's changes are stored: as records in the journal, or as a new image. */
#include "variants/tiers/search.h"

enum {
    /* Less journal than this is never worth a checkpoint, which costs two syncs. */
    BUSY_FLOOR = 64 << 10,
    IDLE_FLOOR = 4 << 20, /* a reader gets through this much in about a millisecond */
    BULK_FLOOR = 16 << 20 /* changes that take less memory than this are always kept */
};

int evb_tiers_append(struct evb_contents *contents, enum evb_upkeep, struct evb_commit_point *end)
{
    struct evb_stack *stack = evb_stack_of(contents);
    TRY(evb_changes_reserve(&contents->changes, 0, stack->count + 1));
    for (size_t i = 0; i < stack->count; i++)
        if (stack->tiers[i].changed)
            evb_stack_note(stack, &stack->tiers[i]);
    stack->has_committed = true;
    stack->bulk_bytes = 0;
    return evb_append_records(contents, end);
}

/* Bytes of the image that a new one would leave out. */
static uint64_t obsolete(const struct evb_contents *contents)
{
    const struct evb_stack *stack = evb_stack_of(contents);
    const struct evb_header *header = &contents->stored->header;
    uint64_t dropped = 0;
    /* Every commit asks, so the search is made only if some tier has been dropped. */
    if (stack->table && stack->next_id - stack->count != header->next_id - header->tiers)
        for (size_t i = 0; i < header->tiers; i++)
            if (!evb_stack_find(stack, stack->table[i].ledger.id))
                dropped += evb_shape_bytes(&stack->table[i].shape);
    return dropped;
}

/* A busy writer lets the journal reach twice the cells' size, when replaying it takes about as long
 * as writing them does. LMDB is allowed less, as it holds the old image, the journal and the new
 * image at once and never shrinks; so is a filter with a TTL, which is meant to stay level. An idle
 * writer leaves so little that the next reader answers its first key at once. */
unsigned evb_tiers_upkeep(const struct evb_contents *contents, const struct evb_activity *activity)
{
    const struct evb_stored *stored = contents->stored;
    uint64_t bytes = evb_stack_bytes(evb_stack_of(contents));
    uint64_t waste =
        stored->point.offset - stored->point.start + obsolete(contents) + contents->changes.size;
    uint64_t busy = contents->config.ttl    ? bytes / 4
                    : stored->store->atomic ? bytes / 2
                                            : 2 * bytes;
    busy = MAX(busy, BUSY_FLOOR);
    uint64_t allowed = activity->idle ? MIN(busy, MAX(bytes / 64, IDLE_FLOOR)) : busy;
    /* A commit is weighed before the records that end it are added. */
    uint64_t ending =
        (evb_stack_of(contents)->count + 1) * (sizeof(struct evb_record) + EVB_NOTE_MAX);
    return (waste > allowed ? EVB_CHECKPOINT : 0) | (waste > busy + ending ? EVB_OVERDUE : 0);
}

/* A bulk load would keep all its records in memory, only for a checkpoint to follow soon. So once
 * they are an eighth of the cells they are dropped, if a trial draft shows that a checkpoint is
 * allowed. */
void evb_stack_consider_bulk(struct evb_stack *stack)
{
    struct evb_store *store = stack->base.stored->store;
    struct evb_changes *changes = &stack->base.changes;
    uint64_t cells = evb_stack_bytes(stack);
    stack->bulk_bytes = MAX(BULK_FLOOR, changes->size + changes->size / 4);
    if (changes->size <= MAX(BULK_FLOOR, cells / 8) || store->borrowed ||
        evb_tiers_load(&stack->base, NULL, 0) < 0 || store->ops->draft(store, cells, true) < 0)
        return;
    store->ops->discard(store);
    evb_changes_clear(changes, EVB_TOO_MANY);
}
