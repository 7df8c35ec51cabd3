/* Looking inside a filter: its structure, its health, and its checksums. */
#include "core/sizing.h"
#include "storage/survey.h"
#include "variants/growth.h"

#include <stdlib.h>

static evb_info describe(const struct evb_config *config)
{
    return (evb_info){.variant = config->variant,
                      .layout = config->layout,
                      .shards = config->shards,
                      .digest_bits = config->wide ? 128 : 64,
                      .seed = config->seed,
                      .capacity = config->capacity,
                      .fpr_target = config->target,
                      .ttl = config->ttl};
}

static uint64_t beyond(uint64_t offset, uint64_t start)
{
    return offset > start ? offset - start : 0;
}

int evb_get_info(evb_filter *filter, evb_info *info)
{
    const struct evb_header *header = &filter->image.header;
    evb_info own = describe(&filter->stack.config);
    own.tiers = filter->stack.count;
    own.bytes = evb_stack_bytes(&filter->stack);
    own.origins = filter->stack.origin_count;
    if (filter->store) {
        own.format = header->format;
        own.commit = filter->mark.commit;
        own.image_bytes = header->image_bytes;
        own.journal_bytes = filter->mark.offset - header->image_bytes;
        own.journal_commits = filter->mark.commit - header->commit;
        own.synced_bytes = filter->store->atomic ? own.journal_bytes
                                                 : beyond(filter->durable, header->image_bytes);
        own.checkpoint_overdue = evb_checkpoint_overdue(filter);
        own.commits_wait = filter->store->atomic;
        own.torn_bytes = filter->broken ? 0 : beyond(filter->size, filter->mark.offset);
    }
    return evb_sized_write(info, &own, sizeof own);
}

static int measure_all(evb_filter *filter, struct evb_tally *tallies, evb_stats *out)
{
    struct evb_filter_source source;
    evb_stats stats;
    TRY(evb_filter_source(filter, &source));
    TRY(evb_survey(&source.source, NULL, tallies));
    TRY(evb_summarise(&source.source, tallies, evb_now(filter), &stats));
    return evb_sized_write(out, &stats, sizeof stats);
}

int evb_get_stats(evb_filter *filter, evb_stats *stats)
{
    struct evb_tally *tallies = calloc(filter->stack.count + 1, sizeof *tallies);
    int result = tallies ? measure_all(filter, tallies, stats) : evb_no_memory();
    free(tallies);
    return evb_at(filter->location, result);
}

/* ---- Tiers ---- */

static evb_tier_info describe_tier(const struct evb_shape *shape, const struct evb_ledger *ledger)
{
    bool lines = shape->layout == EVB_LINES;
    return (evb_tier_info){.id = ledger->id,
                           .flags = (ledger->flags & EVB_SEALED ? EVB_TIER_SEALED : 0) |
                                    (ledger->flags & EVB_UNORDERED ? EVB_TIER_UNORDERED : 0),
                           .layout = shape->layout,
                           .cell_bits = shape->cell_bits,
                           .lines = lines ? shape->probes : 0,
                           .hashes = shape->probes * (lines ? EVB_LINE_WORDS : 1),
                           .cells = shape->cells,
                           .bytes = evb_shape_bytes(shape),
                           .capacity = ledger->capacity,
                           .budget = ledger->budget,
                           .expires = ledger->expires};
}

static int check_index(const evb_filter *filter, size_t index)
{
    if (index >= filter->stack.count)
        return evb_fail(EVB_EMISUSE, "there is no tier %zu among its %zu", index,
                        filter->stack.count);
    return 0;
}

static int get_tier(evb_filter *filter, size_t index, bool measure, evb_tier_info *out)
{
    TRY(check_index(filter, index));
    const struct evb_tier *tier = &filter->stack.tiers[index];
    evb_tier_info info = describe_tier(&tier->shape, &tier->ledger);
    info.offset = evb_image_find(&filter->image, tier->ledger.id).offset;
    if (!evb_tier_live(tier, evb_now(filter)))
        info.flags |= EVB_TIER_EXPIRED;
    else if (tier == evb_stack_open_tier(&filter->stack))
        info.flags |= EVB_TIER_OPEN;
    if (measure) {
        struct evb_filter_source source;
        struct evb_tally tally;
        TRY(evb_filter_source(filter, &source));
        TRY(evb_survey_tier(&source.source, index, &tally));
        info.keys = evb_measured_keys(&tier->shape, &tally);
        info.fpr = evb_measured_rate(&tier->shape, &tally);
        info.fill = evb_measured_fill(&tier->shape, &tally);
        info.stuck = tally.stuck;
    }
    return evb_sized_write(out, &info, sizeof info);
}

int evb_get_tier(evb_filter *filter, size_t index, evb_tier_info *tier)
{
    return evb_at(filter->location, get_tier(filter, index, false, tier));
}

int evb_measure_tier(evb_filter *filter, size_t index, evb_tier_info *tier)
{
    return evb_at(filter->location, get_tier(filter, index, true, tier));
}

int evb_plan(const evb_options *options, evb_info *info, evb_tier_info *tier)
{
    evb_options own;
    struct evb_stack stack = {0};
    TRY(evb_options_read(options, &own));
    TRY(evb_config_new(&own, &stack.config));
    struct evb_entry first = evb_first_tier(&stack, &own, evb_clock(&own));
    evb_info whole = describe(&stack.config);
    evb_tier_info planned = describe_tier(&first.shape, &first.ledger);
    whole.tiers = 1;
    whole.bytes = planned.bytes;
    planned.flags = EVB_TIER_OPEN;
    planned.keys = (double)planned.capacity;
    planned.fill = evb_expected_fill(&first.shape, planned.keys);
    planned.fpr = evb_expected_rate(&first.shape, planned.keys);
    planned.fpr += (1 - planned.fpr) * evb_collision_rate(stack.config.wide, planned.keys);
    if (info)
        TRY(evb_sized_write(info, &whole, sizeof whole));
    return tier ? evb_sized_write(tier, &planned, sizeof planned) : 0;
}

int evb_key_cells(evb_filter *filter, size_t index, const void *key, size_t size,
                  evb_cell cells[EVB_KEY_CELLS_MAX])
{
    evb_digest digest = filter->kernel->hash_one(filter->hashing, key, size);
    TRY(evb_at(filter->location, check_index(filter, index)));
    TRY(evb_at(filter->location, evb_load_keys(filter, &digest, 1)));
    return (int)evb_tier_probe(&filter->stack.tiers[index], digest, cells);
}

int evb_tier_cells(evb_filter *filter, size_t index, const uint8_t **cells)
{
    TRY(evb_at(filter->location, check_index(filter, index)));
    TRY(evb_at(filter->location, evb_load_tier(&filter->stack, &filter->stack.tiers[index])));
    *cells = (const uint8_t *)filter->stack.tiers[index].words;
    return 0;
}

/* ---- Verification ---- */

struct audit {
    evb_filter *filter;
    evb_damage_fn *report;
    void *context;
    uint64_t damaged;
};

/* Notes `result` if it is damage, and passes on any other failure. */
static int note(struct audit *audit, uint64_t offset, uint64_t size, int result)
{
    if (result != EVB_EDAMAGED && result != EVB_ENOTFILTER)
        return MIN(result, 0);
    audit->damaged++;
    if (audit->report)
        audit->report(audit->context, offset, size, evb_last_error());
    return 0;
}

/* One bad slot costs no key. It may also be in the middle of being written, so look twice. */
static int verify_slot(const evb_filter *filter, uint64_t offset)
{
    int sound = 0;
    for (int look = 0; look < 2 && sound == 0; look++)
        sound = evb_slot_verify(filter->store, filter->image.header.nonce, offset);
    if (sound == 0)
        return evb_fail(EVB_EDAMAGED,
                        "damaged: one of the two notes of the synced length fails its "
                        "checksum; the next sync rewrites it");
    return sound;
}

static int verify_chunks(struct audit *audit, uint64_t *buffer)
{
    evb_filter *filter = audit->filter;
    const struct evb_image *image = &filter->image;
    for (struct evb_place place = evb_image_first(image); place.entry;
         place = evb_image_next(image, place)) {
        const struct evb_shape *shape = &place.entry->shape;
        for (uint64_t chunk = 0; chunk < evb_shape_chunks(shape); chunk++) {
            uint64_t offset = place.offset + chunk * EVB_CHUNK_BYTES;
            size_t size = evb_chunk_bytes(shape, chunk);
            if (offset + size > filter->size)
                return 0; /* the open has reported that */
            int result = evb_store_read(filter->store, offset, buffer, size);
            TRY(note(audit, offset, size,
                     result < 0 ? result : evb_chunk_verify(place, chunk, buffer)));
            TRY(evb_report_progress(&filter->options, offset + size, filter->mark.offset));
        }
    }
    return 0;
}

static int verify(struct audit *audit, uint64_t *buffer)
{
    evb_filter *filter = audit->filter;
    const struct evb_header *header = &filter->image.header;
    struct evb_header reread;
    uint64_t durable;
    TRY(evb_check_owner(filter));
    TRY(note(audit, 0, EVB_TABLE_OFFSET, evb_header_read(filter->store, &reread, &durable)));
    for (uint64_t slot = EVB_PAGE; slot < EVB_TABLE_OFFSET; slot += EVB_PAGE)
        TRY(note(audit, slot, EVB_PAGE, verify_slot(filter, slot)));

    struct evb_image image = {*header, NULL};
    struct evb_stack stack = {.config = header->config};
    int result = evb_table_read(filter->store, filter->size, &image, &stack);
    free(image.table);
    evb_stack_clear(&stack);
    TRY(note(audit, EVB_TABLE_OFFSET, header->table_bytes, result));
    TRY(verify_chunks(audit, buffer));

    struct evb_mark mark = {header->image_bytes, header->nonce, header->commit};
    result = evb_journal_read(filter->store, &mark, filter->mark.offset, NULL, NULL);
    if (result == 0 && filter->image.table)
        result = evb_check_sound(filter);
    uint64_t start = MIN(mark.offset, filter->size);
    uint64_t end = MAX(MAX(filter->size, filter->durable), filter->mark.offset);
    return note(audit, start, end - start, result);
}

int evb_verify(evb_filter *filter, evb_damage_fn *report, void *context)
{
    if (!filter->store)
        return 0;
    struct audit audit = {filter, report, context, 0};
    uint64_t *buffer = evb_pages_allocate(EVB_CHUNK_BYTES);
    int result = buffer ? verify(&audit, buffer) : evb_no_memory();
    evb_pages_free(buffer, EVB_CHUNK_BYTES);
    if (result == 0 && audit.damaged)
        result = evb_fail(EVB_EDAMAGED, "damaged in %" PRIu64 " place%s", audit.damaged,
                          audit.damaged == 1 ? "" : "s");
    return evb_at(filter->location, result);
}
