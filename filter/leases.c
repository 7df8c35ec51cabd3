/* Leases: "this handle has this key out, until this time".
 *
 *                  evb_lease_staged()              evb_add_leased(), or anyone's add
 *   absent ------------------------------> leased -----------------------------------> present
 *     ^                                       |
 *     +---------------------------------------+
 *       evb_release(), anyone's removal, the deadline, or the owner's closing or death
 *
 * A leased key is not in the contents, so no reader, merge or copy sees it, and nothing is ever
 * unmarked. A lease whose deadline has passed, or whose owner is dead, no longer stands. It stays
 * in the table until a writer comes across it. lease_file.h says where the table is. */
#include "filter/filter.h"
#include "storage/stores/posix.h"

#include <stdio.h>

enum {
    LOAD_MAX = 4,   /* leases a bucket, at which the table is swept */
    LOAD_SWEPT = 3, /* if more than these are left, it grows */
    PREFETCH = 16   /* keys; about as many as a core can fetch from memory at once */
};

constexpr uint64_t TIMEOUT_MAX = UINT64_C(1) << 46;

/* What one call knows. It asks the kernel about each owner only once. */
struct view {
    struct evb_lease_table table;
    const struct evb_lease_file *file;
    uint64_t now;
    struct owner {
        uint16_t number;
        bool lives;
    } owners[64];
};

static struct view view_in(const evb_filter *filter, const struct evb_lease_file *file)
{
    struct view view = {file->table, file, .now = (uint64_t)evb_uptime()};
    view.table.wide = filter->hashing.wide;
    return view;
}

static struct view view_of(const evb_filter *filter)
{
    return view_in(filter, &filter->leases.file);
}

EVB_INLINE bool stands(struct view *view, const struct evb_lease *lease)
{
    if (lease->deadline && lease->deadline <= view->now)
        return false;
    if (lease->owner == view->file->owner)
        return true;
    struct owner *owner = &view->owners[lease->owner % (sizeof view->owners / sizeof *owner)];
    if (owner->number != lease->owner)
        *owner = (struct owner){lease->owner, evb_lease_owner_lives(view->file, lease->owner)};
    return owner->lives;
}

/* Under the writer lock. */
EVB_INLINE struct evb_lease *find_standing(struct view *view, evb_digest digest)
{
    struct evb_lease *lease = evb_lease_find(&view->table, digest);
    if (!lease || stands(view, lease))
        return lease;
    evb_lease_erase(&view->table, lease);
    return NULL;
}

enum sweep { LAPSED, LAPSED_AND_OWN, LAPSED_AND_TIMED };

/* Erases leases, and puts the count right. */
static void sweep(evb_filter *filter, enum sweep which)
{
    struct view view = view_of(filter);
    const struct evb_lease *lease;
    uint64_t left = 0;
    EVB_EACH_LEASE(&view.table, lease)
    {
        if (!stands(&view, lease) || (which == LAPSED_AND_TIMED && lease->deadline) ||
            (which == LAPSED_AND_OWN && lease->owner == view.file->owner))
            evb_lease_erase(&view.table, lease);
        else
            left++;
    }
    view.table.header->count = left;
}

/* ---- Sharing ---- */

static bool shares(const evb_filter *filter)
{
    return evb_store_of(filter) && !filter->leases.unshared;
}

/* The handle's leases in the file end, so their keys may pass again. */
static void stop_sharing(evb_filter *filter)
{
    char message[2048];
    snprintf(message, sizeof message,
             "%s: keys in flight are not shared with other writers, so some may pass twice: %s",
             filter->position.stored.location, evb_last_cause());
    filter->leases.unshared = true;
    evb_lease_file_close(&filter->leases.file, evb_store_of(filter));
    if (filter->options.warn)
        filter->options.warn(filter->options.context, message);
}

void evb_leases_begin_turn(evb_filter *filter)
{
    struct evb_leases *leases = &filter->leases;
    if (shares(filter) && evb_lease_file_follow(&leases->file, evb_store_of(filter), true) < 0)
        stop_sharing(filter);
    /* Other writers cannot end leases that they do not see. One that has committed may have added a
     * key and removed it again, and that key must not be held back until its deadline. */
    if (leases->unshared && evb_has_leases(filter) &&
        leases->commit != filter->position.stored.point.commit)
        sweep(filter, LAPSED_AND_TIMED);
}

/* A filter in memory stays usable in a forked child, which owns none of its parent's leases. */
void evb_leases_leave_parent(evb_filter *filter)
{
    if (filter->leases.file.fork_depth == evb_fork_depth())
        return;
    evb_lease_file_close(&filter->leases.file, NULL);
    filter->leases.pending = 0;
}

/* Makes sure that the handle is an owner, and that the table can take so many more leases. */
static int reserve(evb_filter *filter, size_t count)
{
    struct evb_lease_file *file = &filter->leases.file;
    if (!file->owner) {
        TRY(evb_lease_file_join(file, shares(filter) ? evb_store_of(filter) : NULL));
        sweep(filter, LAPSED_AND_OWN);
    }
    if (file->table.header->count + count <= (uint64_t)LOAD_MAX << file->table.bits)
        return 0;
    sweep(filter, LAPSED);
    uint64_t buckets = howmany(file->table.header->count + count, LOAD_SWEPT);
    return buckets > UINT64_C(1) << file->table.bits ? evb_lease_file_grow(file, buckets) : 0;
}

/* ---- Room ---- */

bool evb_may_fill(evb_filter *filter)
{
    struct evb_contents *contents = filter->contents;
    return !contents->variant->grows ||
           contents->variant->headroom(contents, UINT32_MAX, 0) < UINT32_MAX;
}

int evb_room_beside_leases(evb_filter *filter, size_t count, int64_t now)
{
    for (bool swept = false; count && evb_has_leases(filter); swept = true) {
        int64_t leased = (int64_t)filter->leases.file.table.header->count;
        int64_t room =
            filter->contents->variant->headroom(filter->contents, (uint64_t)leased + count, now);
        if (room < 0 || room > leased)
            return (int)(room < 0 ? room : room - leased);
        if (swept)
            return evb_fail(EVB_EFULL,
                            "the filter is full: it cannot take another key, beside the %" PRId64
                            " in flight, and keep its rate of %g",
                            leased, filter->contents->config.target);
        sweep(filter, LAPSED);
    }
    return (int)count;
}

/* ---- What leases do to other changes ---- */

size_t evb_keep_unleased(evb_filter *filter, const evb_digest *digests, uint16_t *places,
                         size_t count)
{
    struct view view = view_of(filter);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t ahead = digests[places[MIN(i + PREFETCH, count - 1)]].low;
        __builtin_prefetch(&view.table.words[evb_lease_home(&view.table, ahead)]);
        uint16_t place = places[kept] = places[i];
        kept += !find_standing(&view, digests[place]);
    }
    return kept;
}

/* How many of the keys, from the first, can be added without taking the room of a leased one. */
static int keys_that_fit(evb_filter *filter, const evb_digest *digests, size_t count, int64_t now)
{
    struct evb_contents *contents = filter->contents;
    int fit = evb_room_beside_leases(filter, count, now);
    if (fit != EVB_EFULL)
        return fit;
    uint8_t present[EVB_BLOCK];
    struct view view = view_of(filter);
    TRY(contents->variant->apply(contents, EVB_OP_CONTAINS, digests, count, present, now));
    size_t done = 0;
    while (done < count && (present[done] || find_standing(&view, digests[done])))
        done++;
    return done ? (int)done : EVB_EFULL;
}

int evb_change_beside_leases(evb_filter *filter, enum evb_operation operation,
                             const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_contents *contents = filter->contents;
    bool removing = operation == EVB_OP_REMOVE || operation == EVB_OP_REMOVE_EVERYWHERE;
    int fit = removing ? (int)count : keys_that_fit(filter, digests, count, now);
    TRY(fit);

    /* A leased key is not new. Nor has it a count to remove: that would be another key's. */
    evb_digest others[EVB_BLOCK];
    uint16_t places[EVB_BLOCK];
    uint8_t outcomes[EVB_BLOCK];
    size_t kept = count = (size_t)fit;
    for (size_t i = 0; i < count; i++)
        places[i] = (uint16_t)i;
    if (operation == EVB_OP_ADD_NEW || (operation == EVB_OP_REMOVE && contents->variant->counts))
        kept = evb_keep_unleased(filter, digests, places, count);
    for (size_t i = 0; i < kept; i++)
        others[i] = digests[places[i]];
    int done =
        kept ? contents->variant->apply(contents, operation, others, kept, outcomes, now) : 0;
    TRY(done);
    count = (size_t)done < kept ? places[done] : count;
    memset(results, 0, count);
    for (size_t i = 0; i < MIN(kept, (size_t)done); i++)
        results[places[i]] = outcomes[i];

    struct view view = view_of(filter);
    for (size_t i = 0; operation != EVB_OP_ADD_NEW && i < count; i++) {
        evb_lease_prefetch(&view.table, digests[MIN(i + PREFETCH, count - 1)]);
        const struct evb_lease *lease = find_standing(&view, digests[i]);
        if (lease)
            evb_lease_erase(&view.table, lease);
        if (lease && removing)
            results[i] = EVB_REMOVED;
    }
    return (int)count;
}

/* ---- An owner's calls ---- */

int evb_grant_leases(evb_filter *filter, const evb_digest *digests, size_t count,
                     uint64_t timeout_ms)
{
    int result = reserve(filter, count);
    if (result < 0 && shares(filter)) {
        stop_sharing(filter);
        result = reserve(filter, count);
    }
    TRY(result);
    struct view view = view_of(filter);
    struct evb_lease lease = {.owner = view.file->owner,
                              .deadline = timeout_ms ? view.now + MIN(timeout_ms, TIMEOUT_MAX) : 0};
    view.table.header->count += count;
    for (size_t i = 0; i < count; i++) {
        evb_lease_prefetch(&view.table, digests[MIN(i + PREFETCH, count - 1)]);
        lease.digest = digests[i].low;
        evb_lease_insert(&view.table, lease, evb_lease_tag(&view.table, digests[i]));
    }
    return 0;
}

int evb_publish_leases(evb_filter *filter)
{
    if (filter->leases.pending)
        TRY(evb_grant_leases(filter, evb_pending_leases(filter), filter->leases.pending, 0));
    filter->leases.pending = 0;
    return 0;
}

static int add_all(struct evb_contents *contents, const evb_digest *digests, size_t count,
                   bool absent, int64_t now)
{
    const struct evb_variant_ops *variant = contents->variant;
    uint8_t results[EVB_BLOCK];
    for (int done; count; count -= (size_t)done, digests += done) {
        TRY(done = absent ? variant->make_room(contents, digests, count, now)
                          : variant->apply(contents, EVB_OP_ADD, digests, count, results, now));
        if (absent) {
            TRY(evb_changes_reserve(&contents->changes, (size_t)done, 1));
            TRY(variant->add_absent(contents, digests, (size_t)done, now));
        }
    }
    return 0;
}

/* Ends the handle's lease on the key, and returns 1 if it had one. */
static int end_lease(evb_filter *filter, struct view *view, evb_digest digest)
{
    const struct evb_lease *lease = view->table.header ? find_standing(view, digest) : NULL;
    if (!lease && filter->leases.pending) {
        TRY(evb_publish_leases(filter));
        *view = view_of(filter);
        lease = find_standing(view, digest);
    }
    if (!lease || lease->owner != view->file->owner)
        return 0;
    evb_lease_erase(&view->table, lease);
    return 1;
}

/* A key whose lease is pending is still absent, which spares a second lookup: no other writer has
 * had the lock, and this one's add would have published the lease. But a counting filter must look
 * again, since a count belongs in the oldest tier that claims the key, even by mistake. */
static int end_block(evb_filter *filter, const evb_digest *digests, size_t count, bool adds)
{
    int64_t now;
    TRY(evb_start_leasing(filter, &now));
    struct view view = view_of(filter);
    evb_digest ended[EVB_BLOCK];
    size_t kept = 0;
    bool absent = !filter->contents->variant->counts;
    /* Pending leases mostly end in the order in which they began. */
    const evb_digest *oldest = evb_pending_leases(filter);
    for (size_t i = 0; i < count; i++) {
        int held = 1;
        if (filter->leases.pending && evb_same_digest(*oldest, digests[i], view.table.wide)) {
            filter->leases.pending--;
            oldest++;
        } else {
            TRY(held = end_lease(filter, &view, digests[i]));
            absent &= !held;
        }
        ended[kept] = digests[i];
        kept += (size_t)held;
    }
    if (!adds || !kept)
        return 0;
    TRY(evb_load(filter, ended, kept));
    return add_all(filter->contents, ended, kept, absent, now);
}

static int end_leases(evb_filter *filter, const evb_digest *digests, size_t count, bool adds)
{
    for (size_t done = 0; done < count; done += EVB_BLOCK)
        TRY(evb_from(filter,
                     end_block(filter, digests + done, MIN(count - done, EVB_BLOCK), adds)));
    return 0;
}

int evb_add_leased(evb_filter *filter, const evb_digest *digests, size_t count)
{
    return end_leases(filter, digests, count, true);
}

int evb_release(evb_filter *filter, const evb_digest *digests, size_t count)
{
    return end_leases(filter, digests, count, false);
}

/* ---- Counting ---- */

static void tally(struct view *view, const struct evb_lease *lease, evb_lease_counts *counts)
{
    if (lease && stands(view, lease))
        ++*(lease->owner == view->file->owner ? &counts->own : &counts->others);
}

/* Without the writer lock a handle changes nothing, so a file that it has not open is only read. */
int evb_count_leases(evb_filter *filter, const evb_digest *digests, size_t count,
                     evb_lease_counts *counts)
{
    struct evb_lease_file visited = {0}, *file = &filter->leases.file;
    TRY(evb_from(filter, evb_check_owner(filter)));
    evb_leases_leave_parent(filter);
    TRY(evb_from(filter, evb_publish_leases(filter)));
    struct view view = view_of(filter);
    if (shares(filter) && filter->writing.state == EVB_UNLOCKED) {
        /* A file that its creator has yet to fill, or to open to others, has no leases. */
        evb_lease_file_follow(&visited, evb_store_of(filter), false);
        visited.owner = evb_same_file(&visited.status, &file->status) ? file->owner : 0;
        view = view_in(filter, &visited);
    }
    evb_lease_counts found = {0};
    const struct evb_lease *lease;
    if (!digests) {
        EVB_EACH_LEASE(&view.table, lease)
        {
            tally(&view, lease, &found);
        }
    }
    for (size_t i = 0; digests && view.table.header && i < count; i++)
        tally(&view, evb_lease_find(&view.table, digests[i]), &found);
    evb_lease_file_close(&visited, NULL);
    return evb_from(filter, evb_sized_write(counts, &found, sizeof found));
}
