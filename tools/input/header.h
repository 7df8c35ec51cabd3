/* Telling a table's header from its other rows, and finding the fields among its names. */
#pragma once

#include "tools/input/table.h"

struct header {
    struct table table;
    size_t size;       /* of the row, trimmed; 0 in a table that has no header */
    size_t names;      /* cells that are not empty */
    uint64_t name_sum; /* the same for any order and letter case of the names */
};

/* For numbered fields in a table without a header. */
struct header header_none(const struct key_rules *rules);

enum header_verdict {
    HEADER_NO,
    HEADER_YES,
    HEADER_UNFINISHED, /* lines that are still to come will tell */
    HEADER_REFUSED     /* two columns have the name */
};

/* Whether the row at line i has all the fields. Sets `header` if so, and `error` if refused. */
enum header_verdict header_try(const struct lines *lines, size_t i, struct header *header,
                               struct note *error);

/* Whether the rows right above line i look so like it that it must be data: a table with no
 * column "url" may still have a cell that says "url". */
bool header_is_data(const struct header *header, const struct lines *lines, size_t i);

/* Whether the row at line i has this header's names, in any order. */
bool header_comes_again(const struct header *header, const struct lines *lines, size_t i);

/* Says that no line from `first` up to `end` is the header, and which names there are. */
void header_explain_absence(const struct lines *lines, size_t first, size_t end,
                            struct note *error);
