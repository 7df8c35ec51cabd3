/* Standard output as a stream of bytes: how many it takes without blocking, and how many the
 * consumer has read. "Pipe" here also covers a Unix socket that is paced. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum channel_flags {
    CHANNEL_UNDER_LOCK = 1 << 0, /* the caller holds a filter's lock while it writes */
    CHANNEL_SYNCS = 1 << 1,      /* channel_settle() syncs a regular file */
    CHANNEL_PACED = 1 << 2,      /* a pipe gets no more than pace.h allows */
    CHANNEL_MARKS = 1 << 3       /* where a write can stall, a key is added once its line is read */
};

/* Only channel.c changes it. The first three say which of the flags apply to this output. */
extern struct channel {
    bool syncs, paced, marks;
    bool may_stall; /* it is a pipe, a socket or a terminal */
    bool shared;    /* other writers' bytes have been seen in the pipe since it was last empty */
    /* Bytes. Unless the output is paced, they count as read once they are written. */
    uint64_t written, read;
} channel;

void channel_open(unsigned flags);

/* Brings `read` and `shared` up to date. */
void channel_look(void);

/* How many bytes to write next, given the sizes of the next line and of all that wait; 0 if the
 * consumer has stalled. A busy writer that shares the pipe refills it before poll() can report
 * room. So a caller that holds no lock can `queue` behind that writer, for up to a second. */
size_t channel_room(size_t line, size_t wanted, bool queue);

/* Whether a paced pipe now has room for the line that was last put to channel_room(). */
bool channel_fits(void);

/* Returns how many bytes were written, which may be 0, or minus an errno value. */
ssize_t channel_write(const char *text, size_t size, bool queue);

/* Before the first line is appended to a file. A run that was killed inside a write may have left
 * half a line at its end, and a line that was joined to that half would be lost. */
void channel_end_old_line(char terminator);

/* Waits until a write would make progress or fail. False after `wait_ms`, or a signal. */
bool channel_await(int wait_ms);

/* Whether the consumer of a paced pipe has gone. */
bool channel_is_deserted(void);

/* Call it before committing the keys of the lines written. Exits if they cannot be synced. */
void channel_settle(void);

[[noreturn]] void channel_fail(int error);
