/* Finds out, from the first lines of a file, whether it is JSON Lines, a table or a log, and which
 * row is the header. docs/tools.md has the rules. */
#pragma once

#include "tools/input/header.h"

enum layout {
    LAYOUT_UNKNOWN, /* lines that are still to come will tell, unless there is an error */
    LAYOUT_NONE,    /* the line is no header */
    LAYOUT_TABLE,   /* a list too, as a table of whole lines with no header and no quotes */
    LAYOUT_JSON
};

/* Searches from line `*at`, which is not blank. For a table, moves `*at` to its header. */
enum layout layout_find(const struct lines *lines, size_t *at, struct header *header,
                        struct note *error);

/* Whether fields have only numbers, and the first row from line i on splits as well at another
 * separator. It is an error: "1,5;/a" and "1,7;/b" would have one key. */
bool layout_doubts_separator(const struct lines *lines, size_t i, char separator,
                             struct note *error);

/* Whether line i is a marked header. `marker` is that of the log so far, or 0 above any log. */
enum layout layout_try_marked(const struct lines *lines, size_t i, size_t marker,
                              struct header *header, struct note *error);
