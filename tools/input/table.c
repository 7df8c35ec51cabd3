#include "tools/input/table.h"

#include "tools/input/bytes.h"

struct dialect dialect_of(const struct key_rules *rules, char separator)
{
    bool csv = separator == ',' || separator == ';' || rules_have_names(rules);
    bool quotes = csv && !rules->plain_split && separator != '"';
    /* Many programs write tabs and bars with no quoting at all. There, a title that begins with a
     * quote must not swallow the rows after it. */
    return (struct dialect){.separator = separator,
                            .terminator = rules->terminator,
                            .blanks = separator == ' ' && !rules->plain_split,
                            .quotes = quotes,
                            .spans = quotes && separator != '\t' && separator != '|'};
}

struct row row_at(const struct dialect *dialect, const struct lines *lines, size_t i, size_t most)
{
    const char *start = line_text(lines, i), *end = line_end(lines, i);
    if (!dialect->spans || (size_t)(end - start) >= most)
        return (struct row){start, end, end, false};
    const char *all = line_end(lines, lines->count - 1);
    return (size_t)(all - start) >= most ? (struct row){start, end, start + most, false}
                                         : (struct row){start, end, all, !lines->last};
}

static size_t undouble_quotes(const char *text, size_t size, char *to)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i += 1 + (text[i] == '"'))
        to[count++] = text[i];
    return count;
}

static inline bool separates(const struct dialect *dialect, char byte)
{
    return byte == dialect->separator || (dialect->blanks && byte == '\t');
}

static inline enum row_status end_cell(struct row *row, const char *end)
{
    row->at = end + 1;
    return end == row->end ? ROW_ENDED : ROW_GOES_ON;
}

ALWAYS_INLINE enum row_status quoted_cell(const struct dialect *dialect, struct row *row,
                                          const char *start, struct value *cell)
{
    const char *quote = find_byte(start, row->limit, '"');
    cell->decode = NULL;
    while (quote < row->limit && quote[1] == '"') {
        cell->decode = undouble_quotes;
        quote = find_byte(quote + 2, row->limit, '"');
    }
    if (quote == row->limit) {
        row->at = quote;
        return row->may_grow ? ROW_UNFINISHED : ROW_UNCLOSED;
    }
    cell->text = start;
    cell->size = quote - start;
    while (row->end < quote)
        row->end = memchr(row->end + 1, dialect->terminator, LINE_SIZE_MAX + 1);

    const char *after = quote + 1;
    while (after < row->end && !separates(dialect, *after)) {
        if (*after != ' ' && *after != '\r') {
            row->at = after;
            return ROW_BAD_QUOTE;
        }
        after++;
    }
    return end_cell(row, after);
}

static const char *find_blank(const char *text, const char *end)
{
    for (; text < end; text += 16) {
        uint64_t found = matches16(text, ' ') | matches16(text, '\t');
        if (found) {
            text += __builtin_ctzll(found);
            break;
        }
    }
    return text < end ? text : end;
}

/* A quote in the middle of a cell, as in 5" disk, is an ordinary byte. One that only spaces come
 * before opens the cell, or `1, "Maps, old"` would be cut at its second comma. */
ALWAYS_INLINE enum row_status next_cell(const struct dialect *dialect, struct row *row,
                                        struct value *cell)
{
    const char *start = row->at;
    if (dialect->blanks)
        while (*start == ' ' || *start == '\t')
            start++;
    if (dialect->quotes) {
        const char *first = start;
        while (*first == ' ')
            first++;
        if (*first == '"')
            return quoted_cell(dialect, row, first + 1, cell);
        start = dialect->padded ? first : start;
    }
    const char *end = dialect->blanks ? find_blank(start, row->end)
                                      : find_byte(start, row->end, dialect->separator);
    *cell = (struct value){start, end - start, NULL};
    return end_cell(row, end);
}

enum row_status row_next_cell(const struct dialect *dialect, struct row *row, struct value *cell)
{
    return next_cell(dialect, row, cell);
}

/* After the key, only the cells with a quote matter: they decide where the row ends. */
ALWAYS_INLINE enum row_status skip_rest(const struct dialect *dialect, struct row *row)
{
    enum row_status status = ROW_GOES_ON;
    while (status == ROW_GOES_ON) {
        const char *start = find_byte(row->at, row->end, '"');
        if (start == row->end)
            return ROW_ENDED;
        while (start > row->at && !separates(dialect, start[-1]))
            start--;
        row->at = start;
        status = next_cell(dialect, row, &(struct value){0});
    }
    return status;
}

enum row_status table_values(const struct table *table, struct row *row, struct value *values)
{
    /* Copies, which the compiler can keep in registers while `values` is written. */
    const struct dialect dialect = table->dialect;
    struct row cursor = *row;

    enum row_status status = ROW_GOES_ON;
    uint32_t column = 0;
    while (status == ROW_GOES_ON && column++ < table->last_column) {
        struct value cell = {0};
        status = next_cell(&dialect, &cursor, &cell);
        for (size_t i = 0; i < table->field_count; i++)
            if (table->columns[i] == column)
                values[i] = cell;
    }
    if (column < table->last_column)
        for (size_t i = 0; i < table->field_count; i++)
            if (table->columns[i] > column)
                values[i] = (struct value){0};
    if (status == ROW_GOES_ON)
        status = dialect.quotes ? skip_rest(&dialect, &cursor) : ROW_ENDED;
    *row = cursor;
    return status;
}
