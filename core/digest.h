/* From a digest to its cells. This is part of the stored format, and can never change.
 *
 * A key makes `probes` probes of a tier. In the line layout a probe is one cell in each word of
 * one line; in the textbook layout it is one cell anywhere. Every choice is drawn afresh from the
 * digest, because double hashing within a line has an error floor. Tiers are not salted: they hold
 * different keys, and two of one shape must be able to fold. */
#ifndef CORE_DIGEST_H
#define CORE_DIGEST_H

#include <everbloom.h>
#include <stdbool.h>

#define EVB_INLINE static inline __attribute__((always_inline))

typedef unsigned __int128 evb_u128;

/* How keys become digests: XXH3 with this seed, of 128 bits if wide and else of 64. */
struct evb_hashing {
    uint64_t seed;
    bool wide;
};

/* The usual case, in which XXH3's secret becomes constants. */
EVB_INLINE bool evb_is_plain(struct evb_hashing hashing)
{
    return !hashing.seed && !hashing.wide;
}

/* The 128-bit product, as a digest's two halves. gcc 12 passes such a product through the stack,
 * which slows every probe. */
EVB_INLINE evb_digest evb_multiply(uint64_t a, uint64_t b)
{
    evb_digest product;
#ifdef __x86_64__
    __asm__("mulq %3" : "=a"(product.low), "=d"(product.high) : "%0"(a), "r"(b) : "cc");
#else
    product = (evb_digest){a * b, (uint64_t)((evb_u128)a * b >> 64)};
#endif
    return product;
}

/* Maps all 64-bit numbers evenly onto 0 .. range - 1. */
EVB_INLINE uint64_t evb_scale(uint64_t number, uint64_t range)
{
    return evb_multiply(number, range).high;
}

/* The nth of a sequence of well-mixed numbers. */
EVB_INLINE uint64_t evb_draw(uint64_t start, unsigned nth)
{
    uint64_t x = start + nth * UINT64_C(0x9e3779b97f4a7c15);
    evb_digest product = evb_multiply(x, x ^ UINT64_C(0xb7e151628aed2a6b));
    return product.low ^ product.high;
}

EVB_INLINE uint64_t evb_probe_line(evb_digest digest, unsigned probe, uint64_t lines)
{
    return evb_scale(probe ? evb_draw(digest.low, 2 * probe) : digest.low, lines);
}

/* The low bits of byte i choose the cell in word i of the line. */
EVB_INLINE uint64_t evb_probe_choices(evb_digest digest, unsigned probe)
{
    return evb_draw(digest.low ^ digest.high, 2 * probe + 1);
}

EVB_INLINE uint64_t evb_textbook_position(evb_digest digest, unsigned probe, uint64_t cells)
{
    return evb_scale(evb_draw(digest.low ^ (probe & 1 ? digest.high : 0), probe + 1), cells);
}

/* The journal packs digests, leaving out the high half unless they are wide. */
EVB_INLINE evb_digest evb_unpack_digest(const uint64_t *packed, size_t index, bool wide)
{
    return wide ? (evb_digest){packed[2 * index], packed[2 * index + 1]}
                : (evb_digest){packed[index], 0};
}

#endif
