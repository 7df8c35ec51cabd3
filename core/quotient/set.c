/* When a set's parts are rebuilt, and at what size. */
#include "core/quotient/set.h"

#include "core/error.h"
#include "core/kernel.h"
#include "core/pages.h"

enum {
    /* Up to this many keys, and towards a capacity that was given, a part grows in long steps. */
    SMALL_PART = 600,
    LONG_STEP = 4,
    /* Twice and a half what a key usually takes. Below it, a part is not worth shrinking. */
    LOOSE_BYTES_PER_KEY = 22,
    /* Every part's keys expire at the same moment. A call sweeps parts until it has gone through so
     * many keys, in about 2 ms, and leaves the other parts to later calls. */
    SWEPT_PER_CALL = 1 << 18
};

static size_t set_bytes(bool timed)
{
    return sizeof(struct evb_set) + (timed ? sizeof(struct evb_label[EVB_PARTS][EVB_LABELS]) : 0);
}

int evb_set_new(const evb_options *heap, bool timed, uint64_t salt, struct evb_set **made)
{
    struct evb_set *set = evb_heap_allocate_pages(heap, set_bytes(timed));
    if (!set)
        return evb_no_memory();
    set->kernel = evb_kernel();
    set->arena = (struct evb_arena){.heap = heap, .parts = set->parts};
    set->timed = timed;
    set->salt = salt;
    set->overflow_slots = evb_slots_for(1, timed);
    for (unsigned index = 0; index < EVB_PARTS; index++)
        evb_part_clear(set, index, false);
    *made = set;
    return 0;
}

void evb_set_free(struct evb_set *set)
{
    if (!set)
        return;
    for (unsigned index = 0; set->arena.heap && index < EVB_PARTS; index++)
        evb_arena_place(&set->arena, index, 0);
    evb_pages_free(set->arena.base, set->arena.size);
    evb_heap_free_pages(set->arena.heap, set->scratch, set->scratch_bytes);
    evb_heap_free_pages(set->arena.heap, set, set_bytes(set->timed));
}

void evb_set_empty(struct evb_set *set)
{
    for (unsigned index = 0; index < EVB_PARTS; index++)
        evb_part_clear(set, index, true);
}

uint64_t evb_set_count(const struct evb_set *set)
{
    uint64_t count = 0;
    for (unsigned index = 0; set && index < EVB_PARTS; index++)
        count += set->parts[index].keys;
    return count;
}

uint64_t evb_part_erasable(const struct evb_set *set, unsigned index)
{
    uint64_t keys = 0;
    for (unsigned label = 1; set->timed && label < EVB_LABELS; label++)
        if (set->labels[index][label].expires <= set->erasable)
            keys += set->labels[index][label].keys;
    return keys;
}

static bool is_sparse(const struct evb_part *part, uint64_t keys)
{
    return evb_part_bytes(part) > keys * LOOSE_BYTES_PER_KEY + 3 * EVB_LINE_BYTES;
}

/* Gives the keys of one label to a later one, so that none goes early. Two labels that have both
 * expired are best. Failing that, the two latest came from clocks that were ahead. */
static void merge_two_labels(struct evb_label *labels, int64_t now, uint8_t *relabel)
{
    uint8_t order[EVB_LABELS];
    for (unsigned label = 1; label < EVB_LABELS; label++) {
        unsigned place = label;
        for (; place > 1 && labels[order[place - 1]].expires > labels[label].expires; place--)
            order[place] = order[place - 1];
        order[place] = label;
    }
    unsigned place = labels[order[2]].expires <= now ? 1 : EVB_LABELS - 2;
    unsigned earlier = order[place], later = order[place + 1];
    relabel[earlier] = (uint8_t)later;
    labels[later].keys += labels[earlier].keys;
    labels[earlier] = (struct evb_label){0};
}

/* Takes the erasable items out of the scratch memory, and with `frees` makes sure that some label
 * is free. */
static uint64_t sweep(const struct evb_set *set, uint64_t count, struct evb_label *labels,
                      bool frees)
{
    uint64_t *items = set->scratch;
    uint8_t relabel[EVB_LABELS] = {0};
    for (unsigned label = 1; label < EVB_LABELS; label++) {
        if (labels[label].expires > set->erasable && labels[label].keys)
            relabel[label] = (uint8_t)label;
        else
            labels[label] = (struct evb_label){0};
    }
    if (frees && !memchr(relabel + 1, 0, EVB_LABELS - 1))
        merge_two_labels(labels, set->now, relabel);
    uint64_t kept = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint8_t label = relabel[evb_item_label(items[i])];
        items[kept] = evb_item(items[i] >> 8, label);
        kept += label != 0;
    }
    return kept;
}

/* With `incoming`, the part is growing: it gets room for so many, and a label for them. */
static int rebuild(struct evb_set *set, unsigned index, uint64_t incoming)
{
    uint64_t count = set->parts[index].keys;
    TRY(evb_set_scratch(set, count));
    evb_part_unpack(set, index, set->scratch);
    struct evb_label labels[EVB_LABELS];
    if (set->timed) {
        memcpy(labels, set->labels[index], sizeof labels);
        count = sweep(set, count, labels, incoming);
    }
    uint64_t share = set->capacity / EVB_PARTS;
    uint64_t ahead = incoming ? MIN(count * LONG_STEP, MAX(share + share / 32, SMALL_PART)) : 0;
    if (count || incoming)
        TRY(evb_part_build(set, index, count, MAX(count, ahead), incoming));
    else
        evb_part_clear(set, index, false);
    if (set->timed)
        memcpy(set->labels[index], labels, sizeof labels);
    return 0;
}

/* The label for a time: the one that has it, or else one that no key has; 0 if there is none. */
static unsigned find_label(const struct evb_label *labels, int64_t expires)
{
    unsigned found = 0;
    for (unsigned label = EVB_LABELS; --label;) {
        if (labels[label].expires == expires)
            return label;
        found = labels[label].keys ? found : label;
    }
    return found;
}

EVB_INLINE bool is_ready(const struct evb_set *set, unsigned index, uint64_t incoming,
                         int64_t expires)
{
    const struct evb_part *part = &set->parts[index];
    return part->room >= incoming &&
           (!set->timed ||
            (set->labels[index][part->label].expires == expires && !part->sweep_due));
}

/* For the space, or because the labels are running out: a part that has none left cannot wait. */
static bool is_worth_sweeping(const struct evb_set *set, unsigned index)
{
    unsigned unused = 0;
    for (unsigned label = 1; label < EVB_LABELS; label++)
        unused += !set->labels[index][label].keys;
    return evb_part_erasable(set, index) > (unused > 1 ? set->parts[index].keys / 4 : 0);
}

/* A new slice of time is also when a part whose traffic has ebbed gives back its space. `swept`
 * counts the keys that this call has gone through. */
static int make_ready(struct evb_set *set, unsigned index, uint64_t incoming, int64_t expires,
                      uint64_t *swept)
{
    struct evb_part *part = &set->parts[index];
    part->sweep_due = set->timed && is_worth_sweeping(set, index);
    if (part->room < incoming || (set->timed && !find_label(set->labels[index], expires)) ||
        (part->sweep_due && *swept < SWEPT_PER_CALL)) {
        *swept += part->keys;
        TRY(rebuild(set, index, incoming));
        part->sweep_due = false;
    }
    if (set->timed) {
        part->label = (uint8_t)find_label(set->labels[index], expires);
        set->labels[index][part->label].expires = expires;
    }
    return 0;
}

/* Every digest might go to the overflow, so each part must have room for all that come to it. */
int evb_set_make_room(struct evb_set *set, const struct evb_set_call *call)
{
    uint32_t incoming[EVB_PARTS] = {0};
    uint64_t swept = 0;
    for (size_t i = 0; i < call->count; i++)
        incoming[evb_part_of(call->digests[i * call->stride])]++;
    for (unsigned index = 0; index < EVB_PARTS; index++)
        if (!is_ready(set, index, incoming[index], call->expires) && incoming[index])
            TRY(make_ready(set, index, incoming[index], call->expires, &swept));
    return 0;
}

/* A part that cannot be rebuilt for lack of memory stays right, and only stays large. */
EVB_INLINE void shrink_if_sparse(struct evb_set *set, unsigned index)
{
    if (is_sparse(&set->parts[index], set->parts[index].keys))
        rebuild(set, index, 0);
}

int evb_set_apply(struct evb_set *set, const struct evb_set_call *call, uint8_t *outcomes)
{
    if (evb_set_adds(call->action))
        TRY(evb_set_make_room(set, call));
    set->kernel->set_apply(set, call, outcomes);
    if (call->action != EVB_SET_REMOVE || !memchr(outcomes, EVB_TURNED, call->count))
        return 0;
    /* A few removals look at their own parts, and many at every part. */
    for (size_t i = 0; i < MIN(call->count, EVB_PARTS); i++)
        shrink_if_sparse(set, call->count < EVB_PARTS ? evb_part_of(call->digests[i * call->stride])
                                                      : i);
    return 0;
}

/* Out of line, so that the usual key needs no stack frame. */
[[gnu::noinline]] static int apply_and_resize(struct evb_set *set, enum evb_set_action action,
                                              uint64_t digest, int64_t now, int64_t expires)
{
    unsigned index = evb_part_of(digest);
    if (evb_set_adds(action))
        TRY(make_ready(set, index, 1, expires, &(uint64_t){0}));
    int outcome = set->kernel->set_apply_one(set, action, digest, now, expires);
    if (action == EVB_SET_REMOVE)
        shrink_if_sparse(set, index);
    return outcome;
}

int evb_set_apply_one(struct evb_set *set, enum evb_set_action action, uint64_t digest, int64_t now,
                      int64_t expires)
{
    unsigned index = evb_part_of(digest);
    const struct evb_part *part = &set->parts[index];
    if ((evb_set_adds(action) && !is_ready(set, index, 1, expires)) ||
        (action == EVB_SET_REMOVE && part->keys && is_sparse(part, part->keys - 1)))
        return apply_and_resize(set, action, digest, now, expires);
    return set->kernel->set_apply_one(set, action, digest, now, expires);
}
