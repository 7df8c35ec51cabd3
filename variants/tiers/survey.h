/* One pass over every cell of a stack, a window at a time, to measure it, to write it, or both.
 * A tier's cells are its own or, in a merge, the fold of some pieces. */
#pragma once

#include "variants/tiers/table.h"

/* One tier of a merge's input. */
struct evb_piece {
    const struct evb_stack *stack;
    const struct evb_tier *tier;
    size_t input;
    uint32_t into; /* the id of the result's tier */
    bool ahead;    /* its slice is well ahead of the clock */
};

struct evb_survey {
    const struct evb_stack *stack;
    const evb_options *options;     /* for progress */
    const struct evb_piece *pieces; /* NULL unless the stack is a merge's result */
    size_t piece_count;
    struct evb_output *output; /* unless NULL, gets every chunk, at its place in `image` */
    struct evb_image image;
    uint64_t done, total; /* bytes, for progress */
};

/* Comes before a survey of a stack's own cells. */
int evb_survey_prepare(struct evb_stack *stack);

/* As evb_read_chunks(), with a second buffer of the same size to work in. */
int evb_survey_read(const struct evb_survey *survey, const struct evb_tier *tier, uint64_t first,
                    uint64_t count, uint64_t *buffer, uint64_t *spare, const uint64_t **words);

/* Passes over one tier, and adds it to the tally, unless NULL. */
int evb_survey_tier(struct evb_survey *survey, const struct evb_tier *tier,
                    struct evb_tally *tally);

/* The same for all. *tallies gets one for each tier, and is the caller's to free even on failure.
 */
int evb_survey_all(struct evb_survey *survey, struct evb_tally **tallies);
