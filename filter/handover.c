/* Committing within the caller's own LMDB transaction. */
#include "filter/filter.h"

static int hand_over(evb_filter *filter, struct MDB_txn *txn)
{
    const struct evb_stored *stored = &filter->position.stored;
    TRY(evb_check_writable(filter));
    if (!stored->store || !stored->store->borrowed || filter->writing.state != EVB_LOCKED || !txn)
        return evb_fail(EVB_EMISUSE, "evb_lmdb_commit() needs a transaction, and a handle from "
                                     "evb_lmdb_open() on which evb_begin() was called");
    struct evb_commit_point end = stored->point;
    enum evb_upkeep work = filter->contents->changes.state == EVB_TOO_MANY ? EVB_FLUSH : 0;
    int result = evb_lmdb_store_borrow(stored->store, txn);
    if (result == 0 && evb_has_changes(filter))
        result = evb_write_commit(filter, work, &end);
    evb_lmdb_store_borrow(stored->store, NULL);
    evb_hand_over(filter, end);
    return result;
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
    if (store->ops->follow(store, &size) < 0 || size == filter->position.stored.point.offset ||
        size != filter->writing.handed.offset)
        return evb_undo(filter);
    evb_follow_commit(filter, filter->writing.handed);
    if (!filter->position.failure)
        evb_store_changes(filter, false); /* upkeep alone, which only warns if it fails */
    evb_unlock(filter);
    return 0;
}
