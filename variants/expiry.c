#include "variants/expiry.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

int64_t evb_clock(const evb_options *options)
{
    int64_t now;
    if (options->clock) {
        now = options->clock(options->context);
    } else {
        struct timespec time;
        clock_gettime(CLOCK_REALTIME, &time);
        now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    }
    return MIN(MAX(now, 0), EVB_TIME_MAX);
}

void evb_calendar_add(struct evb_calendar *calendar, int64_t slice)
{
    int64_t length = evb_slice_length(calendar->ttl);
    calendar->first = calendar->latest ? MIN(calendar->first, slice) : slice;
    /* Time has gone back, so the clock was ahead before. Its slices are forgotten, or months later
     * they would confirm the next clock that is ahead. */
    if (!calendar->latest || slice < calendar->latest) {
        calendar->latest = calendar->latest ? MIN(calendar->trusted, slice) : slice;
        calendar->trusted = calendar->latest;
        calendar->gap = 0;
    }
    /* A second gap confirms the time before it, as between daily runs. A gap that is shorter than
     * the last, and within a TTL, does not: it may be a lull in one run with a wrong clock. */
    int64_t step = slice - calendar->latest;
    if (step > length && (step >= calendar->gap || step > EVB_SLICES * length)) {
        calendar->trusted = calendar->latest;
        calendar->gap = step;
    }
    /* Two slices in a row may have taken their keys a moment apart, so after a gap trusted time
     * moves on only from the third. */
    calendar->trusted =
        calendar->gap ? MAX(calendar->trusted, slice - calendar->gap - length) : slice;
    calendar->latest = slice;
}

int64_t evb_calendar_expiry(const struct evb_calendar *calendar, int64_t now)
{
    int64_t length = evb_slice_length(calendar->ttl), slice = evb_slice_at(calendar->ttl, now);
    /* A clock that is behind trusted time is ignored, unless the filter's first run may have been
     * the wrong one: all its slices lie within a TTL, and more than a TTL ahead of this clock.
     * Going by them would keep every later key until that date. */
    bool young = calendar->latest - calendar->first < (EVB_SLICES - 1) * length;
    if (young && calendar->trusted - slice > EVB_SLICES * length)
        return slice;
    slice = MAX(slice, calendar->trusted);
    /* Two writers whose clocks differ a little must not take turns at starting slices. */
    return calendar->latest == slice + length ? calendar->latest : slice;
}

bool evb_calendar_erases(const struct evb_calendar *calendar, int64_t slice, int64_t now)
{
    /* Under steady traffic the clock just moves on to the next slice, and is believed at once. */
    bool steady = !calendar->gap && evb_slice_at(calendar->ttl, now) <=
                                        calendar->latest + evb_slice_length(calendar->ttl);
    return slice <= now && (steady || evb_slice_at(calendar->ttl, slice) <= calendar->trusted);
}

void evb_count_expiring(evb_expiry list[EVB_EXPIRIES_MAX], int64_t expires, uint64_t keys)
{
    evb_expiry coming = {expires, keys}, *place = list, *last = list + EVB_EXPIRIES_MAX - 1;
    for (; keys && place < last && place->keys && place->expires != coming.expires; place++) {
        evb_expiry there = *place;
        if (there.expires > coming.expires)
            *place = coming, coming = there;
    }
    if (keys)
        *place = (evb_expiry){MAX(place->expires, coming.expires), place->keys + coming.keys};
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
