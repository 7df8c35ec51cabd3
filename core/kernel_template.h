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

enum {
    PARTS = EVB_LINE_WORDS / LANES, /* vectors in a line */
    AHEAD = 96,                     /* lines between a prefetch and its use */
    QUEUE = 128,                    /* holds that many and one key's more */
    KEYS_AHEAD = 64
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
__attribute__((noinline)) static evb_digest digest_of_any(uint64_t seed, bool wide, const void *key,
                                                          size_t size)
{
    return digest_of(seed, wide, key, size);
}

EVB_INLINE evb_digest digest_key(struct evb_hashing hashing, bool plain, const void *key,
                                 size_t size)
{
    if (!plain || size > 128)
        return digest_of_any(hashing.seed, hashing.wide, key, size);
    return digest_of(0, false, key, size);
}

FLATTEN static evb_digest hash_one(struct evb_hashing hashing, const void *key, size_t size)
{
    return digest_key(hashing, evb_is_plain(hashing), key, size);
}

/* Keys seldom lie in the cache, and a wrong guess at their length stops the processor's own
 * look-ahead. So each prefetches the one `ahead` of it. */
EVB_INLINE evb_digest digest_next(struct evb_hashing hashing, bool plain, const evb_key *key,
                                  size_t ahead)
{
    __builtin_prefetch(key[ahead].data);
    return digest_key(hashing, plain, key->data, key->size);
}

FLATTEN static void hash(struct evb_hashing hashing, const evb_key *keys, size_t count,
                         evb_digest *digests)
{
    bool plain = evb_is_plain(hashing);
    size_t i = 0;
    for (; plain && i + KEYS_AHEAD < count; i++)
        digests[i] = digest_next(hashing, true, keys + i, KEYS_AHEAD);
    for (; i < count; i++)
        digests[i] = digest_next(hashing, plain, keys + i, i + KEYS_AHEAD < count ? KEYS_AHEAD : 0);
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

EVB_INLINE vector cell_masks(vector shifts, unsigned bits)
{
    return ((vector){0} + ((1U << bits) - 1)) << shifts;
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
        vector cells = cell_masks(cell_shifts(choices, part, bits), bits);
        zero |= DISJOINT(words, cells);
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
        vector cells = cell_masks(shifts, bits);
        zero |= DISJOINT(*words, cells);
        if (bits == 1)
            *words |= cells;
        else /* only 15 + 1 reaches the fifth bit */
            *words += ((cell_values(*words, shifts, 4) + 1) >> 4 ^ 1) << shifts;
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
        lowered |= DISJOINT(stays, stays);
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

/* ---- A block of keys ---- */

/* A probe that waits in a circular queue while its line is fetched. */
struct probe {
    uint64_t *line, choices;
};

EVB_INLINE struct probe aim(struct lines lines, evb_digest digest, unsigned probe)
{
    uint64_t *line = line_at(lines, digest, probe);
    __builtin_prefetch(line);
    return (struct probe){line, evb_probe_choices(digest, probe)};
}

/* The keys of a pass: some that are hashed already, or else all of a block, which are hashed on
 * the way, while the lines of earlier ones arrive. */
struct pass {
    size_t count;
    evb_digest *digests;
    const uint16_t *index;
    bool hashes;
    const evb_key *keys;
    size_t keys_ahead;
};

EVB_INLINE struct pass over_picks(const evb_digest *digests, const struct evb_picks *keys)
{
    return (struct pass){
        .count = keys->count, .digests = (evb_digest *)digests, .index = keys->index};
}

EVB_INLINE struct pass over_keys(const struct evb_unhashed *block)
{
    size_t ahead = MIN(block->following, KEYS_AHEAD);
    return (struct pass){block->count, block->digests, NULL, true, block->keys, ahead};
}

EVB_INLINE uint16_t key_at(struct pass pass, size_t i)
{
    return pass.hashes ? i : pass.index[i];
}

EVB_INLINE evb_digest arrive(struct pass pass, size_t i)
{
    if (!pass.hashes)
        return pass.digests[pass.index[i]];
    return pass.digests[i] =
               digest_next((struct evb_hashing){0}, true, pass.keys + i, pass.keys_ahead);
}

enum action { TEST, RAISE, LOWER };

/* With one probe a key, a whole block fits in the queue, and not wrapping round is faster. */
EVB_INLINE size_t place_in_queue(size_t i, unsigned probes)
{
    return __builtin_constant_p(probes) && probes == 1 ? i : i % QUEUE;
}

/* Acts on one key's probes, which start at `first` in the queue. Returns whether the key is
 * claimed, whether it was new, or an enum evb_removal. */
EVB_INLINE unsigned act(enum action action, const struct probe *queue, size_t first,
                        unsigned probes, unsigned bits)
{
    bool claimed = true, lowered = false;
    for (size_t i = first; i < first + probes; i++) {
        struct probe probe = queue[place_in_queue(i, probes)];
        claimed &= action == RAISE ? !line_raise(probe.line, probe.choices, bits)
                                   : line_claims(probe.line, probe.choices, bits);
    }
    if (action != LOWER)
        return action == TEST ? claimed : !claimed;
    for (size_t i = first; claimed && i < first + probes; i++)
        lowered |= line_lower(queue[place_in_queue(i, probes)].line,
                              queue[place_in_queue(i, probes)].choices);
    return !claimed ? EVB_ABSENT : lowered ? EVB_REMOVED : EVB_STUCK;
}

/* Makes `probes` probes of each key, from number `first`. Keys for which act() is true go to
 * `kept`, or when lowering, its results to `results`. */
EVB_INLINE void run(enum action action, struct lines lines, unsigned first, unsigned probes,
                    struct pass pass, struct evb_picks *kept, uint8_t *results, unsigned bits)
{
    struct probe queue[EVB_BLOCK];
    size_t ahead = MIN(pass.count, AHEAD / probes), count = 0, i = 0;
#define ENQUEUE(i)                                                                                 \
    do {                                                                                           \
        evb_digest digest = arrive(pass, i);                                                       \
        for (unsigned j = 0; j < probes; j++)                                                      \
            queue[place_in_queue((i)*probes + j, probes)] = aim(lines, digest, first + j);         \
    } while (0)
#define DEQUEUE(i)                                                                                 \
    do {                                                                                           \
        uint16_t key = key_at(pass, i);                                                            \
        unsigned result = act(action, queue, (i)*probes, probes, bits);                            \
        if (action == LOWER) {                                                                     \
            results[key] = result;                                                                 \
        } else {                                                                                   \
            kept->index[count] = key;                                                              \
            count += result;                                                                       \
        }                                                                                          \
    } while (0)
    for (; i < ahead; i++)
        ENQUEUE(i);
    for (i = 0; i + ahead < pass.count; i++) {
        ENQUEUE(i + ahead);
        DEQUEUE(i);
    }
    for (; i < pass.count; i++)
        DEQUEUE(i);
    if (action != LOWER)
        kept->count = count;
}

/* Few absent keys survive their first probe, so testing line by line costs them one line each. */
EVB_INLINE void find(const struct evb_tier *tier, struct pass pass, struct evb_picks *hits,
                     unsigned bits)
{
    struct lines lines = lines_of(tier);
    run(TEST, lines, 0, 1, pass, hits, NULL, bits);
    for (unsigned probe = 1; probe < lines.probes && hits->count; probe++)
        run(TEST, lines, probe, 1, over_picks(pass.digests, hits), hits, NULL, bits);
}

/* The usual numbers of probes get loops of their own, unrolled. */
EVB_INLINE void add(const struct evb_tier *tier, struct pass pass, struct evb_picks *fresh,
                    unsigned bits)
{
    struct lines lines = lines_of(tier);
    if (lines.probes == 1)
        run(RAISE, lines, 0, 1, pass, fresh, NULL, bits);
    else if (lines.probes == 2)
        run(RAISE, lines, 0, 2, pass, fresh, NULL, bits);
    else if (lines.probes == 3)
        run(RAISE, lines, 0, 3, pass, fresh, NULL, bits);
    else
        run(RAISE, lines, 0, lines.probes, pass, fresh, NULL, bits);
}

/* Newest first, because most keys are in the largest tiers. */
EVB_INLINE int any_claims(const struct evb_tier *tiers, size_t count, evb_digest digest,
                          unsigned bits)
{
    while (count--)
        if (key_claimed(lines_of(&tiers[count]), digest, bits))
            return 1;
    return 0;
}

EVB_INLINE size_t oldest_claimant(const struct evb_tier *tiers, size_t count, evb_digest digest,
                                  unsigned bits)
{
    struct lines last = lines_of(&tiers[count - 1]);
    for (unsigned probe = 0; probe < last.probes; probe++)
        __builtin_prefetch(line_at(last, digest, probe));
    size_t i = 0;
    while (i + 1 < count && !key_claimed(lines_of(&tiers[i]), digest, bits))
        i++;
    return i;
}

EVB_INLINE void replay(const struct evb_tier *tier, const struct evb_window *window,
                       const uint64_t *packed, size_t count, bool wide, bool lower, unsigned bits)
{
    struct probe due[AHEAD + EVB_LINE_PROBES_MAX];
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
                due[waiting++] = (struct probe){line, evb_probe_choices(digest, probe)};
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

/* ---- Whole lines ---- */

#define EACH_COUNTER(value) (UINT64_C(0x1111111111111111) * (value))

/* At most a chunk, whose sum of products fits in 64 bits. */
EVB_INLINE void measure_cells(const uint64_t *words, uint64_t lines, struct evb_tally *tally,
                              unsigned bits)
{
    uint64_t used = 0, stuck = 0, products = 0;
    for (uint64_t line = 0; line < lines; line++, words += EVB_LINE_WORDS) {
        uint64_t product = 1;
        UNROLLED
        for (unsigned i = 0; i < EVB_LINE_WORDS; i++) {
            uint64_t any = words[i];
            if (bits == 4) {
                uint64_t all = any & any >> 1;
                stuck += __builtin_popcountll(all & all >> 2 & EACH_COUNTER(1));
                any |= any >> 1;
                any = (any | any >> 2) & EACH_COUNTER(1);
            }
            uint64_t cells = __builtin_popcountll(any);
            used += cells;
            product *= cells;
        }
        products += product;
    }
    *tally = (struct evb_tally){tally->lines + lines, tally->used + used, tally->stuck + stuck,
                                tally->products + products};
}

static void measure(unsigned bits, const uint64_t *words, uint64_t lines, struct evb_tally *tally)
{
    for (uint64_t first = 0; first < lines; first += EVB_CHUNK_LINES) {
        uint64_t count = MIN(lines - first, EVB_CHUNK_LINES);
        if (bits == 1)
            measure_cells(words + first * EVB_LINE_WORDS, count, tally, 1);
        else
            measure_cells(words + first * EVB_LINE_WORDS, count, tally, 4);
    }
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
