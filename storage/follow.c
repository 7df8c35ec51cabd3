/* Reading a store's header, table and journal into the stack. Cells are left to load.c. */
#include "storage/filter.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ATTEMPTS = 50 };

static int make_cold(evb_filter *filter, struct evb_tier *tier)
{
    uint64_t chunks = evb_shape_chunks(&tier->shape);
    tier->backing = calloc(1, sizeof *tier->backing + chunks);
    if (!tier->backing)
        return evb_no_memory();
    tier->backing->cold = chunks;
    filter->ready = false;
    return 0;
}

static int impossible(uint64_t end)
{
    return evb_fail(EVB_EDAMAGED,
                    "damaged: the journal record that ends at byte %" PRIu64 " is impossible", end);
}

static int apply_entry(evb_filter *filter, struct evb_tier *tier, const struct evb_record *record,
                       uint64_t end)
{
    struct evb_stack *stack = &filter->stack;
    const struct evb_entry *entry = (const struct evb_entry *)(record + 1);
    if (record->size != sizeof *entry || entry->ledger.id != record->tier ||
        !evb_stack_admits(stack, entry) ||
        (tier ? memcmp(&tier->shape, &entry->shape, sizeof entry->shape) != 0
              : entry->ledger.id < stack->next_id))
        return impossible(end);
    if (tier) {
        tier->ledger = entry->ledger;
        return 0;
    }
    /* No image vouches for this tier's size, and it can only be rebuilt in memory. A reader in a
     * small cgroup may still look at a part of it. */
    uint64_t bytes = evb_shape_bytes(&entry->shape);
    for (size_t i = 0; i < stack->count; i++)
        if (stack->tiers[i].ledger.id >= filter->image.header.next_id)
            bytes += evb_shape_bytes(&stack->tiers[i].shape);
    if (bytes > evb_physical_memory())
        return evb_machine_holds(bytes);
    TRY(evb_stack_push(stack, &entry->shape, &entry->ledger));
    return make_cold(filter, &stack->tiers[stack->count - 1]);
}

/* Ready chunks take the digests now; cold ones will find them in the journal. */
static void apply_digests(evb_filter *filter, struct evb_tier *tier,
                          const struct evb_record *record, uint64_t end)
{
    struct evb_backing *backing = tier->backing;
    struct evb_window ready = {tier->words, 0, tier->lines, NULL, EVB_READY};
    if (backing && backing->cold) {
        if (!backing->backlog_end)
            backing->backlog_start = filter->mark;
        backing->backlog_end = end;
        backing->backlog += evb_record_digests(record, filter->hashing.wide);
        ready.chunks = backing->chunks;
    }
    if (tier->words)
        evb_replay(filter, tier, &ready, record);
}

static int apply(void *context, const struct evb_record *record, uint64_t end)
{
    evb_filter *filter = context;
    struct evb_stack *stack = &filter->stack;
    struct evb_tier *tier = evb_stack_find(stack, record->tier);
    switch (record->kind) {
    case EVB_RECORD_TIER:
        return apply_entry(filter, tier, record, end);
    case EVB_RECORD_ADD:
    case EVB_RECORD_REMOVE:
        if (!tier || record->size % (filter->hashing.wide ? 16 : 8) ||
            (record->kind == EVB_RECORD_REMOVE && !evb_counts(&stack->config)))
            return impossible(end);
        apply_digests(filter, tier, record, end);
        return 0;
    case EVB_RECORD_DROP:
        if (!tier || record->size)
            return impossible(end);
        evb_stack_erase(stack, tier);
        return 0;
    case EVB_RECORD_ORIGIN:
        if (record->size != sizeof(uint64_t))
            return impossible(end);
        return evb_stack_add_origins(stack, (const uint64_t *)(record + 1), 1);
    case EVB_RECORD_COMMIT:
        return record->size ? impossible(end) : 0;
    default:
        return impossible(end);
    }
}

/* Up to the synced length every record must be sound. After it, the first that is not starts a
 * torn tail, so those are checked before any is applied. */
static int read_journal(evb_filter *filter)
{
    struct evb_store *store = filter->store;
    uint64_t sure = store->atomic ? filter->size : filter->durable, stop;
    uint64_t needed = MAX(sure, filter->mark.offset);
    if (filter->size < needed) {
        /* For whoever is salvaging, still read what there is. */
        if (filter->options.flags & EVB_SALVAGE)
            evb_journal_walk(store, &filter->mark, filter->size, apply, filter, &stop);
        return evb_fail(EVB_EDAMAGED, "damaged: cut short, to %" PRIu64 " of %" PRIu64 " bytes",
                        filter->size, needed);
    }
    TRY(evb_journal_read(store, &filter->mark, sure, apply, filter));
    if (filter->mark.offset < sure)
        return evb_fail(EVB_EDAMAGED, "damaged: the journal's synced part ends within a commit");
    struct evb_mark last = filter->mark;
    TRY(evb_journal_walk(store, &last, filter->size, NULL, NULL, &stop));
    return evb_journal_read(store, &filter->mark, last.offset, apply, filter);
}

/* Digests that the caller holds must mean the same in a filter that has replaced ours. */
static int check_successor(evb_filter *filter, const struct evb_config *config)
{
    if (!filter->stack.config.variant) {
        filter->hashing.seed = config->seed;
        filter->hashing.wide = config->wide;
    } else if (config->seed != filter->hashing.seed || config->wide != filter->hashing.wide ||
               evb_counts(config) != evb_counts(&filter->stack.config)) {
        return evb_fail(EVB_EREPLACED, "replaced, while open, by a filter with another seed, "
                                       "digest width or cell width");
    }
    return 0;
}

static int read_image(evb_filter *filter, const struct evb_header *header)
{
    struct evb_stack *stack = &filter->stack;
    TRY(check_successor(filter, &header->config));
    evb_stack_clear(stack);
    stack->config = header->config;
    free(filter->image.table);
    filter->image = (struct evb_image){*header, NULL};
    filter->mark = (struct evb_mark){header->image_bytes, header->nonce, header->commit};
    filter->spent = filter->retry_offset = 0;
    TRY(evb_table_read(filter->store, filter->size, &filter->image, stack));
    for (size_t i = 0; i < stack->count && filter->size >= header->image_bytes; i++)
        TRY(make_cold(filter, &stack->tiers[i]));
    return 0;
}

static int catch_up(evb_filter *filter)
{
    struct evb_store *store = filter->store;
    struct evb_header header;
    uint64_t adoption = store->adoption;
    /* The slots come before the size, or a sync in between would look like a truncation. */
    TRY(evb_header_read(store, &header, &filter->durable));
    TRY(store->ops->follow(store, &filter->size));
    if (store->adoption != adoption)
        return evb_fail(-ESTALE, "checkpoints came faster than the filter could be read");
    /* A file that was copied over is new, though it has the same inode. */
    if (filter->broken || adoption != filter->adoption ||
        header.checksum != filter->image.header.checksum)
        TRY(read_image(filter, &header));
    filter->adoption = adoption;
    filter->unsynced = true;
    TRY(read_journal(filter));
    filter->broken = 0;
    return 0;
}

static int set_broken(evb_filter *filter, int result)
{
    filter->broken = result;
    filter->ready = filter->changing = false;
    free(filter->broken_why);
    filter->broken_why = strdup(evb_last_error());
    return result;
}

int evb_follow(evb_filter *filter)
{
    struct evb_store *store = filter->store;
    for (int attempt = 1;; attempt++) {
        int result = store->ops->follow(store, &filter->size);
        bool current = !filter->broken && store->adoption == filter->adoption;
        if (current && (result < 0 || filter->size == filter->mark.offset))
            return result;
        if (result == 0)
            result = catch_up(filter);
        if (result == 0)
            return 0;
        set_broken(filter, result);
        if (result != -ESTALE || attempt == ATTEMPTS)
            return result;
    }
}

int evb_reload(evb_filter *filter)
{
    filter->broken = -ESTALE;
    filter->ready = false;
    evb_changes_clear(&filter->stack.changes);
    return evb_follow(filter);
}

int evb_check_sound(const evb_filter *filter)
{
    if (!filter->broken)
        return 0;
    return evb_fail(filter->broken, "%s",
                    filter->broken_why ? filter->broken_why : evb_strerror(filter->broken));
}

int evb_check_owner(const evb_filter *filter)
{
    if (filter->store && filter->process != getpid())
        return evb_fail(EVB_EMISUSE, "the handle came through fork(); open the filter again");
    return 0;
}

int evb_refresh(evb_filter *filter)
{
    if (!filter->store || filter->writing != EVB_UNLOCKED)
        return 0;
    int result = evb_check_owner(filter);
    return evb_at(filter->location, result < 0 ? result : evb_follow(filter));
}
