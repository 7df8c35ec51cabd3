/* Finding, adding and removing keys, and noting for the journal those that changed. */
#include "core/kernel.h"
#include "variants/quotient/contents.h"

#include <string.h>

static const enum evb_set_action actions[] = {[EVB_OP_CONTAINS] = EVB_SET_FIND,
                                              [EVB_OP_COUNT] = EVB_SET_FIND,
                                              [EVB_OP_ADD] = EVB_SET_RENEW,
                                              [EVB_OP_ADD_NEW] = EVB_SET_ADD,
                                              [EVB_OP_REMOVE] = EVB_SET_REMOVE};

EVB_INLINE struct evb_set_call call_for(const struct evb_quotient *quotient,
                                        enum evb_operation operation, const evb_digest *digests,
                                        size_t count, int64_t now)
{
    return (struct evb_set_call){actions[operation],
                                 &digests->low,
                                 sizeof *digests / sizeof(uint64_t),
                                 count,
                                 MAX(now, quotient->times.erased),
                                 operation == EVB_OP_REMOVE ? INT64_MAX : quotient->expiry};
}

/* ---- The rate ---- */

EVB_INLINE uint64_t room_left(const struct evb_quotient *quotient)
{
    uint64_t most = evb_most_keys(&quotient->base.config);
    return most - MIN(most, quotient->keys);
}

/* Only a target far tighter than the default is ever in reach. With a TTL the count of keys only
 * rises, so it is put right first, from what has not been erased. */
static int refuse_if_full(struct evb_quotient *quotient)
{
    if (quotient->base.config.ttl && !room_left(quotient)) {
        TRY(evb_quotient_load(&quotient->base, NULL, 0));
        const struct evb_set *set = quotient->whole;
        quotient->keys = 0;
        for (unsigned index = 0; index < EVB_PARTS; index++)
            quotient->keys += set->parts[index].keys - evb_part_erasable(set, index);
    }
    if (room_left(quotient))
        return 0;
    return evb_fail(
        EVB_EFULL,
        "the filter is full: more keys would share 64-bit digests too often to keep its rate of %g",
        quotient->base.config.target);
}

/* How many of the keys to add, at least one. A full filter still takes a repeat. */
static int keys_that_fit(struct evb_quotient *quotient, uint64_t first, size_t count, int64_t now)
{
    if (!room_left(quotient) &&
        !evb_set_apply_one(evb_quotient_set(quotient), EVB_SET_FIND, first, now, 0))
        TRY(refuse_if_full(quotient));
    return (int)MAX(MIN(count, room_left(quotient)), 1);
}

/* ---- Changes ---- */

/* Replay has no clock, so a record says when the adds after it expire. The clock's own slices also
 * go into the calendar; those that came with another filter's keys are no witness of the time. */
void evb_quotient_note_expiry(struct evb_quotient *quotient, int64_t expires, bool witnessed)
{
    struct evb_changes *changes = &quotient->base.changes;
    if (witnessed && evb_times_note(&quotient->times, expires))
        quotient->clock_slice = 0; /* so that the new slice is reckoned with */
    else if (quotient->record_expiry == expires)
        return;
    evb_changes_note(changes, EVB_RECORD_TIME, witnessed, &expires, sizeof expires);
    quotient->record_expiry = expires;
}

EVB_INLINE void note(struct evb_quotient *quotient, const struct evb_set_call *call, bool witnessed,
                     const uint8_t *outcomes)
{
    struct evb_changes *changes = &quotient->base.changes;
    bool removes = call->action == EVB_SET_REMOVE;
    size_t count = 0;
    for (size_t i = 0, total = call->count; i < total; i++)
        count += outcomes[i] != EVB_UNTOUCHED;
    if (!count)
        return;
    quotient->keys = removes ? quotient->keys - MIN(quotient->keys, count) : quotient->keys + count;
    if (quotient->base.config.ttl && !removes)
        evb_quotient_note_expiry(quotient, call->expires, witnessed);
    uint64_t *packed = evb_changes_note_space(changes, removes ? EVB_RECORD_REMOVE : EVB_RECORD_ADD,
                                              0, count * sizeof *packed);
    const uint64_t *digest = call->digests;
    for (size_t i = 0, total = call->count, stride = call->stride; packed && i < total;
         i++, digest += stride) {
        *packed = *digest;
        packed += outcomes[i] != EVB_UNTOUCHED;
    }
}

static int change(struct evb_quotient *quotient, struct evb_set_call call, bool witnessed,
                  uint8_t *results)
{
    if (call.action != EVB_SET_REMOVE && room_left(quotient) < call.count) {
        int fit = keys_that_fit(quotient, *call.digests, call.count, call.now);
        TRY(fit);
        call.count = (size_t)fit;
    }
    TRY(evb_changes_reserve(&quotient->base.changes, call.count, 2));
    TRY(evb_set_apply(evb_quotient_set(quotient), &call, results));
    note(quotient, &call, witnessed, results);
    for (size_t i = 0; quotient->base.config.ttl && i < call.count; i++)
        results[i] = results[i] == EVB_TURNED;
    return (int)call.count;
}

int evb_quotient_apply(struct evb_contents *contents, enum evb_operation operation,
                       const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_set_call call = call_for(quotient, operation, digests, count, now);
    if (call.action != EVB_SET_FIND)
        return change(quotient, call, true, results);
    evb_set_apply(evb_quotient_set(quotient), &call, results);
    for (size_t i = 0; contents->config.ttl && i < count; i++)
        results[i] = results[i] != 0;
    return (int)count;
}

EVB_INLINE int apply_one_as(struct evb_contents *contents, enum evb_operation operation,
                            evb_digest digest, int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_set_call call = call_for(quotient, operation, &digest, 1, now);
    if (call.action == EVB_SET_FIND)
        return evb_set_apply_one(evb_quotient_set(quotient), EVB_SET_FIND, digest.low, call.now,
                                 0) != 0;
    if (call.action != EVB_SET_REMOVE && !room_left(quotient))
        TRY(keys_that_fit(quotient, digest.low, 1, call.now));
    TRY(evb_changes_reserve(&contents->changes, 1, 2));
    int outcome = evb_set_apply_one(evb_quotient_set(quotient), call.action, digest.low, call.now,
                                    call.expires);
    TRY(outcome);
    note(quotient, &call, true, &(uint8_t){(uint8_t)outcome});
    return outcome == EVB_TURNED;
}

/* The fewer instructions lie between one key's fetch from memory and the next, the more the two
 * overlap. So the usual changes get code of their own. */
int evb_quotient_apply_one(struct evb_contents *contents, enum evb_operation operation,
                           evb_digest digest, int64_t now)
{
    return operation == EVB_OP_ADD       ? apply_one_as(contents, EVB_OP_ADD, digest, now)
           : operation == EVB_OP_ADD_NEW ? apply_one_as(contents, EVB_OP_ADD_NEW, digest, now)
           : operation == EVB_OP_REMOVE  ? apply_one_as(contents, EVB_OP_REMOVE, digest, now)
                                         : apply_one_as(contents, EVB_OP_CONTAINS, digest, now);
}

int evb_quotient_make_room(struct evb_contents *contents, const evb_digest *digests, size_t count,
                           int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    if (count)
        TRY(refuse_if_full(quotient));
    struct evb_set_call call =
        call_for(quotient, EVB_OP_ADD_NEW, digests, MIN(count, room_left(quotient)), now);
    TRY(evb_set_make_room(evb_quotient_set(quotient), &call));
    return (int)call.count;
}

int evb_quotient_add_absent(struct evb_contents *contents, const evb_digest *digests, size_t count,
                            int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    uint8_t results[EVB_BLOCK];
    /* With a TTL, an absent key may be one that has expired, and still has its slot. */
    if (contents->config.ttl)
        return evb_quotient_apply(contents, EVB_OP_ADD_NEW, digests, count, results, now);
    struct evb_set_call call = call_for(quotient, EVB_OP_ADD_NEW, digests, count, now);
    /* A query since staging may have loaded everything, into a set that has no room made. */
    TRY(evb_set_make_room(evb_quotient_set(quotient), &call));
    evb_set_insert(evb_quotient_set(quotient), call);
    quotient->keys += count;
    uint64_t *packed =
        evb_changes_note_space(&contents->changes, EVB_RECORD_ADD, 0, count * sizeof *packed);
    for (size_t i = 0; packed && i < count; i++)
        packed[i] = digests[i].low;
    return 0;
}

int evb_quotient_take_back(struct evb_contents *contents, const evb_digest *digests, size_t count,
                           int64_t expiry)
{
    uint8_t results[EVB_BLOCK];
    struct evb_set_call call =
        call_for(evb_quotient_of(contents), EVB_OP_REMOVE, digests, count, 0);
    call.expires = expiry;
    return change(evb_quotient_of(contents), call, true, results);
}

int evb_quotient_import(struct evb_quotient *quotient, const uint64_t *digests, size_t count,
                        int64_t expires)
{
    uint8_t results[EVB_BLOCK];
    for (size_t done = 0; done < count;) {
        struct evb_set_call call = {
            EVB_SET_RENEW,          digests + done, 1, MIN(count - done, EVB_BLOCK),
            quotient->times.erased, expires};
        int result = change(quotient, call, false, results);
        TRY(result);
        done += (size_t)result;
    }
    return 0;
}
