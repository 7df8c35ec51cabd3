/* One pass over every cell of a stack, a window at a time, to measure it, to write it, or both.
 * The cells come from a source: a handle, or the folded inputs of a merge. */
#ifndef STORAGE_SURVEY_H
#define STORAGE_SURVEY_H

#include "storage/filter.h"

struct evb_source {
    const struct evb_stack *stack;
    const evb_options *options; /* for progress */
    /* The bytes of journal that must be passed over for each window of the tier. */
    uint64_t (*backlog)(const struct evb_source *source, const struct evb_tier *tier);
    /* As evb_read_chunks(), with a second buffer of the same size to work in. */
    int (*read)(const struct evb_source *source, const struct evb_tier *tier, uint64_t first,
                uint64_t count, uint64_t *buffer, uint64_t *spare, const uint64_t **words);
};

struct evb_filter_source {
    struct evb_source source;
    evb_filter *filter;
};

int evb_filter_source(evb_filter *filter, struct evb_filter_source *source);
uint64_t evb_backlog_bytes(const struct evb_tier *tier);

/* Tallies one tier. */
int evb_survey_tier(const struct evb_source *source, size_t index, struct evb_tally *tally);

/* Gives the writer, unless NULL, every chunk, and fills a tally for each tier, unless NULL. */
int evb_survey(const struct evb_source *source, struct evb_image_writer *writer,
               struct evb_tally *tallies);

/* Writes and publishes the image of an open filter. */
int evb_write_image(evb_filter *filter, const struct evb_output *output, uint64_t commit,
                    struct evb_image *kept);

/* What the tallies of the tiers live at `now` come to. */
int evb_summarise(const struct evb_source *source, const struct evb_tally *tallies, int64_t now,
                  evb_stats *stats);

int evb_report_progress(const evb_options *options, uint64_t done, uint64_t total);

#endif
