/* Telling a table's header from its other rows, and finding the fields among its names. */
#pragma once

#include "tools/input/table.h"

struct header {
    struct table table;
    size_t size;       /* of the row, trimmed; 0 in a table that has no header */
    size_t names;      /* cells that are not empty */
    uint64_t name_sum; /* the same for any order and letter case of the names */
    /* A bit for the size of each name, and one for its first letter in either case. */
    uint64_t name_sizes, name_initials;
};

/* Letters, in either case, have the low half to themselves. */
static inline uint64_t initial_bit(char byte)
{
    return (uint64_t)1 << (byte & 0x40 ? byte & 31 : byte & 63);
}

/* False for nearly every cell that is not one of the names, and quick enough to ask of each row. */
static inline bool header_may_have_name(const struct header *header, const struct value *cell)
{
    size_t size = trimmed(cell->text, cell->size);
    return cell->text && size < 64 && header->name_sizes >> size & 1 &&
           header->name_initials & initial_bit(*cell->text);
}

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
