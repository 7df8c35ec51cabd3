/* Finding, adding and removing digests in a set. This is compiled once for each instruction set;
 * core/kernel_target.h says what it may use. */
#pragma once

#include "core/kernel_hash.h"
#include "core/quotient/set.h"

enum {
    SPANS = EVB_LINE_BYTES / SPAN, /* vectors in a line */
    ONWARD = 0x80,                 /* an outcome: the digest's way leads on to another line */
    /* Digests between a prefetch and its use. One core has about this many fetches in flight. */
    SET_AHEAD = 64
};

EVB_INLINE byte_vector span_of(const uint8_t *line, unsigned span)
{
    return ((const byte_vector *)line)[span];
}

/* Compares the item with every slot at once. Returns a bit for the last byte of the slot that
 * holds it, or 0. Adding 1 at a slot's first byte carries as far as its last only if all the bytes
 * between are the same. */
EVB_INLINE uint64_t line_find(const uint8_t *line, const struct evb_slots *slots, uint64_t item,
                              bool timed)
{
    uint64_t same = timed ? slots->labels : 0;
    UNROLLED
    for (unsigned span = 0; span < SPANS; span++)
        same |=
            (uint64_t)SAME_BYTES(span_of(line, span), SPREAD(item, span_of(slots->source, span)))
            << span * SPAN;
    uint64_t used = (UINT64_C(1) << line[EVB_COUNT_BYTE] * slots->size) - 1;
    return ((same & ~slots->lasts) + slots->firsts) & same & slots->lasts & used;
}

/* Writes the item in a slot, or nowhere for EVB_NO_SLOT, and zeros in another. It rewrites the
 * whole line: a store whose address waited for the line's count would hold up the loads of later
 * keys. */
EVB_INLINE void line_put(uint8_t *line, const struct evb_slots *slots, uint8_t slot, uint64_t item,
                         bool erases, uint8_t erased)
{
    UNROLLED
    for (unsigned span = 0; span < SPANS; span++) {
        byte_vector numbers = span_of(slots->slot, span), here = (byte_vector)(numbers == slot);
        byte_vector result =
            (span_of(line, span) & ~here) | (SPREAD(item, span_of(slots->source, span)) & here);
        if (erases)
            result &= (byte_vector)(numbers != erased);
        ((byte_vector *)line)[span] = result;
    }
}

/* One digest at one line on its way. Without a TTL, nothing here branches on what the line holds.
 */
struct visit {
    uint8_t *line;
    const struct evb_slots *slots;
    struct evb_part *part;
    struct evb_label *labels; /* NULL unless timed */
    uint64_t item;
    bool overflowed;
};

EVB_INLINE uint8_t *label_at(struct visit at, uint64_t found)
{
    return at.line + __builtin_ctzll(found) + 1 - at.slots->size;
}

EVB_INLINE unsigned onward_if(bool condition)
{
    return condition * ONWARD;
}

EVB_INLINE bool is_hinted(struct visit at)
{
    return at.line[EVB_HINTS_BYTE] & evb_item_hint(at.item);
}

EVB_INLINE unsigned visit_to_find(struct visit at, uint64_t found, bool timed, int64_t now)
{
    if (timed && found)
        return at.labels[*label_at(at, found)].expires > now ? *label_at(at, found) : 0;
    return (found != 0) | onward_if((found == 0) & is_hinted(at));
}

EVB_INLINE unsigned renew(struct visit at, uint64_t found, bool always, int64_t now)
{
    struct evb_label *old = &at.labels[*label_at(at, found)], *new = &at.labels[at.part->label];
    bool expired = old->expires <= now;
    if (!(always || expired) || old->expires >= new->expires)
        return EVB_UNTOUCHED;
    old->keys--;
    new->keys++;
    *label_at(at, found) = at.part->label;
    return expired ? EVB_TURNED : EVB_AMENDED;
}

/* A digest whose hint is set goes on even if the line has room, since it may be further on. */
EVB_INLINE unsigned visit_to_add(struct visit at, uint64_t found, bool timed)
{
    unsigned count = at.line[EVB_COUNT_BYTE], hints = at.line[EVB_HINTS_BYTE];
    bool onward = (found == 0) & (is_hinted(at) | (count == at.slots->count)),
         stays = (found == 0) & (onward == 0);
    line_put(at.line, at.slots, count | (stays - 1), at.item, false, 0);
    at.line[EVB_HINTS_BYTE] = hints | (evb_item_hint(at.item) & -onward);
    at.line[EVB_COUNT_BYTE] = count + stays;
    at.part->keys += stays;
    if (at.overflowed)
        at.part->room -= stays;
    if (timed)
        at.labels[at.part->label].keys += stays;
    return stays | onward_if(onward);
}

/* The line's last item takes the place of the one that goes. */
EVB_INLINE unsigned visit_to_remove(struct visit at, uint64_t found, bool timed, int64_t now,
                                    int64_t latest)
{
    unsigned outcome = (found != 0) | onward_if((found == 0) & is_hinted(at));
    if (timed && found) {
        struct evb_label *label = &at.labels[*label_at(at, found)];
        if (label->expires > latest)
            return EVB_UNTOUCHED;
        label->keys--;
        outcome = label->expires > now ? EVB_TURNED : EVB_AMENDED;
    }
    unsigned count = at.line[EVB_COUNT_BYTE], last = count - (count != 0), none = -!found;
    uint64_t moved;
    memcpy(&moved, at.line + last * at.slots->size, sizeof moved);
    line_put(at.line, at.slots, at.slots->slot[__builtin_ctzll(found | UINT64_C(1) << 63)] | none,
             timed ? moved : moved << 8, true, last | none);
    at.line[EVB_COUNT_BYTE] = count - (found != 0);
    at.part->keys -= found != 0;
    return outcome;
}

EVB_INLINE unsigned visit_to_insert(struct visit at)
{
    bool stays = evb_line_place(at.line, at.slots, at.item, false);
    at.part->keys += !at.overflowed;
    at.part->room -= at.overflowed & stays;
    return stays | onward_if(!stays);
}

EVB_INLINE uint8_t *line_on_way(const struct evb_set *set, uint64_t digest, uint64_t passed)
{
    return evb_line_on_way(set, &set->parts[evb_part_of(digest)], evb_item(digest, 0), passed);
}

EVB_INLINE unsigned visit(struct evb_set *set, enum evb_set_action action, bool timed,
                          uint64_t digest, uint8_t *line, bool overflowed, int64_t now,
                          int64_t expires)
{
    unsigned index = evb_part_of(digest);
    struct evb_part *part = &set->parts[index];
    struct visit at = {line,
                       overflowed ? set->overflow_slots : part->slots,
                       part,
                       timed ? set->labels[index] : NULL,
                       evb_item(digest, timed ? part->label : 1),
                       overflowed};
    if (!timed && action == EVB_SET_INSERT)
        return visit_to_insert(at);
    uint64_t found = line_find(line, at.slots, at.item, timed);
    if (action == EVB_SET_FIND)
        return visit_to_find(at, found, timed, now);
    if (action == EVB_SET_REMOVE)
        return visit_to_remove(at, found, timed, now, expires);
    if (timed && found)
        return renew(at, found, action == EVB_SET_RENEW, now);
    return visit_to_add(at, found, timed);
}

/* Takes each of some digests, or with no `index` the first so many, one line further. */
EVB_INLINE void visit_all(struct evb_set *set, struct evb_set_call call, bool timed,
                          const uint16_t *index, size_t count, uint64_t passed, uint8_t *outcomes)
{
    uint8_t *lines[EVB_BLOCK];
#define KEY(i) (passed ? index[i] : (i))
#define AIM(i)                                                                                     \
    __builtin_prefetch(lines[i] = line_on_way(set, call.digests[KEY(i) * call.stride], passed))
    for (size_t i = 0; i < count && i < SET_AHEAD; i++)
        AIM(i);
    for (size_t i = 0; i < count; i++) {
        if (i + SET_AHEAD < count)
            AIM(i + SET_AHEAD);
        outcomes[KEY(i)] = visit(set, call.action, timed, call.digests[KEY(i) * call.stride],
                                 lines[i], passed, call.now, call.expires);
    }
#undef AIM
#undef KEY
}

/* All digests visit their own line, then those that must go on visit the next, and so on. Repeats
 * of a digest go the same way in the same order, so the outcomes are those of taking them in turn.
 */
EVB_INLINE void apply_as(struct evb_set *set, struct evb_set_call call, enum evb_set_action action,
                         bool timed, uint8_t *outcomes)
{
    alignas(EVB_LINE_BYTES) uint8_t own[EVB_BLOCK + SPAN];
    uint16_t onward[EVB_BLOCK];
    size_t count = 0;
    call.action = action;
    visit_all(set, call, timed, NULL, call.count, 0, own);
    memset(own + call.count, 0, SPAN);
    for (size_t first = 0; first < call.count; first += SPAN)
        for (uint64_t rest = SAME_BYTES(span_of(own + first, 0), (byte_vector){0} + ONWARD); rest;
             rest &= rest - 1)
            onward[count++] = first + __builtin_ctzll(rest);
    for (uint64_t passed = 1; count; passed++) {
        if (!passed)                 /* lets the compiler drop the other case from this loop */
            __builtin_unreachable(); /* musl lacks C23's unreachable() */
        visit_all(set, call, timed, onward, count, passed, own);
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            onward[left] = onward[i];
            left += own[onward[left]] == ONWARD;
        }
        count = left;
    }
    memcpy(outcomes, own, call.count);
}

EVB_INLINE unsigned apply_one_as(struct evb_set *set, uint64_t digest, int64_t now, int64_t expires,
                                 enum evb_set_action action, bool timed)
{
    /* Two adds in five go on to the overflow, so its line is fetched alongside. */
    if (evb_set_adds(action))
        __builtin_prefetch(line_on_way(set, digest, 1));
    unsigned outcome =
        visit(set, action, timed, digest, line_on_way(set, digest, 0), false, now, expires);
    for (uint64_t passed = 1; outcome == ONWARD; passed++)
        outcome =
            visit(set, action, timed, digest, line_on_way(set, digest, passed), true, now, expires);
    return outcome;
}

/* Each action gets code of its own, with and without a TTL. Without one, renewing is adding. */
#define FOR_ACTION(action, timed, call)                                                            \
    (!(timed) ? ((action) == EVB_SET_FIND     ? call(EVB_SET_FIND, false)                          \
                 : (action) == EVB_SET_REMOVE ? call(EVB_SET_REMOVE, false)                        \
                                              : call(EVB_SET_ADD, false))                          \
              : call(action, true))

static void set_apply(struct evb_set *set, const struct evb_set_call *call, uint8_t *outcomes)
{
#define APPLY(action, timed) apply_as(set, *call, action, timed, outcomes)
    if (call->action == EVB_SET_INSERT)
        APPLY(EVB_SET_INSERT, false);
    else
        FOR_ACTION(call->action, set->timed, APPLY);
}

static int set_apply_one(struct evb_set *set, enum evb_set_action action, uint64_t digest,
                         int64_t now, int64_t expires)
{
#define APPLY_ONE(action, timed) apply_one_as(set, digest, now, expires, action, timed)
    return (int)FOR_ACTION(action, set->timed, APPLY_ONE);
}

FLATTEN static int set_contains(struct evb_set *set, const void *key, size_t size)
{
    return (int)apply_one_as(set, hash_one((struct evb_hashing){0}, key, size).low, 0, 0,
                             EVB_SET_FIND, false);
}
