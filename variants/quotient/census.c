/* How many keys a filter has, and when they expire. Runs cannot tell, since a key may have an entry
 * in several, so each change keeps the count. */
#include "variants/quotient/contents.h"

#include <math.h>
#include <stdlib.h>

int evb_census_reserve(struct evb_census *census)
{
    if (census->count < census->capacity)
        return 0;
    size_t capacity = 2 * census->capacity + 16;
    struct evb_cohort *cohorts = realloc(census->cohorts, capacity * sizeof *cohorts);
    if (!cohorts)
        return evb_no_memory();
    census->cohorts = cohorts;
    census->capacity = capacity;
    return 0;
}

/* The first cohort that expires at this time or later, or else the end. */
static size_t place_of(const struct evb_census *census, int64_t time)
{
    size_t low = 0, high = census->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (census->cohorts[middle].expires < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void evb_census_add(struct evb_census *census, int64_t time, uint64_t keys)
{
    census->keys += keys;
    if (time == EVB_NEVER || !keys)
        return;
    size_t place = place_of(census, time);
    struct evb_cohort *cohort = &census->cohorts[place];
    if (place == census->count || cohort->expires != time) {
        memmove(cohort + 1, cohort, (census->count++ - place) * sizeof *cohort);
        *cohort = (struct evb_cohort){.expires = time};
    }
    cohort->keys += keys;
}

struct evb_cohort *evb_census_take(struct evb_census *census, int64_t time, uint64_t keys)
{
    size_t place = place_of(census, time);
    census->keys -= MIN(census->keys, keys);
    if (place == census->count || census->cohorts[place].expires != time)
        return NULL;
    census->cohorts[place].keys -= MIN(census->cohorts[place].keys, keys);
    return &census->cohorts[place];
}

void evb_census_erase(struct evb_census *census, int64_t until)
{
    size_t erased = place_of(census, until + 1);
    for (size_t i = 0; i < erased; i++)
        census->keys -= MIN(census->keys, census->cohorts[i].keys);
    if (erased)
        memmove(census->cohorts, census->cohorts + erased,
                (census->count -= erased) * sizeof *census->cohorts);
}

int evb_census_add_window(struct evb_census *census, const struct evb_sorted *window)
{
    bool timeless = true;
    for (size_t label = 0; label < window->time_count; label++)
        timeless &= window->times[label] == EVB_NEVER || window->times[label] == EVB_REMOVAL;
    if (timeless) {
        census->keys += window->count;
        return 0;
    }
    uint64_t *counts = calloc(window->time_count, sizeof *counts);
    int result = counts ? 0 : evb_no_memory();
    for (size_t i = 0; counts && i < window->count; i++)
        counts[window->labels[i]]++;
    for (size_t label = 0; result == 0 && label < window->time_count; label++)
        if ((result = evb_census_reserve(census)) == 0)
            evb_census_add(census, window->times[label], counts[label]);
    free(counts);
    return result;
}

/* A set counts the keys of each label itself. */
static int count_labels(const struct evb_set *set, int64_t erased, struct evb_census *census)
{
    census->keys = set->timed ? 0 : evb_set_count(set);
    for (unsigned index = 0; set->timed && index < EVB_PARTS; index++) {
        for (unsigned label = 1; label < EVB_LABELS; label++) {
            struct evb_label named = set->labels[index][label];
            TRY(evb_census_reserve(census));
            evb_census_add(census, named.expires, named.expires > erased ? named.keys : 0);
        }
    }
    return 0;
}

int evb_census_recount(struct evb_quotient *quotient, struct evb_census *census)
{
    if (quotient->in_memory)
        return count_labels(quotient->table.added, quotient->times.erased, census);
    struct evb_scan scan = evb_scan_for(quotient, quotient->times.erased);
    struct evb_new_image counted = {0};
    int result = evb_scan_filter(&scan, 0, quotient);
    if (result == 0)
        result = evb_image_of_scan(&counted, &scan, NULL);
    *census = counted.census;
    return evb_scan_end(&scan, result);
}

/* An entry has 64 bits, less log2(keys / 14) that are implied by its bucket of about 14 entries.
 * The directory and the checksums add 1.2 bits, and a TTL adds a label. */
uint64_t evb_census_bytes(const struct evb_census *census)
{
    double keys = (double)census->keys;
    double bits = 69 - log2(MAX(keys, 14)) + ceil(log2((double)MAX(census->count, 1)));
    return (uint64_t)(keys * bits / 8);
}
