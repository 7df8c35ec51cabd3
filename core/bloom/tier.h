/* A tier: an array of 64-byte lines of cells, and the operations on it. A tier "claims" a key if
 * none of the key's cells is zero: it holds the key, or the key is a false positive. */
#pragma once

#include "core/bloom/cells.h"

enum {
    EVB_LINE_WORDS = 8,
    EVB_CHUNK_LINES = 4096, /* a chunk is the unit of checksums and of loading */
    EVB_CHUNK_BYTES = EVB_CHUNK_LINES * EVB_LINE_BYTES,
    EVB_LINE_PROBES_MAX = EVB_KEY_CELLS_MAX / EVB_LINE_WORDS
};

constexpr uint64_t EVB_CELLS_MAX = UINT64_C(1) << 60;

/* Shapes and ledgers are stored as they stand here. */
struct evb_shape {
    uint64_t cells;
    uint8_t layout; /* enum evb_layout */
    uint8_t cell_bits;
    uint8_t probes;
    uint8_t zero[5];
};

enum {
    EVB_SEALED = 1,    /* a merge has closed it to new keys, and its budget is what it measured */
    EVB_UNORDERED = 2, /* counters from a merge: being older does not make it a key's holder */
    EVB_NO_ROOM = 4    /* measured and found full, so not measured again until a key is removed */
};

/* What the variants keep account of. The core does not read it. */
struct evb_ledger {
    uint32_t id;
    uint32_t flags;
    uint64_t capacity;
    double budget;   /* the most that its rate can be; 0 if the filter has no target */
    uint64_t room;   /* new keys that may be added before it must be measured again */
    uint64_t keys;   /* new keys taken; with counters, all adds less all removals */
    int64_t expires; /* milliseconds since 1970, or 0 */
};

struct evb_tier {
    uint64_t *words; /* NULL until allocated */
    uint64_t lines;
    const struct evb_tier_ops *ops;
    struct evb_shape shape;
    struct evb_ledger ledger;
    bool changed;                /* the ledger differs from the journal's */
    struct evb_backing *backing; /* how much of it has been read from a store, or NULL */
};

/* Some of a tier's lines: `lines` of them from `first`, at `words`. With `chunks`, only those
 * whose chunk is in the given state. */
struct evb_window {
    uint64_t *words;
    uint64_t first, lines;
    const uint8_t *chunks;
    uint8_t state;
};

/* The address of a line, or NULL if the window leaves it out. */
EVB_INLINE uint64_t *evb_window_line(const struct evb_window *window, uint64_t line)
{
    if (line - window->first >= window->lines ||
        (window->chunks && window->chunks[line / EVB_CHUNK_LINES] != window->state))
        return NULL;
    /* NOLINTNEXTLINE(*.NullPointerArithm): a window that has lines has words */
    return window->words + (line - window->first) * EVB_LINE_WORDS;
}

/* What measuring some lines has counted. */
struct evb_tally {
    uint64_t lines;
    uint64_t used;     /* cells that are not zero */
    uint64_t stuck;    /* counters at their limit */
    evb_u128 products; /* over lines, the sum of the product of each word's used cells */
};

/* Some of a block's keys, in order, as indexes into its digests. */
struct evb_picks {
    size_t count;
    uint16_t index[EVB_BLOCK];
};

/* One set for each layout, cell width and instruction set. Results go by a key's index. */
struct evb_tier_ops {
    /* The least of the key's cells. */
    unsigned (*count)(const struct evb_tier *tier, evb_digest digest);
    /* Raises the key's cells, and says whether one of them was zero. */
    bool (*add_one)(const struct evb_tier *tier, evb_digest digest);
    /* Counters only. Lowers the key's cells if the tier claims it. */
    enum evb_removal (*remove_one)(const struct evb_tier *tier, evb_digest digest);
    /* The keys that the tier claims. `hits` may be `keys`. */
    void (*find)(const struct evb_tier *tier, const evb_digest *digests,
                 const struct evb_picks *keys, struct evb_picks *hits);
    /* add_one() for each key; `fresh` gets those for which it is true. */
    void (*add)(const struct evb_tier *tier, const evb_digest *digests,
                const struct evb_picks *keys, struct evb_picks *fresh);
    /* remove_one() for each key. */
    void (*remove)(const struct evb_tier *tier, const evb_digest *digests,
                   const struct evb_picks *keys, uint8_t *results);
    /* Raises, or lowers, whatever cells of some packed digests lie in the window. */
    void (*replay)(const struct evb_tier *tier, const struct evb_window *window,
                   const uint64_t *packed, size_t count, bool wide, bool lower);

    /* ---- With the line layout and plain hashing only ---- */

    /* The first of `count` tiers, which all have these operations, to claim the key; or else the
     * last, whose lines are fetched meanwhile. */
    size_t (*oldest_claimant)(const struct evb_tier *tiers, size_t count, evb_digest digest);
    /* Whether one of `count` tiers, which all have these operations, claims the key. */
    int (*hash_contains)(const struct evb_tier *tiers, const void *key, size_t size, size_t count);
};

extern const struct evb_tier_ops evb_textbook_ops;

bool evb_shape_valid(const struct evb_shape *shape);

static inline uint64_t evb_shape_lines(const struct evb_shape *shape)
{
    return howmany(shape->cells, EVB_LINE_BYTES * 8 / shape->cell_bits);
}

static inline uint64_t evb_shape_bytes(const struct evb_shape *shape)
{
    return evb_shape_lines(shape) * EVB_LINE_BYTES;
}

static inline uint64_t evb_shape_chunks(const struct evb_shape *shape)
{
    return howmany(evb_shape_lines(shape), EVB_CHUNK_LINES);
}

/* The line that one of a key's probes falls in. */
uint64_t evb_tier_line(const struct evb_tier *tier, evb_digest digest, unsigned probe);
/* All of a key's cells, and how many they are. */
unsigned evb_tier_key_cells(const struct evb_tier *tier, evb_digest digest, evb_cell *cells);
