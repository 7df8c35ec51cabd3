/* Bringing a stored quotient filter into memory. Its contents are the image, then the journal, then
 * the handle's own changes; and since it is a set, any few digests or parts can be worked out
 * alone. So the first keys cost a small read each, and a pass over those records of the journal
 * that could name them. Once those have cost half as much as loading everything would, everything
 * is loaded. */
#include "core/kernel.h"
#include "variants/quotient/contents.h"

#include <string.h>

enum {
    /* Costs, in bytes of image that could be loaded in the same time. */
    PROBE_COST = 6000,     /* two small reads, and for one key in ten a search of the spill */
    CALL_COST = 40000,     /* making and freeing a set */
    JOURNAL_SCAN_COST = 1, /* for each byte, to pick out a few digests */
    JOURNAL_LOAD_COST = 6, /* to replay them all */
    /* A pass over a long journal is made for at least this share of it in parts, so that all the
     * passes together take time in proportion to the filter. */
    WINDOW_SHARE = 8
};

int evb_quotient_new_set(struct evb_quotient *quotient, bool timed, struct evb_set **set)
{
    if (!quotient->salt)
        TRY(evb_random(&quotient->salt));
    return evb_set_new(timed, quotient->salt, set);
}

int evb_set_apply_all(struct evb_set *set, struct evb_set_call call)
{
    uint8_t outcomes[EVB_BLOCK];
    if (call.count == 1) /* as most commits of a library's user are */
        return evb_set_apply_one(set, call.action, *call.digests, call.now, call.expires);
    for (size_t left = call.count; left;
         left -= call.count, call.digests += call.count * call.stride) {
        call.count = MIN(left, EVB_BLOCK);
        TRY(evb_set_apply(set, &call, outcomes));
    }
    return 0;
}

/* A record says what did change, so it is done whether or not the key has expired by now. */
static struct evb_set_call call_for(enum evb_record_kind kind, const uint64_t *digests,
                                    size_t count, int64_t expires)
{
    bool adds = kind == EVB_RECORD_ADD;
    return (struct evb_set_call){
        adds ? EVB_SET_RENEW : EVB_SET_REMOVE, digests, 1, count, 0, adds ? expires : INT64_MAX};
}

/* Counts the keys of a record of digests. Returns false if there can be no such record here. */
static bool count_keys(struct evb_quotient *quotient, enum evb_record_kind kind, size_t count)
{
    if (kind != EVB_RECORD_REMOVE &&
        (kind != EVB_RECORD_ADD || (quotient->base.config.ttl && !quotient->record_expiry)))
        return false;
    quotient->keys += kind == EVB_RECORD_ADD ? count : -MIN(count, quotient->keys);
    return true;
}

bool evb_quotient_skim(struct evb_contents *contents, struct evb_listing listing)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    return !quotient->whole && count_keys(quotient, listing.kind, listing.size / sizeof(uint64_t));
}

int evb_quotient_replay(struct evb_contents *contents, const struct evb_record *record,
                        uint64_t end)
{
    (void)end;
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_set *whole = quotient->whole;
    const uint64_t *payload = (const uint64_t *)(record + 1);
    size_t count = evb_record_digests(record, false);
    bool timed = contents->config.ttl;
    if (record->kind == EVB_RECORD_INDEX)
        return 1;
    if (count_keys(quotient, record->kind, count)) {
        if (whole)
            TRY(evb_set_apply_all(whole,
                                  call_for(record->kind, payload, count, quotient->record_expiry)));
        return 1;
    }
    if (!timed || count != 1 || !evb_time_possible((int64_t)*payload))
        return 0;
    quotient->clock_slice = 0;
    if (record->kind == EVB_RECORD_TIME) {
        quotient->record_expiry = (int64_t)*payload;
        if (record->tier)
            evb_times_note(&quotient->times, quotient->record_expiry);
    } else if (record->kind == EVB_RECORD_ERASE) {
        if (*payload > EVB_TIME_MAX) /* new keys expire later still, which could not be stored */
            return 0;
        evb_times_erase(&quotient->times, (int64_t)*payload);
        if (whole)
            whole->erasable = quotient->times.erased;
    }
    return record->kind == EVB_RECORD_TIME || record->kind == EVB_RECORD_ERASE;
}

/* ---- Passes over the journal ---- */

struct replay {
    struct evb_set *set;
    struct evb_set *only; /* the digests wanted, or NULL for all in those parts */
    bool parts[EVB_PARTS];
    uint64_t bytes_read;
    /* Digests of many records wait here to go as a block, while their kind and time are the same.
     */
    enum evb_record_kind kind;
    int64_t expires;
    size_t count;
    uint64_t digests[EVB_BLOCK];
};

static int apply_waiting(struct replay *replay)
{
    size_t count = replay->count;
    replay->count = 0;
    if (replay->only && count) {
        uint8_t found[EVB_BLOCK];
        size_t asked = count;
        evb_set_apply(replay->only,
                      &(struct evb_set_call){EVB_SET_FIND, replay->digests, 1, asked, 0, 0}, found);
        for (size_t i = count = 0; i < asked; i++) {
            replay->digests[count] = replay->digests[i];
            count += found[i];
        }
    }
    return evb_set_apply_all(replay->set,
                             call_for(replay->kind, replay->digests, count, replay->expires));
}

static int replay_record(void *context, const struct evb_record *record, uint64_t end)
{
    (void)end;
    struct replay *replay = context;
    const uint64_t *payload = (const uint64_t *)(record + 1);
    replay->bytes_read += sizeof *record + record->size;
    if (record->kind == EVB_RECORD_COMMIT || record->kind == EVB_RECORD_ERASE ||
        record->kind == EVB_RECORD_INDEX)
        return 0;
    if (record->kind != replay->kind)
        TRY(apply_waiting(replay));
    replay->kind = record->kind;
    if (record->kind == EVB_RECORD_TIME) {
        replay->expires = (int64_t)*payload;
        return 0;
    }
    for (size_t i = 0, total = evb_record_digests(record, false); i < total;) {
        size_t count = replay->count;
        for (; i < total && count < EVB_BLOCK; i++) {
            replay->digests[count] = payload[i];
            count += replay->parts[evb_part_of(payload[i])];
        }
        replay->count = count;
        if (count == EVB_BLOCK)
            TRY(apply_waiting(replay));
    }
    return 0;
}

static bool is_unwanted(void *context, struct evb_listing listing)
{
    const struct replay *replay = context;
    bool wanted = false;
    for (unsigned index = listing.first; index <= listing.last; index++)
        wanted |= replay->parts[index];
    return !wanted;
}

static uint64_t backlog_of(const struct evb_quotient *quotient)
{
    const struct evb_stored *stored = quotient->base.stored;
    return (quotient->table ? stored->mark.offset - stored->header.image_bytes : 0) +
           quotient->base.changes.size;
}

static int replay_all(const struct evb_quotient *quotient, struct replay *replay)
{
    const struct evb_stored *stored = quotient->base.stored;
    const struct evb_changes *changes = &quotient->base.changes;
    struct evb_mark start = {stored->header.image_bytes, stored->header.nonce, 0};
    if (quotient->table)
        TRY(evb_journal_skim(stored->store, &start, stored->mark.offset, replay_record, is_unwanted,
                             replay));
    for (size_t at = 0; at < changes->size;) {
        const struct evb_record *record = (const struct evb_record *)(changes->bytes + at);
        TRY(replay_record(replay, record, 0));
        at += sizeof *record + record->size;
    }
    return apply_waiting(replay);
}

/* ---- Keys, parts, and everything ---- */

static int probe_all(const struct evb_quotient *quotient, struct evb_set_call call)
{
    for (size_t i = 0; i < call.count; i++) {
        int64_t expires = 0;
        int found = evb_part_probe(quotient, call.digests[i * call.stride], &expires);
        TRY(found);
        if (found)
            TRY(evb_set_apply_one(quotient->recent, EVB_SET_RENEW, call.digests[i * call.stride], 0,
                                  expires));
    }
    return 0;
}

/* What `recent` says of these digests is from an earlier time, so it is forgotten first. */
int evb_recall_keys(struct evb_quotient *quotient, const uint64_t *digests, size_t stride,
                    size_t count)
{
    struct evb_set_call call = {EVB_SET_REMOVE, digests, stride, count, 0, INT64_MAX};
    if (!quotient->recent)
        TRY(evb_quotient_new_set(quotient, quotient->base.config.ttl, &quotient->recent));
    quotient->recent->erasable = quotient->times.erased;
    TRY(evb_set_apply_all(quotient->recent, call));
    TRY(probe_all(quotient, call));
    if (!backlog_of(quotient))
        return 0;
    struct replay replay = {.set = quotient->recent};
    for (size_t i = 0; i < count; i++)
        replay.parts[evb_part_of(digests[i * stride])] = true;
    TRY(evb_quotient_new_set(quotient, false, &replay.only));
    call.action = EVB_SET_ADD;
    int result = evb_set_apply_all(replay.only, call);
    if (result >= 0)
        result = replay_all(quotient, &replay);
    evb_set_free(replay.only);
    quotient->recalling_cost += replay.bytes_read * JOURNAL_SCAN_COST;
    return result;
}

static int recall_parts(const struct evb_quotient *quotient, unsigned first, unsigned end,
                        struct evb_set *set)
{
    struct replay replay = {.set = set};
    set->erasable = quotient->times.erased;
    for (unsigned index = first; index < end; index++) {
        TRY(evb_part_read(quotient, index, set));
        replay.parts[index] = true;
    }
    return replay_all(quotient, &replay);
}

int evb_reader_part(struct evb_part_reader *reader, unsigned index, const struct evb_set **set)
{
    struct evb_quotient *quotient = reader->quotient;
    if ((*set = quotient->whole))
        return 0;
    if (!reader->window)
        TRY(evb_quotient_new_set(quotient, quotient->base.config.ttl, &reader->window));
    *set = reader->window;
    if (index < reader->end)
        return 0;
    while (reader->first < reader->end)
        evb_part_clear(reader->window, reader->first++);
    uint64_t backlog = backlog_of(quotient),
             stored = quotient->offsets[EVB_PARTS] - quotient->offsets[0];
    uint64_t bytes = MAX(MIN(reader->window_bytes, backlog * EVB_PARTS), backlog / WINDOW_SHARE);
    bytes = reader->most_bytes ? MIN(bytes, reader->most_bytes) : bytes;
    reader->first = index;
    reader->end =
        index + MIN(MAX(bytes * EVB_PARTS / (stored + backlog + 1), 1), EVB_PARTS - index);
    /* So that a part which is mostly in the journal is not rebuilt at every size on the way. */
    reader->window->capacity = quotient->base.config.ttl ? 0 : quotient->keys;
    return evb_at(quotient->base.stored->location,
                  recall_parts(quotient, reader->first, reader->end, reader->window));
}

static int contains(const struct evb_contents *contents, const void *key, size_t size)
{
    struct evb_set *set =
        atomic_load_explicit(&evb_quotient_of(contents)->whole, memory_order_relaxed);
    return set->kernel->set_contains(set, key, size);
}

static int load_all(struct evb_quotient *quotient)
{
    struct evb_contents *contents = &quotient->base;
    struct evb_set *set;
    TRY(evb_quotient_new_set(quotient, contents->config.ttl, &set));
    set->capacity = contents->config.ttl ? 0 : quotient->keys;
    int result = recall_parts(quotient, 0, EVB_PARTS, set);
    if (result < 0) {
        evb_set_free(set);
        return result;
    }
    set->capacity =
        contents->stored->capacity ? contents->stored->capacity : contents->config.capacity;
    evb_set_free(quotient->recent);
    quotient->recent = NULL;
    quotient->whole = set;
    contents->contains = contents->config.ttl || contents->config.seed ? NULL : contains;
    return 1;
}

int evb_quotient_load(struct evb_contents *contents, const evb_digest *digests, size_t count)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    if (quotient->whole)
        return 1;
    uint64_t backlog = backlog_of(quotient),
             stored = quotient->offsets[EVB_PARTS] - quotient->offsets[0];
    quotient->recalling_cost += CALL_COST + count * PROBE_COST;
    if (!digests || 2 * quotient->recalling_cost >= stored + backlog * JOURNAL_LOAD_COST) {
        int result = load_all(quotient);
        /* A filter that does not fit in memory still answers, a few keys at a time. */
        if (!digests || (result != -ENOMEM && result != EVB_ETOOBIG))
            return result;
        quotient->recalling_cost = 0;
    }
    TRY(evb_recall_keys(quotient, &digests->low, sizeof *digests / sizeof(uint64_t), count));
    return 0;
}

bool evb_quotient_read_little(const struct evb_contents *contents)
{
    const struct evb_quotient *quotient = evb_quotient_of(contents);
    return !quotient->whole && quotient->recalling_cost < backlog_of(quotient) / 4;
}
