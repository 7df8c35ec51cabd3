#include "tools/input/parser.h"

#include "tools/input/bytes.h"
#include "tools/input/json.h"

#include <inttypes.h>
#include <sys/param.h>

/* How long a row with an open quote may hold back the lines after it. */
enum { ROW_SIZE_MAX = 1 << 20 };

/* Each take_ function adds records to the block, and returns the first line that it left. */

/* ---- Lists ---- */

/* Takes the lines from i up to `end`, each of which is its own key. */
static size_t take_list(struct block *block, size_t i, size_t end)
{
    const bool raw = block->lines.rules->raw;
    const char *text = block->lines.text;
    const uint32_t *ends = block->lines.ends;
    struct record *records = block->records + block->count;
    evb_key *keys = block->keys + block->key_count;
    size_t count = 0;
    for (uint32_t start = line_start(&block->lines, i) - text; i < end; start = ends[i++] + 1) {
        if (__builtin_expect(text[start] == '\xef', 0))
            start = line_text(&block->lines, i) - text;
        uint32_t size = ends[i] - start;
        keys[count] = (evb_key){text + start, raw ? size : trimmed(text + start, size)};
        if (keys[count].size > 0 || raw)
            records[count++] = (struct record){start, size + 1, RECORD_KEYED};
    }
    block->count += count;
    block->key_count += count;
    return end;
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
    block->records[block->count++] =
        (struct record){start - block->lines.text, end + 1 - start, kind};
    block->key_count += kind == RECORD_KEYED;
    block->keyless_count += kind == RECORD_KEYLESS;
}

/* Adds line i as a record without a key. True if it is the first, for the caller to say why. */
static bool add_keyless(struct block *block, size_t i, const char *end)
{
    add_record(block, line_text(&block->lines, i), end, RECORD_KEYLESS);
    if (block->flaw.size > 0)
        return false;
    note_add(&block->flaw, "line %" PRIu64 " has no key: ", block->lines.before + i + 1);
    return true;
}

static inline bool make_key(struct block *block, const struct value *values)
{
    return key_from_values(values, block->lines.rules->field_count, block->lines.rules->raw,
                           &block->built_end, &block->keys[block->key_count]);
}

/* The field to blame for a record without a key: the first that is missing, or else the first. */
static size_t blamed_field(const struct value *values, size_t count)
{
    size_t field = 0;
    while (field < count && values[field].text)
        field++;
    return field < count ? field : 0;
}

static void explain_json(struct block *block, size_t i)
{
    struct value values[FIELDS_MAX];
    struct note names = {0};
    enum json_status status = json_values(block->lines.rules, line_text(&block->lines, i),
                                          line_end(&block->lines, i), values, &names);
    size_t field = blamed_field(values, block->lines.rules->field_count);
    const char *name = block->lines.rules->fields[field].name;
    if (status != JSON_OBJECT)
        note_add(&block->flaw, "it is not %s",
                 status == JSON_INVALID ? "valid JSON" : "a JSON object");
    else if (json_is_compound(&values[field]))
        note_add(&block->flaw,
                 "'%s' is an object or an array of several values; give the path to one value, "
                 "like %s.NAME or %s.0",
                 name, name, name);
    else
        note_add(&block->flaw, "'%s' is %s; it has%s", name,
                 values[field].text ? "empty or null" : "missing",
                 names.size ? names.text : " no members");
}

static size_t take_json(struct block *block, size_t i)
{
    const struct lines *lines = &block->lines;
    for (; i < lines->count; i++) {
        const char *start = line_text(lines, i), *end = line_end(lines, i);
        struct value values[FIELDS_MAX];
        if (json_values(lines->rules, start, end, values, NULL) == JSON_OBJECT &&
            make_key(block, values))
            add_record(block, start, end, RECORD_KEYED);
        else if (!is_blank(lines, i) && add_keyless(block, i, end))
            explain_json(block, i);
    }
    return i;
}

/* The line that holds `at`, which is line i or a later one. */
static inline size_t line_of(const struct lines *lines, size_t i, const char *at)
{
    while (line_end(lines, i) < at)
        i++;
    return i;
}

/* Takes the parser's header, which is at line `at`, and its titles from line i on. The output is
 * one table, so only the first file's are printed, and a log's header each time that it changes.
 * `joined` says that a byte order mark began a new file within this input. */
static size_t take_header(struct parser *parser, struct block *block, size_t i, size_t at,
                          bool joined)
{
    const struct lines *lines = &block->lines;
    const struct header *header = &parser->header;
    char separator = header->table.dialect.separator;
    bool differs = header->columns != parser->shown.columns, apart = false;
    if (lines->rules->prints && parser->shown.name && differs &&
        !(header->marker && header->marker == parser->shown.marker)) {
        note_add(&block->error,
                 "line %" PRIu64 ": the columns are not those of %s, whose header is printed; "
                 "give these files to separate runs",
                 lines->before + at + 1, parser->shown.name);
        return i;
    }
    for (; i < at; i++) {
        const char *start = line_text(lines, i), *end = line_end(lines, i);
        bool comment = header->marker && *start == '#';
        if (joined && !comment && !is_blank(lines, i)) {
            note_add(&block->error,
                     "line %" PRIu64 " lies between a byte order mark and a header, so it may be "
                     "data or a title; give each file by its name",
                     lines->before + i + 1);
            return i;
        }
        /* Without the blank line below a title of several cells, the next tool would take that
         * title and the header for rows of data. */
        apart |= memchr(start, separator, end - start) != NULL;
        /* What passes for a title may be a record, which must not be lost. */
        bool passed = !parser->shown.name || comment ||
                      survey_row(lines, i, 0, separator, NULL).filled >= MIN(header->width, 2);
        if (passed && (apart || !is_blank(lines, i)))
            add_record(block, start, end, RECORD_HEADING);
    }
    if (differs) {
        add_record(block, line_text(lines, at), header->end, RECORD_HEADING);
        parser->shown = (struct shown){lines->name, header->columns, header->marker};
    }
    return line_of(lines, at, header->end) + 1;
}

/* Takes line i if it is a log's header or comment. SIZE_MAX if later lines must tell. */
static size_t take_log_line(struct parser *parser, struct block *block, size_t i)
{
    const struct lines *lines = &block->lines;
    struct header *header = &parser->header;
    enum layout found = layout_try_marked(lines, i, header->marker, header, &block->error);
    if (found != LAYOUT_NONE)
        return found == LAYOUT_TABLE ? take_header(parser, block, i, i, false) : SIZE_MAX;
    if (*line_text(lines, i) != '#')
        return i;
    add_record(block, line_text(lines, i), line_end(lines, i), RECORD_HEADING);
    return i + 1;
}

/* Whether the row at line i is no data: `cat` has brought the header again, or it is an error. */
static bool repeats_header(struct header *header, struct block *block, size_t i)
{
    struct header row =
        survey_row(&block->lines, i, 0, header->table.dialect.separator, NULL).header;
    if (row.names == header->names && row.columns != header->columns)
        note_add(&block->error,
                 "line %" PRIu64 " has the header's names in another order, so it may be data or "
                 "a new header; give each file by its name, or number the fields without --header",
                 block->lines.before + i + 1);
    if (row.bytes == header->bytes) /* another file begins, which may not quote */
        header->doubts_quotes = row.doubts_quotes;
    return row.bytes == header->bytes || block->error.size;
}

ALWAYS_INLINE void add_row(struct block *block, size_t i, const char *start, const char *end,
                           const struct value *values, enum row_status status)
{
    const struct key_rules *rules = block->lines.rules;
    if (!rules->field_count)
        block->keys[block->key_count] =
            (evb_key){start, rules->raw ? (size_t)(end - start) : trimmed(start, end - start)};
    if (!rules->field_count || (status == ROW_ENDED && make_key(block, values)))
        add_record(block, start, end, RECORD_KEYED);
    else if (!add_keyless(block, i, end))
        return;
    else if (status != ROW_ENDED)
        note_add(&block->flaw, "%s; if quotes mean nothing in this file, use --plain-split",
                 status == ROW_UNCLOSED    ? "a quote is not closed"
                 : status == ROW_BAD_QUOTE ? "text follows a closing quote"
                                           : "its quotes may join cells or rows by chance");
    else
        note_add(&block->flaw, "field %s is missing or empty",
                 rules->fields[blamed_field(values, rules->field_count)].name);
}

/* The first line from i on that has a quote with a meaning, or else the number of lines. */
static size_t next_quoted(const struct dialect *dialect, const struct lines *lines, size_t i)
{
    const char *start = line_start(lines, i), *end = line_end(lines, lines->count - 1);
    const char *quote = dialect->quotes ? find_byte(start, end, '"') : end;
    return quote < end ? line_of(lines, i, quote) : lines->count;
}

/* Many files with tabs or bars never quote. There, a title that begins with a quote and a later
 * one that ends in 12" look like one quoted cell. Such a cell swallows both a separator and a line
 * break, or swallows either and leaves the row with another width than the header's. Any other row
 * that has a doubled quote shows that the file does quote, and ends the doubt. */
static enum row_status judge_quotes(struct header *header, struct row row)
{
    const struct dialect *dialect = &header->table.dialect;
    bool either = false, both = false, doubled = false;
    size_t width = 0;
    for (enum row_status status = ROW_GOES_ON; status == ROW_GOES_ON; width++) {
        struct value cell = {.text = ""};
        status = row_next_cell(dialect, &row, &cell);
        bool separator = memchr(cell.text, dialect->separator, cell.size);
        bool line_break = memchr(cell.text, dialect->terminator, cell.size);
        either |= separator || line_break;
        both |= separator && line_break;
        doubled |= cell.decode != NULL;
    }
    if (both || (either && width != header->width))
        return ROW_AMBIGUOUS;
    header->doubts_quotes = !doubled;
    return ROW_ENDED;
}

static size_t take_table(struct parser *parser, struct block *block, size_t i)
{
    const struct lines *lines = &block->lines;
    struct header *header = &parser->header;
    const struct dialect *dialect = &header->table.dialect;
    const bool listlike = !lines->rules->field_count && !header->bytes;
    size_t spanless_until = 0; /* no row that starts before this line goes on past its first */
    while (i < lines->count && !block->error.size) {
        if (listlike && (i = take_list(block, i, next_quoted(dialect, lines, i))) == lines->count)
            break;
        /* A log holds any quote that a client sent, and two would join the entries between them. */
        bool spans = !header->marker && i >= spanless_until;
        struct row row = row_at(dialect, lines, i, spans ? ROW_SIZE_MAX : 0);
        const char *start = row.at;
        if (header->bytes && start != line_start(lines, i)) {
            parser->layout = LAYOUT_UNKNOWN; /* a byte order mark starts a new file */
            break;
        }
        if (header->marker) {
            size_t next = take_log_line(parser, block, i);
            if (next == SIZE_MAX)
                break;
            if (next > i) {
                i = next;
                continue;
            }
        }
        if (!lines->rules->raw && trimmed(start, row.end - start) == 0) {
            i++;
            continue;
        }
        struct value values[FIELDS_MAX];
        enum row_status status = table_values(&header->table, &row, values);
        if (status == ROW_UNFINISHED)
            break;
        if (status == ROW_UNCLOSED && lines->rules->acks && lines->last && spans) {
            block->cut_off_line = lines->before + i + 1;
            return lines->count;
        }
        if (status != ROW_ENDED) {
            /* The row is its first line alone. A later row whose quote is open at the end of a line
             * would meet the same fault, and trying each would take quadratic time. */
            if (spans)
                spanless_until = line_of(lines, i, row.at);
            row.end = line_end(lines, i);
        }
        size_t last = line_of(lines, i, row.end);
        if (header->doubts_quotes && status == ROW_ENDED &&
            find_byte(start, row.end, '"') < row.end)
            status = judge_quotes(header, row_at(dialect, lines, i, ROW_SIZE_MAX));
        if (!header->bytes || status != ROW_ENDED || !header_may_have_name(header, values) ||
            !repeats_header(header, block, i))
            add_row(block, i, start, row.end, values, status);
        i = last + 1;
    }
    return i;
}

/* ---- Blocks ---- */

static size_t take_records(struct parser *parser, struct block *block)
{
    const struct lines *lines = &block->lines;
    const struct key_rules *rules = lines->rules;
    if (lines->before == 0) {
        parser->header = header_none(rules);
        parser->layout = rules->header || rules_have_names(rules) ? LAYOUT_UNKNOWN : LAYOUT_TABLE;
        if (parser->layout == LAYOUT_TABLE && rules->implied == ',' &&
            layout_doubts_separator(lines, 0, ',', &block->error))
            return 0;
    }
    for (size_t i = 0;;) {
        if (parser->layout == LAYOUT_TABLE)
            i = take_table(parser, block, i);
        if (parser->layout != LAYOUT_UNKNOWN)
            return parser->layout == LAYOUT_JSON ? take_json(block, i) : i;
        while (i < lines->count && is_blank(lines, i))
            i++;
        size_t at = i;
        bool joined = parser->header.bytes != 0;
        if (i < lines->count)
            parser->layout = layout_find(lines, &at, &parser->header, &block->error);
        if (parser->layout == LAYOUT_UNKNOWN)
            return i;
        if (parser->layout == LAYOUT_TABLE)
            i = take_header(parser, block, i, at, joined);
    }
}

void parser_parse(struct parser *parser, struct block *block)
{
    block_reset(block);
    if (block->lines.fault)
        note_add(&block->error, "%s", block->lines.fault);
    else
        block->used = take_records(parser, block);
    parser->unfinished = block->used < block->lines.count && !block->lines.last;
}

/* The rest of a header follows from its bytes, its marker and its dialect. */
bool parser_equal(const struct parser *a, const struct parser *b)
{
    return a->layout == b->layout && a->unfinished == b->unfinished &&
           a->header.bytes == b->header.bytes && a->header.marker == b->header.marker &&
           a->header.doubts_quotes == b->header.doubts_quotes &&
           !memcmp(&a->header.table.dialect, &b->header.table.dialect, sizeof(struct dialect)) &&
           a->shown.name == b->shown.name && a->shown.columns == b->shown.columns &&
           a->shown.marker == b->shown.marker;
}
