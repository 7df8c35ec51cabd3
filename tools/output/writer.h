/* The rhythm of a tool that changes a filter as lines stream in: when it takes the lock and
 * commits, and how it stops. A "turn" lasts from taking the lock to the commit.
 *
 * Functions here exit on failure, and die by SIGINT, SIGTERM, SIGHUP or SIGPIPE once what was done
 * before the signal is committed. Along the way they add the keys of the lines that have been read.
 */
#pragma once

#include "tools/input/options.h"

enum writer_role {
    WRITER_ADDS,
    WRITER_AWAITS_ACKS, /* bloom-dedup --ack, which only leases keys */
    /* bloom-add --ack. The first writer_lock() opens the filter. By then, the tool that sent the
     * keys has created it with the options that it was given. */
    WRITER_ACKS
};

/* Opens or creates the filter, in memory if there is no location, and starts the feed. */
evb_filter *writer_open(const struct settings *settings, enum writer_role role);

/* Waits for a batch, committing if the input pauses. False at the end. */
bool writer_next(struct batch *batch);

/* Call it before each change. Takes the lock, after giving other writers their turn if it is due,
 * and returns the filter. */
evb_filter *writer_lock(void);

/* Call it after a change, with the most keys that it can have added or leased. */
void writer_count(size_t keys);

/* Writes the lines that are waiting in the output. It holds no lock while it blocks. */
void writer_flush(void);

/* Waits until the output takes more, committing if that takes longer than a moment. */
void writer_await_room(void);

/* Waits until every line is read, or for a second if other writers keep the pipe full. */
void writer_await_reading(void);

/* Passes on the result of a change. If it is an error, commits the changes before it and exits. */
int writer_check(int result);

/* Unless the errno value of a write is 0, commits the changes so far and reports the failure. */
void writer_check_output(int error);

/* After the last batch: waits until a paced pipe is read, commits, closes the filter, and reports
 * a fault in the input. */
void writer_close(void);
