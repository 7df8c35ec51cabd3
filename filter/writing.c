/* Taking and releasing the writer lock, and what must come before a change. */
#include "filter/filter.h"
#include "storage/stores/posix.h"

enum { SYNC_MS = 1000 };

/* filter.h states these. */
static void assert_invariants(const evb_filter *filter)
{
    [[maybe_unused]] const struct evb_position *position = &filter->position;
    [[maybe_unused]] bool locked = filter->writing.state != EVB_UNLOCKED;
    if (!evb_store_of(filter))
        return;
    assert(locked || (!evb_has_changes(filter) && !filter->writing.staged));
    assert(!position->stored.read_only || (!locked && !filter->upkeep.rewrite.output.store));
    if (position->failure)
        return;
    assert(MAX(position->durable, position->synced) <= position->stored.point.offset);
    assert(position->stored.point.offset <= position->stored.size);
    assert(!locked || position->generation == evb_store_of(filter)->generation);
}

int evb_check_writable(const evb_filter *filter)
{
    if (filter->position.stored.read_only)
        return evb_fail(EVB_EMISUSE, "the filter was opened read-only");
    if (filter->writing.state == EVB_HANDED_OVER)
        return evb_fail(EVB_EMISUSE, "call evb_lmdb_end() after evb_lmdb_commit()");
    return evb_check_owner(filter);
}

int evb_lock(evb_filter *filter, bool wait)
{
    struct evb_writing *writing = &filter->writing;
    struct evb_store *store = evb_store_of(filter);
    TRY(evb_check_writable(filter));
    if (writing->state == EVB_LOCKED)
        return 0;
    if (store) {
        TRY(store->ops->lock(store, wait));
        int result = evb_follow(filter);
        if (result == 0)
            result = evb_convert_format(filter);
        if (result < 0)
            store->ops->unlock(store);
        TRY(result);
        evb_leases_begin_turn(filter);
    }
    *writing = (struct evb_writing){EVB_LOCKED, .has_locked = true};
    assert_invariants(filter);
    return 0;
}

int evb_begin(evb_filter *filter)
{
    return evb_from(filter, evb_lock(filter, true));
}

int evb_is_awaited(evb_filter *filter)
{
    const struct evb_store *store = evb_store_of(filter);
    return store ? evb_from(filter, evb_lock_is_awaited(store->lock)) : 0;
}

void evb_unlock(evb_filter *filter)
{
    struct evb_store *store = evb_store_of(filter);
    if (evb_publish_leases(filter) < 0) /* after an abort; the keys will pass again */
        filter->leases.pending = 0;
    if (store && filter->writing.state != EVB_UNLOCKED)
        store->ops->unlock(store);
    if (filter->writing.state != EVB_UNLOCKED)
        filter->leases.commit = filter->position.stored.point.commit;
    evb_let_go(filter);
    filter->writing = (struct evb_writing){.has_locked = filter->writing.has_locked};
    assert_invariants(filter);
}

/* A turn that changed nothing counts too: its caller may rely on a key that it found there, and
 * that the writer who added the key has not synced. */
int evb_sync_when_due(evb_filter *filter)
{
    struct evb_syncing *syncing = &filter->syncing;
    syncing->owed |= filter->writing.state == EVB_LOCKED && evb_store_of(filter) &&
                     !(filter->options.flags & EVB_NO_SYNC);
    int64_t left = syncing->last + SYNC_MS - evb_uptime();
    if (!syncing->owed || left > 0) {
        TRY(evb_commit(filter));
        return syncing->owed ? (int)left : 0;
    }
    TRY(evb_sync(filter));
    *syncing = (struct evb_syncing){.last = evb_uptime()};
    return 0;
}

int evb_start_leasing(evb_filter *filter, int64_t *now)
{
    struct evb_store *store = evb_store_of(filter);
    filter->writing.staged = 0;
    evb_leases_leave_parent(filter);
    if (filter->writing.state == EVB_UNLOCKED && store && store->borrowed)
        return evb_fail(EVB_EMISUSE, "in your own environment, call evb_begin() before you "
                                     "change the filter, and before mdb_txn_begin()");
    if (filter->writing.state != EVB_LOCKED)
        TRY(evb_lock(filter, true));
    evb_step_upkeep(filter);
    *now = evb_now(filter);
    /* Pending keys are taken to be absent, but a clock that goes back can revive an expired one. */
    if (filter->contents->config.ttl && *now < filter->leases.clock)
        TRY(evb_publish_leases(filter));
    filter->leases.clock = *now;
    return filter->contents->config.ttl ? filter->contents->variant->expire(filter->contents, *now)
                                        : 0;
}

int evb_start_change(evb_filter *filter, int64_t *now)
{
    TRY(evb_start_leasing(filter, now));
    return evb_publish_leases(filter);
}

void evb_set_staged(evb_filter *filter, size_t count)
{
    filter->writing.staged = count;
}

void evb_hand_over(evb_filter *filter, struct evb_commit_point end)
{
    filter->writing = (struct evb_writing){EVB_HANDED_OVER, .has_locked = true, .handed = end};
}
