/* Kernel: where the probes of a group of keys fall. Worked out a key at a time, that took half of
 * an add's instructions. */
#pragma once

#include "core/bloom/kernel_line.h"

enum { GROUP = 16 };

/* A group's digests, with each half in an array of its own. */
struct gathered {
    alignas(EVB_LINE_BYTES) uint64_t lows[GROUP];
    uint64_t highs[GROUP];
};

/* One probe of each key of a group. */
struct probes {
    alignas(EVB_LINE_BYTES) uint64_t addresses[GROUP];
    uint64_t choices[GROUP];
};

EVB_INLINE void put_digest(struct gathered *group, size_t key, evb_digest digest)
{
    group->lows[key] = digest.low;
    group->highs[key] = digest.high;
}

EVB_INLINE uint64_t *line_of(const struct probes *probes, size_t key)
{
    return (uint64_t *)probes->addresses[key]; /* NOLINT(performance-no-int-to-ptr) */
}

EVB_INLINE void aim_one(struct lines lines, evb_digest digest, unsigned probe, struct probes *aimed,
                        size_t key)
{
    aimed->addresses[key] = (uintptr_t)line_at(lines, digest, probe);
    aimed->choices[key] = evb_probe_choices(digest, probe);
}

#ifdef LOW_PRODUCTS
struct products {
    vector low, high;
};

/* These two are evb_multiply() and evb_draw() for each lane. */
EVB_INLINE struct products multiply_lanes(vector a, vector b)
{
    vector lows = LOW_PRODUCTS(a, b), first = LOW_PRODUCTS(a >> 32, b) + (lows >> 32);
    vector second = LOW_PRODUCTS(a, b >> 32) + (first & UINT32_MAX);
    return (struct products){second << 32 | (lows & UINT32_MAX),
                             LOW_PRODUCTS(a >> 32, b >> 32) + (first >> 32) + (second >> 32)};
}

EVB_INLINE vector draw_lanes(vector start, unsigned nth)
{
    vector x = start + nth * EVB_DRAW_STEP;
    struct products products = multiply_lanes(x, x ^ EVB_DRAW_MASK);
    return products.low ^ products.high;
}
#endif

/* evb_probe_line() and evb_probe_choices(), for one probe of each key of a group. */
EVB_INLINE void aim(struct lines lines, const struct gathered *group, unsigned probe,
                    struct probes *aimed)
{
#ifdef LOW_PRODUCTS
    UNROLLED
    for (size_t i = 0; i < GROUP / LANES; i++) {
        vector low = ((const vector *)group->lows)[i], high = ((const vector *)group->highs)[i];
        vector numbers =
            multiply_lanes(probe ? draw_lanes(low, 2 * probe) : low, (vector){0} + lines.count)
                .high;
        ((vector *)aimed->addresses)[i] = (uintptr_t)lines.words + numbers * EVB_LINE_BYTES;
        ((vector *)aimed->choices)[i] = draw_lanes(low ^ high, 2 * probe + 1);
    }
#else
    for (size_t key = 0; key < GROUP; key++)
        aim_one(lines, (evb_digest){group->lows[key], group->highs[key]}, probe, aimed, key);
#endif
}
