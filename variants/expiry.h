/* When keys expire, and how far a filter believes the clock.
 *
 * Time is cut into slices of an eighth of the TTL. The keys of a slice expire together, a TTL after
 * it ends, and that moment names the slice. Times are in milliseconds, and a TTL is in seconds.
 *
 * Queries go by the clock. But one run with a wrong clock must not erase other keys or put off
 * their expiry, so changes also go by trusted time: the latest slice that took a key, less the last
 * gap between such slices. That gap may have been a pause or a clock that jumped. Not counting it
 * costs little, since after a true pause expired keys only take their space for longer:
 *
 *   slices that took keys   1  2  3  4  .  .  .  50  51  52  53  54
 *   trusted time            1  2  3  4            4   4   5   6   7 */
#pragma once

#include <everbloom.h>
#include <stdint.h>

enum { EVB_SLICES = 8 }; /* in a TTL: more would keep lives closer to it, and slow every lookup */

constexpr int64_t EVB_TIME_MAX = INT64_C(1) << 60;

/* The time by the options' clock. */
int64_t evb_clock(const evb_options *options);

/* Trusted time, worked out from the slices that a filter holds. Start it as {.ttl = ttl}. */
struct evb_calendar {
    uint64_t ttl;
    int64_t first, latest, trusted; /* slices, or 0 if none has taken a key */
    int64_t gap;                    /* the last gap, or 0 */
};

static inline int64_t evb_slice_length(uint64_t ttl)
{
    return (int64_t)ttl * (1000 / EVB_SLICES);
}

/* The slice that a time falls in. */
static inline int64_t evb_slice_at(uint64_t ttl, int64_t now)
{
    return (now / evb_slice_length(ttl) + 1 + EVB_SLICES) * evb_slice_length(ttl);
}

/* Notes a slice that took a key. Slices must be noted in the order in which they were used. */
void evb_calendar_add(struct evb_calendar *calendar, int64_t slice);

/* The slice for a key that is added now. */
int64_t evb_calendar_expiry(const struct evb_calendar *calendar, int64_t now);

/* Whether a slice has expired by the clock, and trusted time bears that out. */
bool evb_calendar_erases(const struct evb_calendar *calendar, int64_t slice, int64_t now);

/* Counts keys in a list that is ordered as evb_stats.expiring is. */
void evb_count_expiring(evb_expiry list[EVB_EXPIRIES_MAX], int64_t expires, uint64_t keys);

/* A TTL as people write it: "30d", "90m", "none". */
struct evb_words {
    char text[32];
};
struct evb_words evb_ttl_words(uint64_t ttl);
