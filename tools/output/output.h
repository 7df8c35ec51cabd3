/* The lines on their way through standard output, in one queue, the oldest first:
 *
 *   | read, and keys not yet added | written, and not known to be read | waiting to be written |
 *
 * A record counts as one line here, even if it spans several. */
#pragma once

#include "tools/input/batch.h"
#include "tools/output/channel.h"

#include <string.h>

/* Leave BLOCK_PADDING bytes of room: the copy of a usual line does not branch on its length. */
static inline void output_copy(char *to, const char *text, struct record record)
{
    if (record.size <= BLOCK_PADDING)
        memcpy(to, text + record.start, BLOCK_PADDING);
    else
        memcpy(to, text + record.start, record.size);
}

/* Queues those records of the batch whose outcome has its bit set in `wanted`. None may be waiting.
 */
void output_select(const struct batch *batch, const uint8_t *outcomes, unsigned wanted);

/* Writes up to `most` waiting lines, until the consumer stalls, a signal comes or a write fails.
 * Returns an errno value, or 0. A pipe that has no other writer tears only a line that is longer
 * than PIPE_BUF or, if it is paced, than the pipe. channel_room() explains `queue`. */
int output_send(size_t most, bool queue);

/* Drops the waiting lines but, if `finishes`, not a line that is partly written. Returns how many
 * records of the batch come before the first that it dropped. */
size_t output_drop_waiting(bool finishes);

/* Finds the lines that the consumer has read to their ends since the last call, and counts them. */
size_t output_look(void);

size_t output_waiting(void);
size_t output_unread(void);

/* If the channel marks: whether there are keys to add, now or later. */
bool output_has_keys(void);

/* Hands over and counts the keys of the lines that have been read. They last until the next
 * selection. A line with no key has a digest of zeros. */
size_t output_take_keys(const evb_digest **digests);
