/* Committing within the caller's own LMDB transaction. */
#include "filter/filter.h"

static int hand_over(evb_filter *filter, struct MDB_txn *txn)
{
    const struct evb_stored *stored = &filter->position.stored;
    TRY(evb_check_writable(filter));
    if (!stored->store || !stored->store->borrowed || filter->writing.state != EVB_LOCKED || !txn)
        return evb_fail(EVB_EMISUSE, "evb_lmdb_commit() needs a transaction, and a handle from "
                                     "evb_lmdb_open() on which evb_begin() was called");
    struct evb_mark end = stored->mark;
    size_t size = 0;
    int result = evb_has_changes(filter) ? evb_seal(filter, &end, &size) : 0;
    evb_hand_over(filter, end);
    if (result < 0 || !size)
        return result;
    return evb_lmdb_store_write_in(stored->store, txn, stored->mark.offset,
                                   filter->contents->changes.bytes, size);
}

int evb_lmdb_commit(evb_filter *filter, struct MDB_txn *txn)
{
    return evb_from(filter, hand_over(filter, txn));
}

/* The lock has kept other writers out, so the store's size tells how the transaction ended. */
int evb_lmdb_end(evb_filter *filter)
{
    struct evb_store *store = evb_store_of(filter);
    if (filter->writing.state != EVB_HANDED_OVER)
        return evb_abort(filter);
    TRY(evb_from(filter, evb_check_owner(filter)));
    uint64_t size = 0;
    if (store->ops->follow(store, &size) < 0 || size == filter->position.stored.mark.offset ||
        size != filter->writing.handed.offset)
        return evb_undo(filter);
    evb_follow_commit(filter, filter->writing.handed);
    evb_store_changes(filter, false); /* at most a checkpoint, which only warns if it fails */
    evb_unlock(filter, true);
    return 0;
}
