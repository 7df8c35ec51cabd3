/* A row read as a table's header: its names, and which columns the fields are. */
#pragma once

#include "tools/input/note.h"
#include "tools/input/table.h"

enum { NAME_BITS = 1024, ANY_CASE = 'a' - 'A' };

struct header {
    struct table table;
    uint32_t width;     /* in cells */
    size_t marker;      /* the size of a log's marker, such as "#Fields:"; else 0 */
    bool doubts_quotes; /* it has tabs or bars, and no row has shown that its writer quotes */
    const char *end;    /* of the row, in the block that it was found in */
    uint64_t bytes;     /* a hash of the row; 0 in a table that has no header */
    uint64_t names;     /* a hash of the names, the same for any order and letter case */
    uint64_t columns;   /* a hash of the separator, and of the names in order and in any case */
    uint64_t name_bits[NAME_BITS / 64];
};

static inline size_t name_bit(const struct value *cell)
{
    const unsigned char *text = (const unsigned char *)cell->text;
    size_t size = trimmed(cell->text, cell->size);
    while (size > 0 && *text == ' ')
        text++, size--;
    return size ? (size * 131 + (size_t)(text[0] | ANY_CASE) * 31 + (text[size - 1] | ANY_CASE)) %
                      NAME_BITS
                : 0;
}

/* False for nearly every cell that is not one of the names, and quick enough to ask of each row. */
static inline bool header_may_have_name(const struct header *header, const struct value *cell)
{
    size_t bit = name_bit(cell);
    return header->name_bits[bit / 64] >> bit % 64 & 1;
}

/* For a table without a header. */
struct header header_none(const struct key_rules *rules);

enum likeness { UNLIKE, OTHER_CASE, EXACT };

struct survey {
    struct header header;
    enum row_status status;
    size_t line, skip;                  /* the row starts so many bytes into that line */
    uint32_t filled;                    /* cells that are not empty */
    enum likeness likeness[FIELDS_MAX]; /* of the best column for each field */
    uint32_t twins[FIELDS_MAX];         /* another column that is as good */
    size_t missing;                     /* the first field that it lacks */
    bool fits;                          /* it lacks none */
};

/* Reads the row at line i as a header. Adds its names to `list`, unless that is NULL. */
struct survey survey_row(const struct lines *lines, size_t i, size_t skip, char separator,
                         struct note *list);

/* The same, with the separator that gives the row all the fields, or else the most cells. */
struct survey best_survey(const struct lines *lines, size_t i);
