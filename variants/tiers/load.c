/* Bringing cells into memory. A chunk is read, verified and given its part of the journal when a
 * key first needs it, so one key costs little in a filter of any size, and the answers are the
 * same as if all had been loaded. Once that has cost half as much as loading everything would,
 * everything is loaded, and keys never come here again. */
#include "variants/tiers/table.h"

#include <sys/mman.h>

/* Costs, in bytes of image that could be loaded in the same time. */
enum {
    PROBE_COST = 128,      /* of finding a probe's chunk under the lock: some 30 ns, at 4 GB/s */
    JOURNAL_SCAN_COST = 2, /* for each byte, to pick out a few chunks' digests */
    JOURNAL_LOAD_COST = 6  /* to replay them all */
};

void evb_replay(const struct evb_stack *stack, const struct evb_tier *tier,
                const struct evb_window *window, const struct evb_record *record)
{
    tier->ops->replay(tier, window, (const uint64_t *)(record + 1),
                      evb_record_digests(record, stack->base.config.wide), stack->base.config.wide,
                      record->kind == EVB_RECORD_REMOVE);
}

/* A tier that will hardly be written is mapped, and so shared with other processes. Any other is
 * read into huge pages, since copying on write, a small page at a time, is far slower. */
static int give_memory(struct evb_stack *stack, struct evb_tier *tier, struct evb_place place)
{
    if (stack->base.stored->heap)
        return evb_stack_allocate(stack, &tier->shape, &tier->words);
    struct evb_store *store = stack->base.stored->store;
    uint64_t bytes = evb_shape_bytes(&tier->shape);
    tier->words = evb_pages_reserve(bytes);
    if (!tier->words)
        return evb_no_memory();
    /* Written: the journal will touch over a quarter of its pages, or this handle may add to it. */
    bool written = tier->backing->backlog * tier->shape.probes > bytes / EVB_PAGE / 4 ||
                   (!stack->base.stored->read_only &&
                    (stack->base.variant->counts || tier == evb_stack_open_tier(stack)));
    /* If the cells would take over 3/4 of the memory, map it anyway: the kernel can drop a
     * mapping's clean pages, where it would otherwise have to kill the process. */
    if (place.entry && store->ops->map &&
        (!written || evb_machine_holds(evb_stack_bytes(stack) / 3 * 4) < 0))
        tier->backing->mapped = store->ops->map(store, place.offset, tier->words, bytes, false);
    return 0;
}

/* The first key's chunks take no more memory than their own. Later chunks each take the huge page
 * that they lie in, so that a handle that goes on to load everything is as fast as any. */
static int read_wanted(struct evb_stack *stack, struct evb_tier *tier)
{
    struct evb_place place = evb_stack_place(stack, tier->ledger.id);
    const struct evb_backing *backing = tier->backing;
    uint64_t chunks = evb_shape_chunks(&tier->shape), bytes = evb_shape_bytes(&tier->shape);
    bool few = chunks - backing->cold + backing->wanted <= EVB_LINE_PROBES_MAX;
    uint64_t step = few && backing->wanted < chunks ? EVB_CHUNK_BYTES : EVB_HUGE_PAGE;
    if (!tier->words)
        TRY(give_memory(stack, tier, place));
    for (uint64_t chunk = 0, usable = 0; chunk < chunks; chunk++) {
        /* NOLINTNEXTLINE(*.NullPointerArithm): give_memory() has set them */
        uint64_t *words = tier->words + chunk * EVB_CHUNK_WORDS;
        if (backing->chunks[chunk] != EVB_WANTED)
            continue;
        if (chunk * EVB_CHUNK_BYTES >= usable && !stack->base.stored->heap) {
            uint64_t start = chunk * EVB_CHUNK_BYTES / step * step;
            usable = MIN(start + step, evb_pages_size(bytes));
            TRY(evb_pages_use((char *)tier->words + start, usable - start));
        }
        TRY(backing->mapped ? evb_chunk_verify(place, chunk, words)
                            : evb_chunk_read(stack->base.stored->store, place, chunk, words));
    }
    return 0;
}

/* The bytes of cells that will be in the process's private memory once the wanted chunks are
 * loaded; 0 if none is wanted. */
static uint64_t private_bytes(const struct evb_stack *stack)
{
    const struct evb_store *store = stack->base.stored->store;
    uint64_t chunks = 0, wanted = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct evb_tier *tier = &stack->tiers[i];
        const struct evb_backing *backing = tier->backing;
        bool mappable =
            store && store->ops->map && tier->ledger.id < stack->base.stored->header.next_id;
        wanted += backing ? backing->wanted : 0;
        if (!mappable)
            chunks +=
                evb_shape_chunks(&tier->shape) - (backing ? backing->cold - backing->wanted : 0);
    }
    return wanted ? chunks * EVB_CHUNK_BYTES : 0;
}

/* Reading the journal fills one window of one tier, or else every tier's wanted chunks. */
struct reading {
    const struct evb_stack *stack;
    const struct evb_tier *only;
    struct evb_window window;
};

static int replay_record(void *context, const struct evb_record *record, uint64_t)
{
    const struct reading *reading = context;
    const struct evb_tier *tier = evb_stack_find(reading->stack, record->tier);
    if (!tier || (record->kind != EVB_RECORD_ADD && record->kind != EVB_RECORD_REMOVE))
        return 0;
    if (tier == reading->only) {
        evb_replay(reading->stack, tier, &reading->window, record);
    } else if (!reading->only && tier->backing && tier->backing->wanted) {
        bool all = tier->backing->wanted == evb_shape_chunks(&tier->shape);
        struct evb_window wanted = {tier->words, 0, tier->lines, all ? NULL : tier->backing->chunks,
                                    EVB_WANTED};
        evb_replay(reading->stack, tier, &wanted, record);
    }
    return 0;
}

/* Wanted chunks become ready. After a failure they may hold part of the journal, so their pages
 * are thrown away. The caller's allocator needs none of that: a failed import frees everything. */
static void settle_wanted(const struct evb_stack *stack, struct evb_tier *tier, bool loaded)
{
    struct evb_backing *backing = tier->backing;
    for (uint64_t chunk = 0; backing && backing->wanted; chunk++) {
        if (backing->chunks[chunk] != EVB_WANTED)
            continue;
        backing->chunks[chunk] = loaded ? EVB_READY : EVB_COLD;
        backing->cold -= loaded;
        backing->wanted--;
        if (!loaded && tier->words && !stack->base.stored->heap)
            madvise(tier->words + chunk * EVB_CHUNK_WORDS, evb_chunk_bytes(&tier->shape, chunk),
                    MADV_DONTNEED);
    }
}

/* Returns an enum evb_residence. */
static int load_wanted(struct evb_stack *stack)
{
    struct evb_commit_point start = stack->base.stored->point;
    uint64_t end = 0;
    int result = evb_machine_holds(private_bytes(stack));
    for (size_t i = 0; i < stack->count && result == 0; i++) {
        const struct evb_backing *backing = stack->tiers[i].backing;
        if (!backing || !backing->wanted)
            continue;
        result = read_wanted(stack, &stack->tiers[i]);
        if (backing->backlog && backing->backlog_start.offset < start.offset)
            start = backing->backlog_start;
        end = MAX(end, backing->backlog_end);
    }
    if (result == 0 && end)
        result = evb_journal_read(stack->base.stored->store, &start, end, replay_record,
                                  &(struct reading){.stack = stack});
    bool ready = true;
    for (size_t i = 0; i < stack->count; i++) {
        settle_wanted(stack, &stack->tiers[i], result == 0);
        ready &= !evb_tier_is_cold(&stack->tiers[i]);
    }
    return result < 0 ? result : ready ? EVB_ALL_LOADED : EVB_PARTLY_LOADED;
}

static void want(struct evb_backing *backing, uint64_t chunk)
{
    if (backing->chunks[chunk] == EVB_COLD) {
        backing->chunks[chunk] = EVB_WANTED;
        backing->wanted++;
    }
}

static void want_tier(struct evb_tier *tier)
{
    for (uint64_t chunk = 0; evb_tier_is_cold(tier) && chunk < evb_shape_chunks(&tier->shape);
         chunk++)
        want(tier->backing, chunk);
}

/* Returns whether loading key by key has now cost half as much as loading everything would. */
static bool want_keys(struct evb_stack *stack, const evb_digest *digests, size_t count)
{
    uint64_t chunks = 0, backlog = 0, scanned = 0;
    for (size_t i = 0; i < stack->count; i++) {
        struct evb_tier *tier = &stack->tiers[i];
        if (!evb_tier_is_cold(tier))
            continue;
        struct evb_backing *backing = tier->backing;
        for (size_t key = 0; key < count && backing->wanted < backing->cold; key++)
            for (unsigned probe = 0; probe < tier->shape.probes; probe++)
                want(backing, evb_tier_line(tier, digests[key], probe) / EVB_CHUNK_LINES);
        stack->loading_cost +=
            backing->wanted * EVB_CHUNK_BYTES + count * tier->shape.probes * PROBE_COST;
        chunks += evb_shape_chunks(&tier->shape);
        backlog += backing->backlog * sizeof(uint64_t);
        scanned += backing->wanted ? backing->backlog * sizeof(uint64_t) : 0;
    }
    stack->loading_cost += scanned * JOURNAL_SCAN_COST;
    return 2 * stack->loading_cost >= chunks * EVB_CHUNK_BYTES + backlog * JOURNAL_LOAD_COST;
}

int evb_tiers_load(struct evb_contents *contents, const evb_digest *digests, size_t count)
{
    struct evb_stack *stack = evb_stack_of(contents);
    if (!digests || want_keys(stack, digests, count))
        for (size_t i = 0; i < stack->count; i++)
            want_tier(&stack->tiers[i]);
    return load_wanted(stack);
}

int evb_load_tier(struct evb_stack *stack, struct evb_tier *tier)
{
    want_tier(tier);
    return evb_tier_is_cold(tier) ? load_wanted(stack) : 0;
}

int evb_stack_measure(struct evb_stack *stack, struct evb_tier *tier, struct evb_tally *tally)
{
    TRY(evb_load_tier(stack, tier));
    *tally = (struct evb_tally){0};
    evb_kernel()->measure(tier->shape.cell_bits, tier->words, tier->lines, tally);
    return 0;
}

int evb_read_chunks(const struct evb_stack *stack, const struct evb_tier *tier, uint64_t first,
                    uint64_t count, uint64_t *buffer, const uint64_t **words)
{
    *words = evb_tier_is_cold(tier) ? buffer : tier->words + first * EVB_CHUNK_WORDS;
    if (!evb_tier_is_cold(tier))
        return 0;
    const struct evb_stored *stored = stack->base.stored;
    struct evb_place place = evb_stack_place(stack, tier->ledger.id);
    for (uint64_t i = 0; i < count; i++) {
        int found = evb_chunk_read(stored->store, place, first + i, buffer + i * EVB_CHUNK_WORDS);
        TRY(evb_at(stored->location, found));
        if (!found)
            memset(buffer + i * EVB_CHUNK_WORDS, 0, evb_chunk_bytes(&tier->shape, first + i));
    }
    struct reading reading = {
        stack, tier, {buffer, first * EVB_CHUNK_LINES, count * EVB_CHUNK_LINES, NULL, 0}};
    struct evb_commit_point start = tier->backing->backlog_start;
    return evb_at(stored->location,
                  evb_journal_read(stored->store, &start, tier->backing->backlog_end, replay_record,
                                   &reading));
}

int evb_tiers_detach(struct evb_contents *contents, int64_t)
{
    struct evb_stack *stack = evb_stack_of(contents);
    if (!contents->stored->store) /* it is new */
        return evb_stack_allocate(stack, &stack->tiers->shape, &stack->tiers->words);
    TRY(evb_tiers_load(contents, NULL, 0));
    free(stack->table);
    stack->table = NULL;
    return 0;
}
