/* The hash table of leases. Writers share it through a mapping and change it under the writer lock.
 *
 * A bucket is seven slots and one word. The word has a tag byte for each slot, 0 if it is free, and
 * in its top byte a count of the leases that found the bucket full and went on to the next. So a
 * search reads one word, and no lease ever moves.
 *
 * A writer may be killed between any two stores. A lease begins and ends with the one store of its
 * tag, and counts rise before that and fall after it, so at worst a count stays too high. */
#pragma once

#include "core/digest.h"

#include <stdatomic.h>

enum { EVB_LEASE_SLOTS = 7, EVB_OWNERS_MAX = UINT16_MAX };

struct evb_lease {
    uint64_t digest; /* its low half; the tag has some bits of the high one */
    uint64_t owner : 16;
    uint64_t deadline : 48; /* in ms of the monotonic clock, or 0 for none */
};

struct evb_lease_header {
    uint64_t magic;
    uint64_t bits;  /* there are 2^bits buckets */
    uint64_t count; /* of slots in use, at most */
    /* Web pages choose the keys, and the filter's seed is no secret. So this is random, and odd. */
    uint64_t multiplier;
};

struct evb_lease_table {
    struct evb_lease_header *header; /* NULL if there is no table */
    uint64_t *words;
    struct evb_lease *slots; /* the first of every bucket, then the second, and so on */
    uint64_t multiplier;
    unsigned bits;
    bool wide; /* the high half of a digest is part of it, and no hint from evb_look_ahead() */
};

constexpr uint64_t EVB_TAG_ONES = 0x0001010101010101;
constexpr uint64_t EVB_TAG_TOPS = 0x0080808080808080;
constexpr uint64_t EVB_PASSED_ONE = UINT64_C(1) << 56;

EVB_INLINE size_t evb_lease_mask(const struct evb_lease_table *table)
{
    return ((size_t)1 << table->bits) - 1;
}

EVB_INLINE size_t evb_lease_home(const struct evb_lease_table *table, uint64_t digest)
{
    return digest * table->multiplier >> (64 - table->bits);
}

EVB_INLINE uint8_t evb_lease_tag(const struct evb_lease_table *table, evb_digest digest)
{
    return (uint8_t)((digest.low ^ (table->wide ? digest.high : 0)) * EVB_DRAW_STEP >> 56) | 0x80;
}

/* Most leases are in a bucket's first slots. */
EVB_INLINE void evb_lease_prefetch(const struct evb_lease_table *table, evb_digest digest)
{
    size_t home = evb_lease_home(table, digest.low);
    __builtin_prefetch(&table->words[home]);
    __builtin_prefetch(&table->slots[home]);
    __builtin_prefetch(&table->slots[((size_t)1 << table->bits) + home]);
}

/* The slot of the lowest of some tags' top bits. */
EVB_INLINE struct evb_lease *evb_lease_at(const struct evb_lease_table *table, size_t bucket,
                                          uint64_t tops)
{
    return &table->slots[((size_t)__builtin_ctzll(tops) / 8 << table->bits) + bucket];
}

EVB_INLINE struct evb_lease *evb_lease_find(const struct evb_lease_table *table, evb_digest digest)
{
    size_t mask = evb_lease_mask(table), home = evb_lease_home(table, digest.low), bucket = home;
    uint64_t tags = evb_lease_tag(table, digest) * EVB_TAG_ONES, word;
    do {
        word = table->words[bucket];
        /* With its top bit set, a byte loses that bit on subtracting 1 only if the rest is 0. */
        uint64_t same = ~(((word ^ tags) | EVB_TAG_TOPS) - EVB_TAG_ONES) & word & EVB_TAG_TOPS;
        for (; same; same &= same - 1)
            if (evb_lease_at(table, bucket, same)->digest == digest.low)
                return evb_lease_at(table, bucket, same);
        bucket = (bucket + 1) & mask;
    } while (word >= EVB_PASSED_ONE && bucket != home);
    return NULL;
}

/* A count of leases that went on stays at 255 once it is there. */
EVB_INLINE void evb_lease_count_passed(uint64_t *word, int step)
{
    if (*word >> 56 != UINT8_MAX)
        *word += (uint64_t)step * EVB_PASSED_ONE;
}

/* The digest must have no lease. Add it to the header's count first. */
EVB_INLINE void evb_lease_insert(const struct evb_lease_table *table, struct evb_lease lease,
                                 uint8_t tag)
{
    size_t home = evb_lease_home(table, lease.digest), bucket = home;
    do {
        uint64_t word = table->words[bucket], vacant = ~word & EVB_TAG_TOPS;
        if (vacant) {
            *evb_lease_at(table, bucket, vacant) = lease;
            atomic_signal_fence(memory_order_release);
            table->words[bucket] = word | (uint64_t)tag << (__builtin_ctzll(vacant) - 7);
            return;
        }
        evb_lease_count_passed(&table->words[bucket], 1);
        bucket = (bucket + 1) & evb_lease_mask(table);
    } while (bucket != home);
}

EVB_INLINE void evb_lease_erase(const struct evb_lease_table *table, const struct evb_lease *lease)
{
    size_t mask = evb_lease_mask(table), index = (size_t)(lease - table->slots);
    table->words[index & mask] &= ~((uint64_t)UINT8_MAX << 8 * (index >> table->bits));
    atomic_signal_fence(memory_order_release);
    for (size_t at = evb_lease_home(table, lease->digest); at != (index & mask);
         at = (at + 1) & mask)
        evb_lease_count_passed(&table->words[at], -1);
    table->header->count--;
}

/* Runs the statement that follows for each lease, which it may erase. */
#define EVB_EACH_LEASE(table, lease)                                                               \
    for (size_t bucket_ = 0; (table)->header && bucket_ <= evb_lease_mask(table); bucket_++)       \
        for (uint64_t tops_ = (table)->words[bucket_] & EVB_TAG_TOPS;                              \
             tops_ && ((lease) = evb_lease_at(table, bucket_, tops_)); tops_ &= tops_ - 1)

static inline uint8_t evb_lease_tag_of(const struct evb_lease_table *table,
                                       const struct evb_lease *lease)
{
    size_t index = (size_t)(lease - table->slots);
    return (uint8_t)(table->words[index & evb_lease_mask(table)] >> 8 * (index >> table->bits));
}
