/* Writing to a store: the lock, commits, syncs and checkpoints. */
#include "storage/survey.h"

#include <stdio.h>
#include <string.h>

enum {
    /* Less journal than this is never worth a checkpoint: while running, and when closing. */
    RUNNING_FLOOR = 64 << 10,
    CLOSING_FLOOR = 4 << 20,
    BULK_FLOOR = 16 << 20
};

/* How many bytes besides its cells a filter may keep in its store.
 *
 * Replaying a journal of twice the cells' size takes about as long as writing them does. LMDB
 * holds the old image, the journal and the new image at once, and never shrinks. A filter with a
 * TTL is meant to stay level. A closed filter should answer its first key at once. */
static uint64_t waste_allowed(const evb_filter *filter, bool closing)
{
    uint64_t cells = evb_stack_bytes(&filter->stack);
    uint64_t allowed = filter->stack.config.ttl ? cells / 4
                       : filter->store->atomic  ? cells / 2
                                                : 2 * cells;
    allowed = MAX(allowed, RUNNING_FLOOR);
    return closing ? MIN(allowed, MAX(cells / 64, CLOSING_FLOOR)) : allowed;
}

/* Waste is the journal, and any tiers that have been dropped from the image. */
static uint64_t waste(const evb_filter *filter)
{
    const struct evb_header *header = &filter->image.header;
    uint64_t dropped = 0;
    if (filter->stack.next_id - filter->stack.count != header->next_id - header->tiers)
        for (size_t i = 0; i < header->tiers; i++)
            if (!evb_stack_find(&filter->stack, filter->image.table[i].ledger.id))
                dropped += evb_shape_bytes(&filter->image.table[i].shape);
    return filter->mark.offset - header->image_bytes + dropped;
}

static bool checkpoint_due(const evb_filter *filter, bool closing)
{
    uint64_t pending = filter->stack.changes.size;
    return filter->mark.offset + pending >= filter->retry_offset &&
           waste(filter) + pending > waste_allowed(filter, closing);
}

/* A commit is weighed before its ledgers and its end are added, so allow for those. */
bool evb_checkpoint_overdue(const evb_filter *filter)
{
    uint64_t ending =
        (filter->stack.count + 1) * (sizeof(struct evb_record) + sizeof(struct evb_entry));
    return filter->image.table && !filter->stack.changes.any &&
           waste(filter) > waste_allowed(filter, false) + ending;
}

static bool syncs(const evb_filter *filter)
{
    return !(filter->options.flags & EVB_NO_SYNC);
}

static void forget_staged(evb_filter *filter)
{
    if (filter->staging)
        filter->staging->count = 0;
}

static void unlock(evb_filter *filter)
{
    if (filter->writing != EVB_UNLOCKED)
        filter->store->ops->unlock(filter->store);
    filter->writing = EVB_UNLOCKED;
    filter->changing = false;
}

static int check_writable(const evb_filter *filter)
{
    if (filter->options.flags & EVB_READ_ONLY)
        return evb_fail(EVB_EMISUSE, "the filter was opened read-only");
    if (filter->writing == EVB_HANDED_OVER)
        return evb_fail(EVB_EMISUSE, "call evb_lmdb_end() after evb_lmdb_commit()");
    return evb_check_owner(filter);
}

static int cut_torn_tail(evb_filter *filter)
{
    if (filter->size > filter->mark.offset && filter->store->ops->cut)
        TRY(filter->store->ops->cut(filter->store, filter->mark.offset));
    filter->size = filter->mark.offset;
    return 0;
}

static int begin(evb_filter *filter, bool wait)
{
    struct evb_store *store = filter->store;
    TRY(check_writable(filter));
    if (!store || filter->writing == EVB_LOCKED)
        return 0;
    TRY(store->ops->lock(store, wait));
    filter->writing = EVB_LOCKED;
    int result = evb_follow(filter);
    if (result < 0) {
        unlock(filter);
        return result;
    }
    if (!filter->began)
        store->ops->sweep(store);
    filter->began = true;
    filter->bulk_bytes = BULK_FLOOR;
    return 0;
}

int evb_begin(evb_filter *filter)
{
    return evb_at(filter->location, begin(filter, true));
}

int evb_start_changes(evb_filter *filter)
{
    forget_staged(filter);
    if (filter->writing == EVB_LOCKED)
        return 0;
    if (filter->borrowed && filter->writing == EVB_UNLOCKED)
        return evb_fail(EVB_EMISUSE, "in your own environment, call evb_begin() before you "
                                     "change the filter, and before mdb_txn_begin()");
    return begin(filter, true);
}

/* Changes that would call for a checkpoint anyway need not be kept, if one is sure to be allowed.
 */
void evb_consider_bulk(evb_filter *filter)
{
    struct evb_store *store = filter->store;
    struct evb_changes *changes = &filter->stack.changes;
    filter->bulk_bytes = changes->size + changes->size / 4;
    if (filter->borrowed || changes->size <= waste_allowed(filter, false) ||
        store->ops->draft(store, evb_stack_bytes(&filter->stack), true) < 0)
        return;
    store->ops->discard(store);
    evb_changes_clear(changes);
    changes->off = changes->any = true;
}

static void committed(evb_filter *filter, struct evb_mark mark)
{
    filter->mark = mark;
    filter->size = mark.offset;
    filter->wrote = filter->unsynced = true;
    evb_changes_clear(&filter->stack.changes);
    filter->stack.changes.off = false;
}

/* A mapping of the old image would keep its blocks on the disk. A mapping that fails may take the
 * old one with it, so the handle then starts afresh. */
static int remap(evb_filter *filter)
{
    for (size_t i = 0; i < filter->stack.count; i++) {
        struct evb_tier *tier = &filter->stack.tiers[i];
        tier->changed = false;
        if (tier->backing && tier->backing->mapped &&
            !filter->store->ops->map(filter->store,
                                     evb_image_find(&filter->image, tier->ledger.id).offset,
                                     tier->words, evb_shape_bytes(&tier->shape), true))
            return evb_reload(filter);
    }
    return 0;
}

/* Replaces the image and the journal by an image of the stack, changes and all. */
static int checkpoint(evb_filter *filter)
{
    struct evb_header header;
    TRY(evb_load_all(filter));
    /* Once anything has been synced, an image that is not could lose it. */
    TRY(evb_header_read(filter->store, &header, &filter->durable));
    struct evb_output output = {filter->store, true, syncs(filter) || filter->durable, NULL};
    uint64_t commit = filter->mark.commit + filter->stack.changes.any;
    TRY(evb_write_image(filter, &output, commit, &filter->image));
    header = filter->image.header;
    committed(filter, (struct evb_mark){header.image_bytes, header.nonce, commit});
    filter->adoption = filter->store->adoption;
    filter->durable = output.sync ? header.image_bytes : 0;
    filter->retry_offset = 0;
    remap(filter); /* the commit stands: a handle that could not start afresh says so when used */
    return 0;
}

static int append(evb_filter *filter)
{
    struct evb_store *store = filter->store;
    struct evb_mark mark = filter->mark;
    size_t size;
    TRY(cut_torn_tail(filter));
    TRY(evb_journal_seal(&filter->stack, &mark, &size));
    int result = store->ops->write(store, filter->mark.offset, filter->stack.changes.bytes, size);
    if (result == 0) {
        committed(filter, mark);
    } else if (store->ops->cut && store->ops->cut(store, filter->mark.offset) < 0) {
        filter->size = mark.offset;
    }
    return result;
}

static void put_off_checkpoint(evb_filter *filter, const char *cause)
{
    filter->retry_offset =
        2 * filter->mark.offset - filter->image.header.image_bytes + RUNNING_FLOOR;
    if (!filter->options.warn)
        return;
    char message[2048];
    snprintf(message, sizeof message, "%s: the journal keeps growing, as no checkpoint can run: %s",
             filter->location, cause);
    filter->options.warn(filter->options.context, message);
    filter->options.warn = NULL;
}

/* Where a checkpoint cannot be made, the journal goes on. If that fails too, as on a full disk,
 * its error says enough. */
static int store_changes(evb_filter *filter, bool closing)
{
    struct evb_changes *changes = &filter->stack.changes;
    if (changes->off)
        return checkpoint(filter);
    if (!checkpoint_due(filter, closing))
        return changes->any ? append(filter) : 0;
    if (checkpoint(filter) == 0)
        return 0;
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", evb_last_cause());
    if (changes->any)
        TRY(append(filter));
    put_off_checkpoint(filter, cause);
    return 0;
}

static int commit(evb_filter *filter, bool closing)
{
    forget_staged(filter);
    if (filter->writing == EVB_UNLOCKED)
        return 0;
    TRY(check_writable(filter));
    if (filter->stack.changes.any || closing)
        TRY(store_changes(filter, closing));
    unlock(filter);
    return 0;
}

int evb_commit(evb_filter *filter)
{
    return evb_at(filter->location, commit(filter, false));
}

static int sync_store(evb_filter *filter)
{
    struct evb_store *store = filter->store;
    if (store->lost_writes)
        return evb_fail(
            -EIO, "cannot sync: an earlier sync failed, and only a checkpoint can make up for it");
    TRY(store->ops->sync(store));
    if (!store->atomic && filter->durable < filter->mark.offset)
        TRY(evb_slot_write(store, filter->image.header.nonce, filter->mark.offset));
    filter->durable = filter->mark.offset;
    filter->unsynced = false;
    return 0;
}

static int sync_commits(evb_filter *filter)
{
    if (!filter->store || !syncs(filter) || filter->options.flags & EVB_READ_ONLY ||
        !filter->unsynced)
        return 0;
    TRY(check_writable(filter));
    /* The first sync must not slip past a checkpoint that has decided to do without one. After a
     * failed read, only following the store again makes the mark true. */
    if ((!filter->durable && !filter->store->atomic) || filter->broken)
        TRY(begin(filter, true));
    int result = sync_store(filter);
    unlock(filter);
    return result;
}

int evb_sync(evb_filter *filter)
{
    TRY(evb_commit(filter));
    return evb_at(filter->location, sync_commits(filter));
}

int evb_checkpoint(evb_filter *filter)
{
    TRY(evb_begin(filter));
    forget_staged(filter);
    if (!filter->store)
        return 0;
    int result = checkpoint(filter);
    if (!filter->stack.changes.any)
        unlock(filter);
    return evb_at(filter->location, result);
}

static int tidy(evb_filter *filter)
{
    bool writer = filter->wrote || filter->stack.changes.any;
    if (filter->wrote && !filter->broken && checkpoint_due(filter, true)) {
        /* Another writer has the lock, or has dropped or replaced the filter: leave it to them. */
        int result = begin(filter, false);
        if (result < 0 && result != -EAGAIN && result != -ENOENT && result != EVB_EREPLACED)
            return result;
    }
    return commit(filter, writer);
}

int evb_tidy(evb_filter *filter)
{
    return evb_at(filter->location, tidy(filter));
}

int evb_finish(evb_filter *filter)
{
    if (filter->writing == EVB_HANDED_OVER)
        TRY(evb_lmdb_end(filter));
    TRY(tidy(filter));
    /* Adding a key that another writer had not synced changes nothing, but promises as much. */
    return filter->began ? sync_commits(filter) : 0;
}

static int undo(evb_filter *filter)
{
    forget_staged(filter);
    int result = filter->stack.changes.any ? evb_reload(filter) : 0;
    unlock(filter);
    return result;
}

int evb_abort(evb_filter *filter)
{
    if (!filter->store)
        return evb_fail(EVB_EMISUSE, "a filter in memory alone has no commit to go back to");
    if (filter->writing == EVB_UNLOCKED)
        return 0;
    int result = check_writable(filter);
    return evb_at(filter->location, result < 0 ? result : undo(filter));
}

/* ---- Within the caller's LMDB transaction ---- */

static int hand_over(evb_filter *filter, struct MDB_txn *txn)
{
    TRY(check_writable(filter));
    if (!filter->borrowed || filter->writing != EVB_LOCKED || !txn)
        return evb_fail(EVB_EMISUSE, "evb_lmdb_commit() needs a transaction, and a handle from "
                                     "evb_lmdb_open() on which evb_begin() was called");
    forget_staged(filter);
    filter->writing = EVB_HANDED_OVER;
    filter->changing = false;
    filter->handed = filter->mark;
    if (!filter->stack.changes.any)
        return 0;
    size_t size;
    TRY(evb_journal_seal(&filter->stack, &filter->handed, &size));
    return evb_lmdb_store_write_in(filter->store, txn, filter->mark.offset,
                                   filter->stack.changes.bytes, size);
}

int evb_lmdb_commit(evb_filter *filter, struct MDB_txn *txn)
{
    return evb_at(filter->location, hand_over(filter, txn));
}

/* The lock has kept other writers out, so the store's size tells how the transaction ended. */
int evb_lmdb_end(evb_filter *filter)
{
    if (filter->writing != EVB_HANDED_OVER)
        return evb_abort(filter);
    TRY(evb_at(filter->location, evb_check_owner(filter)));
    uint64_t size = 0;
    filter->writing = EVB_LOCKED;
    if (filter->store->ops->follow(filter->store, &size) < 0 || size == filter->mark.offset ||
        size != filter->handed.offset)
        return evb_at(filter->location, undo(filter));
    committed(filter, filter->handed);
    store_changes(filter, false); /* at most a checkpoint, which only warns if it fails */
    unlock(filter);
    return 0;
}
