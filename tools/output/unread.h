/* The lines that are in the output pipe and not yet read, and the keys that were marked for them.
 */
#pragma once

#include "tools/input/batch.h"

enum { UNREAD_MAX = 1 << 14 }; /* so many URLs fill the largest pipe */

/* For `expiry`: nothing was marked. */
#define UNREAD_UNMARKED (-1)

/* Notes the records of `lines` whose outcome has its bit set in `printed`, which have just been
 * written. The keys of those that were new are marked until `expiry`, as in evb_info. */
void unread_add(const struct batch *lines, const uint8_t *outcomes, unsigned printed,
                int64_t expiry);

/* Forgets the lines that the consumer has read to their ends, and returns how many. */
size_t unread_update(void);

/* As of the last update: how many lines there are, and how many of them have a marked key. */
size_t unread_count(void);
size_t unread_count_marked(void);

/* Takes those keys back from a quotient filter, and returns the library's result. */
int unread_take_back(evb_filter *filter);
