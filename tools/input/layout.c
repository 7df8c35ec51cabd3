#include "tools/input/layout.h"

#include "tools/input/json.h"

#include <inttypes.h>
#include <sys/param.h>

/* Nothing is printed until the header is found, so that a mistyped name is an error and not a file
 * of titles. This leaves room for a crawler's start-up messages ahead of its first record. */
enum { TITLES_MAX = 1000 };

static enum layout refuse(const struct lines *lines, const struct survey *survey,
                          struct note *error)
{
    const struct key_rules *rules = lines->rules;
    bool lacks = survey->missing < rules->field_count;
    bool numbered = lacks && rules->fields[survey->missing].number;
    if (lacks)
        note_add(error, numbered ? "no header has %s columns" : "no header has the column '%s'",
                 rules->fields[survey->missing].name);
    else
        note_add(error, "no row is a header, set apart from the rows above it");
    note_add(error, "; line %" PRIu64 " has", lines->before + survey->line + 1);
    char separator = survey->header.table.dialect.separator;
    if (survey_row(lines, survey->line, survey->skip, separator, error).status != ROW_ENDED)
        note_add(error, " bad quoting");
    for (const char *at = ",;|"; numbered && !rules->separator && *at; at++)
        if (survey_row(lines, survey->line, survey->skip, *at, NULL).fits) {
            note_add(error, "; to split at '%c', give -d '%c'", *at, *at);
            break;
        }
    return LAYOUT_UNKNOWN;
}

static enum layout adopt(const struct lines *lines, const struct survey *survey,
                         struct header *header, struct note *error)
{
    for (size_t i = 0; i < lines->rules->field_count; i++) {
        if (!survey->twins[i])
            continue;
        note_add(error,
                 "line %" PRIu64 ": columns %u and %u are both called '%s'; "
                 "give the number of one, with --header and -d",
                 lines->before + survey->line + 1, survey->header.table.columns[i],
                 survey->twins[i], lines->rules->fields[i].name);
        return LAYOUT_UNKNOWN;
    }
    *header = survey->header;
    return LAYOUT_TABLE;
}

/* The first line from i on that has more than the bytes in `filler`, and in a log is no comment.
 * `lines->count` if there is none within reach, and SIZE_MAX if it may be still to come. */
static size_t next_row(const struct lines *lines, size_t i, const char *filler, bool log)
{
    for (size_t end = i + TITLES_MAX; i < end; i++) {
        if (i == lines->count)
            return lines->last ? i : SIZE_MAX;
        const char *text = line_text(lines, i);
        if (text + strspn(text, filler) < line_end(lines, i) && !(log && *text == '#'))
            return i;
    }
    return lines->count;
}

static enum layout refuse_separator(const struct lines *lines, size_t i, char other,
                                    struct note *error)
{
    note_add(error, "line %" PRIu64 " may or may not have '%s' between its cells; give -d",
             lines->before + i + 1, other == '\t' ? "\\t" : (char[]){other, '\0'});
    return LAYOUT_UNKNOWN;
}

bool layout_doubts_separator(const struct lines *lines, size_t i, char separator,
                             struct note *error)
{
    const struct key_rules *rules = lines->rules;
    i = next_row(lines, i, " \r", false);
    if (i >= lines->count || !rules->field_count || rules->separator || rules_have_names(rules))
        return false;
    struct survey row = survey_row(lines, i, 0, separator, NULL);
    /* Commas are usual within a cell, and tabs are not. */
    if (row.status == ROW_UNFINISHED || (separator == '\t' && row.header.width > 1))
        return false;
    for (const char *at = ",;\t|"; *at && !error->size; at++)
        if (*at != separator &&
            survey_row(lines, i, 0, *at, NULL).header.width >= MAX(row.header.width, 2))
            refuse_separator(lines, i, *at, error);
    return error->size;
}

/* ---- Logs ---- */

/* Each marker has a size of its own. */
enum { MARKER_HASH = 1, MARKER_CDX = 3, MARKER_ZEEK = 7, MARKER_W3C = 8 };

static size_t marker_at(const char *text)
{
    if (*text != '#')
        return strncmp(text, "CDX", MARKER_CDX) == 0 ? MARKER_CDX : 0;
    if (strncasecmp(text, "#fields", MARKER_ZEEK) != 0)
        return MARKER_HASH;
    return text[MARKER_ZEEK] == ':' ? MARKER_W3C : MARKER_ZEEK;
}

static bool is_separator(const struct key_rules *rules, char byte)
{
    return byte && (byte == rules->separator || strchr(",;\t| ", byte));
}

enum layout layout_try_marked(const struct lines *lines, size_t i, size_t marker,
                              struct header *header, struct note *error)
{
    const struct key_rules *rules = lines->rules;
    const char *start = line_text(lines, i), *end = line_end(lines, i);
    const char *at = start + strspn(start, " ");
    size_t size = marker_at(at);
    if (!size || (marker && size != marker))
        return LAYOUT_NONE;
    /* The separator follows the marker, but for "#Fields: a,b". */
    const char *names = at += size;
    if (size == MARKER_W3C)
        for (at = names += strspn(names, " \t"); at < end && !is_separator(rules, *at);)
            at++;
    else if (names++ == end || !is_separator(rules, *at))
        return LAYOUT_NONE;
    /* With no name to look for, any comment of the right length would pass. */
    if (size == MARKER_HASH && !rules_have_names(rules) &&
        *at != header_none(rules).table.dialect.separator)
        return LAYOUT_NONE;
    struct survey survey = survey_row(lines, i, names - start, at < end ? *at : ' ', NULL);
    bool certain = size == MARKER_W3C || marker > MARKER_HASH;
    if (!survey.fits && survey.status != ROW_UNFINISHED)
        return certain ? refuse(lines, &survey, error) : LAYOUT_NONE;

    size_t row = next_row(lines, i + 1, " \r", true);
    if (row == SIZE_MAX || survey.status == ROW_UNFINISHED)
        return LAYOUT_UNKNOWN;
    /* CloudFront writes spaces between the names, and tabs between the cells. */
    struct dialect *dialect = &survey.header.table.dialect;
    if (rules->separator && rules->separator != dialect->separator)
        *dialect = dialect_of(rules, rules->separator);
    else if (!rules->separator && dialect->separator == ' ' && row < lines->count &&
             memchr(line_text(lines, row), '\t', line_end(lines, row) - line_text(lines, row)))
        *dialect = dialect_of(rules, '\t');

    /* "#,url" over "1,/a" has a column called "#", and "# URL list" over "id url" is a title. */
    if (!certain && row < lines->count) {
        struct survey below = survey_row(lines, row, 0, dialect->separator, NULL);
        struct survey rival = best_survey(lines, row);
        if (below.status == ROW_UNFINISHED || rival.status == ROW_UNFINISHED)
            return LAYOUT_UNKNOWN;
        /* With -d ' ' the line would be the header anyway, and rows with free text vary in width.
         */
        bool any_width =
            size != MARKER_HASH || (rules->separator == ' ' && rules_have_names(rules));
        if (any_width ? below.header.width == survey.header.width + 1
                      : below.header.width != survey.header.width)
            return LAYOUT_NONE;
        if (size == MARKER_HASH && *at == ' ' && rival.fits && rules_have_names(rules))
            return LAYOUT_NONE;
    } else if (!certain && size == MARKER_HASH && *at != ' ') {
        return LAYOUT_NONE;
    }
    survey.header.marker = size;
    survey.header.columns = survey.header.bytes;
    return adopt(lines, &survey, header, error);
}

/* ---- The top of a file ---- */

static bool has_url(const struct lines *lines, size_t i)
{
    return memmem(line_text(lines, i), line_end(lines, i) - line_text(lines, i), "://", 3);
}

/* Whether the rows above look so like this one that it must be data: a table with no column "url"
 * may still have a cell that says "url". */
static bool is_data(const struct lines *lines, size_t first, const struct survey *survey)
{
    /* A title may have two cells by chance, or name a site, so it takes two such rows to tell. */
    size_t signs = 0;
    for (size_t i = survey->line; survey->header.width > 1 && signs < 2 && i-- > first;) {
        struct survey above = survey_row(lines, i, 0, survey->header.table.dialect.separator, NULL);
        if (above.status == ROW_ENDED && above.filled == 0)
            break;
        if (above.header.width == survey->header.width)
            signs += above.filled < survey->filled ? has_url(lines, i)
                     : above.header.width > 2      ? 2
                                                   : 1;
    }
    return signs >= 2;
}

static enum layout try_unmarked(const struct lines *lines, size_t first,
                                const struct survey *survey, struct header *header,
                                struct note *error)
{
    if (survey->status == ROW_UNFINISHED)
        return LAYOUT_UNKNOWN;
    if (!survey->fits || is_data(lines, first, survey))
        return LAYOUT_NONE;
    /* A row of one cell is a title if a wider header follows it. But the first row of a single
     * column may be a URL that ends in "?fields=id,url". */
    const struct key_rules *rules = lines->rules;
    char start = *line_text(lines, survey->line),
         separator = survey->header.table.dialect.separator;
    bool indexed = survey->header.width == 2 && start == ','; /* as pandas writes ",url" */
    if (survey->filled == 1 && !indexed &&
        (rules->field_count || rules->separator || rules->implied)) {
        size_t row = next_row(lines, survey->line + 1, " \r\t,;|", start == '#');
        struct survey below = row < lines->count ? best_survey(lines, row) : *survey;
        if (row == SIZE_MAX || below.status == ROW_UNFINISHED)
            return LAYOUT_UNKNOWN;
        /* Only a name tells "Links" over "id|url" from "title" over "Home | Shop". */
        char other = below.header.table.dialect.separator;
        if (below.fits && below.filled > 1 && !has_url(lines, row))
            return other == separator || rules_have_names(rules)
                       ? LAYOUT_NONE
                       : refuse_separator(lines, row, other, error);
    }
    if (layout_doubts_separator(lines, survey->line, separator, error))
        return LAYOUT_UNKNOWN;
    return adopt(lines, survey, header, error);
}

/* Whether the line starts with `bracket` and then one of `next`, blanks aside. A newline in `next`
 * stands for the end of the line. */
static bool opens(const struct lines *lines, size_t i, char bracket, const char *next)
{
    const char *at = line_text(lines, i), *end = line_end(lines, i);
    at += strspn(at, " \t\r");
    if (*at++ != bracket)
        return false;
    at += strspn(at, " \t\r");
    return strchr(next, at == end ? '\n' : *at ? *at : ' ');
}

static enum layout refuse_json(bool array, struct note *error)
{
    note_add(error, array ? "this is one JSON array, not JSON Lines; pipe it through jq -c '.[]'"
                          : "this JSON has several lines to a record; pipe it through jq -c .");
    return LAYOUT_UNKNOWN;
}

enum layout layout_find(const struct lines *lines, size_t *at, struct header *header,
                        struct note *error)
{
    const struct key_rules *rules = lines->rules;
    const size_t first = *at, row = next_row(lines, first, " \r", true);
    struct value values[FIELDS_MAX];
    enum json_status json =
        json_values(rules, line_text(lines, first), line_end(lines, first), values, NULL);
    /* Some lines of such a file look like records, so it is refused before the search for one. */
    bool named = rules_have_names(rules), array = opens(lines, first, '[', "{\n");
    if (named && json == JSON_INVALID && (array || opens(lines, first, '{', "\n")))
        return refuse_json(array, error);

    /* A log's header comes first, or "#Software: IIS" would pass for a header of two columns. */
    enum layout layout = row == SIZE_MAX ? LAYOUT_UNKNOWN : LAYOUT_NONE;
    size_t end = MIN(lines->count, first + TITLES_MAX + 1);
    for (size_t i = first; layout == LAYOUT_NONE && i <= row && i < end; i++)
        layout = layout_try_marked(lines, *at = i, 0, header, error);

    struct survey likeliest = best_survey(lines, first); /* has the most names, and no URL */
    for (size_t i = first; layout == LAYOUT_NONE && i < end; i++) {
        if (named && !rules->separator && opens(lines, i, '{', "\"}"))
            return LAYOUT_JSON;
        struct survey survey = best_survey(lines, *at = i);
        if (survey.status == ROW_ENDED && survey.filled > likeliest.filled && !has_url(lines, i))
            likeliest = survey;
        if ((layout = layout_try_marked(lines, i, 0, header, error)) == LAYOUT_NONE)
            layout = try_unmarked(lines, first, &survey, header, error);
    }
    if (layout != LAYOUT_NONE)
        return layout;
    if (end <= first + TITLES_MAX && !lines->last)
        return LAYOUT_UNKNOWN;
    if (json == JSON_NO_OBJECT && opens(lines, first, '[', "{\"]"))
        return refuse_json(true, error);
    return refuse(lines, &likeliest, error);
}
