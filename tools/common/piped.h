/* Filters on standard input and output. The library reads and writes a filter out of order, so a
 * stream passes through a file in a private folder in TMPDIR. The folder goes when the tool exits,
 * or dies of a signal that can be caught. Errors end the tool. */
#ifndef TOOLS_COMMON_PIPED_H
#define TOOLS_COMMON_PIPED_H

/* Reads all of standard input, and returns its location if it is one whole and sound filter. */
const char *piped_receive(void);

/* A location at which to make a filter, which piped_send() then writes to standard output. */
const char *piped_output(void);
void piped_send(void);

/* Fails with evb_last_error(), in which these locations get their usual names, and a way out
 * unless that is NULL. */
_Noreturn void piped_fail(const char *way_out);

#endif
