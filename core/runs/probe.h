/* Looking digests up in the directories and tags of a run's pieces. Nearly every lookup in a stored
 * filter does this once for each run, and ends there. */
#pragma once

#include "core/runs/piece.h"

#include <stdatomic.h>

enum { EVB_BUCKET_MAX = 32 }; /* tags that are compared at once; a fuller bucket gets a search */

/* A fence pointer: the range of digests that a piece answers for, and what else a lookup needs to
 * know of the piece, in half a cache line. */
struct evb_fence {
    alignas(32) uint64_t limit; /* the piece answers for digests up to this one */
    uint64_t first;
    /* NULL until the directory and the tags, which follow it, have all been verified. */
    const uint8_t *_Atomic directory;
    uint16_t count, buckets;
    uint8_t shift;
};

struct evb_run_index {
    struct evb_fence *fences;
    uint32_t *slots; /* for each value of a digest's top bits, the first piece that could have it */
    unsigned shift;
};

EVB_INLINE struct evb_fence *evb_fence_for(const struct evb_run_index *index, uint64_t digest)
{
    const uint32_t *slot = index->slots + (digest >> index->shift);
    struct evb_fence *fence = index->fences + *slot;
    fence += digest > fence->limit;
    if (__builtin_expect(digest <= fence->limit, 1))
        return fence;
    /* Only digests that crowd together put more than two pieces in one slot. */
    for (struct evb_fence *last = index->fences + slot[1]; fence < last;) {
        struct evb_fence *middle = fence + (last - fence) / 2;
        if (digest > middle->limit)
            fence = middle + 1;
        else
            last = middle;
    }
    return fence;
}

/* A block of digests on their way through one run. */
struct evb_probes {
    struct evb_probe {
        struct evb_fence *fence;
        const uint8_t *directory; /* and then, once the bucket is known, its first tag */
        uint16_t bucket, start;
        uint16_t entries;
        uint8_t tag;
    } all[EVB_BLOCK];

    /* find_buckets() gives each digest its fence, bucket and tag, and lists those whose fence has
     * no directory yet. The caller must verify what they will read, and give them theirs. */
    uint16_t unready[EVB_BLOCK];
    size_t unready_count;

    /* compare_tags() lists the digests that may be in the run, each with a bit for the entries of
     * its bucket that have its tag. If the bucket is overfull, or impossible, it sets no bit. */
    struct evb_candidate {
        uint32_t same;
        uint16_t probe;
    } candidates[EVB_BLOCK];
    size_t candidate_count;
};

/* The tags of a piece follow its directory. */
EVB_INLINE const uint8_t *evb_tags_after(const uint8_t *directory, const struct evb_fence *fence)
{
    return directory + (fence->buckets + 2) * sizeof(uint16_t);
}
