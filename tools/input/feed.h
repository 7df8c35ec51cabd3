/* A tool's input: a second thread reads the files in turn and hashes their keys, a few batches
 * ahead of the thread that works on the filter. A process has one feed. */
#ifndef TOOLS_INPUT_FEED_H
#define TOOLS_INPUT_FEED_H

#include "tools/input/reader.h"

struct input {
    struct key_rules rules;
    char *const *files; /* "-" is standard input */
    size_t file_count;
    bool prints; /* the tool writes lines to standard output */
};

/* At most EVB_STAGE_MAX lines, with the digests of their keys. */
struct batch {
    const char *text;
    const struct line *lines;
    const evb_digest *digests;
    size_t count;
};

/* Exits if a file cannot be read, or if two of input, output and filter are one file. Call it
 * before opening the filter, so that a mistyped name creates and changes nothing. */
void feed_check(const struct input *input, const char *location);

/* The thread uses the filter, which must stay open until feed_next() has returned FEED_END. */
void feed_start(const struct input *input, const evb_filter *filter);

enum feed_status {
    FEED_BATCH,  /* the batch lasts until the next call */
    FEED_PAUSED, /* the time passed, or a signal came */
    FEED_END     /* of the input, or of the lines before a fault */
};

enum feed_status feed_next(struct batch *batch, int wait_ms);

/* Waits for as long as it takes. False at the end. */
bool feed_wait(struct batch *batch);

/* After FEED_END: exits with the fault that ended the input, if one did. */
void feed_finish(void);

#endif
