#include "variants/expiry.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

/* A slice that is followed by an earlier one came from a clock that was ahead, and is forgotten.
 * Otherwise it would bear witness for the next such clock, months later. */
void evb_calendar_note(struct evb_calendar *calendar, int64_t slice)
{
    calendar->alone = !calendar->latest || (calendar->alone && slice == calendar->latest);
    if (slice > calendar->latest)
        calendar->trusted = calendar->latest ? calendar->latest : slice;
    else
        calendar->trusted = MIN(calendar->trusted, slice);
    calendar->latest = slice;
}

int64_t evb_calendar_expiry(const struct evb_calendar *calendar, int64_t now)
{
    int64_t length = evb_slice_length(calendar->ttl), slice = evb_slice_at(calendar->ttl, now);
    /* A filter's first run may be the wrong one. If its slice is the only witness against the
     * clock, and is far ahead, following it would keep every later key until that date. */
    if (calendar->alone && calendar->trusted - slice > EVB_SLICES * length)
        return slice;
    slice = MAX(slice, calendar->trusted);
    /* Two writers whose clocks differ a little must not take turns at starting slices. */
    return calendar->latest == slice + length ? calendar->latest : slice;
}

bool evb_calendar_erases(const struct evb_calendar *calendar, int64_t slice, int64_t now)
{
    /* Under steady traffic the clock just moves on to the next slice, and is believed at once:
     * waiting for its witnesses would keep 11 slices where 9 are live. */
    int64_t length = evb_slice_length(calendar->ttl);
    bool steady = calendar->latest == calendar->trusted + length &&
                  evb_slice_at(calendar->ttl, now) <= calendar->latest + length;
    return slice <= now && (steady || evb_slice_at(calendar->ttl, slice) <= calendar->trusted);
}

struct evb_words evb_ttl_words(uint64_t ttl)
{
    static const struct {
        uint64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct evb_words words = {"none"};
    size_t i = 0;
    while (ttl % units[i].seconds)
        i++;
    if (ttl)
        snprintf(words.text, sizeof words.text, "%" PRIu64 "%c", ttl / units[i].seconds,
                 units[i].letter);
    return words;
}
