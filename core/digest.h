/* Digests, and the arithmetic that spreads them. This is part of the stored format. */
#pragma once

#include <everbloom.h>
#include <sys/param.h>

#define EVB_INLINE static inline __attribute__((always_inline))

enum {
    EVB_LINE_BYTES = 64, /* a cache line: what one access to memory brings */
    EVB_BLOCK = 1024     /* the most keys that an operation takes at once */
};

typedef unsigned __int128 evb_u128;

/* How keys become digests: XXH3 with this seed, of 128 bits if wide and else of 64. */
struct evb_hashing {
    uint64_t seed;
    bool wide;
    bool urls; /* keys go through evb_normalize_url() first */
};

/* The usual case, in which XXH3's secret becomes constants. */
EVB_INLINE bool evb_is_plain(struct evb_hashing hashing)
{
    return !hashing.seed && !hashing.wide && !hashing.urls;
}

/* The 128-bit product, as a digest's two halves. */
EVB_INLINE evb_digest evb_multiply(uint64_t a, uint64_t b)
{
    evb_u128 product = (evb_u128)a * b;
    return (evb_digest){(uint64_t)product, (uint64_t)(product >> 64)};
}

/* Maps all 64-bit numbers evenly onto 0 .. range - 1. */
EVB_INLINE uint64_t evb_scale(uint64_t number, uint64_t range)
{
    return evb_multiply(number, range).high;
}

/* Stored shards depend on this rule. It takes the digest's low half, because a quotient filter
 * spreads its keys by the high one. */
EVB_INLINE uint32_t evb_shard_of(uint64_t digest, uint32_t shards)
{
    return (uint64_t)(uint32_t)digest * shards >> 32;
}

constexpr uint64_t EVB_DRAW_STEP = 0x9e3779b97f4a7c15;
constexpr uint64_t EVB_DRAW_MASK = 0xb7e151628aed2a6b;

/* The nth of a sequence of well-mixed numbers. */
EVB_INLINE uint64_t evb_draw(uint64_t start, unsigned nth)
{
    uint64_t x = start + nth * EVB_DRAW_STEP;
    evb_digest product = evb_multiply(x, x ^ EVB_DRAW_MASK);
    return product.low ^ product.high;
}

/* Where a key of a column starts in its data. The buffers need not be aligned. */
EVB_INLINE int64_t evb_column_offset(const evb_column *keys, size_t index)
{
    typedef int32_t __attribute__((aligned(1))) narrow;
    typedef int64_t __attribute__((aligned(1))) wide;
    return !keys->offsets     ? (int64_t)(index * keys->width)
           : keys->width == 4 ? ((const narrow *)keys->offsets)[index]
                              : ((const wide *)keys->offsets)[index];
}

/* The journal packs digests, leaving out the high half unless they are wide. */
EVB_INLINE evb_digest evb_unpack_digest(const uint64_t *packed, size_t index, bool wide)
{
    return wide ? (evb_digest){packed[2 * index], packed[2 * index + 1]}
                : (evb_digest){packed[index], 0};
}
