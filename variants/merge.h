/* Merging contents. A merge depends on the variants of all its inputs together, so it is no one
 * variant's operation. Each function writes the result to `output`, or for NULL only reports. */
#pragma once

#include "variants/variant.h"

struct evb_merging {
    struct evb_contents **inputs;
    size_t count;
    const evb_options *options;
    int64_t now;
    evb_merge_report *report;
};

/* evb_fail(), noting in a merge's report what stands in the way. */
#define evb_obstruct(report, what, ...) ((report)->obstacle = (what), evb_fail(__VA_ARGS__))

/* ---- merge.c, for any inputs ---- */

/* Checks that the inputs suit each other, reads the clock, and calls one of the merges below. */
int evb_merge_contents(struct evb_merging *merging, struct evb_output *output);
/* For an output that is also the input `total`. Fails if the merge would harm that filter, and
 * returns 1 if evb_merge_absorb() is worth trying. */
int evb_merge_in_place(const struct evb_merging *merging, const struct evb_contents *total);
/* Adds the other inputs' keys to the first input as changes and returns 1, if that is cheaper than
 * writing a new image; else returns 0. */
int evb_merge_absorb(const struct evb_merging *merging);

/* ---- For inputs that suit each other ---- */

/* tiers/merge.c, for Bloom filters. */
int evb_tiers_merge(const struct evb_merging *merging, struct evb_output *output);
/* conversion.c, for a result that is a Bloom filter, though some inputs or all are not. */
int evb_convert(const struct evb_merging *merging, struct evb_output *output);
/* quotient/combine.c, for quotient filters. */
int evb_quotient_merge(const struct evb_merging *merging, struct evb_output *output);
int evb_quotient_absorb(struct evb_contents *contents, const struct evb_merging *merging);
/* Gives `each` the result, in blocks of at most EVB_BLOCK digests that expire together. With no TTL
 * they expire at 0. */
typedef int evb_digests_fn(void *context, const uint64_t *digests, size_t count, int64_t expires);
int evb_quotient_list(const struct evb_merging *merging, evb_digests_fn *each, void *context);
