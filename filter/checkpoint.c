/* When the journal gives way to a new image, and the making of it. */
#include "filter/filter.h"

#include <stdio.h>

/* Less journal than this is never worth a checkpoint, which costs two syncs: while the writer is
 * busy, and when it rests. A reader passes over the second in about a millisecond. */
enum { BUSY_FLOOR = 64 << 10, RESTING_FLOOR = 4 << 20 };

/* How many bytes besides its cells the filter may keep in its store.
 *
 * Replaying a journal of twice the cells' size takes about as long as writing them does. LMDB
 * holds the old image, the journal and the new image at once, and never shrinks. A filter with a
 * TTL is meant to stay level. One whose writer rests should answer its first key at once.
 *
 * But a run that adds a few keys after a killed bulk load has read little of that journal, and
 * folding it would take some 25 times as long as the run. It leaves that to a larger run. */
static uint64_t waste_allowed(const evb_filter *filter, bool resting)
{
    const struct evb_variant_ops *variant = filter->contents->variant;
    resting = resting && !(variant->read_little && variant->read_little(filter->contents));
    uint64_t cells = evb_describe(filter->contents).bytes;
    uint64_t allowed = filter->contents->config.ttl   ? cells / 4
                       : evb_store_of(filter)->atomic ? cells / 2
                                                      : 2 * cells;
    allowed = MAX(allowed, BUSY_FLOOR);
    return resting ? MIN(allowed, MAX(cells / 64, RESTING_FLOOR)) : allowed;
}

static uint64_t waste(const evb_filter *filter)
{
    const struct evb_stored *stored = &filter->position.stored;
    return stored->mark.offset - stored->header.image_bytes +
           filter->contents->variant->obsolete(filter->contents);
}

bool evb_checkpoint_due(const evb_filter *filter, bool resting)
{
    const struct evb_stored *stored = &filter->position.stored;
    uint64_t pending = filter->contents->changes.size;
    bool put_off = filter->retry.nonce == stored->header.nonce &&
                   stored->mark.offset + pending < filter->retry.offset;
    return !put_off && waste(filter) + pending > waste_allowed(filter, resting);
}

/* A commit is weighed before the records that end it are added, so allow for those. */
bool evb_checkpoint_overdue(const evb_filter *filter)
{
    uint64_t ending =
        (evb_describe(filter->contents).tiers + 1) * (sizeof(struct evb_record) + EVB_NOTE_MAX);
    return !evb_has_changes(filter) && waste(filter) > waste_allowed(filter, false) + ending;
}

int evb_make_checkpoint(evb_filter *filter)
{
    struct evb_output output = {.store = evb_store_of(filter), .replace = true};
    uint64_t durable;
    TRY(evb_header_read(output.store, &output.header, &durable));
    /* Another writer may have synced keys. An image that is not synced could lose them. */
    output.sync = !(filter->options.flags & EVB_NO_SYNC) || durable;
    output.header.commit = filter->position.stored.mark.commit + evb_has_changes(filter);
    int stale = filter->contents->variant->write(filter->contents, &output);
    TRY(stale);
    evb_follow_image(filter, &output.header, output.sync);
    /* The commit stands even if this fails; the handle then says so when it is next used. */
    if (stale)
        evb_reload(filter);
    return 0;
}

/* Trying at every commit would write most of an image each time, so wait for twice the journal. */
void evb_put_off_checkpoint(evb_filter *filter, const char *cause)
{
    const struct evb_stored *stored = &filter->position.stored;
    char message[2048];
    snprintf(message, sizeof message, "%s: the journal keeps growing, as no checkpoint can run: %s",
             stored->location, cause);
    if (filter->options.warn && !filter->retry.offset)
        filter->options.warn(filter->options.context, message);
    filter->retry = (struct evb_retry){
        stored->header.nonce, 2 * stored->mark.offset - stored->header.image_bytes + BUSY_FLOOR};
}
