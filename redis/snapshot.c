/* SCANDUMP's chunks all come from one export, the snapshot, so writers can go on meanwhile.
 *
 * A reader may die half way, so a timer frees each snapshot that has not been read for a minute.
 * That is why the snapshots are in a list here, and a value has only its snapshot's number: the
 * server may free a value on another thread, which could not stop a timer. */
#include "redis/module.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { ABANDONED_MS = 60000, CHECK_MS = 5000 };

static struct snapshot *snapshots;
static bool timer_is_set;

/* The pointer that leads to the value's snapshot, or else the NULL at the end of the list. */
static struct snapshot **link_to(const struct value *value)
{
    struct snapshot **link = &snapshots;
    while (*link && (*link)->number != value->snapshot_number)
        link = &(*link)->next;
    return link;
}

static void free_at(struct snapshot **link)
{
    struct snapshot *snapshot = *link;
    *link = snapshot->next;
    redis.Free(snapshot);
}

static void free_abandoned(redis_context *context, void *unused)
{
    for (struct snapshot **link = &snapshots; *link;) {
        if (redis.Milliseconds() - (*link)->read_at > ABANDONED_MS)
            free_at(link);
        else
            link = &(*link)->next;
    }
    if ((timer_is_set = snapshots != NULL))
        redis.CreateTimer(context, CHECK_MS, free_abandoned, unused);
}

struct snapshot *snapshot_of(const struct value *value)
{
    return *link_to(value);
}

void snapshot_free(const struct value *value)
{
    if (snapshot_of(value))
        free_at(link_to(value));
}

int snapshot_take(redis_context *context, struct value *value)
{
    static uint64_t last_number;
    void *bytes;
    size_t size;
    int result = evb_export(value->filter, &bytes, &size);
    /* The copy is in memory that the server counts. */
    struct snapshot *snapshot = result < 0 ? NULL : redis.TryAlloc(sizeof *snapshot + size);
    if (snapshot) {
        snapshot_free(value);
        value->snapshot_number = ++last_number;
        *snapshot = (struct snapshot){snapshots, last_number, redis.Milliseconds(), size};
        memcpy(snapshot->bytes, bytes, size);
        snapshots = snapshot;
        if (!timer_is_set)
            free_abandoned(context, NULL);
    }
    free(bytes);
    return result < 0 || snapshot ? result : -ENOMEM;
}
