/* The one source of every kernel. The file that includes it defines:
 *
 *   KERNEL, KERNEL_NAME  the struct evb_kernel to define, and its name
 *   TARGET               the instruction sets to compile for, if not the compiler's own
 *   LANES                words in a vector
 *   ZERO_LANES(v)        non-zero if any lane of v is zero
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

enum {
    PARTS = EVB_LINE_WORDS / LANES, /* vectors in a line */
    AHEAD = 48                      /* lines between a prefetch and its use */
};

/* ---- Hashing ---- */

EVB_INLINE evb_digest digest_of(uint64_t seed, bool wide, const void *key, size_t size)
{
    if (wide) {
        XXH128_hash_t hash = XXH3_128bits_withSeed(key, size, seed);
        return (evb_digest){hash.low64, hash.high64};
    }
    return (evb_digest){XXH3_64bits_withSeed(key, size, seed), 0};
}

/* Out of line, so that the common case needs no stack frame. */
__attribute__((noinline)) FLATTEN static evb_digest digest_of_any(uint64_t seed, bool wide,
                                                                  const void *key, size_t size)
{
    return digest_of(seed, wide, key, size);
}

/* With the seed known to be 0, XXH3's secret becomes constants. */
FLATTEN static evb_digest hash_one(uint64_t seed, bool wide, const void *key, size_t size)
{
    if (seed || wide || size > 128)
        return digest_of_any(seed, wide, key, size);
    return digest_of(0, false, key, size);
}

FLATTEN static void hash(uint64_t seed, bool wide, const evb_key *keys, size_t count,
                         evb_digest *digests)
{
    for (size_t i = 0; i < count; i++)
        digests[i] = hash_one(seed, wide, keys[i].data, keys[i].size);
}

static uint64_t checksum(uint64_t seed, const void *bytes, size_t size)
{
    return digest_of_any(seed, false, bytes, size).low;
}

/* ---- One line ---- */

/* For each word of one part of a line, where the chosen cell starts. */
EVB_INLINE vector cell_shifts(uint64_t choices, unsigned part, unsigned bits)
{
    static const _Alignas(EVB_LINE_BYTES) uint64_t bytes[] = {0, 8, 16, 24, 32, 40, 48, 56};
    vector all = (vector){0} + choices;
    return (all >> ((const vector *)bytes)[part] & (64 / bits - 1)) << (bits == 4 ? 2 : 0);
}

EVB_INLINE vector cell_values(vector words, vector shifts, unsigned bits)
{
    return words >> shifts & ((1U << bits) - 1);
}

EVB_INLINE bool line_claims(const uint64_t *line, uint64_t choices, unsigned bits)
{
    unsigned zero = 0;
    UNROLLED
    for (unsigned part = 0; part < PARTS; part++) {
        vector words = ((const vector *)line)[part];
        vector values = cell_values(words, cell_shifts(choices, part, bits), bits);
        zero |= ZERO_LANES(values);
    }
    return !zero;
}

/* Says whether a cell was zero. */
EVB_INLINE bool line_raise(uint64_t *line, uint64_t choices, unsigned bits)
{
    unsigned zero = 0;
    UNROLLED
    for (unsigned part = 0; part < PARTS; part++) {
        vector *words = (vector *)line + part;
        vector shifts = cell_shifts(choices, part, bits);
        vector values = cell_values(*words, shifts, bits);
        zero |= ZERO_LANES(values);
        if (bits == 1)
            *words |= ((vector){0} + 1) << shifts;
        else /* only 15 + 1 reaches the fifth bit */
            *words += ((values + 1) >> 4 ^ 1) << shifts;
    }
    return zero;
}

/* Lowers the counters from 1 to 14, and says whether there was one. */
EVB_INLINE bool line_lower(uint64_t *line, uint64_t choices)
{
    unsigned lowered = 0;
    UNROLLED
    for (unsigned part = 0; part < PARTS; part++) {
        vector *words = (vector *)line + part;
        vector shifts = cell_shifts(choices, part, 4);
        vector values = cell_values(*words, shifts, 4);
        vector stays = (values + 1) >> 4 | (values - 1) >> 63;
        lowered |= ZERO_LANES(stays);
        *words -= (stays ^ 1) << shifts;
    }
    return lowered;
}

/* ---- One key ---- */

/* A tier's few hot fields, copied so that stores to its cells cannot alias them. */
struct lines {
    uint64_t *words;
    uint64_t count;
    unsigned probes;
};

EVB_INLINE struct lines lines_of(const struct evb_tier *tier)
{
    return (struct lines){tier->words, tier->lines, tier->shape.probes};
}

EVB_INLINE uint64_t *line_at(struct lines lines, evb_digest digest, unsigned probe)
{
    return lines.words + evb_probe_line(digest, probe, lines.count) * EVB_LINE_WORDS;
}

EVB_INLINE bool key_claimed(struct lines lines, evb_digest digest, unsigned bits)
{
    if (!line_claims(line_at(lines, digest, 0), evb_probe_choices(digest, 0), bits))
        return false;
    bool claimed = true;
    for (unsigned probe = 1; probe < lines.probes; probe++)
        claimed &=
            line_claims(line_at(lines, digest, probe), evb_probe_choices(digest, probe), bits);
    return claimed;
}

EVB_INLINE bool key_raise(struct lines lines, evb_digest digest, unsigned bits)
{
    bool fresh = line_raise(line_at(lines, digest, 0), evb_probe_choices(digest, 0), bits);
    for (unsigned probe = 1; probe < lines.probes; probe++)
        fresh |= line_raise(line_at(lines, digest, probe), evb_probe_choices(digest, probe), bits);
    return fresh;
}

EVB_INLINE enum evb_removal key_lower(struct lines lines, evb_digest digest)
{
    if (!key_claimed(lines, digest, 4))
        return EVB_ABSENT;
    bool lowered = false;
    for (unsigned probe = 0; probe < lines.probes; probe++)
        lowered |= line_lower(line_at(lines, digest, probe), evb_probe_choices(digest, probe));
    return lowered ? EVB_REMOVED : EVB_STUCK;
}

EVB_INLINE void key_prefetch(struct lines lines, evb_digest digest)
{
    __builtin_prefetch(line_at(lines, digest, 0));
    for (unsigned probe = 1; probe < lines.probes; probe++)
        __builtin_prefetch(line_at(lines, digest, probe));
}

/* ---- A block of keys ---- */

/* Keeps the keys that one probe finds. Few absent keys survive the first, so a tier that is
 * probed line by line costs them one line each. */
EVB_INLINE void sift(struct lines lines, unsigned probe, const evb_digest *digests,
                     const struct evb_picks *keys, struct evb_picks *hits, unsigned bits)
{
    size_t count = keys->count, kept = 0;
    for (size_t i = 0; i < MIN(count, AHEAD); i++)
        __builtin_prefetch(line_at(lines, digests[keys->index[i]], probe));
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            __builtin_prefetch(line_at(lines, digests[keys->index[i + AHEAD]], probe));
        uint16_t key = keys->index[i];
        evb_digest digest = digests[key];
        hits->index[kept] = key;
        kept += line_claims(line_at(lines, digest, probe), evb_probe_choices(digest, probe), bits);
    }
    hits->count = kept;
}

EVB_INLINE void find(const struct evb_tier *tier, const evb_digest *digests,
                     const struct evb_picks *keys, struct evb_picks *hits, unsigned bits)
{
    struct lines lines = lines_of(tier);
    sift(lines, 0, digests, keys, hits, bits);
    for (unsigned probe = 1; probe < lines.probes && hits->count; probe++)
        sift(lines, probe, digests, hits, hits, bits);
}

/* Raises each key if `fresh` is given, else lowers it. */
EVB_INLINE void change(struct lines lines, const evb_digest *digests, const struct evb_picks *keys,
                       struct evb_picks *fresh, uint8_t *results, unsigned bits)
{
    size_t count = keys->count, kept = 0, ahead = AHEAD / lines.probes;
    for (size_t i = 0; i < MIN(count, ahead); i++)
        key_prefetch(lines, digests[keys->index[i]]);
    for (size_t i = 0; i < count; i++) {
        if (i + ahead < count)
            key_prefetch(lines, digests[keys->index[i + ahead]]);
        uint16_t key = keys->index[i];
        if (fresh) {
            fresh->index[kept] = key;
            kept += key_raise(lines, digests[key], bits);
        } else {
            results[key] = key_lower(lines, digests[key]);
        }
    }
    if (fresh)
        fresh->count = kept;
}

/* The usual numbers of probes get loops of their own, unrolled. */
EVB_INLINE void add(const struct evb_tier *tier, const evb_digest *digests,
                    const struct evb_picks *keys, struct evb_picks *fresh, unsigned bits)
{
    struct lines lines = lines_of(tier);
    if (lines.probes == 1)
        change((struct lines){lines.words, lines.count, 1}, digests, keys, fresh, NULL, bits);
    else if (lines.probes == 2)
        change((struct lines){lines.words, lines.count, 2}, digests, keys, fresh, NULL, bits);
    else if (lines.probes == 3)
        change((struct lines){lines.words, lines.count, 3}, digests, keys, fresh, NULL, bits);
    else
        change(lines, digests, keys, fresh, NULL, bits);
}

EVB_INLINE void replay(const struct evb_tier *tier, const struct evb_window *window,
                       const uint64_t *packed, size_t count, bool wide, bool lower, unsigned bits)
{
    struct {
        uint64_t *line, choices;
    } due[AHEAD + EVB_LINE_PROBES_MAX];
    struct lines lines = lines_of(tier);
    for (size_t i = 0; i < count;) {
        size_t waiting = 0;
        for (; i < count && waiting < AHEAD; i++) {
            evb_digest digest = evb_unpack_digest(packed, i, wide);
            for (unsigned probe = 0; probe < lines.probes; probe++) {
                uint64_t *line =
                    evb_window_line(window, evb_probe_line(digest, probe, lines.count));
                if (!line)
                    continue;
                __builtin_prefetch(line);
                due[waiting].line = line;
                due[waiting++].choices = evb_probe_choices(digest, probe);
            }
        }
        for (size_t j = 0; j < waiting; j++) {
            if (bits == 4 && lower)
                line_lower(due[j].line, due[j].choices);
            else
                line_raise(due[j].line, due[j].choices, bits);
        }
    }
}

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

static void counters_remove(const struct evb_tier *tier, const evb_digest *digests,
                            const struct evb_picks *keys, uint8_t *results)
{
    change(lines_of(tier), digests, keys, NULL, results, 4);
}

#define DEFINE_OPS(name, bits)                                                                     \
    static bool name##_add_one(const struct evb_tier *tier, evb_digest digest)                     \
    {                                                                                              \
        return key_raise(lines_of(tier), digest, bits);                                            \
    }                                                                                              \
    static void name##_find(const struct evb_tier *tier, const evb_digest *digests,                \
                            const struct evb_picks *keys, struct evb_picks *hits)                  \
    {                                                                                              \
        find(tier, digests, keys, hits, bits);                                                     \
    }                                                                                              \
    __attribute__((nonnull)) static void name##_add(                                               \
        const struct evb_tier *tier, const evb_digest *digests, const struct evb_picks *keys,      \
        struct evb_picks *fresh)                                                                   \
    {                                                                                              \
        add(tier, digests, keys, fresh, bits);                                                     \
    }                                                                                              \
    static void name##_replay(const struct evb_tier *tier, const struct evb_window *window,        \
                              const uint64_t *packed, size_t count, bool wide, bool lower)         \
    {                                                                                              \
        replay(tier, window, packed, count, wide, lower, bits);                                    \
    }

DEFINE_OPS(bits, 1)
DEFINE_OPS(counters, 4)

/* ---- Whole lines ---- */

#define EACH_COUNTER(value) (UINT64_C(0x1111111111111111) * (value))

EVB_INLINE void measure_cells(const uint64_t *words, uint64_t lines, struct evb_tally *tally,
                              unsigned bits)
{
    struct evb_tally sum = *tally;
    for (uint64_t line = 0; line < lines; line++, words += EVB_LINE_WORDS) {
        uint64_t product = 1;
        UNROLLED
        for (unsigned i = 0; i < EVB_LINE_WORDS; i++) {
            uint64_t any = words[i];
            if (bits == 4) {
                uint64_t all = any & any >> 1;
                sum.stuck += __builtin_popcountll(all & all >> 2 & EACH_COUNTER(1));
                any |= any >> 1;
                any = (any | any >> 2) & EACH_COUNTER(1);
            }
            uint64_t used = __builtin_popcountll(any);
            sum.used += used;
            product *= used;
        }
        sum.products += product;
    }
    sum.lines += lines;
    *tally = sum;
}

static void measure(unsigned bits, const uint64_t *words, uint64_t lines, struct evb_tally *tally)
{
    if (bits == 1)
        measure_cells(words, lines, tally, 1);
    else
        measure_cells(words, lines, tally, 4);
}

static void fold(unsigned bits, uint64_t *out, const uint64_t *a, const uint64_t *b, uint64_t lines)
{
    for (uint64_t i = 0; i < lines * PARTS; i++) {
        vector x = ((const vector *)a)[i], y = ((const vector *)b)[i], sum = x | y;
        if (bits == 4) {
            /* Add the low three bits, then the top one; a counter that carries out becomes 15. */
            vector low = (x & EACH_COUNTER(7)) + (y & EACH_COUNTER(7));
            vector carry = ((x & y) | (sum & low)) & EACH_COUNTER(8);
            sum = low | (sum & EACH_COUNTER(8)) | (carry - (carry >> 3));
        }
        ((vector *)out)[i] = sum;
    }
}

const struct evb_kernel KERNEL = {
    .name = KERNEL_NAME,
    .bits = {bits_count, bits_add_one, bits_find, bits_add, NULL, bits_replay},
    .counters = {counters_count, counters_add_one, counters_find, counters_add, counters_remove,
                 counters_replay},
    .hash_one = hash_one,
    .hash = hash,
    .checksum = checksum,
    .measure = measure,
    .fold = fold,
};

#if defined TARGET && defined __clang__
PRAGMA(clang attribute pop)
#endif
