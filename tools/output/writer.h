/* The rhythm of a tool that changes a filter as lines stream in: when it takes the lock, commits
 * and syncs, and how it stops. Functions here exit on failure, and die by SIGINT, SIGTERM, SIGHUP
 * or SIGPIPE once what was done before the signal is committed. A tool that ends early first takes
 * back the keys of the lines that are unread, if the filter allows it. */
#pragma once

#include "tools/input/options.h"

enum writer_flags {
    WRITER_PACED = 1 << 0,     /* a pipe is paced, if the filter is stored */
    WRITER_IN_FLIGHT = 1 << 1, /* the tool marks nothing, and keeps its keys in flight.h */
    /* The filter is opened by the first writer_lock(). By then, the tool that sent the keys has
     * created it with the options that it was given. */
    WRITER_OPENS_LATE = 1 << 2
};

/* Opens or creates the filter, in memory if there is no location, and starts the feed. */
evb_filter *writer_open(const struct settings *settings, unsigned flags);

/* Waits for a batch, committing if the input pauses. False at the end. */
bool writer_next(struct batch *batch);

/* Call it before each change. Takes the lock, after giving other writers their turn if it is due,
 * and returns the filter. */
evb_filter *writer_lock(void);

/* Waits until standard output takes more, committing if that takes longer than a moment. */
void writer_await_output(void);

/* Passes on the result of a change. If it is an error, commits the changes before it and exits. */
int writer_check(int result);

/* Commits the changes so far, and reports the errno value of a failed write. */
_Noreturn void writer_fail_output(int error);

/* After the last batch: waits until a paced pipe is read, commits, closes the filter, and reports
 * a fault in the input. */
void writer_close(void);
