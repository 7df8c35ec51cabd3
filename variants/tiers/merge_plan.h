/* What a merge makes of its inputs' tiers. fold.c moves the cells.
 *
 * No union of disjoint filters can beat the sum of their rates. Tiers of one shape can be folded
 * into one, which saves space and lookups but raises the rate unless they overlap or are nearly
 * empty; the others are stacked. */
#pragma once

#include "variants/tiers/survey.h"

struct evb_merge {
    struct evb_contents *const *inputs;
    size_t input_count;
    evb_merge_report *report;

    struct evb_piece *pieces;
    size_t piece_count;
    double rate_used;        /* by the pieces that are sealed, or have been placed */
    bool copy;               /* one input, left as it is */
    struct evb_stack result; /* its tiers have no cells */
};

/* Checks that the inputs suit each other, and configures the result. */
int evb_merge_start(struct evb_merge *merge, const evb_options *options, int64_t now);

/* Gives the result its tiers. A thrifty plan makes only the folds that do not raise the rate. */
int evb_merge_plan(struct evb_merge *merge, bool thrifty);

/* Whether a result whose tiers measure so much in all keeps the target. */
bool evb_merge_keeps(const struct evb_stack *result, double rate);

/* The least round target that such a result would keep, or 0 if there is none. */
double evb_merge_target_for(struct evb_stack result, double rate);

/* Writes the result's ledgers, given a tally of each tier. */
void evb_merge_settle(struct evb_merge *merge, const struct evb_tally *tallies);
