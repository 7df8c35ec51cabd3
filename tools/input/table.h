/* The cells of a row of CSV, TSV or a log. */
#pragma once

#include "tools/input/key.h"
#include "tools/input/lines.h"

struct dialect {
    char separator; /* in a table of one column the terminator, which no line holds */
    char other;     /* a second separator, or the first again */
    char terminator;
    bool blanks; /* any run of spaces and tabs is one separator */
    bool quotes; /* a cell may be quoted as in RFC 4180, and then may hold line breaks */
    bool padded; /* spaces at the start of a cell are no part of it */
};

struct dialect dialect_of(const struct key_rules *rules, char separator);

/* A row that is being read. */
struct row {
    const char *at;
    const char *end;   /* of the line that `at` is in */
    const char *limit; /* a quote must close before this */
    bool may_grow;     /* `limit` is only where the lines read so far end */
};

/* The row that starts at line i. Past its first line, it may have `most` bytes in all. */
static inline struct row row_at(const struct dialect *dialect, const struct lines *lines, size_t i,
                                size_t most)
{
    const char *start = line_text(lines, i), *end = line_end(lines, i);
    if (!dialect->quotes || (size_t)(end - start) >= most)
        return (struct row){start, end, end, false};
    const char *all = line_end(lines, lines->count - 1);
    return (size_t)(all - start) >= most ? (struct row){start, end, start + most, false}
                                         : (struct row){start, end, all, !lines->last};
}

enum row_status {
    ROW_GOES_ON,
    ROW_ENDED,      /* at `end` */
    ROW_UNFINISHED, /* a quote is open, and lines that are still to come may close it */
    ROW_UNCLOSED,   /* a quote is still open at `at`, which is too late */
    ROW_BAD_QUOTE,  /* text follows a closing quote, at `at` */
    ROW_AMBIGUOUS   /* its quotes may as well be text, in a file that never quotes */
};

/* Sets `cell`, unless the quoting is at fault. */
enum row_status row_next_cell(const struct dialect *dialect, struct row *row, struct value *cell);

/* Where a table has its keys. */
struct table {
    struct dialect dialect;
    size_t field_count;
    uint32_t columns[FIELDS_MAX], last_column; /* from 1 */
    struct value absent;                       /* for a cell that a short row lacks */
};

/* Reads the row to its end, and sets a value for each field. */
enum row_status table_values(const struct table *table, struct row *row, struct value *values);
