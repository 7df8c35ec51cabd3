/* The steps of probe.h. This is compiled once for each instruction set.
 *
 * Each fetch tells where the next is, so all digests take one step before any takes the next, and
 * each step prefetches for the one that follows. */
#pragma once

#include "core/kernel_target.h"
#include "core/runs/probe.h"

/* A digest that lies between two pieces, or past the last, gets the bucket that is always empty. */
static void find_buckets(const struct evb_run_index *index, const uint64_t *digests, size_t count,
                         struct evb_probes *probes)
{
    const struct evb_run_index own = *index;
    probes->unready_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct evb_fence *fence = evb_fence_for(&own, digests[i]);
        uint64_t top = (digests[i] - fence->first) >> (fence->shift - EVB_TAG_BITS);
        size_t bucket = MIN(top >> EVB_TAG_BITS, fence->buckets);
        const uint8_t *directory = atomic_load_explicit(&fence->directory, memory_order_acquire);
        if (__builtin_expect(directory != NULL, 1))
            __builtin_prefetch(directory + bucket * sizeof(uint16_t));
        else
            probes->unready[probes->unready_count++] = i;
        struct evb_probe *probe = &probes->all[i];
        probe->fence = fence;
        probe->directory = directory;
        probe->bucket = bucket;
        probe->tag = (uint8_t)top;
    }
}

EVB_INLINE void read_directory(struct evb_probe *probe)
{
    const uint8_t *directory = probe->directory;
    size_t start = MIN(evb_bucket_start(directory, probe->bucket), probe->fence->count);
    uint16_t entries = evb_bucket_start(directory, probe->bucket + 1U) - start;
    const uint8_t *tags = evb_tags_after(directory, probe->fence) + start;
    __builtin_prefetch(tags);
    __builtin_prefetch(tags + EVB_BUCKET_MAX - 1);
    probe->directory = tags;
    probe->start = start;
    probe->entries = entries;
}

/* A bit for each of EVB_BUCKET_MAX tags that is this one. A wider vector would always span two
 * cache lines. */
EVB_INLINE uint32_t same_tags(const uint8_t *tags, uint8_t tag)
{
#if SPAN >= 32
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)tags), _mm256_set1_epi8((char)tag)));
#else
    byte_vector halves[2], wanted = (byte_vector){0} + tag;
    memcpy(halves, tags, sizeof halves);
    return SAME_BYTES(halves[0], wanted) | SAME_BYTES(halves[1], wanted) << SPAN;
#endif
}

static void compare_tags(size_t count, struct evb_probes *probes)
{
    struct evb_candidate *candidate = probes->candidates;
    for (size_t i = 0; i < count && i < SET_AHEAD; i++)
        read_directory(&probes->all[i]);
    for (size_t i = 0; i < count; i++) {
        if (i + SET_AHEAD < count)
            read_directory(&probes->all[i + SET_AHEAD]);
        const struct evb_probe *probe = &probes->all[i];
        if (__builtin_expect(probe->entries > EVB_BUCKET_MAX, 0)) {
            *candidate++ = (struct evb_candidate){0, i};
            continue;
        }
        uint32_t same =
            same_tags(probe->directory, probe->tag) & ((UINT64_C(1) << probe->entries) - 1);
        *candidate = (struct evb_candidate){same, i};
        candidate += same != 0;
    }
    probes->candidate_count = (size_t)(candidate - probes->candidates);
}
