/* A tool's input, as batches of records with their digests, and the messages about it. pool.c does
 * the work, a few batches ahead of the thread that works on the filter. A process has one feed. */
#pragma once

#include "tools/input/batch.h"
#include "tools/input/pool.h"

/* Exits if a file cannot be read, or if two of input, output and filter are one file. Call it
 * before opening the filter, so that a mistyped name creates and changes nothing. */
void feed_check(const struct input *input, const char *location);

/* Other threads use the filter, which must stay open until feed_next() has returned FEED_END. */
void feed_start(const struct input *input, evb_filter *filter);

/* If the feed was started with no filter, call it at the first batch that has a key. */
void feed_set_filter(evb_filter *filter);

enum feed_status {
    FEED_BATCH,  /* the batch lasts until the next call */
    FEED_PAUSED, /* the time passed, or a signal came */
    FEED_END     /* of the input, or of the records before a fault */
};

/* Names the first record without a key on standard error, when it comes. */
enum feed_status feed_next(struct batch *batch, int wait_ms);

/* Waits for as long as it takes. False at the end. */
bool feed_wait(struct batch *batch);

/* For the summary: so many more records with a key were passed. The others were held back. */
void feed_count_passed(size_t count);

/* After FEED_END: reports the counts. Exits if a fault ended the input, or if it had records and
 * none of them had a key. */
void feed_finish(void);
