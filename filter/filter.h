/* The handle: one process's view of a filter, and its way to change the filter.
 *
 * A store (storage/stores/store.h) holds an image of the filter, and after it a journal of commits.
 * The handle's contents are that image, plus the commits that it has read, plus its own changes:
 *
 *   | image | commit | commit | commit | commit | torn tail |        changes, in private memory
 *                    ^        ^                 ^
 *                    durable  stored.point      the end of another writer's commit
 *
 * To follow the store is to read on from stored.point. If a checkpoint has replaced the image, the
 * handle drops its contents and reads the new image. Queries need no lock. A change needs the
 * writer lock, and taking the lock follows the store, so a writer always starts from the latest
 * commit.
 *
 *                 evb_begin(), or any change              evb_lmdb_commit()
 *     UNLOCKED ---------------------------------> LOCKED -------------------> HANDED_OVER
 *      ^  ^                                        |  |                            |
 *      |  +---- evb_commit(): append the changes --+  |                            |
 *      +------- evb_abort(): read the store afresh ---+                            |
 *      +------- evb_lmdb_end(): see how the caller's transaction ended ------------+
 *
 * A commit that fails leaves the handle LOCKED with its changes, to try again or to abort. A filter
 * in memory alone has no store and no lock: its first change makes it LOCKED for good.
 *
 * Two conditions can hold in any of those states:
 *   failed     Following stopped part way. Every query returns position.failure, until a later
 *              evb_follow() has read the store afresh.
 *   rewriting  The handle is writing a new image to a draft, in steps. The draft is published
 *              under the lock, or discarded if another writer's image comes first.
 *
 * Invariants, which writing.c asserts whenever the lock is taken or released:
 *   1. Changes and staged keys exist only under the lock, so no other commit can come between the
 *      state that they were decided on and their own commit.
 *   2. A handle that is read-only is never locked and never rewriting.
 *   3. Unless the handle has failed, it has read everything that is known to be on the disk, and
 *      nothing past the end of the store.
 *   4. Unless the handle has failed, it is on the store's present image while it has the lock.
 *
 * Each part of the handle below names the one file that writes it. */
#pragma once

#include "filter/lease_file.h"
#include "storage/runs/limits.h"
#include "variants/variant.h"

#include <pthread.h>
#include <stdatomic.h>

/* follow.c: how much of the store the contents reflect. */
struct evb_position {
    struct evb_stored stored;
    uint64_t generation; /* the store's, when the image was read */
    uint64_t durable;    /* bytes that the store says are on the disk */
    uint64_t synced;     /* bytes that this handle has itself seen to the disk */
    bool checked;        /* the handle has looked for commits that a power loss tore */
    /* If reading the store failed part way, the contents answer nothing until it is read again. */
    int failure;
    char *cause;
};

/* load.c: cells are read as keys first need them, and queries on several threads can do that. */
struct evb_loading {
    _Atomic enum evb_residence loaded;
    pthread_mutex_t mutex; /* held for each query while the filter is partly loaded */
};

/* look_ahead.c: other threads that are reading the contents' runs. */
struct evb_looking {
    atomic_uint threads;    /* that are reading now */
    atomic_uint shut;       /* calls of evb_shut_out() that have not been ended */
    atomic_bool has_hinted; /* the caller may hold digests whose high halves have hints */
};

/* writing.c: whether the handle may change the filter. */
struct evb_writing {
    enum {
        EVB_UNLOCKED,
        EVB_LOCKED,     /* it has the writer lock, or is in memory alone and needs none */
        EVB_HANDED_OVER /* it has the lock, and its changes are in the caller's LMDB transaction */
    } state;
    bool has_locked;                /* ever; it then shares the duty to sync and to tidy */
    struct evb_commit_point handed; /* where the journal will end if that transaction commits */
    size_t staged;                  /* keys that evb_stage() found new under this lock */
};

/* writing.c: what evb_sync_when_due() goes by. */
struct evb_syncing {
    int64_t last; /* evb_uptime() at its last sync, or when the handle was opened */
    bool owed;    /* it has ended a turn with the lock since then */
};

/* upkeep.c: the handle's work on the present image. */
struct evb_upkeep_state {
    uint64_t written; /* bytes that it has appended, or rewritten while it was busy */
    /* After a failure, the store must grow to these sizes before the handle tries again to write an
     * image, or a run. */
    uint64_t replace_again_at, append_again_at;
    bool warned;
    struct evb_rewrite rewrite; /* under way, if its output has a store */
};

/* leases.c: the keys that are in flight, here and in other writers. */
struct evb_leases {
    struct evb_lease_file file;
    size_t pending;  /* leases that are not in that table yet: see staging.c */
    bool unshared;   /* the file failed, so the handle knows only its own */
    int64_t clock;   /* at the last change */
    uint64_t commit; /* the last, when the handle let go of the lock */
};

struct evb_filter {
    struct evb_contents *contents; /* replaced, by follow.c, whenever the image is */
    struct evb_loading loading;
    struct evb_looking looking;
    struct evb_writing writing;
    struct evb_syncing syncing;
    struct evb_position position;
    struct evb_upkeep_state upkeep;
    struct evb_leases leases;
    struct evb_staging *staging; /* staging.c */

    /* Fixed for the handle's life, so that evb_hash() is safe beside any other call. */
    struct evb_hashing hashing;
    const struct evb_kernel *kernel;
    evb_options options;
    unsigned fork_depth; /* evb_fork_depth() in the process that opened it */
};

static inline struct evb_store *evb_store_of(const evb_filter *filter)
{
    return filter->position.stored.store;
}

/* Passes on a result, naming the filter in the message of a failure. */
static inline int evb_from(const evb_filter *filter, int result)
{
    return evb_at(filter->position.stored.location, result);
}

static inline bool evb_has_changes(const evb_filter *filter)
{
    return filter->contents->changes.state != EVB_UNCHANGED;
}

static inline int evb_check_sound(const evb_filter *filter)
{
    const struct evb_position *position = &filter->position;
    return position->failure
               ? evb_fail(position->failure, "%s",
                          position->cause ? position->cause : evb_strerror(position->failure))
               : 0;
}

static inline bool evb_is_loaded(const evb_filter *filter)
{
    return atomic_load_explicit(&filter->loading.loaded, memory_order_acquire) != EVB_PARTLY_LOADED;
}

/* ---- options.c ---- */

/* Copies the caller's options, of whatever release, into this release's, and checks each. */
int evb_options_read(const evb_options *given, evb_options *options);

/* Copies a structure that begins with `size` to the caller's, of whatever release. */
int evb_sized_write(void *out, const void *filled, size_t size);

/* Fails if an option contradicts an existing filter. */
int evb_options_agree(const evb_options *options, struct evb_contents *contents);

static inline int64_t evb_now(const evb_filter *filter)
{
    return filter->contents->config.ttl ? evb_clock(&filter->options) : EVB_TIMELESS;
}

/* ---- load.c ---- */

/* Loads the cells that the digests need, or for NULL all cells. While the filter is partly loaded
 * it also locks other threads out, and returns 1. After the query, give evb_load_end() that result.
 */
int evb_load_begin(evb_filter *filter, const evb_digest *digests, size_t count);
void evb_load_end(evb_filter *filter, int held);
/* If everything is loaded, tells the store, so that an idle handle keeps no old image in use. */
void evb_let_go(const evb_filter *filter);
/* evb_load_begin() and evb_load_end() at once, where no other thread is using the handle. */
int evb_load(evb_filter *filter, const evb_digest *digests, size_t count);
/* Loads everything, for a filter that is to live in memory alone. */
int evb_detach(evb_filter *filter);
/* The contents have been replaced or added to, so some may need loading again. */
void evb_load_again(evb_filter *filter);

/* ---- look_ahead.c ---- */

/* Between these two calls no other thread looks ahead, so the contents and their runs may be
 * replaced. The pairs nest. */
void evb_shut_out(evb_filter *filter);
void evb_let_in(evb_filter *filter);
/* evb_look_ahead(), for digests that the caller will never see. Returns whether any has a hint. */
bool evb_give_hints(evb_filter *filter, evb_digest *digests, size_t count);

/* ---- follow.c ---- */

/* Brings in what has been committed since the position. */
int evb_follow(evb_filter *filter);
/* Drops the contents, changes and all, and reads the store afresh. */
int evb_reload(evb_filter *filter);
/* Moves past a commit that this handle has just appended, and that the contents reflect. */
void evb_follow_append(evb_filter *filter, struct evb_commit_point point);
/* The same for a commit that has stored the handle's changes, which may be as a run. */
void evb_follow_commit(evb_filter *filter, struct evb_commit_point point);
/* Moves to an image that this handle has just published. */
void evb_follow_image(evb_filter *filter, const struct evb_header *header, bool synced);
/* Records that this handle has just synced all that it has read. */
void evb_follow_sync(evb_filter *filter);
/* Fails in a forked child. */
int evb_check_owner(const evb_filter *filter);
/* Fails in a forked child, or if the handle has failed. */
int evb_check_readable(const evb_filter *filter);

/* ---- upkeep.c ---- */

bool evb_upkeep_due(const evb_filter *filter, bool idle);
bool evb_checkpoint_overdue(const evb_filter *filter);

static inline bool evb_step_is_owed(const evb_filter *filter)
{
    return filter->contents->changes.owed >= evb_limits.step_entries;
}

/* The next five need the lock. */

/* Takes a step of a compaction and of a rewrite, once the changes owe that much. A bulk load so
 * waits often and briefly, between its calls, and its commit has only the flush left to do. */
void evb_step_upkeep(evb_filter *filter);
/* Stores the changes, and does the upkeep that is due. */
int evb_store_changes(evb_filter *filter, bool idle);
/* Appends one commit: a flush, a compaction or, if `work` is 0, the changes as records. Give *end
 * to evb_follow_commit() afterwards, or after a compaction to evb_follow_append(). */
int evb_write_commit(evb_filter *filter, enum evb_upkeep work, struct evb_commit_point *end);
/* Replaces the image and the journal by an image of the contents, changes and all. */
int evb_make_checkpoint(evb_filter *filter);
/* Makes a checkpoint if the store is in a format that is no longer written. */
int evb_convert_format(evb_filter *filter);

/* Writes the next step of a rewrite, which needs no lock. Returns 1, or 0 if none is under way. */
int evb_rewrite_step(evb_filter *filter);
void evb_abandon_rewrite(evb_filter *filter);
/* Another image has taken the place of the one that the handle was working on. */
void evb_forget_image(evb_filter *filter);

/* ---- writing.c ---- */

int evb_check_writable(const evb_filter *filter);
int evb_lock(evb_filter *filter, bool wait);
void evb_unlock(evb_filter *filter);
/* Before each change: forgets staged keys, takes the lock unless it is held, and publishes leases.
 */
int evb_start_change(evb_filter *filter, int64_t *now);
/* The same for staging and for ending leases, which leave pending leases as they are. */
int evb_start_leasing(evb_filter *filter, int64_t *now);
void evb_set_staged(evb_filter *filter, size_t count);
void evb_hand_over(evb_filter *filter, struct evb_commit_point end);

/* ---- staging.c ---- */

/* Their digests, the oldest first. */
const evb_digest *evb_pending_leases(const evb_filter *filter);

/* Unless they are wide, the high halves may hold hints from evb_look_ahead(). */
EVB_INLINE bool evb_same_digest(evb_digest a, evb_digest b, bool wide)
{
    return a.low == b.low && (!wide || a.high == b.high);
}

/* ---- leases.c. All these need the lock. ---- */

static inline bool evb_has_leases(const evb_filter *filter)
{
    const struct evb_lease_header *header = filter->leases.file.table.header;
    return header && header->count;
}

/* When the lock has been taken. */
void evb_leases_begin_turn(evb_filter *filter);
/* Before the leases are used. */
void evb_leases_leave_parent(evb_filter *filter);
/* Moves the pending leases to the table. The other calls here know only of those in the table. */
int evb_publish_leases(evb_filter *filter);
/* Whether the filter's room could run out before the leases do. */
bool evb_may_fill(evb_filter *filter);
/* How many of so many new keys leave room for the leased ones: at least one, or else a failure. */
int evb_room_beside_leases(evb_filter *filter, size_t count, int64_t now);
/* For keys that are distinct, absent and not leased. */
int evb_grant_leases(evb_filter *filter, const evb_digest *digests, size_t count,
                     uint64_t timeout_ms);
/* If there are leases, the first keeps those places in `digests` that have none, and returns how
 * many. The second takes the place of the variant's apply(). */
size_t evb_keep_unleased(evb_filter *filter, const evb_digest *digests, uint16_t *places,
                         size_t count);
int evb_change_beside_leases(evb_filter *filter, enum evb_operation operation,
                             const evb_digest *digests, size_t count, uint8_t *results,
                             int64_t now);

/* ---- commit.c ---- */

/* Syncs what has been committed, and says so in a slot. */
int evb_sync_store(evb_filter *filter);
int evb_undo(evb_filter *filter);
/* What closing does to the store. */
int evb_finish(evb_filter *filter);

/* ---- open.c ---- */

/* evb_open(), read-only, for one of so many filters that are open at once. */
int evb_open_input(const char *location, size_t count, evb_filter **filter);
int evb_filter_new(const char *location, const evb_options *options, evb_filter **made);
void evb_filter_free(evb_filter *filter);
