/* Searching text 16 bytes at a time. These read past their limits, into a block's padding. */
#pragma once

#include <stdint.h>
#include <string.h>

/* For the steps of a parser's inner loop, whose results would otherwise pass through memory. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

typedef unsigned char bytes16 __attribute__((vector_size(16)));

static inline bytes16 load16(const char *text)
{
    bytes16 bytes;
    memcpy(&bytes, text, sizeof bytes);
    return bytes;
}

/* Bit i is set if a comparison was true for byte i. */
static inline uint64_t bits_of(bytes16 compared)
{
#ifdef __SSE2__
    typedef char plain16 __attribute__((vector_size(16)));
    return (unsigned)__builtin_ia32_pmovmskb128((plain16)compared);
#else
    const uint64_t top_bits = 0x8080808080808080, to_top_byte = 0x0002040810204081;
    uint64_t half[2];
    memcpy(half, &compared, sizeof half);
    return (half[0] & top_bits) * to_top_byte >> 56 | (half[1] & top_bits) * to_top_byte >> 56 << 8;
#endif
}

static inline uint64_t matches16(const char *text, char wanted)
{
    return bits_of((bytes16)(load16(text) == (unsigned char)wanted));
}

/* Bit i is set if text[i] is `wanted`. */
static inline uint64_t matches64(const char *text, char wanted)
{
    return matches16(text, wanted) | matches16(text + 16, wanted) << 16 |
           matches16(text + 32, wanted) << 32 | matches16(text + 48, wanted) << 48;
}

/* The first `wanted` before `end`, or else `end`. */
ALWAYS_INLINE const char *find_byte(const char *text, const char *end, char wanted)
{
    for (; text < end; text += 64) {
        uint64_t found = matches64(text, wanted);
        if (found) {
            text += __builtin_ctzll(found);
            break;
        }
    }
    return text < end ? text : end;
}
