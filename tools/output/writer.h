/* The rhythm of a tool that changes a filter as lines stream in: when it takes the lock, commits
 * and syncs, and how it stops. Functions here exit on failure, and die by SIGINT, SIGTERM, SIGHUP
 * or SIGPIPE once what was done before the signal is committed. */
#ifndef TOOLS_OUTPUT_WRITER_H
#define TOOLS_OUTPUT_WRITER_H

#include "tools/input/feed.h"

/* Opens or creates the filter, in memory if `location` is NULL, and starts the feed. */
evb_filter *writer_open(const char *location, const evb_options *options,
                        const struct input *input);

/* Waits for a batch, committing if the input pauses. False at the end. */
bool writer_next(struct batch *batch);

/* Call it before each change. Takes the lock, after giving other writers their turn if it is due.
 */
void writer_lock(void);

/* Commits, and waits without the lock until standard output takes more. */
void writer_await_output(void);

/* Passes on the result of a change. If it is an error, commits the changes before it and exits. */
int writer_check(int result);

/* Commits the changes so far, and reports the errno value of a failed write. */
_Noreturn void writer_fail_output(int error);

/* After the last batch: commits, closes the filter, and reports a fault in the input. */
void writer_close(void);

#endif
