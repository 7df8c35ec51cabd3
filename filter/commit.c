/* Storing a handle's changes, syncing them, and undoing them. */
#include "filter/filter.h"

/* Returns 1 if it has left a rewrite under way. */
static int commit(evb_filter *filter, bool idle)
{
    evb_set_staged(filter, 0);
    if (filter->writing.state == EVB_UNLOCKED || !evb_store_of(filter))
        return 0;
    TRY(evb_check_writable(filter));
    TRY(evb_publish_leases(filter));
    if (!idle)
        evb_step_upkeep(filter);
    bool changed = evb_has_changes(filter), stepped = filter->contents->changes.stepped;
    if (changed || idle)
        TRY(evb_store_changes(filter, idle));
    evb_unlock(filter);
    return (changed && !stepped) || idle ? evb_rewrite_step(filter) : 0;
}

int evb_commit(evb_filter *filter)
{
    TRY(evb_from(filter, commit(filter, false)));
    return 0;
}

int evb_sync_store(evb_filter *filter)
{
    const struct evb_stored *stored = &filter->position.stored;
    struct evb_store *store = stored->store;
    if (store->lost_writes)
        return evb_fail(
            -EIO, "cannot sync: an earlier sync failed, and only a checkpoint can make up for it");
    TRY(store->ops->sync(store));
    if (!store->atomic && filter->position.durable < stored->point.offset)
        TRY(evb_slot_write(store, stored->header.nonce, stored->point.offset));
    evb_follow_sync(filter);
    return 0;
}

static int sync_commits(evb_filter *filter)
{
    const struct evb_position *position = &filter->position;
    if (!position->stored.store || filter->options.flags & (EVB_NO_SYNC | EVB_READ_ONLY) ||
        position->synced == position->stored.point.offset)
        return 0;
    TRY(evb_check_writable(filter));
    /* The first sync of a file takes the lock. A writer with EVB_NO_SYNC may have seen that the
     * file was never synced, and be writing an image that it will not sync. If that replaced the
     * file after our sync, a power loss could take keys that we have promised. A handle that has
     * failed takes the lock too, which reads the store afresh. */
    if ((!position->durable && !position->stored.store->atomic) || position->failure)
        TRY(evb_lock(filter, true));
    int result = evb_sync_store(filter);
    evb_unlock(filter);
    return result;
}

int evb_sync(evb_filter *filter)
{
    TRY(evb_commit(filter));
    return evb_from(filter, sync_commits(filter));
}

int evb_checkpoint(evb_filter *filter)
{
    TRY(evb_begin(filter));
    evb_set_staged(filter, 0);
    if (!evb_store_of(filter))
        return 0;
    TRY(evb_from(filter, evb_publish_leases(filter)));
    evb_abandon_rewrite(filter);
    int result = evb_make_checkpoint(filter);
    if (!evb_has_changes(filter))
        evb_unlock(filter);
    return evb_from(filter, result);
}

/* A writer that has changed nothing tidies too, as it may be the rerun of one that was killed while
 * it tidied. */
static int tidy_step(evb_filter *filter, bool wait)
{
    if (evb_store_of(filter) && filter->writing.has_locked && !filter->position.failure &&
        evb_upkeep_due(filter, true)) {
        /* Another writer has the lock, or has dropped or replaced the filter: leave it to them. */
        int result = evb_lock(filter, wait);
        if (result < 0 && result != -EAGAIN && result != -EINTR && result != -ENOENT &&
            result != EVB_EREPLACED)
            return evb_from(filter, result);
    }
    uint64_t image = filter->position.stored.header.nonce;
    int more = evb_from(filter, commit(filter, true));
    if (more || filter->position.stored.header.nonce == image || filter->position.failure)
        return more;
    /* A rewrite keeps the keys that were removed while it ran, so another may be due. */
    return evb_describe(filter->contents).runs > 1 && evb_upkeep_due(filter, true);
}

int evb_tidy_step(evb_filter *filter)
{
    return tidy_step(filter, false);
}

/* The first step does not wait for the lock, since this thread may hold it through another handle.
 * If that step leaves more to do it has had the lock, so the later steps can safely wait. */
int evb_tidy(evb_filter *filter)
{
    int more = tidy_step(filter, false);
    while (more == 1)
        more = tidy_step(filter, true);
    return more;
}

/* A handle that added a key and found it there has committed nothing. But its caller now counts on
 * that key, which the writer that did add it may not have synced. */
int evb_finish(evb_filter *filter)
{
    TRY(evb_tidy(filter));
    return filter->writing.has_locked ? evb_from(filter, sync_commits(filter)) : 0;
}

int evb_undo(evb_filter *filter)
{
    int result = evb_has_changes(filter) ? evb_reload(filter) : 0;
    evb_unlock(filter);
    return evb_from(filter, result);
}

int evb_abort(evb_filter *filter)
{
    if (!evb_store_of(filter))
        return evb_fail(EVB_EMISUSE, "a filter in memory alone has no commit to go back to");
    if (filter->writing.state == EVB_UNLOCKED)
        return 0;
    TRY(evb_from(filter, evb_check_writable(filter)));
    return evb_undo(filter);
}
