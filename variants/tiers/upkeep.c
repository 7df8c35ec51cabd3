/* When a Bloom filter's journal gives way to a new image. */
#include "variants/tiers/ops.h"
#include "variants/tiers/table.h"

/* Less journal than this is never worth a checkpoint, which costs two syncs: while the writer is
 * busy, and when it is idle. A reader passes over the second in about a millisecond. */
enum { BUSY_FLOOR = 64 << 10, IDLE_FLOOR = 4 << 20 };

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

/* Replaying a journal of twice the cells' size takes about as long as writing them does. LMDB
 * holds the old image, the journal and the new image at once, and never shrinks. A filter with a
 * TTL is meant to stay level. One whose writer is idle should answer its first key at once. */
unsigned evb_tiers_upkeep(const struct evb_contents *contents, const struct evb_pace *pace)
{
    const struct evb_stored *stored = contents->stored;
    evb_info info = evb_describe(contents);
    uint64_t waste =
        stored->mark.offset - stored->mark.start + obsolete(contents) + contents->changes.size;
    uint64_t busy = contents->config.ttl    ? info.bytes / 4
                    : stored->store->atomic ? info.bytes / 2
                                            : 2 * info.bytes;
    busy = MAX(busy, BUSY_FLOOR);
    uint64_t allowed = pace->idle ? MIN(busy, MAX(info.bytes / 64, IDLE_FLOOR)) : busy;
    /* A commit is weighed before the records that end it are added. */
    uint64_t ending = (info.tiers + 1) * (sizeof(struct evb_record) + EVB_NOTE_MAX);
    return (waste > allowed ? EVB_CHECKPOINT : 0) | (waste > busy + ending ? EVB_OVERDUE : 0);
}

/* A bulk load would keep all its records in memory, only for a checkpoint to follow soon. So once
 * they are an eighth of the cells they are dropped, if a trial draft shows that a checkpoint is
 * allowed. */
void evb_stack_consider_bulk(struct evb_stack *stack)
{
    enum { BULK_FLOOR = 16 << 20 }; /* changes that take less memory than this are always kept */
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
