/* The slices of a quotient filter's TTL. variants/expiry.h has the rules. */
#include "variants/expiry.h"
#include "variants/quotient/contents.h"

#include <string.h>

static size_t count_of(const struct evb_times *times)
{
    size_t count = 0;
    while (count < EVB_SLICES_KEPT && times->slices[count])
        count++;
    return count;
}

static struct evb_calendar calendar_of(const struct evb_times *times, uint64_t ttl)
{
    struct evb_calendar calendar = {.ttl = ttl};
    for (size_t i = 0, count = count_of(times); i < count; i++)
        evb_calendar_add(&calendar, times->slices[i]);
    return calendar;
}

/* However far the clock goes back, a new key must not count as erased already. */
int64_t evb_times_expiry(const struct evb_times *times, uint64_t ttl, int64_t now)
{
    struct evb_calendar calendar = calendar_of(times, ttl);
    int64_t expiry = evb_calendar_expiry(&calendar, now);
    return MAX(expiry, evb_slice_at(ttl, times->erased));
}

int64_t evb_times_erasable(const struct evb_times *times, uint64_t ttl, int64_t now)
{
    struct evb_calendar calendar = calendar_of(times, ttl);
    int64_t erasable = times->erased;
    for (size_t i = 0, count = count_of(times); i < count; i++)
        if (times->slices[i] > erasable && evb_calendar_erases(&calendar, times->slices[i], now))
            erasable = times->slices[i];
    return erasable;
}

bool evb_times_add_slice(struct evb_times *times, int64_t slice)
{
    size_t count = count_of(times);
    if (count && times->slices[count - 1] == slice)
        return false;
    if (count == EVB_SLICES_KEPT)
        memmove(times->slices, times->slices + 1, --count * sizeof *times->slices);
    times->slices[count] = slice;
    return true;
}

bool evb_times_possible(const struct evb_times *times, bool timed)
{
    bool possible = !times->erased || (timed && times->erased > 0 && times->erased <= EVB_TIME_MAX);
    for (size_t i = 0; i < EVB_SLICES_KEPT; i++)
        possible &= !times->slices[i] || (timed && evb_time_possible(times->slices[i]));
    return possible;
}

/* The space comes back at the next rewrite, or in memory as parts are rebuilt. */
void evb_quotient_erase(struct evb_quotient *quotient, int64_t until)
{
    struct evb_times old = quotient->times, *times = &quotient->times;
    *times = (struct evb_times){.erased = MAX(old.erased, until)};
    for (size_t i = 0, count = count_of(&old); i < count; i++)
        if (old.slices[i] > times->erased)
            evb_times_add_slice(times, old.slices[i]);
    evb_census_erase(&quotient->census, times->erased);
    if (quotient->in_memory)
        quotient->table.added->erasable = times->erased;
}

/* Erasing is a change like any other, so that every handle agrees on what is gone. */
int evb_quotient_expire(struct evb_contents *contents, int64_t now)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    uint64_t ttl = contents->config.ttl;
    if (quotient->clock_slice == evb_slice_at(ttl, now))
        return 0;
    int64_t erasable = evb_times_erasable(&quotient->times, ttl, now);
    if (erasable > quotient->times.erased) {
        TRY(evb_changes_reserve(&contents->changes, 0, 1));
        evb_changes_note(&contents->changes, EVB_RECORD_ERASE, 0, &erasable, sizeof erasable);
        evb_quotient_erase(quotient, erasable);
    }
    if (quotient->in_memory)
        quotient->table.added->now = now;
    quotient->clock_slice = evb_slice_at(ttl, now);
    quotient->expiry = evb_times_expiry(&quotient->times, ttl, now);
    return 0;
}
