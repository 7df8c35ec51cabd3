/* Finds out, from the first lines of an input, whether it is JSON Lines or a table, and where the
 * table's header is. */
#pragma once

#include "tools/input/header.h"

struct layout {
    enum { LAYOUT_UNKNOWN, LAYOUT_LIST, LAYOUT_TABLE, LAYOUT_JSON } kind;
    struct header header;
    uint64_t titles; /* lines of the input that stand above the header */
};

/* As far as the rules tell it before a line is read. */
struct layout layout_expected(const struct key_rules *rules);

/* Leaves the layout unknown if it takes more lines to tell, or if it sets `error`. Line `first` is
 * the first that is not blank. */
void layout_find(struct layout *layout, const struct lines *lines, size_t first,
                 struct note *error);
