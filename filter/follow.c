/* Reading a store's header, table and journal into the contents. Cells are loaded later. */
#include "filter/filter.h"
#include "storage/stores/posix.h"

#include <stdlib.h>
#include <string.h>

/* A read starts again if a checkpoint comes in the middle of it. So many in a row are a fault. */
enum { ATTEMPTS = 50 };

static int replay(void *context, const struct evb_record *record, uint64_t end)
{
    struct evb_contents *contents = context;
    int possible = record->kind == EVB_RECORD_COMMIT
                       ? !record->size
                       : contents->variant->replay(contents, record, end);
    if (!possible)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: the journal record that ends at byte %" PRIu64 " is impossible",
                        end);
    return possible;
}

static int check_attached(void *store, const struct evb_record *record, uint64_t end)
{
    char *bytes = NULL;
    size_t size;
    int result =
        evb_is_attachment(record) ? evb_attachment_read(store, record, end, &bytes, &size) : 0;
    free(bytes);
    return result == EVB_EDAMAGED ? EVB_TORN : result;
}

/* Finds where the last whole commit ends. The first `sure` bytes are known to be on the disk. After
 * them, the first record that is not sound starts a torn tail.
 *
 * A power loss can also tear a piece and leave the records around it. So the first time, the pieces
 * after `sure` are read and checked too. Later calls skip that, since a power loss would have ended
 * this process. */
static int find_end(struct evb_position *position, uint64_t sure, uint64_t *end)
{
    const struct evb_stored *stored = &position->stored;
    struct evb_store *store = stored->store;
    struct evb_commit_point first = stored->point, last = first;
    uint64_t stop;
    if (!sure) { /* it was never synced, so only its end can lead to a recent manifest */
        TRY(evb_journal_skip(stored, &last, stored->size));
        uint64_t manifest = last.offset;
        TRY(evb_journal_walk(store, &last, stored->size, NULL, NULL, &stop));
        if (last.offset == manifest && manifest != first.offset)
            TRY(evb_journal_walk(store, (last = first, &last), stored->size, NULL, NULL, &stop));
        *end = last.offset;
        return 0;
    }
    if (sure > first.offset && sure < stored->size)
        TRY(evb_store_read(store, sure - sizeof(struct evb_record), &first.chain,
                           sizeof first.chain));
    first.offset = MAX(first.offset, sure);
    last = first;
    TRY(evb_journal_walk(store, &last, stored->size, NULL, NULL, &stop));
    if (!position->checked && last.manifest != first.manifest) {
        uint64_t claimed = last.offset;
        last = first;
        TRY(evb_journal_walk(store, &last, claimed, check_attached, store, &stop));
        position->checked = last.offset == claimed;
    } else {
        position->checked = true;
    }
    *end = last.offset;
    return 0;
}

static int read_journal(evb_filter *filter)
{
    struct evb_stored *stored = &filter->position.stored;
    struct evb_store *store = stored->store;
    uint64_t sure = store->atomic ? stored->size : filter->position.durable, end;
    uint64_t needed = MAX(sure, stored->point.offset);
    if (stored->size < needed) {
        /* For whoever is salvaging, still read what there is. */
        if (filter->options.flags & EVB_SALVAGE)
            evb_journal_walk(store, &stored->point, stored->size, replay, filter->contents, &end);
        return evb_fail(EVB_EDAMAGED, "damaged: cut short, to %" PRIu64 " of %" PRIu64 " bytes",
                        stored->size, needed);
    }
    TRY(find_end(&filter->position, sure, &end));
    TRY(evb_journal_skip(stored, &stored->point, end));
    TRY(evb_journal_read(store, &stored->point, end, replay, filter->contents));
    if (stored->point.offset < end)
        return evb_fail(EVB_EDAMAGED, "damaged: the journal's synced part ends within a commit");
    return 0;
}

static void start_at(evb_filter *filter, const struct evb_header *header)
{
    struct evb_position *position = &filter->position;
    if (header->nonce != position->stored.header.nonce)
        evb_forget_image(filter);
    position->stored.header = *header;
    position->stored.point = evb_journal_start(header);
    position->generation = position->stored.store->generation;
    position->synced = 0;
    position->checked = false;
}

static int read_image(evb_filter *filter, const struct evb_header *header)
{
    struct evb_stored *stored = &filter->position.stored;
    struct evb_contents *old = filter->contents, *contents;
    TRY(evb_contents_for(header, stored, &contents));
    /* Digests that the caller holds must mean the same in a filter that has replaced ours. */
    if (old &&
        (header->config.seed != old->config.seed || header->config.wide != old->config.wide ||
         header->config.urls != old->config.urls ||
         contents->variant->counts != old->variant->counts ||
         (filter->looking.has_hinted && contents->variant != old->variant))) {
        evb_contents_free(contents);
        return evb_fail(EVB_EREPLACED,
                        "replaced, while open, by a filter with another seed, key rule, digest "
                        "width or way of counting, or by a Bloom filter in the middle of a load");
    }
    if (!old)
        filter->hashing = evb_hashing_of(&header->config);
    evb_contents_free(old);
    filter->contents = contents;
    start_at(filter, header);
    void *table;
    TRY(evb_table_read(stored->store, stored->size, header, &table));
    return contents->variant->read_table(contents, table);
}

static int catch_up(evb_filter *filter)
{
    struct evb_position *position = &filter->position;
    struct evb_store *store = position->stored.store;
    struct evb_header header;
    uint64_t generation = store->generation;
    /* The slots come before the size, or a sync in between would look like a truncation. */
    TRY(evb_header_read(store, &header, &position->durable));
    TRY(store->ops->follow(store, &position->stored.size));
    if (store->generation != generation)
        return evb_fail(-ESTALE, "checkpoints came faster than the filter could be read");
    /* A file that was copied over is new, though it has the same inode. */
    if (position->failure || generation != position->generation ||
        header.checksum != position->stored.header.checksum)
        TRY(read_image(filter, &header));
    return read_journal(filter);
}

static int follow(evb_filter *filter)
{
    struct evb_position *position = &filter->position;
    struct evb_store *store = position->stored.store;
    for (int attempt = 1;; attempt++) {
        int result = store->ops->follow(store, &position->stored.size);
        bool current = !position->failure && store->generation == position->generation;
        if (current && (result < 0 || position->stored.size == position->stored.point.offset))
            return result;
        evb_load_again(filter);
        position->failure = result < 0 ? result : catch_up(filter);
        free(position->cause);
        position->cause = position->failure ? strdup(evb_last_error()) : NULL;
        if (position->failure != -ESTALE || attempt == ATTEMPTS)
            return position->failure;
    }
}

int evb_follow(evb_filter *filter)
{
    evb_shut_out(filter);
    int result = follow(filter);
    evb_let_in(filter);
    return result;
}

int evb_reload(evb_filter *filter)
{
    evb_shut_out(filter);
    filter->position.failure = -ESTALE;
    if (filter->contents)
        evb_changes_clear(&filter->contents->changes, EVB_UNCHANGED);
    int result = follow(filter);
    evb_let_in(filter);
    return result;
}

void evb_follow_append(evb_filter *filter, struct evb_commit_point point)
{
    struct evb_stored *stored = &filter->position.stored;
    filter->upkeep.written += point.offset - stored->point.offset;
    stored->point = point;
    stored->size = point.offset;
}

void evb_follow_commit(evb_filter *filter, struct evb_commit_point point)
{
    struct evb_stored *stored = &filter->position.stored;
    filter->position.checked = true;
    evb_changes_clear(&filter->contents->changes, EVB_UNCHANGED);
    if (point.manifest == stored->point.manifest) {
        evb_follow_append(filter, point);
        return;
    }
    /* A writer learns of its flush as any reader does, by following the store. If that runs out of
     * memory, a second try first frees the table. If that fails too the commit still stands, and
     * the handle reports the failure when it is next used. */
    filter->upkeep.written += point.offset - stored->point.offset;
    if (evb_follow(filter) < 0)
        evb_reload(filter);
}

void evb_follow_image(evb_filter *filter, const struct evb_header *header, bool synced)
{
    start_at(filter, header);
    evb_follow_commit(filter, filter->position.stored.point);
    filter->position.durable = synced ? header->image_bytes : 0;
}

void evb_follow_sync(evb_filter *filter)
{
    filter->position.durable = filter->position.synced = filter->position.stored.point.offset;
}

int evb_check_owner(const evb_filter *filter)
{
    if (evb_store_of(filter) && filter->fork_depth != evb_fork_depth())
        return evb_fail(EVB_EMISUSE, "the handle came through fork(); open the filter again");
    return 0;
}

int evb_check_readable(const evb_filter *filter)
{
    int result = evb_check_sound(filter);
    return evb_from(filter, result < 0 ? result : evb_check_owner(filter));
}

/* Whether nothing has been appended, judged with no system call by the zeros after the file's end.
 * A torn tail may be zeros too, so this holds only if the file ends with a commit. */
static bool is_up_to_date(const struct evb_position *position)
{
    const struct evb_stored *stored = &position->stored;
    struct evb_store *store = stored->store;
    return !position->failure && store->generation == position->generation &&
           stored->size == stored->point.offset && store->ops->still_ends_at &&
           store->ops->still_ends_at(store, stored->size);
}

int evb_refresh(evb_filter *filter)
{
    if (!evb_store_of(filter) || filter->writing.state != EVB_UNLOCKED)
        return 0;
    TRY(evb_from(filter, evb_check_owner(filter)));
    return is_up_to_date(&filter->position) ? 0 : evb_from(filter, evb_follow(filter));
}
