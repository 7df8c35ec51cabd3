/* The one source of every kernel. The file that includes it defines:
 *
 *   KERNEL, KERNEL_NAME  the struct evb_kernel to define, and its name
 *   TARGET               the instruction sets to compile for, if not the compiler's own
 *   LANES                words in a vector
 *   DISJOINT(a, b)       non-zero if a and b share no bit in some lane
 *
 * Functions that take `bits`, the width of a cell, are inlined with it constant. */
#include "core/kernel.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PRAGMA_TEXT(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_TEXT(text)
#if defined TARGET && defined __clang__
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#elif defined TARGET
PRAGMA(GCC target(TARGET))
#endif

#if defined __OPTIMIZE__ && !defined __clang__
#pragma GCC optimize("O2") /* gcc 12 cannot inline XXH3 at -Og, and fails */
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FLATTEN __attribute__((flatten))
#define UNROLLED _Pragma("GCC unroll 8")

typedef uint64_t vector __attribute__((vector_size(LANES * 8), may_alias));

enum { PARTS = EVB_LINE_WORDS / LANES }; /* vectors in a line */

#include "core/kernel_hash.h"
#include "core/kernel_line.h"
#include "core/kernel_scan.h"

#include "core/kernel_block.h"

/* ---- The operations of each cell width ---- */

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
        for (unsigned part = 0; part < PARTS; part++)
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
    struct probe probes[EVB_LINE_PROBES_MAX];
    for (unsigned i = 0; i < lines.probes; i++)
        probes[i] = aim(lines, digest, i);
    return act(LOWER, probes, 0, lines.probes, 4);
}

static void counters_remove(const struct evb_tier *tier, const evb_digest *digests,
                            const struct evb_picks *keys, uint8_t *results)
{
    run(LOWER, lines_of(tier), 0, tier->shape.probes, over_picks(digests, keys), NULL, results, 4);
}

#define DEFINE_OPS(name, bits)                                                                     \
    static bool name##_add_one(const struct evb_tier *tier, evb_digest digest)                     \
    {                                                                                              \
        return key_raise(lines_of(tier), digest, bits);                                            \
    }                                                                                              \
    static void name##_find(const struct evb_tier *tier, const evb_digest *digests,                \
                            const struct evb_picks *keys, struct evb_picks *hits)                  \
    {                                                                                              \
        find(tier, over_picks(digests, keys), hits, bits);                                         \
    }                                                                                              \
    static void name##_add(const struct evb_tier *tier, const evb_digest *digests,                 \
                           const struct evb_picks *keys, struct evb_picks *fresh)                  \
    {                                                                                              \
        add(tier, over_picks(digests, keys), fresh, bits);                                         \
    }                                                                                              \
    static void name##_replay(const struct evb_tier *tier, const struct evb_window *window,        \
                              const uint64_t *packed, size_t count, bool wide, bool lower)         \
    {                                                                                              \
        replay(tier, window, packed, count, wide, lower, bits);                                    \
    }                                                                                              \
    FLATTEN static void name##_hash_find(const struct evb_tier *tier,                              \
                                         const struct evb_unhashed *keys, struct evb_picks *hits)  \
    {                                                                                              \
        find(tier, over_keys(keys), hits, bits);                                                   \
    }                                                                                              \
    FLATTEN static void name##_hash_add(const struct evb_tier *tier,                               \
                                        const struct evb_unhashed *keys, struct evb_picks *fresh)  \
    {                                                                                              \
        add(tier, over_keys(keys), fresh, bits);                                                   \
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
    .replay = name##_replay, .hash_find = name##_hash_find, .hash_add = name##_hash_add,           \
    .oldest_claimant = name##_oldest_claimant, .hash_contains = name##_hash_contains

DEFINE_OPS(bits, 1)
DEFINE_OPS(counters, 4)

const struct evb_kernel KERNEL = {
    .name = KERNEL_NAME,
    .bits = {OPS(bits)},
    .counters = {OPS(counters), .remove_one = counters_remove_one, .remove = counters_remove},
    .hash_one = hash_one,
    .hash = hash,
    .checksum = checksum,
    .measure = measure,
    .fold = fold,
};

#if defined TARGET && defined __clang__
PRAGMA(clang attribute pop)
#endif
