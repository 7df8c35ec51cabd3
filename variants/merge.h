/* What a merge makes of its inputs' tiers. The caller moves the cells.
 *
 * No union of disjoint filters can beat the sum of their rates. Tiers of one shape can be folded
 * into one, which saves space and lookups but raises the rate unless they overlap or are nearly
 * empty; the others are stacked. */
#ifndef VARIANTS_MERGE_H
#define VARIANTS_MERGE_H

#include "variants/stack.h"

struct evb_merge_input {
    const struct evb_stack *stack;
    const char *name;
};

/* One tier of an input. */
struct evb_piece {
    size_t input;
    const struct evb_tier *tier;
    uint32_t into; /* the id of the result's tier */
    bool ahead;    /* its slice is well ahead of the clock */
};

struct evb_merge {
    const struct evb_merge_input *inputs;
    size_t input_count;
    /* Points *words at a piece's first chunk, until the next call. Lines are alike, so a chunk
     * tells whether a fold is worth making; what the result measures is checked in full. */
    int (*sample)(struct evb_merge *merge, const struct evb_piece *piece, const uint64_t **words);

    struct evb_piece *pieces;
    size_t piece_count;
    double
        spent; /* the rate of the pieces that are sealed or have been sampled, as placed so far */
    bool copy; /* one input, left as it is */
    struct evb_stack result; /* its tiers have no cells */
};

/* Checks that the inputs suit each other, and configures the result. */
int evb_merge_start(struct evb_merge *merge, const evb_options *options, int64_t now);

/* Gives the result its tiers. A thrifty plan makes only the folds that do not raise the rate. */
int evb_merge_plan(struct evb_merge *merge, bool thrifty);

/* Whether a result whose tiers measure so much in all keeps the target. */
bool evb_merge_keeps(const struct evb_config *config, double rate);

/* The least round target that such a result would keep, or 0 if there is none. */
double evb_merge_target_for(struct evb_config config, double rate);

/* Writes the result's ledgers, given a tally of each tier. */
void evb_merge_settle(struct evb_merge *merge, const struct evb_tally *tallies);

void evb_merge_free(struct evb_merge *merge);

#endif
