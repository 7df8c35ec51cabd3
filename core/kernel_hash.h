/* Kernel: keys to digests, and checksums. */
#pragma once

#include "core/kernel_url.h"

enum { KEYS_AHEAD = 64 }; /* at 5 ns a key, time enough for a fetch from memory */

EVB_INLINE evb_digest digest_of(uint64_t seed, bool wide, const void *key, size_t size)
{
    if (wide) {
        XXH128_hash_t hash = XXH3_128bits_withSeed(key, size, seed);
        return (evb_digest){hash.low64, hash.high64};
    }
    return (evb_digest){XXH3_64bits_withSeed(key, size, seed), 0};
}

/* Out of line, so that the common case needs no stack frame. */
[[gnu::noinline]] static evb_digest digest_of_any(uint64_t seed, bool wide, const void *key,
                                                  size_t size)
{
    return digest_of(seed, wide, key, size);
}

/* Out of line too, for the sake of its large buffer. */
[[gnu::noinline]] FLATTEN static evb_digest digest_of_url(struct evb_hashing hashing, evb_key key)
{
    char buffer[EVB_NORMAL_URL_MAX];
    key = normalize_url(key, buffer);
    if (!hashing.seed && !hashing.wide && key.size <= 128)
        return digest_of(0, false, key.data, key.size);
    return digest_of_any(hashing.seed, hashing.wide, key.data, key.size);
}

EVB_INLINE evb_digest digest_key(struct evb_hashing hashing, bool plain, const void *key,
                                 size_t size)
{
    if (!plain && hashing.urls)
        return digest_of_url(hashing, (evb_key){key, size});
    if (!plain || size > 128)
        return digest_of_any(hashing.seed, hashing.wide, key, size);
    return digest_of(0, false, key, size);
}

FLATTEN static evb_digest hash_one(struct evb_hashing hashing, const void *key, size_t size)
{
    return digest_key(hashing, evb_is_plain(hashing), key, size);
}

/* Keys seldom lie in the cache, and a wrong guess at their length stops the processor's own
 * look-ahead. So each prefetches a later one. */
FLATTEN static void hash(struct evb_hashing hashing, const evb_key *keys, size_t count,
                         size_t following, evb_digest *digests)
{
    bool plain = evb_is_plain(hashing);
    size_t i = 0, total = count + following;
    for (size_t end = plain ? MIN(count, total - MIN(total, KEYS_AHEAD)) : 0; i < end; i++) {
        __builtin_prefetch(keys[i + KEYS_AHEAD].data);
        digests[i] = digest_key(hashing, true, keys[i].data, keys[i].size);
    }
    for (; i < count; i++) {
        __builtin_prefetch(keys[MIN(i + KEYS_AHEAD, total - 1)].data);
        digests[i] = digest_key(hashing, plain, keys[i].data, keys[i].size);
    }
}

/* With the size known, XXH3 has no branch, and a loop of a fixed length becomes vector code. */
EVB_INLINE size_t hash_fixed(const char *restrict data, size_t size, size_t count,
                             evb_digest *restrict digests)
{
    enum { STEP = 32 };
    size_t done = 0;
    for (; done + STEP <= count; done += STEP) {
        uint64_t lows[STEP];
        for (size_t at = 0; at < STEP * size; at += EVB_LINE_BYTES) /* for the next block */
            __builtin_prefetch(data + (done + EVB_BLOCK) * size + at);
        for (size_t i = 0; i < STEP; i++)
            lows[i] = XXH3_64bits(data + (done + i) * size, size);
        for (size_t i = 0; i < STEP; i++)
            digests[done + i] = (evb_digest){lows[i], 0};
    }
    return done;
}

/* Integers, and then 16 bytes as of a UUID or an IPv6 address, get code of their own. */
FLATTEN static void hash_column(struct evb_hashing hashing, const evb_column *given, size_t first,
                                size_t count, evb_digest *digests)
{
    const evb_column keys = *given;
    const char *data = keys.data;
    bool plain = evb_is_plain(hashing), fixed = plain && !keys.offsets;
    size_t i = fixed && keys.width == 8    ? hash_fixed(data + first * 8, 8, count, digests)
               : fixed && keys.width == 16 ? hash_fixed(data + first * 16, 16, count, digests)
                                           : 0;
    for (int64_t start = evb_column_offset(&keys, first + i), end; i < count; i++, start = end) {
        end = evb_column_offset(&keys, first + i + 1);
        __builtin_prefetch(data + end + KEYS_AHEAD * EVB_LINE_BYTES);
        digests[i] = digest_key(hashing, plain, data + start, (size_t)(end - start));
    }
}

static uint64_t checksum(uint64_t seed, const void *bytes, size_t size)
{
    return digest_of_any(seed, false, bytes, size).low;
}
