/* One counting sort by the leading bits leaves each item in a bucket of one or two, and insertion
 * finishes the work. Items that crowd one bucket are sorted again, by the bits in which they
 * differ.
 */
#include "core/runs/sort.h"

#include <string.h>
#include <sys/param.h>

enum { FEW = 63, BUCKET_BITS_MAX = 14 };

/* Most items that are out of order are so by one place, and that swap takes no branch. */
static void copy_by_insertion(uint64_t *to, const uint64_t *from, size_t count)
{
    uint64_t greatest = from[0], second = 0;
    for (size_t i = 1; i < count; i++) {
        uint64_t item = MIN(from[i], greatest);
        greatest = MAX(from[i], greatest);
        if (__builtin_expect(item >= second, 1)) {
            to[i - 1] = second = item;
            continue;
        }
        size_t place = i - 1;
        for (; place && to[place - 1] > item; place--)
            to[place] = to[place - 1];
        to[place] = item;
    }
    to[count - 1] = greatest;
}

static unsigned bits_of(uint64_t number)
{
    return 64 - (unsigned)__builtin_clzll(number);
}

/* Returns whether some bucket has more than a few items. */
static bool scatter(const uint64_t *items, size_t count, uint64_t least, size_t buckets,
                    unsigned shift, uint64_t *to, uint32_t *starts)
{
    memset(starts, 0, buckets * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[(items[i] - least) >> shift]++;
    uint32_t sizes = 0;
    for (uint32_t bucket = 0, start = 0; bucket < buckets; bucket++) {
        uint32_t size = starts[bucket];
        starts[bucket] = start;
        start += size;
        sizes |= size;
    }
    for (size_t i = 0; i < count; i++)
        to[starts[(items[i] - least) >> shift]++] = items[i];
    return sizes > FEW;
}

static void sort(uint64_t *items, size_t count, uint64_t least, uint64_t most, uint64_t *spare,
                 uint32_t *starts)
{
    if (count < 2 || least == most)
        return;
    unsigned bits = MIN(bits_of(count), BUCKET_BITS_MAX);
    unsigned shift = bits_of(most - least) - MIN(bits_of(most - least), bits);
    bool crowded =
        scatter(items, count, least, ((most - least) >> shift) + 1, shift, spare, starts);
    for (size_t first = 0, end; crowded && first < count; first = end) {
        uint64_t low = spare[first], high = low, bucket = (low - least) >> shift;
        for (end = first + 1; end < count && (spare[end] - least) >> shift == bucket; end++) {
            low = MIN(low, spare[end]);
            high = MAX(high, spare[end]);
        }
        if (end - first > FEW)
            sort(spare + first, end - first, low, high, items + first, starts);
    }
    copy_by_insertion(items, spare, count);
}

void evb_sort(uint64_t *items, size_t count, uint64_t least, uint64_t most, uint64_t *spare)
{
    sort(items, count, least, most, spare, (uint32_t *)(spare + count));
}

/* Each step waits for the one before it, so the merge works from both ends at once. */
void evb_merge_sorted(const uint64_t *one, size_t one_count, const uint64_t *other,
                      size_t other_count, uint64_t *merged)
{
    size_t count = one_count + other_count;
    const uint64_t *one_last = one + one_count - 1, *other_last = other + other_count - 1;
    for (size_t i = 0, low = 0, high = 0; i < (count + 1) / 2; i++) {
        uint64_t a = one[low], b = other[i - low];
        uint64_t y = *(one_last - high), z = *(other_last - (i - high));
        merged[count - 1 - i] = MAX(y, z);
        merged[i] = MIN(a, b);
        low += a < b;
        high += z < y;
    }
}
