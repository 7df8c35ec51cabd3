/* Lines to standard output, with an exact account of those that the kernel has accepted. */
#ifndef TOOLS_OUTPUT_OUTPUT_H
#define TOOLS_OUTPUT_OUTPUT_H

#include "tools/input/feed.h"

enum output_flags {
    OUTPUT_UNDER_LOCK = 1 << 0, /* the caller holds a filter's lock while it sends */
    OUTPUT_SYNC = 1 << 1        /* output_settle() syncs a regular file */
};

void output_open(unsigned flags);

/* Replaces the waiting lines with those records of the batch whose outcome has its bit set in
 * `wanted`. Returns how many. Here a record counts as one line, even if it spans several. */
size_t output_select(const struct batch *batch, const uint8_t *outcomes, unsigned wanted);

struct sent {
    size_t lines; /* of those selected, how many are wholly written */
    size_t next;  /* the first that is not, as an index in the batch; the batch's count if none */
    bool torn;    /* that one is written in part */
    int error;    /* an errno value, or 0 */
};

/* Writes the waiting lines until they end, the consumer stalls, a signal comes or a write fails.
 * Only a line longer than PIPE_BUF is ever torn by a pipe that has no other writer. */
struct sent output_send(void);

/* Forgets the waiting lines that follow a torn one. */
void output_keep_torn_line(void);

/* Waits until a write would make progress or fail. False after `wait_ms`, or a signal. */
bool output_ready(int wait_ms);

/* Call it before committing the keys of the lines sent. Exits if they cannot be synced. */
void output_settle(void);

/* Whether output_settle() has to wait for a disk. */
bool output_syncs(void);

_Noreturn void output_fail(int error);

#endif
