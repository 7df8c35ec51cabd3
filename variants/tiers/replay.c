/* Rebuilding a stack from its table and its journal. Records name their tier and state every
 * decision, so this takes no probing, no policy and no floating point. Cells are left to load.c. */
#include "variants/tiers/table.h"

bool evb_tiers_admit(const struct evb_contents *contents, const struct evb_header *header)
{
    uint64_t fixed = header->tiers * sizeof(struct evb_entry) + header->origins * sizeof(uint64_t);
    uint64_t chunks = header->image_bytes / EVB_CHUNK_BYTES + header->tiers;
    return header->format == 1 && evb_stack_config_valid(evb_stack_of(contents)) &&
           header->tiers <= EVB_TIERS_MAX && header->origins <= EVB_ORIGINS_MAX &&
           header->table_bytes >= fixed && header->table_bytes - fixed <= chunks * sizeof(uint64_t);
}

/* Whether a tier with this entry could be part of the stack. */
static bool is_possible(const struct evb_stack *stack, const struct evb_entry *entry)
{
    const struct evb_ledger *ledger = &entry->ledger;
    return evb_shape_valid(&entry->shape) && entry->shape.cell_bits == evb_cell_bits(stack) &&
           ledger->id < UINT32_MAX &&
           !(ledger->flags & ~(EVB_SEALED | EVB_UNORDERED | EVB_NO_ROOM)) &&
           ledger->capacity <= EVB_CELLS_MAX && ledger->budget >= 0 &&
           ledger->budget <= EVB_RATE_MAX &&
           (stack->base.config.ttl ? ledger->expires > 0 && ledger->expires < 2 * EVB_TIME_MAX
                                   : ledger->expires == 0);
}

static int push_cold(struct evb_stack *stack, struct evb_entry entry)
{
    TRY(evb_stack_push(stack, entry));
    /* Only the store's length vouches for a tier's size. If it is short, the open will fail. */
    const struct evb_stored *stored = stack->base.stored;
    if (stored->size < stored->header.image_bytes)
        return 1;
    uint64_t chunks = evb_shape_chunks(&entry.shape);
    struct evb_backing *backing = evb_heap_allocate(stored->heap, sizeof *backing + chunks, true);
    if (!backing)
        return evb_no_memory();
    backing->cold = chunks;
    stack->tiers[stack->count - 1].backing = backing;
    return 1;
}

int evb_tiers_read_table(struct evb_contents *contents, void *table)
{
    struct evb_stack *stack = evb_stack_of(contents);
    const struct evb_header *header = &contents->stored->header;
    struct evb_image image = {header, table};
    bool sound = true;
    for (size_t i = 0; i < header->tiers && sound; i++) {
        uint32_t id = image.table[i].ledger.id;
        sound = is_possible(stack, &image.table[i]) && id < header->next_id;
        for (size_t j = 0; j < i && sound; j++)
            sound = image.table[j].ledger.id != id;
    }
    uint64_t table_bytes, image_bytes;
    if (!sound || !evb_image_sizes(image, &table_bytes, &image_bytes) ||
        table_bytes != header->table_bytes || image_bytes != header->image_bytes) {
        free(table);
        return evb_fail(EVB_EDAMAGED, "damaged: the tier table's values are impossible");
    }
    stack->table = table;
    stack->next_id = header->next_id;
    for (size_t i = 0; i < header->tiers; i++)
        TRY(push_cold(stack, image.table[i]));
    return evb_stack_add_origins(stack, evb_image_origins(image), header->origins);
}

static int apply_entry(struct evb_stack *stack, struct evb_tier *tier,
                       const struct evb_record *record)
{
    const struct evb_entry *entry = (const struct evb_entry *)(record + 1);
    if (record->size != sizeof *entry || entry->ledger.id != record->tier ||
        !is_possible(stack, entry) ||
        (tier ? memcmp(&tier->shape, &entry->shape, sizeof entry->shape) != 0
              : entry->ledger.id < stack->next_id))
        return 0;
    if (tier) {
        tier->ledger = entry->ledger;
        return 1;
    }
    /* No image vouches for this tier's size, and it can only be rebuilt in memory. A reader in a
     * small cgroup may still look at a part of it. */
    uint64_t bytes = evb_shape_bytes(&entry->shape);
    for (size_t i = 0; i < stack->count; i++)
        if (stack->tiers[i].ledger.id >= stack->base.stored->header.next_id)
            bytes += evb_shape_bytes(&stack->tiers[i].shape);
    return bytes > evb_physical_memory() ? evb_machine_holds(bytes) : push_cold(stack, *entry);
}

/* Ready chunks take the digests now; cold ones will find them in the journal. */
static void apply_digests(struct evb_stack *stack, struct evb_tier *tier,
                          const struct evb_record *record, uint64_t end)
{
    struct evb_backing *backing = tier->backing;
    struct evb_window ready = {tier->words, 0, tier->lines, NULL, EVB_READY};
    if (backing && backing->cold) {
        if (!backing->backlog_end)
            backing->backlog_start = stack->base.stored->point;
        backing->backlog_end = end;
        backing->backlog += evb_record_digests(record, stack->base.config.wide);
        ready.chunks = backing->chunks;
    }
    if (tier->words)
        evb_replay(stack, tier, &ready, record);
}

int evb_tiers_replay(struct evb_contents *contents, const struct evb_record *record, uint64_t end)
{
    struct evb_stack *stack = evb_stack_of(contents);
    struct evb_tier *tier = evb_stack_find(stack, record->tier);
    if (record->kind == EVB_RECORD_TIER)
        return apply_entry(stack, tier, record);
    if (record->kind == EVB_RECORD_ORIGIN && record->size == sizeof(uint64_t))
        TRY(evb_stack_add_origins(stack, (const uint64_t *)(record + 1), 1));
    else if (record->kind == EVB_RECORD_DROP && tier && !record->size)
        evb_stack_erase(stack, tier);
    else if (tier && record->size % (contents->config.wide ? 16 : 8) == 0 &&
             (record->kind == EVB_RECORD_ADD ||
              (record->kind == EVB_RECORD_REMOVE && contents->variant->removes)))
        apply_digests(stack, tier, record, end);
    else
        return 0;
    return 1;
}
