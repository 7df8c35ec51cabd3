/* How far ahead of its consumer a tool may write. Most consumers read all that the pipe holds, and
 * a line that has been read is marked, so it would die with the consumer. So the consumer gets
 * single lines at first, and then as many at a time as it has lately taken in about 10 ms. There is
 * no limit unless the output is paced, and none while other writers fill the same pipe. */
#pragma once

#include "tools/output/output.h"

/* The most lines that may be unread, from 1 to WINDOW_MAX. */
enum { WINDOW_MAX = 1 << 14 }; /* so many URLs fill the largest pipe */
size_t pace_window(void);

/* How many lines may be written now. */
size_t pace_room(void);

/* Finds what the consumer has read. */
void pace_look(void);

/* Time between the last look and this call, which the tool spends on the lock or a commit, does not
 * count against the consumer. Among busy writers the window then grows to last it until this one's
 * next turn. */
void pace_start_clock(void);

/* These wait until the next line may be written, or until every line is read. They also return
 * true if the consumer has gone, and false after `wait_ms` or a signal. A `wait_ms` of 0 is for
 * a caller that holds the lock, and allows a moment to a consumer that has just been quick. */
bool pace_await_room(int wait_ms);
bool pace_await_empty(int wait_ms);
