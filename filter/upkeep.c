/* Storing a handle's changes, with whatever upkeep the variant says is due (enum evb_upkeep).
 *
 * Upkeep that fails does not fail a commit: the changes go to the
 * journal, the writer says why once, and it is tried again later. */
#include "filter/filter.h"
#include "storage/stores/posix.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    RETRY_BYTES = 64 << 10,
    /* A reader must check every byte after the synced length, so a writer that appends runs keeps
     * those few. That also keeps each sync short. */
    UNSYNCED_BYTES = 32 << 20
};

static bool is_rewriting(const evb_filter *filter)
{
    return filter->upkeep.rewrite.output.store;
}

/* What the variant asks for, less what has failed lately. */
static unsigned upkeep_due(const evb_filter *filter, bool idle)
{
    const struct evb_upkeep_state *upkeep = &filter->upkeep;
    const struct evb_contents *contents = filter->contents;
    struct evb_activity activity = {idle, upkeep->written,
                                    is_rewriting(filter) ? &upkeep->rewrite : NULL};
    uint64_t end = filter->position.stored.point.offset + contents->changes.size;
    unsigned due = contents->variant->upkeep(contents, &activity);
    /* While other writers queue for the lock, the filter is not idle: the last of them will write
     * the new image. A flush is still worth while, or each of them would replay the journal. */
    if (idle && evb_lock_is_awaited(evb_store_of(filter)->lock) > 0) {
        activity.idle = false;
        due = (due & EVB_FLUSH) | contents->variant->upkeep(contents, &activity);
    }
    if (end < upkeep->replace_again_at)
        due &= ~(EVB_CHECKPOINT | EVB_REWRITE);
    if (end < upkeep->append_again_at)
        due &= ~(EVB_FLUSH | EVB_COMPACT);
    return due;
}

bool evb_upkeep_due(const evb_filter *filter, bool idle)
{
    return upkeep_due(filter, idle) & (EVB_CHECKPOINT | EVB_FLUSH | EVB_REWRITE);
}

/* A busy writer's store may pass the size at which a checkpoint is due, since a rewrite takes many
 * commits. EVB_OVERDUE allows for that. */
bool evb_checkpoint_overdue(const evb_filter *filter)
{
    const struct evb_contents *contents = filter->contents;
    return !evb_has_changes(filter) &&
           contents->variant->upkeep(contents, &(struct evb_activity){0}) & EVB_OVERDUE;
}

/* Warns once that upkeep has failed, and waits until the journal has doubled before it is tried
 * again. On a full disk, trying at every commit would write most of an image each time. */
static void put_off(evb_filter *filter, unsigned failed, const char *cause)
{
    const struct evb_stored *stored = &filter->position.stored;
    struct evb_upkeep_state *upkeep = &filter->upkeep;
    char message[2048];
    snprintf(message, sizeof message, "%s: the journal keeps growing, as no checkpoint can run: %s",
             stored->location, cause);
    if (filter->options.warn && !upkeep->warned)
        filter->options.warn(filter->options.context, message);
    upkeep->warned = true;
    if (failed & (EVB_CHECKPOINT | EVB_REWRITE))
        upkeep->replace_again_at =
            2 * stored->point.offset - stored->header.image_bytes + RETRY_BYTES;
    if (failed & (EVB_FLUSH | EVB_COMPACT))
        upkeep->append_again_at = 2 * stored->point.offset - stored->point.start + RETRY_BYTES;
}

/* ---- A new image ---- */

static void end_rewrite(evb_filter *filter)
{
    struct evb_rewrite *rewrite = &filter->upkeep.rewrite;
    free(rewrite->round.bytes);
    free(rewrite->runs.bytes);
    *rewrite = (struct evb_rewrite){0};
}

void evb_abandon_rewrite(evb_filter *filter)
{
    struct evb_store *store = evb_store_of(filter);
    if (is_rewriting(filter) && filter->fork_depth == evb_fork_depth()) {
        store->ops->discard(store);
        evb_lock_end_rewrite(store->lock);
    }
    end_rewrite(filter);
}

void evb_forget_image(evb_filter *filter)
{
    evb_abandon_rewrite(filter);
    filter->upkeep = (struct evb_upkeep_state){.warned = filter->upkeep.warned};
}

static int make_checkpoint(evb_filter *filter)
{
    struct evb_contents *contents = filter->contents;
    struct evb_store *store = evb_store_of(filter);
    struct evb_rewrite *rewrite = &filter->upkeep.rewrite;
    struct evb_output output = {.store = store, .replace = true};
    uint64_t durable;
    TRY(evb_header_read(store, &output.header, &durable));
    if (is_rewriting(filter))
        output.header = rewrite->output.header;
    /* Another writer may have synced keys. An image that is not synced could lose them. */
    output.sync = !(filter->options.flags & EVB_NO_SYNC) || durable;
    output.header.commit = filter->position.stored.point.commit + evb_has_changes(filter);
    int stale = 1;
    if (is_rewriting(filter)) {
        rewrite->output = output;
        int result = contents->variant->rewrite(contents, rewrite, EVB_REWRITE_END);
        output = rewrite->output;
        evb_lock_end_rewrite(store->lock);
        end_rewrite(filter);
        TRY(result);
    } else {
        TRY(stale = contents->variant->write(contents, &output));
    }
    evb_follow_image(filter, &output.header, output.sync);
    /* The commit stands even if this fails; the handle then says so when it is next used. */
    if (stale)
        evb_reload(filter);
    return 0;
}

int evb_make_checkpoint(evb_filter *filter)
{
    evb_shut_out(filter);
    int result = make_checkpoint(filter);
    evb_let_in(filter);
    return result;
}

/* The text between single quotes in a shell. */
static void quote(const char *text, char *quoted, size_t size)
{
    for (char *end = quoted + size - sizeof "'\\''"; *text && quoted < end; text++)
        quoted = *text == '\'' ? stpcpy(quoted, "'\\''") : (*quoted = *text, quoted + 1);
    *quoted = '\0';
}

int evb_convert_format(evb_filter *filter)
{
    const struct evb_contents *contents = filter->contents;
    if (filter->position.stored.header.format == EVB_FORMAT ||
        !(contents->variant->upkeep(contents, &(struct evb_activity){0}) & EVB_CONVERT_FORMAT))
        return 0;
    int result = evb_make_checkpoint(filter);
    if (result == 0 || result == EVB_EDAMAGED)
        return result < 0 ? result : evb_check_sound(filter);
    char cause[1024], location[1024];
    snprintf(cause, sizeof cause, "%s", evb_last_cause());
    quote(filter->position.stored.location, location, sizeof location);
    return evb_fail(result,
                    "nothing was changed, as it is in the format of release 2.0 and cannot be "
                    "converted where it is (%s); `bloom-merge -o COPY -- '%s'` converts a copy",
                    cause, location);
}

/* Begins a rewrite, or renews the announcement of the one under way. If another writer has
 * announced a rewrite, this handle leaves the work to that writer. */
static int begin_rewrite(evb_filter *filter)
{
    struct evb_store *store = evb_store_of(filter);
    struct evb_rewrite *rewrite = &filter->upkeep.rewrite;
    if (!evb_lock_announce_rewrite(store->lock)) {
        evb_abandon_rewrite(filter);
        return 0;
    }
    if (is_rewriting(filter))
        return 0;
    rewrite->output = (struct evb_output){.store = store, .replace = true};
    int result = filter->contents->variant->rewrite(filter->contents, rewrite, EVB_REWRITE_BEGIN);
    if (result < 0) {
        evb_lock_end_rewrite(store->lock);
        end_rewrite(filter);
    }
    return result;
}

int evb_rewrite_step(evb_filter *filter)
{
    struct evb_store *store = evb_store_of(filter);
    if (!is_rewriting(filter) || filter->position.failure)
        return 0;
    int result = filter->contents->variant->rewrite(filter->contents, &filter->upkeep.rewrite,
                                                    EVB_REWRITE_STEP);
    if (result == 0 && store->ops->pause)
        result = store->ops->pause(store);
    if (result == 0)
        return 1;
    if (result < 0)
        put_off(filter, EVB_REWRITE, evb_last_cause());
    evb_abandon_rewrite(filter);
    return 0;
}

/* ---- Appending ---- */

/* A writer that died, or whose write failed, may have left part of a commit. If a shorter one were
 * written over it, the rest would stay in the file for good. */
static int cut_torn_tail(evb_filter *filter)
{
    struct evb_stored *stored = &filter->position.stored;
    return stored->store->ops->cut(stored->store, stored->point.offset);
}

int evb_write_commit(evb_filter *filter, enum evb_upkeep work, struct evb_commit_point *end)
{
    const struct evb_stored *stored = &filter->position.stored;
    struct evb_contents *contents = filter->contents;
    *end = stored->point;
    if (stored->size > stored->point.offset)
        TRY(cut_torn_tail(filter));
    int result = contents->variant->append(contents, work, end);
    if (result < 0) /* if this fails too, the next writer to take the lock finds the tail */
        cut_torn_tail(filter);
    return result;
}

/* A failure is reported by the next evb_sync(). */
static void sync_before_run(evb_filter *filter)
{
    const struct evb_position *position = &filter->position;
    if (position->durable && !position->stored.store->atomic &&
        position->stored.point.offset - position->durable > UNSYNCED_BYTES)
        evb_sync_store(filter);
}

static int append(evb_filter *filter, enum evb_upkeep work)
{
    struct evb_commit_point end;
    if (work == EVB_FLUSH)
        sync_before_run(filter);
    TRY(evb_write_commit(filter, work, &end));
    evb_follow_commit(filter, end);
    return 0;
}

/* The handle keeps its changes, since a compaction changes no answer. */
static int compact(evb_filter *filter)
{
    struct evb_commit_point end;
    sync_before_run(filter);
    evb_shut_out(filter);
    int result = evb_write_commit(filter, EVB_COMPACT, &end);
    evb_let_in(filter);
    TRY(result);
    evb_follow_append(filter, end);
    return 0;
}

/* ---- All of it ---- */

void evb_step_upkeep(evb_filter *filter)
{
    struct evb_changes *changes = &filter->contents->changes;
    if (!evb_step_is_owed(filter) || evb_check_owner(filter) < 0)
        return;
    if (upkeep_due(filter, false) & EVB_REWRITE && begin_rewrite(filter) < 0)
        put_off(filter, EVB_REWRITE, evb_last_cause());
    evb_rewrite_step(filter);
    if (upkeep_due(filter, false) & EVB_COMPACT && compact(filter) < 0)
        put_off(filter, EVB_COMPACT, evb_last_cause());
    changes->owed = 0;
    changes->stepped = true;
}

/* A bulk load may rewrite the filter shortly before it ends. That image counts as written, so that
 * the load still ends with a rewrite, as it would have otherwise. */
static int checkpoint(evb_filter *filter, bool idle)
{
    bool ends_busy_rewrite = is_rewriting(filter) && !idle;
    TRY(evb_make_checkpoint(filter));
    if (ends_busy_rewrite)
        filter->upkeep.written = filter->position.stored.header.image_bytes;
    return 0;
}

struct attempts {
    unsigned failed;
    char cause[1024]; /* of the first failure */
};

static bool succeeds(struct attempts *attempts, enum evb_upkeep work, int result)
{
    if (result < 0 && !attempts->failed)
        snprintf(attempts->cause, sizeof attempts->cause, "%s", evb_last_cause());
    attempts->failed |= result < 0 ? work : 0;
    return result == 0;
}

/* Stores the changes in the first of these ways that is due and succeeds: a checkpoint, a flush, or
 * records in the journal. After a flush may come a checkpoint or a compaction, and then a rewrite
 * may begin. Changes that were too many for records can be stored only in the first two ways.
 *
 * If the journal fails too, as on a full disk, its error is returned and there is no warning. */
int evb_store_changes(evb_filter *filter, bool idle)
{
    const struct evb_contents *contents = filter->contents;
    bool too_many = contents->changes.state == EVB_TOO_MANY, stepped = contents->changes.stepped;
    unsigned due = upkeep_due(filter, idle);
    struct attempts attempts;
    attempts.failed = 0;
    if (too_many && !(contents->variant->upkeep(contents, &(struct evb_activity){0}) & EVB_FLUSH))
        return evb_make_checkpoint(filter);
    if (due & EVB_CHECKPOINT && succeeds(&attempts, EVB_CHECKPOINT, checkpoint(filter, idle)))
        return 0;
    bool flushed = false;
    if (due & EVB_FLUSH || too_many) {
        int result = append(filter, EVB_FLUSH);
        if (!(flushed = succeeds(&attempts, EVB_FLUSH, result)) && too_many)
            return result;
    }
    if (evb_has_changes(filter))
        TRY(append(filter, 0));
    /* Only now is it known how much the flush has written. */
    if (flushed)
        due = filter->position.failure ? 0 : upkeep_due(filter, idle) & ~attempts.failed;
    if (flushed && due & EVB_CHECKPOINT &&
        succeeds(&attempts, EVB_CHECKPOINT, checkpoint(filter, idle)))
        return 0;
    if (flushed && due & EVB_COMPACT && (idle || !stepped))
        succeeds(&attempts, EVB_COMPACT, compact(filter));
    /* A rewrite that has had its steps has not fallen behind by what this commit has written. */
    if (stepped && is_rewriting(filter))
        filter->upkeep.rewrite.old_size = filter->position.stored.point.offset;
    if (due & EVB_REWRITE && !filter->position.failure)
        succeeds(&attempts, EVB_REWRITE, begin_rewrite(filter));
    if (attempts.failed)
        put_off(filter, attempts.failed, attempts.cause);
    return 0;
}
