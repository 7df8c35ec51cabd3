/* The textbook layout: k independent cells among exactly m. Each is a cache miss of its own, so
 * vectors would not help, and prefetching does. */
#include "core/bloom/tier.h"

enum { AHEAD = 48 }; /* cells between a prefetch and its use, to cover a fetch from memory */

struct cell {
    uint64_t *word;
    unsigned shift, limit;
};

EVB_INLINE uint64_t bit_of(const struct evb_tier *tier, evb_digest digest, unsigned probe)
{
    return evb_textbook_position(digest, probe, tier->shape.cells) * tier->shape.cell_bits;
}

EVB_INLINE struct cell cell_at(const struct evb_tier *tier, uint64_t *words, uint64_t bit)
{
    return (struct cell){words + bit / 64, bit % 64, (1U << tier->shape.cell_bits) - 1};
}

EVB_INLINE struct cell cell_of(const struct evb_tier *tier, evb_digest digest, unsigned probe)
{
    return cell_at(tier, tier->words, bit_of(tier, digest, probe));
}

EVB_INLINE unsigned value_of(struct cell cell)
{
    return *cell.word >> cell.shift & cell.limit;
}

/* Moves a cell by one unless it is stuck or would go below zero, and returns what it was. */
EVB_INLINE unsigned step(struct cell cell, bool lower)
{
    unsigned value = value_of(cell);
    if (lower)
        *cell.word -= (uint64_t)(value != cell.limit && value != 0) << cell.shift;
    else
        *cell.word += (uint64_t)(value != cell.limit) << cell.shift;
    return value;
}

static unsigned count(const struct evb_tier *tier, evb_digest digest)
{
    unsigned least = EVB_COUNT_MAX;
    for (unsigned probe = 0; probe < tier->shape.probes && least; probe++) {
        unsigned value = value_of(cell_of(tier, digest, probe));
        least = MIN(least, value);
    }
    return least;
}

static bool add_one(const struct evb_tier *tier, evb_digest digest)
{
    bool fresh = false;
    for (unsigned probe = 0; probe < tier->shape.probes; probe++)
        fresh |= step(cell_of(tier, digest, probe), false) == 0;
    return fresh;
}

static enum evb_removal remove_one(const struct evb_tier *tier, evb_digest digest)
{
    unsigned least = count(tier, digest);
    for (unsigned probe = 0; least && probe < tier->shape.probes; probe++)
        step(cell_of(tier, digest, probe), true);
    return !least ? EVB_ABSENT : least == EVB_COUNT_MAX ? EVB_STUCK : EVB_REMOVED;
}

static void find(const struct evb_tier *tier, const evb_digest *digests,
                 const struct evb_picks *keys, struct evb_picks *hits)
{
    for (unsigned probe = 0; probe < tier->shape.probes; probe++, keys = hits) {
        size_t total = keys->count, kept = 0;
        for (size_t i = 0; i < total; i++) {
            if (i + AHEAD < total)
                __builtin_prefetch(cell_of(tier, digests[keys->index[i + AHEAD]], probe).word);
            uint16_t key = keys->index[i];
            hits->index[kept] = key;
            kept += value_of(cell_of(tier, digests[key], probe)) != 0;
        }
        hits->count = kept;
    }
}

/* Prefetches for the key that follows the ith by about AHEAD cells. */
static void look_ahead(const struct evb_tier *tier, const evb_digest *digests,
                       const struct evb_picks *keys, size_t i)
{
    i += howmany(AHEAD, tier->shape.probes);
    for (unsigned probe = 0; i < keys->count && probe < tier->shape.probes; probe++)
        __builtin_prefetch(cell_of(tier, digests[keys->index[i]], probe).word);
}

static void add(const struct evb_tier *tier, const evb_digest *digests,
                const struct evb_picks *keys, struct evb_picks *fresh)
{
    size_t kept = 0;
    for (size_t i = 0; i < keys->count; i++) {
        look_ahead(tier, digests, keys, i);
        uint16_t key = keys->index[i];
        fresh->index[kept] = key;
        kept += add_one(tier, digests[key]);
    }
    fresh->count = kept;
}

static void remove_keys(const struct evb_tier *tier, const evb_digest *digests,
                        const struct evb_picks *keys, uint8_t *results)
{
    for (size_t i = 0; i < keys->count; i++) {
        look_ahead(tier, digests, keys, i);
        results[keys->index[i]] = remove_one(tier, digests[keys->index[i]]);
    }
}

static void replay(const struct evb_tier *tier, const struct evb_window *window,
                   const uint64_t *packed, size_t total, bool wide, bool lower)
{
    enum { LINE_BITS = EVB_LINE_BYTES * 8 };
    for (size_t i = 0; i < total; i++) {
        for (unsigned probe = 0; probe < tier->shape.probes; probe++) {
            uint64_t bit = bit_of(tier, evb_unpack_digest(packed, i, wide), probe);
            uint64_t *line = evb_window_line(window, bit / LINE_BITS);
            if (line)
                step(cell_at(tier, line, bit % LINE_BITS), lower);
        }
    }
}

const struct evb_tier_ops evb_textbook_ops = {.count = count,
                                              .add_one = add_one,
                                              .remove_one = remove_one,
                                              .find = find,
                                              .add = add,
                                              .remove = remove_keys,
                                              .replay = replay};
