#include "tests/support/script.h"

static int query(const struct life *life)
{
    int result = generation_of(life->filter);
    REQUIRE(result < 0 || result == life->changed);
    evb_stats stats = EVB_INIT(evb_stats);
    if (result >= 0)
        result = evb_get_stats(life->filter, &stats);
    return result < 0 ? result : evb_verify(life->filter, NULL, NULL);
}

static int sync_another(const char *location)
{
    evb_filter *filter = open_filter(location, 0);
    OK(evb_sync(filter));
    return evb_close(filter);
}

static int call(struct life *life, enum step step)
{
    const char *location = location_in(life->store, SEEN);
    evb_filter *filter = life->filter;
    switch (step) {
    case OPEN:
    case OPEN_NO_SYNC:
        life->no_sync = step == OPEN_NO_SYNC;
        return evb_open(location, SMALL(EVB_CREATE | (life->no_sync ? EVB_NO_SYNC : 0)),
                        &life->filter);
    case CHANGE:
        return change_to(filter, ++life->changed);
    case COMMIT:
        return evb_commit(filter);
    case SYNC:
        return evb_sync(filter);
    case CHECKPOINT:
        return evb_checkpoint(filter);
    case CLOSE:
        life->filter = NULL;
        return evb_close(filter);
    case QUERY:
        return query(life);
    case MERGE:
        return evb_merge(location, &location, 1, NULL, NULL);
    case SAVE:
        return evb_save(filter, location_in(life->store, OTHER), OPTIONS(.flags = EVB_REPLACE));
    case SYNC_ANOTHER:
        return sync_another(location);
    }
    abort();
}

int take_step(struct life *life, enum step step)
{
    int result = call(life, step);
    if (result < 0)
        return result;
    bool syncing = step == SYNC || step == CLOSE;
    if (syncing || step == COMMIT || step == CHECKPOINT)
        life->committed = life->changed;
    if ((syncing && !life->no_sync) || step == MERGE || step == SYNC_ANOTHER)
        life->synced = life->committed;
    else if (step == OPEN && life->synced < 0)
        life->synced = 0;
    return result;
}
