/* Filters on standard input and output. The library reads and writes a filter out of order, so a
 * stream passes through a file in a private folder in TMPDIR. The folder goes when the tool exits,
 * or dies of a signal that can be caught. Errors end the tool. */
#pragma once

/* Reads all of standard input, and returns its location if it is one whole and sound filter. */
const char *piped_receive(void);

/* A location at which to make a filter, which piped_send() then writes to standard output. */
const char *piped_output(void);
void piped_send(void);
