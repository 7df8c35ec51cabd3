/* Checking every checksum of a stored filter, and saying where the damage is. */
#include "filter/filter.h"

struct audit {
    evb_filter *filter;
    evb_damage_fn *report;
    void *context;
    uint64_t damaged, checked; /* places, and the furthest byte */
};

/* Reports damage and returns 0, so that the check goes on. Returns any other failure. */
static int note(struct audit *audit, uint64_t offset, uint64_t size, int result)
{
    if (result != EVB_EDAMAGED && result != EVB_ENOTFILTER)
        return MIN(result, 0);
    audit->damaged++;
    if (audit->report)
        audit->report(audit->context, offset, size, evb_last_error());
    return 0;
}

/* A writer may be in the middle of writing the slot, so a bad slot is read a second time. */
static int verify_slot(const evb_filter *filter, uint64_t offset)
{
    int sound = 0;
    for (int look = 0; look < 2 && sound == 0; look++)
        sound = evb_slot_verify(evb_store_of(filter), filter->position.stored.header.nonce, offset);
    if (sound == 0)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: one of the two notes of the synced length fails its "
                        "checksum; the next sync rewrites it");
    return sound;
}

static int note_cells(void *context, uint64_t offset, uint64_t size, int result)
{
    struct audit *audit = context;
    TRY(note(audit, offset, size, result));
    audit->checked = MAX(audit->checked, offset + size);
    return evb_report_progress(&audit->filter->options, audit->checked,
                               audit->filter->position.stored.point.offset);
}

static int verify_table(const struct evb_stored *stored)
{
    struct evb_contents *contents;
    void *table;
    TRY(evb_contents_for(&stored->header, stored, &contents));
    int result = evb_table_read(stored->store, stored->size, &stored->header, &table);
    if (result == 0)
        result = contents->variant->read_table(contents, table);
    evb_contents_free(contents);
    return result;
}

static int verify(struct audit *audit)
{
    const evb_filter *filter = audit->filter;
    const struct evb_stored *stored = &filter->position.stored;
    const struct evb_header *header = &stored->header;
    struct evb_header reread;
    uint64_t durable;
    TRY(evb_check_owner(filter));
    TRY(note(audit, 0, EVB_TABLE_OFFSET, evb_header_read(stored->store, &reread, &durable)));
    for (uint64_t slot = EVB_PAGE; slot < EVB_TABLE_OFFSET; slot += EVB_PAGE)
        TRY(note(audit, slot, EVB_PAGE, verify_slot(filter, slot)));
    int table = verify_table(stored);
    TRY(note(audit, evb_table_offset(header), header->table_bytes, table));
    TRY(filter->contents->variant->verify(filter->contents, !filter->position.failure, note_cells,
                                          audit));

    struct evb_commit_point point = evb_journal_start(header);
    int result = evb_journal_read(stored->store, &point, stored->point.offset, NULL, NULL);
    /* If the open failed though the table is sound, the damage follows the last commit read. */
    if (result == 0 && table == 0)
        result = evb_check_sound(filter);
    uint64_t start = MIN(point.offset, stored->size);
    uint64_t end = MAX(MAX(stored->size, filter->position.durable), stored->point.offset);
    return note(audit, start, end - start, result);
}

int evb_verify(evb_filter *filter, evb_damage_fn *report, void *context)
{
    struct audit audit = {filter, report, context, 0, 0};
    int result = evb_store_of(filter) ? verify(&audit) : 0;
    /* The handle had let go of its image, and a checkpoint has deleted it: check the new one. */
    if (result == -ESTALE && (result = evb_refresh(filter)) == 0)
        result = verify(&audit);
    evb_let_go(filter);
    if (result == 0 && audit.damaged)
        result = evb_fail(EVB_EDAMAGED, "damaged in %" PRIu64 " place%s", audit.damaged,
                          audit.damaged == 1 ? "" : "s");
    return evb_from(filter, result);
}
