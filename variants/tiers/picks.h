/* Lists of a block's keys, and the bytes of results that go with them. */
#pragma once

#include "core/bloom/tier.h"

#include <string.h>

static inline void evb_pick_all(struct evb_picks *keys, size_t count)
{
    enum { STEP = 32 }; /* whole steps of a constant length become vector code */
    for (size_t i = 0; i < count; i += STEP)
        for (uint16_t j = 0; j != STEP; j++)
            keys->index[i + j] = (uint16_t)i + j;
    keys->count = count;
}

static inline void evb_mark_picks(const struct evb_picks *keys, uint8_t *results, uint8_t value)
{
    size_t count = keys->count;
    if (count && keys->index[count - 1] == count - 1) /* none is left out */
        memset(results, value, count);
    else
        for (size_t i = 0; i < count; i++)
            results[keys->index[i]] = value;
}

static inline void evb_keep_marked(const struct evb_picks *keys, const uint8_t *results,
                                   uint8_t value, struct evb_picks *kept)
{
    size_t count = 0;
    for (size_t i = 0, total = keys->count; i < total; i++) {
        uint16_t key = keys->index[i];
        kept->index[count] = key;
        count += results[key] == value;
    }
    kept->count = count;
}
