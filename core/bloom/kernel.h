/* Kernel: the operations on a tier, for each width of cell. */
#pragma once

#include "core/bloom/kernel_block.h"
#include "core/bloom/kernel_scan.h"
#include "core/kernel_hash.h"

static unsigned bits_count(const struct evb_tier *tier, evb_digest digest)
{
    return key_claimed(lines_of(tier), digest, 1);
}

static unsigned counters_count(const struct evb_tier *tier, evb_digest digest)
{
    struct lines lines = lines_of(tier);
    if (!line_claims(line_at(lines, digest, 0), evb_probe_choices(digest, 0), 4))
        return 0;
    uint64_t seen = 0; /* bit v is set if some counter has the value v */
    vector lanes = {0};
    for (unsigned probe = 0; probe < lines.probes; probe++) {
        const vector *line = (const vector *)line_at(lines, digest, probe);
        uint64_t choices = evb_probe_choices(digest, probe);
        UNROLLED
        for (unsigned part = 0; part < VECTORS; part++)
            lanes |= ((vector){0} + 1) << cell_values(line[part], cell_shifts(choices, part, 4), 4);
    }
    UNROLLED
    for (unsigned lane = 0; lane < LANES; lane++)
        seen |= lanes[lane];
    return __builtin_ctzll(seen);
}

static enum evb_removal counters_remove_one(const struct evb_tier *tier, evb_digest digest)
{
    struct lines lines = lines_of(tier);
    struct probes probes[EVB_LINE_PROBES_MAX];
    for (unsigned probe = 0; probe < lines.probes; probe++)
        aim_one(lines, digest, probe, &probes[probe], 0);
    return act(LOWER, probes, 0, lines.probes, 4);
}

static void counters_remove(const struct evb_tier *tier, const evb_digest *digests,
                            const struct evb_picks *keys, uint8_t *results)
{
    probe_all(LOWER, lines_of(tier), 0, tier->shape.probes, picked_from(digests, keys), NULL,
              results, 4);
}

#define DEFINE_OPS(name, bits)                                                                     \
    static bool name##_add_one(const struct evb_tier *tier, evb_digest digest)                     \
    {                                                                                              \
        return key_raise(lines_of(tier), digest, bits);                                            \
    }                                                                                              \
    static void name##_find(const struct evb_tier *tier, const evb_digest *digests,                \
                            const struct evb_picks *keys, struct evb_picks *hits)                  \
    {                                                                                              \
        find(tier, picked_from(digests, keys), hits, bits);                                        \
    }                                                                                              \
    static void name##_add(const struct evb_tier *tier, const evb_digest *digests,                 \
                           const struct evb_picks *keys, struct evb_picks *fresh)                  \
    {                                                                                              \
        add(tier, picked_from(digests, keys), fresh, bits);                                        \
    }                                                                                              \
    static void name##_replay(const struct evb_tier *tier, const struct evb_window *window,        \
                              const uint64_t *packed, size_t count, bool wide, bool lower)         \
    {                                                                                              \
        replay(tier, window, packed, count, wide, lower, bits);                                    \
    }                                                                                              \
    static size_t name##_oldest_claimant(const struct evb_tier *tiers, size_t count,               \
                                         evb_digest digest)                                        \
    {                                                                                              \
        return oldest_claimant(tiers, count, digest, bits);                                        \
    }                                                                                              \
    FLATTEN static int name##_hash_contains(const struct evb_tier *tiers, const void *key,         \
                                            size_t size, size_t count)                             \
    {                                                                                              \
        return any_claims(tiers, count, hash_one((struct evb_hashing){0}, key, size), bits);       \
    }

#define OPS(name)                                                                                  \
    .count = name##_count, .add_one = name##_add_one, .find = name##_find, .add = name##_add,      \
    .replay = name##_replay, .oldest_claimant = name##_oldest_claimant,                            \
    .hash_contains = name##_hash_contains

DEFINE_OPS(bits, 1)
DEFINE_OPS(counters, 4)
