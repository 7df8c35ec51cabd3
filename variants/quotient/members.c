/* Finding, adding and removing keys, and recording for the journal those that changed. */
#include "core/kernel.h"
#include "variants/expiry.h"
#include "variants/quotient/contents.h"

#include <stdlib.h>

enum { STRIDE = sizeof(evb_digest) / sizeof(uint64_t) };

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
                                 STRIDE,
                                 count,
                                 evb_horizon(quotient, now),
                                 operation == EVB_OP_REMOVE ? EVB_NEVER : quotient->expiry};
}

/* ---- Finding ---- */

/* A set that is not timed has no times of its own, so its digests get `time`. */
static void find_in_set(struct evb_set *set, int64_t time, struct evb_search *search)
{
    uint8_t labels[EVB_BLOCK];
    size_t count = search->count, left = 0;
    if (count == 1)
        labels[0] = evb_set_apply_one(set, EVB_SET_FIND, search->digests[0], 0, 0);
    else
        evb_set_apply(set, &(struct evb_set_call){EVB_SET_FIND, search->digests, 1, count, 0, 0},
                      labels);
    for (size_t i = 0; i < count; i++) {
        uint64_t digest = search->digests[i];
        search->times[search->places[i]] = set->timed
                                               ? set->labels[evb_part_of(digest)][labels[i]].expires
                                               : time & -(int64_t)labels[i];
        search->digests[left] = digest;
        search->places[left] = search->places[i];
        left += !labels[i];
    }
    search->count = left;
}

static void start_search(struct evb_search *search, const uint64_t *digests, size_t stride,
                         size_t count, int64_t *times)
{
    search->count = count;
    search->times = times;
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(*.ArrayBound): the low halves lie in an array of digests */
        search->digests[i] = digests[i * stride];
        search->places[i] = i;
        times[i] = EVB_REMOVAL;
    }
}

/* A digest of 64 bits leaves its high half free. evb_look_ahead() puts a hint there, which says
 * what the runs hold for the digest:
 *
 *   id of the runs, 28 bits | time in ticks, 36 bits, all set for EVB_NEVER
 *
 * The hint is used only while the handle has the runs with that id. A slice of any TTL is a whole
 * number of ticks. A time too late to fit gets no hint. */
enum { TICK = 1000 / EVB_SLICES, TICK_BITS = 36 };
constexpr uint64_t TICKS_MAX = (UINT64_C(1) << TICK_BITS) - 1;

EVB_INLINE uint64_t hint_id(const struct evb_quotient *quotient)
{
    return quotient->runs_id % ((1U << (64 - TICK_BITS)) - 1) + 1;
}

bool evb_quotient_look_ahead(struct evb_contents *contents, evb_digest *digests, size_t count)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_search search;
    int64_t times[EVB_BLOCK];
    if (quotient->format_2 || !quotient->runs.count)
        return false;
    start_search(&search, &digests->low, STRIDE, count, times);
    if (evb_runs_find(&quotient->runs, &search) < 0) /* the handle will meet the same failure */
        return false;
    uint64_t id = hint_id(quotient) << TICK_BITS;
    for (size_t i = 0; i < count; i++) {
        uint64_t time = (uint64_t)times[i], ticks = MIN(time / TICK, TICKS_MAX);
        bool fits = (ticks == TICKS_MAX ? EVB_NEVER : ticks * TICK) == time;
        digests[i].high = (id | ticks) & -(uint64_t)fits;
    }
    return true;
}

static void find_in_hints(const evb_digest *digests, uint64_t id, struct evb_search *search)
{
    size_t left = 0;
    for (size_t i = 0, count = search->count; i < count; i++) {
        uint16_t place = search->places[i];
        uint64_t hint = digests[place].high, ticks = hint & TICKS_MAX;
        bool stale = hint >> TICK_BITS != id;
        uint64_t time = ticks * TICK | (EVB_NEVER & -(uint64_t)(ticks == TICKS_MAX));
        search->times[place] = (int64_t)(time & ((uint64_t)stale - 1));
        search->digests[left] = search->digests[i];
        search->places[left] = place;
        left += stale;
    }
    search->count = left;
}

int evb_quotient_find(struct evb_quotient *quotient, const uint64_t *digests, size_t stride,
                      size_t count, int64_t *times)
{
    const struct evb_table *table = &quotient->table;
    struct evb_search search;
    start_search(&search, digests, stride, count, times);
    if (table->added && (table->changes || quotient->in_memory))
        find_in_set(table->added, EVB_NEVER, &search);
    if (table->removed)
        find_in_set(table->removed, EVB_REMOVAL, &search);
    if (quotient->spilled.runs.count)
        TRY(evb_runs_find(&quotient->spilled.runs, &search));
    /* NOLINTNEXTLINE(*.ArrayBound): that is the digest's high half */
    if (stride == STRIDE && digests[1])
        find_in_hints((const evb_digest *)digests, hint_id(quotient), &search);
    return evb_runs_find(&quotient->runs, &search);
}

/* ---- The rate ---- */

EVB_INLINE uint64_t room_left(const struct evb_quotient *quotient)
{
    uint64_t most = evb_most_keys(&quotient->base.config);
    return most - MIN(most, quotient->census.keys);
}

/* Only a filter with a target far tighter than the default can become full. In memory, the count of
 * keys does not fall as they expire, so they are counted afresh before a key is refused. */
static int refuse_if_full(struct evb_quotient *quotient)
{
    if (quotient->in_memory && !room_left(quotient)) {
        quotient->census.keys = evb_set_count(quotient->table.added);
        for (unsigned index = 0; index < EVB_PARTS; index++)
            quotient->census.keys -= evb_part_erasable(quotient->table.added, index);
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
    int64_t time = EVB_NEVER;
    if (!room_left(quotient))
        TRY(evb_quotient_find(quotient, &first, 1, 1, &time));
    if (time <= now)
        TRY(refuse_if_full(quotient));
    return (int)MAX(MIN(count, room_left(quotient)), 1);
}

/* ---- Changes ---- */

/* Replay has no clock, so a record says when the adds after it expire. */
static void record_expiry(struct evb_quotient *quotient)
{
    if (evb_times_add_slice(&quotient->times, quotient->expiry))
        quotient->clock_slice = 0; /* so that the next change works out trusted time again */
    else if (quotient->record_expiry == quotient->expiry)
        return;
    evb_changes_note(&quotient->base.changes, EVB_RECORD_TIME, true, &quotient->expiry,
                     sizeof quotient->expiry);
    quotient->record_expiry = quotient->expiry;
}

EVB_INLINE void count_in_memory(struct evb_quotient *quotient, enum evb_set_action action,
                                size_t changed)
{
    uint64_t *keys = &quotient->census.keys;
    *keys = action == EVB_SET_REMOVE ? *keys - MIN(*keys, changed) : *keys + changed;
    if (quotient->base.config.ttl && changed && action != EVB_SET_REMOVE)
        record_expiry(quotient);
}

static int change_in_memory(struct evb_quotient *quotient, struct evb_set_call call,
                            uint8_t *results)
{
    TRY(evb_set_apply(quotient->table.added, &call, results));
    size_t changed = 0;
    for (size_t i = 0; i < call.count; i++) {
        changed += results[i] != EVB_UNTOUCHED;
        results[i] = results[i] == EVB_TURNED;
    }
    count_in_memory(quotient, call.action, changed);
    return 0;
}

/* The time that a change gives its keys. */
static int64_t time_given(const struct evb_quotient *quotient, enum evb_set_action action)
{
    return action == EVB_SET_REMOVE    ? EVB_REMOVAL
           : quotient->base.config.ttl ? quotient->expiry
                                       : EVB_NEVER;
}

/* Counts digests that the table has been given, and records them for the journal. The caller has
 * reserved the memory for both. */
static void record_digests(struct evb_quotient *quotient, const uint64_t *digests, size_t count,
                           int64_t time)
{
    if (!count)
        return;
    if (time != EVB_REMOVAL)
        evb_census_add(&quotient->census, time, count);
    if (time != EVB_REMOVAL && time != EVB_NEVER)
        record_expiry(quotient);
    uint64_t *packed = evb_changes_note_space(
        &quotient->base.changes, time == EVB_REMOVAL ? EVB_RECORD_REMOVE : EVB_RECORD_ADD, 0,
        count * sizeof *packed);
    if (packed)
        memcpy(packed, digests, count * sizeof *packed);
    evb_quotient_owe(quotient, count);
}

/* Only keys whose present time is after `after` and at most `until` change. For an add, those are
 * the keys that are absent or that it renews. For a removal they are all that have not been erased,
 * even if they have expired, since a clock that was ahead may go back. */
static int change_stored(struct evb_quotient *quotient, struct evb_set_call call, uint8_t *results)
{
    int64_t times[EVB_BLOCK], time = time_given(quotient, call.action);
    uint64_t digests[EVB_BLOCK];
    uint16_t places[EVB_BLOCK];
    uint8_t outcomes[EVB_BLOCK];
    bool removes = call.action == EVB_SET_REMOVE, timed = quotient->base.config.ttl;
    int64_t after = removes ? quotient->times.erased : -1;
    int64_t until = removes                                 ? call.expires
                    : call.action == EVB_SET_RENEW && timed ? time - 1
                                                            : MIN(call.now, time - 1);
    TRY(evb_quotient_find(quotient, call.digests, call.stride, call.count, times));
    size_t count = 0, changed = 0;
    for (size_t i = 0; i < call.count; i++) {
        digests[count] = call.digests[i * call.stride];
        places[count] = i;
        count += (times[i] > after) & (times[i] <= until);
    }
    memset(results, 0, call.count);
    if (!count)
        return 0;
    TRY(evb_changes_reserve(&quotient->base.changes, count, 2));
    TRY(evb_table_put(&quotient->table, digests, count, time, outcomes));
    for (size_t i = 0; i < count; i++) {
        if (outcomes[i] == EVB_UNTOUCHED) /* a repeat within the block */
            continue;
        int64_t old = times[places[i]];
        results[places[i]] = (old > call.now) == removes;
        digests[changed++] = digests[i];
        struct evb_cohort *cohort =
            old > quotient->times.erased ? evb_census_take(&quotient->census, old, 1) : NULL;
        if (cohort)
            cohort->left++;
    }
    record_digests(quotient, digests, changed, time);
    return 0;
}

static int change(struct evb_quotient *quotient, struct evb_set_call call, uint8_t *results)
{
    if (call.action != EVB_SET_REMOVE && room_left(quotient) < call.count) {
        int fit = keys_that_fit(quotient, *call.digests, call.count, call.now);
        TRY(fit);
        call.count = (size_t)fit;
    }
    if (!quotient->in_memory)
        TRY(evb_table_prepare(quotient, time_given(quotient, call.action)));
    TRY((quotient->in_memory ? change_in_memory : change_stored)(quotient, call, results));
    return (int)call.count;
}

int evb_quotient_apply(struct evb_contents *contents, enum evb_operation operation,
                       const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_set_call call = call_for(quotient, operation, digests, count, now);
    if (call.action != EVB_SET_FIND)
        return change(quotient, call, results);
    if (quotient->in_memory) {
        evb_set_apply(quotient->table.added, &call, results);
        for (size_t i = 0; contents->config.ttl && i < count; i++)
            results[i] = results[i] != 0;
        return (int)count;
    }
    int64_t times[EVB_BLOCK];
    TRY(evb_quotient_find(quotient, call.digests, STRIDE, count, times));
    for (size_t i = 0; i < count; i++)
        results[i] = times[i] > call.now;
    return (int)count;
}

EVB_INLINE int apply_one_as(struct evb_quotient *quotient, enum evb_operation operation,
                            evb_digest digest, int64_t now)
{
    struct evb_set_call call = call_for(quotient, operation, &digest, 1, now);
    if (evb_set_adds(call.action) && !room_left(quotient))
        TRY(keys_that_fit(quotient, digest.low, 1, call.now));
    int outcome =
        evb_set_apply_one(quotient->table.added, call.action, digest.low, call.now, call.expires);
    if (call.action == EVB_SET_FIND)
        return outcome != 0;
    TRY(outcome);
    count_in_memory(quotient, call.action, outcome != EVB_UNTOUCHED);
    return outcome == EVB_TURNED;
}

/* Out of line, so that a filter in memory needs no stack frame for it. */
[[gnu::noinline]] static int apply_one_stored(struct evb_contents *contents,
                                              enum evb_operation operation, evb_digest digest,
                                              int64_t now)
{
    uint8_t result = 0;
    TRY(evb_quotient_apply(contents, operation, &digest, 1, &result, now));
    return result;
}

/* The fewer instructions lie between one key's fetch from memory and the next, the more the two
 * overlap. So the usual changes get code of their own. */
int evb_quotient_apply_one(struct evb_contents *contents, enum evb_operation operation,
                           evb_digest digest, int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    return !quotient->in_memory          ? apply_one_stored(contents, operation, digest, now)
           : operation == EVB_OP_ADD     ? apply_one_as(quotient, EVB_OP_ADD, digest, now)
           : operation == EVB_OP_ADD_NEW ? apply_one_as(quotient, EVB_OP_ADD_NEW, digest, now)
           : operation == EVB_OP_REMOVE  ? apply_one_as(quotient, EVB_OP_REMOVE, digest, now)
                                         : apply_one_as(quotient, EVB_OP_CONTAINS, digest, now);
}

int evb_quotient_take_back(struct evb_contents *contents, const evb_digest *digests, size_t count,
                           int64_t expiry)
{
    uint8_t results[EVB_BLOCK];
    struct evb_set_call call =
        call_for(evb_quotient_of(contents), EVB_OP_REMOVE, digests, count, 0);
    call.expires = contents->config.ttl ? expiry : EVB_NEVER;
    return change(evb_quotient_of(contents), call, results);
}

/* ---- Keys that are known to be absent ---- */

int evb_quotient_make_room(struct evb_contents *contents, const evb_digest *digests, size_t count,
                           int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    if (!count)
        return 0;
    TRY(refuse_if_full(quotient));
    struct evb_set_call call =
        call_for(quotient, EVB_OP_ADD_NEW, digests, MIN(count, room_left(quotient)), now);
    if (!quotient->in_memory)
        TRY(evb_table_prepare(quotient, time_given(quotient, EVB_SET_ADD)));
    TRY(evb_changes_reserve(&contents->changes, count, 2 * howmany(count, EVB_BLOCK)));
    TRY(evb_set_make_room(quotient->table.added, &call));
    return (int)call.count;
}

int evb_quotient_add_absent(struct evb_contents *contents, const evb_digest *digests, size_t count,
                            int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_set_call call = call_for(quotient, EVB_OP_ADD_NEW, digests, count, now);
    const struct evb_census *census = &quotient->census;
    uint64_t packed[EVB_BLOCK];
    uint8_t results[EVB_BLOCK];
    /* With a TTL, an absent key may be one that has expired, and is still counted. */
    if (quotient->in_memory && contents->config.ttl)
        return change_in_memory(quotient, call, results);
    if (census->count && census->cohorts->expires <= now)
        return change_stored(quotient, call, results);
    for (size_t i = 0; i < count; i++)
        packed[i] = digests[i].low;
    if (contents->config.ttl) {
        TRY(evb_table_put(&quotient->table, packed, count, quotient->expiry, results));
    } else {
        call.action = EVB_SET_INSERT;
        evb_set_apply(quotient->table.added, &call, results);
        quotient->table.changes += count;
    }
    record_digests(quotient, packed, count, time_given(quotient, EVB_SET_ADD));
    return 0;
}
