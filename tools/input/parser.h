/* Finds the records in a block's lines, and the key of each. layout.c and header.c look at the top
 * of a file. table.c or json.c finds the fields of each record, and key.c makes them a key. */
#pragma once

#include "tools/input/block.h"
#include "tools/input/layout.h"

/* All that one block passes on to the next. Starts zeroed, and may be copied. */
struct parser {
    enum layout layout;
    struct header header;
    bool unfinished; /* the block left lines unused, which must be put in front of the next */
    struct shown {
        const char *name; /* of the input; NULL if there has been no header */
        uint64_t columns;
        size_t marker;
    } shown; /* the last header that became a record */
};

/* Writes to nothing but its arguments, and leaves the block's lines as they are. */
void parser_parse(struct parser *parser, struct block *block);

/* Whether the two would do the same with any block. */
bool parser_equal(const struct parser *a, const struct parser *b);
