#include "tools/input/table.h"

#include "tools/input/bytes.h"

struct dialect dialect_of(const struct key_rules *rules, char separator)
{
    /* Without a header, numbered fields between tabs or bars are those of cut(1). */
    bool csv = !rules->field_count ? rules_make_table(rules)
                                   : separator == ',' || separator == ';' || rules->header ||
                                         rules_have_names(rules);
    bool blanks = separator == ' ' && !rules->plain_split;
    return (struct dialect){.separator = separator,
                            .other = blanks ? '\t' : separator,
                            .terminator = rules->terminator,
                            .blanks = blanks,
                            .quotes = csv && !rules->plain_split && separator != '"'};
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
    return byte == dialect->separator || byte == dialect->other;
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

/* The separators among 64 bytes, a bit for each. Several cells are found in one window, and none
 * has to wait for a search of the text that starts where the last one ended. */
struct window {
    const char *start;
    uint64_t separators;
};

ALWAYS_INLINE struct window window_at(const struct dialect *dialect, const char *start)
{
    uint64_t others = dialect->other == dialect->separator ? 0 : matches64(start, dialect->other);
    return (struct window){start, matches64(start, dialect->separator) | others};
}

/* The first separator from `at` on, or else `end`. */
ALWAYS_INLINE const char *find_separator(const struct dialect *dialect, struct window *window,
                                         const char *at, const char *end)
{
    if (at - window->start >= 64)
        *window = window_at(dialect, at);
    uint64_t found = window->separators >> (at - window->start);
    while (!found) {
        at = window->start + 64;
        if (at >= end)
            return end;
        *window = window_at(dialect, at);
        found = window->separators;
    }
    at += __builtin_ctzll(found);
    return at < end ? at : end;
}

/* A quote in the middle of a cell, as in 5" disk, is an ordinary byte. One that only spaces come
 * before opens the cell, or `1, "Maps, old"` would be cut at its second comma. */
ALWAYS_INLINE enum row_status next_cell(const struct dialect *dialect, struct row *row,
                                        struct window *window, struct value *cell)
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
    const char *end = find_separator(dialect, window, start, row->end);
    *cell = (struct value){start, end - start, NULL};
    return end_cell(row, end);
}

enum row_status row_next_cell(const struct dialect *dialect, struct row *row, struct value *cell)
{
    struct window window = window_at(dialect, row->at);
    return next_cell(dialect, row, &window, cell);
}

/* After the key, only the cells with a quote matter: they decide where the row ends. */
ALWAYS_INLINE enum row_status skip_rest(const struct dialect *dialect, struct row *row,
                                        struct window *window)
{
    enum row_status status = ROW_GOES_ON;
    while (status == ROW_GOES_ON) {
        const char *start = find_byte(row->at, row->end, '"');
        if (start == row->end)
            return ROW_ENDED;
        while (start > row->at && !separates(dialect, start[-1]))
            start--;
        row->at = start;
        status = next_cell(dialect, row, window, &(struct value){0});
    }
    return status;
}

[[gnu::noinline]] static enum row_status any_values(const struct table *table, struct row *row,
                                                    struct value *values)
{
    /* Copies, which the compiler can keep in registers while `values` is written. */
    const struct dialect dialect = table->dialect;
    struct row cursor = {row->at, row->end, row->limit, row->may_grow};
    struct window window = window_at(&dialect, cursor.at);

    enum row_status status = ROW_GOES_ON;
    uint32_t column = 0;
    while (status == ROW_GOES_ON && column++ < table->last_column) {
        struct value cell = {0};
        status = next_cell(&dialect, &cursor, &window, &cell);
        for (size_t i = 0; i < table->field_count; i++)
            if (table->columns[i] == column)
                values[i] = cell;
    }
    if (column < table->last_column)
        for (size_t i = 0; i < table->field_count; i++)
            if (table->columns[i] > column)
                values[i] = table->absent;
    if (status == ROW_GOES_ON)
        status = dialect.quotes ? skip_rest(&dialect, &cursor, &window) : ROW_ENDED;
    row->at = cursor.at;
    row->end = cursor.end;
    return status;
}

/* One field of a row without quotes, as `-f 2` asks for, takes under half the time this way. */
static struct value plain_value(const struct table *table, const char *at, const char *end)
{
    for (uint32_t column = 1;; column++) {
        const char *stop = memchr(at, table->dialect.separator, end - at);
        if (column == table->last_column)
            return (struct value){at, (stop ? stop : end) - at, NULL};
        if (!stop)
            return (struct value){0};
        at = stop + 1;
    }
}

enum row_status table_values(const struct table *table, struct row *row, struct value *values)
{
    if (table->dialect.quotes || table->dialect.blanks || table->field_count > 1)
        return any_values(table, row, values);
    *values = plain_value(table, row->at, row->end);
    return ROW_ENDED;
}
