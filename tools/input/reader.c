#include "tools/input/reader.h"

#include "tools/input/json.h"

#include <inttypes.h>
#include <stdlib.h>

/* How long a row with an open quote may hold back the lines after it. */
enum { ROW_SIZE_MAX = 1 << 20 };

void reader_init(struct reader *reader, const struct key_rules *rules, size_t read_size)
{
    *reader = (struct reader){.rules = *rules,
                              .lines = {.rules = &reader->rules, .read_size = read_size}};
}

void reader_free(struct reader *reader)
{
    lines_free(&reader->lines);
    free(reader->keys);
    free(reader->built);
}

void reader_start(struct reader *reader, int fd)
{
    lines_start(&reader->lines, fd);
    reader->layout = layout_expected(&reader->rules);
    reader->in_body = false;
    reader->spanless_until = reader->cut_off_line = reader->error.size = 0;
}

/* Each take_ function adds records to the block, and returns how many lines it has used. */

/* ---- Lists ---- */

static size_t take_list(struct reader *reader, struct block *block)
{
    const bool raw = reader->rules.raw;
    const char *text = block->text;
    const uint32_t *ends = reader->lines.ends;
    struct record *records = block->records;
    evb_key *keys = reader->keys;
    size_t count = 0, line_count = reader->lines.count;
    uint32_t start = 0;
    for (size_t i = 0; i < line_count; start = ends[i++] + 1) {
        if (__builtin_expect(text[start] == '\xef', 0))
            start = line_text(&reader->lines, i) - text;
        uint32_t size = ends[i] - start;
        keys[count] = (evb_key){text + start, raw ? size : trimmed(text + start, size)};
        if (keys[count].size > 0 || raw)
            records[count++] = (struct record){start, size + 1, RECORD_KEYED};
    }
    block->count = block->key_count = count;
    return line_count;
}

/* ---- Records with fields ---- */

static bool is_blank(const struct lines *lines, size_t i)
{
    const char *text = line_text(lines, i);
    return trimmed(text, line_end(lines, i) - text) == 0;
}

static inline void add_record(struct block *block, const char *start, const char *end,
                              enum record_kind kind)
{
    block->records[block->count++] = (struct record){start - block->text, end + 1 - start, kind};
    block->key_count += kind == RECORD_KEYED;
    block->keyless_count += kind == RECORD_KEYLESS;
}

/* Adds line i as a record without a key. True if it is the first, for the caller to say why. */
static bool add_keyless(struct reader *reader, struct block *block, size_t i, const char *end)
{
    add_record(block, line_text(&reader->lines, i), end, RECORD_KEYLESS);
    if (reader->flaw.size > 0)
        return false;
    note_add(&reader->flaw, "line %" PRIu64 " has no key: ", reader->lines.before + i + 1);
    return true;
}

/* Returns `count`, or the index of the first field that is missing or empty. */
static inline size_t make_key(struct reader *reader, const struct block *block,
                              const struct value *values, size_t count)
{
    return key_from_values(values, count, reader->rules.raw, &reader->built_end,
                           &reader->keys[block->key_count]);
}

static void explain_json(struct reader *reader, size_t i, size_t field)
{
    struct value values[FIELDS_MAX];
    struct note names = {0};
    enum json_status status = json_values(&reader->rules, line_text(&reader->lines, i),
                                          line_end(&reader->lines, i), values, &names);
    if (status != JSON_OBJECT)
        note_add(&reader->flaw, "it is not %s",
                 status == JSON_INVALID ? "valid JSON" : "a JSON object");
    else
        note_add(&reader->flaw, "'%s' is %s; it has%s", reader->rules.fields[field].name,
                 values[field].text ? "empty, null, an object or an array" : "missing",
                 names.size ? names.text : " no members");
}

static size_t take_json(struct reader *reader, struct block *block)
{
    const struct lines *lines = &reader->lines;
    const size_t field_count = reader->rules.field_count;
    for (size_t i = 0; i < lines->count; i++) {
        const char *start = line_text(lines, i), *end = line_end(lines, i);
        struct value values[FIELDS_MAX];
        size_t filled = json_values(&reader->rules, start, end, values, NULL) == JSON_OBJECT
                            ? make_key(reader, block, values, field_count)
                            : 0;
        if (filled == field_count)
            add_record(block, start, end, RECORD_KEYED);
        else if (!is_blank(lines, i) && add_keyless(reader, block, i, end))
            explain_json(reader, i, filled);
    }
    return lines->count;
}

/* Whether a cell reads like a URL, a host or a number, which the name of a column seldom does. */
static bool looks_like_data(const struct value *cell)
{
    return cell->size > 0 &&
           ((*cell->text >= '0' && *cell->text <= '9') || memchr(cell->text, '/', cell->size) ||
            memchr(cell->text, '.', cell->size));
}

/* Whether the row at line i, of `size` bytes, is a header. It then applies from here on. `cell` is
 * its first field by the header so far, or empty. */
static bool meets_header(struct reader *reader, size_t i, size_t size, const struct value *cell)
{
    const struct lines *lines = &reader->lines;
    struct header *header = &reader->layout.header, next;
    /* Files that `cat` has joined bring their headers along. */
    bool again = (size == header->size || header_may_have_name(header, cell)) &&
                 header_comes_again(header, lines, i);
    /* If "url,next" were missed after "id,url", the links in column 2 would be marked as done. */
    bool new_file = (line_text(lines, i) != line_start(lines, i) ||
                     (reader->rules.joined && !looks_like_data(cell))) &&
                    rules_have_names(&reader->rules);
    /* A title of one cell can pass for a header, until the real one follows. But the first row of
     * a single column may be a URL that ends in "?fields=id,url". */
    bool after_title =
        header->names == 1 && !reader->in_body && !memmem(line_text(lines, i), size, "://", 3);
    if (!again && !new_file && !after_title)
        return false;
    if (header_try(lines, i, &next, &(struct note){0}) != HEADER_YES ||
        (!again && !new_file && next.names == 1))
        return again;
    *header = next;
    return true;
}

/* The row is taken as its first line alone. */
static void add_bad_row(struct reader *reader, struct block *block, size_t i, const struct row *row,
                        enum row_status status)
{
    const struct lines *lines = &reader->lines;
    if (add_keyless(reader, block, i, line_end(lines, i)))
        note_add(&reader->flaw, "%s; if quotes mean nothing in this file, use --plain-split",
                 status == ROW_UNCLOSED ? "a quote is not closed" : "text follows a closing quote");
    /* A later row whose quote is open at the end of a line would run into the same fault. Trying
     * each would take time by the square of the lines. */
    while (line_end(lines, i) < row->at)
        i++;
    if (lines->before + i > reader->spanless_until)
        reader->spanless_until = lines->before + i;
}

/* Whether the blank line at `start` comes after a title of several cells. Without it, a tool that
 * reads our output could take that title and the header for rows of data. The titles are the first
 * records of the block. */
static bool sets_titles_apart(const struct dialect *dialect, const struct block *block,
                              const char *start)
{
    if (block->count == 0 || dialect->separator == dialect->terminator)
        return false;
    const char *titles = block->text + block->records->start;
    return memchr(titles, dialect->separator, start - titles);
}

static size_t take_table(struct reader *reader, struct block *block)
{
    const struct lines *lines = &reader->lines;
    const struct header *header = &reader->layout.header;
    const struct table *table = &header->table;
    for (size_t i = 0; i < lines->count; i++) {
        uint64_t line = lines->before + i;
        struct row row =
            row_at(&table->dialect, lines, i, line < reader->spanless_until ? 0 : ROW_SIZE_MAX);
        const char *start = row.at;
        bool title = line < reader->layout.titles;
        if ((title || !reader->rules.raw) && trimmed(start, row.end - start) == 0 &&
            !(title && sets_titles_apart(&table->dialect, block, start)))
            continue;
        if (title) {
            add_record(block, start, row.end, RECORD_HEADING);
            continue;
        }

        struct value values[FIELDS_MAX];
        enum row_status status = table_values(table, &row, values);
        if (status == ROW_UNFINISHED)
            return i;
        if (status == ROW_UNCLOSED && reader->rules.ignore_unterminated && lines->last &&
            table->dialect.spans && line >= reader->spanless_until) {
            reader->cut_off_line = line + 1;
            break;
        }
        if (status != ROW_ENDED) {
            row.end = line_end(lines, i);
            values[0] = (struct value){0};
        }

        size_t filled;
        if (header->size > 0 && meets_header(reader, i, trimmed(start, row.end - start), values)) {
            add_record(block, start, row.end, RECORD_HEADING);
        } else if (status != ROW_ENDED) {
            add_bad_row(reader, block, i, &row, status);
        } else if ((filled = make_key(reader, block, values, table->field_count)) ==
                   table->field_count) {
            add_record(block, start, row.end, RECORD_KEYED);
            reader->in_body = true;
        } else if (add_keyless(reader, block, i, row.end)) {
            note_add(&reader->flaw, "field %s is missing or empty",
                     reader->rules.field_count ? reader->rules.fields[filled].name : "1");
        }
        while (line_end(lines, i) < row.end)
            i++;
    }
    return lines->count;
}

/* ---- Blocks ---- */

static bool reserve(struct reader *reader, struct block *block)
{
    const struct lines *lines = &reader->lines;
    size_t built = reader->rules.field_count * 2 * lines->size + BLOCK_PADDING;
    bool done =
        make_room(&block->records, &block->capacity, lines->count, sizeof *block->records) &&
        make_room(&reader->keys, &reader->keys_capacity, lines->count, sizeof *reader->keys) &&
        make_room(&reader->built, &reader->built_capacity, built, 1);
    reader->built_end = reader->built;
    return done;
}

static size_t take_records(struct reader *reader, struct block *block)
{
    const struct lines *lines = &reader->lines;
    size_t blank = 0;
    if (reader->layout.kind == LAYOUT_UNKNOWN) {
        while (blank < lines->count && is_blank(lines, blank))
            blank++;
        if (blank < lines->count)
            layout_find(&reader->layout, lines, blank, &reader->error);
    }
    switch (reader->layout.kind) {
    case LAYOUT_LIST:
        return take_list(reader, block);
    case LAYOUT_TABLE:
        return take_table(reader, block);
    case LAYOUT_JSON:
        return take_json(reader, block);
    default:
        return blank;
    }
}

int reader_next(struct reader *reader, struct block *block)
{
    struct lines *lines = &reader->lines;
    block->count = block->key_count = block->keyless_count = 0;
    while (block->count == 0 && !reader->error.size && !lines->last &&
           lines_fill(lines, block, &reader->error))
        if (!reserve(reader, block) || !lines_keep(lines, take_records(reader, block)))
            note_add(&reader->error, "out of memory");
    return block->count > 0 ? 1 : reader->error.size ? -1 : 0;
}
