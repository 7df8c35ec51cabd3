#include "tools/output/flight.h"

#include "tools/common/cli.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

enum {
    /* A key that is added and removed again between two looks stays in flight, so look often. */
    TEND_MS = 20,
    SWEEP_SHARE = 10, /* however many keys there are, sweeps take a tenth of the time */
    PREFETCH = 16     /* keys; about as many as a core can fetch from memory at once */
};

static struct {
    evb_filter *filter;
    int64_t timeout;

    /* Oldest first. The digests lie side by side, so the filter takes them in one call. */
    evb_digest *digests;
    int64_t *deadlines;
    size_t count, staged, capacity;

    /* A hash table of 1 + their indexes, with twice the capacity. Web pages choose the keys, and
     * the filter's seed is no secret, so a random multiplier keeps them from crowding one slot. */
    uint32_t *slots;
    uint64_t multiplier;

    uint64_t swept_commit;
    int64_t sweep_due;
} flight;

static evb_info filter_info(void)
{
    evb_info info = EVB_INIT(evb_info);
    cli_check(evb_get_info(flight.filter, &info));
    return info;
}

void flight_start(evb_filter *filter, int64_t timeout_ms)
{
    flight.filter = filter;
    int64_t ttl_ms = (int64_t)filter_info().ttl * 1000;
    flight.timeout = ttl_ms ? MIN(ttl_ms, timeout_ms) : timeout_ms;
    if (getrandom(&flight.multiplier, sizeof flight.multiplier, GRND_NONBLOCK) < 0)
        flight.multiplier = (uint64_t)cli_now() * 0x9e3779b97f4a7c15;
    flight.multiplier |= 1;
}

static uint32_t *home_of(const evb_digest *digest)
{
    return &flight.slots[(digest->low * flight.multiplier >> 32) * 2 * flight.capacity >> 32];
}

static uint32_t *after(uint32_t *slot)
{
    return slot + 1 < flight.slots + 2 * flight.capacity ? slot + 1 : flight.slots;
}

/* The first slot, from the digest's home on, that holds `value`. */
static uint32_t *slot_with(const evb_digest *digest, uint32_t value)
{
    uint32_t *slot = home_of(digest);
    while (*slot != value)
        slot = after(slot);
    return slot;
}

/* Drops the keys that are no longer in flight, and sizes the tables for those that are left. */
static void sweep(void)
{
    int64_t start = cli_now();
    size_t kept = 0;
    for (size_t done = 0; done < flight.count; done += EVB_STAGE_MAX) {
        uint8_t present[EVB_STAGE_MAX];
        size_t step = MIN(flight.count - done, EVB_STAGE_MAX);
        cli_check(evb_apply(flight.filter, EVB_OP_CONTAINS, flight.digests + done, step, present));
        for (size_t i = 0; i < step; i++) {
            flight.digests[kept] = flight.digests[done + i];
            flight.deadlines[kept] = flight.deadlines[done + i];
            kept += !present[i] && flight.deadlines[kept] > start;
        }
    }

    flight.count = kept;
    flight.capacity = 2 * (kept + EVB_STAGE_MAX);
    if (flight.capacity > INT32_MAX)
        cli_fail("over a billion lines are in flight; end the pipeline with bloom-add --ack");
    flight.digests = cli_allocated(realloc(flight.digests, flight.capacity * sizeof(evb_digest)));
    flight.deadlines = cli_allocated(realloc(flight.deadlines, flight.capacity * sizeof(int64_t)));
    free(flight.slots);
    flight.slots = cli_allocated(calloc(2 * flight.capacity, sizeof *flight.slots));
    for (size_t i = 0; i < kept; i++) {
        __builtin_prefetch(home_of(&flight.digests[MIN(i + PREFETCH, kept - 1)]));
        *slot_with(&flight.digests[i], 0) = i + 1;
    }
    flight.swept_commit = filter_info().commit;
    flight.sweep_due = start + SWEEP_SHARE * (cli_now() - start);
}

static bool sweep_is_due(void)
{
    int64_t now = cli_now();
    return flight.count > 0 && now >= flight.sweep_due &&
           (flight.deadlines[0] <= now || filter_info().commit != flight.swept_commit);
}

int flight_tend(void)
{
    if (flight.count == 0)
        return INT_MAX;
    cli_check(evb_refresh(flight.filter));
    if (sweep_is_due())
        sweep();
    return TEND_MS;
}

/* False if the key is in flight already. One that has timed out is left for the next sweep. */
static bool stage(const evb_digest *digest, int64_t now)
{
    uint32_t *slot = home_of(digest);
    for (; *slot; slot = after(slot))
        if (memcmp(&flight.digests[*slot - 1], digest, sizeof *digest) == 0 &&
            flight.deadlines[*slot - 1] > now)
            return false;
    size_t index = flight.count + flight.staged++;
    flight.digests[index] = *digest;
    flight.deadlines[index] = now + flight.timeout;
    *slot = index + 1;
    return true;
}

void flight_stage(const evb_digest *digests, size_t count, uint8_t *results)
{
    cli_check(evb_refresh(flight.filter));
    if (flight.count + count > flight.capacity || sweep_is_due())
        sweep();
    cli_check(evb_apply(flight.filter, EVB_OP_CONTAINS, digests, count, results));
    int64_t now = cli_now();
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(home_of(&digests[MIN(i + PREFETCH, count - 1)]));
        results[i] = !results[i] && stage(&digests[i], now);
    }
}

/* The others took their slots last, so no key that stays was placed beyond one of them. */
void flight_add_staged(size_t count)
{
    for (size_t i = flight.count + count; i < flight.count + flight.staged; i++)
        *slot_with(&flight.digests[i], i + 1) = 0;
    flight.count += count;
    flight.staged = 0;
}
