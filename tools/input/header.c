#include "tools/input/header.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <wchar.h>

/* Far more than the names of a table take. Each line at the top is tried as the header, so this
 * bounds the work that a stray quote among them can cause. */
enum { HEADER_SIZE_MAX = 16 << 10 };

/* ---- Names ---- */

struct name {
    char text[2 * NAME_SIZE_MAX + 1];
};

/* A cell without its quotes and the blanks around it, cut short if no field can be that long. */
static struct name name_of(struct value cell)
{
    while (cell.size > 0 && (*cell.text == ' ' || *cell.text == '\t'))
        cell.text++, cell.size--;
    struct name name;
    if (cell.size >= sizeof name.text)
        cell.size = sizeof name.text - 1;
    size_t size = value_copy(&cell, name.text);
    while (size > 0 && strchr(" \t\r\n", name.text[size - 1]))
        size--;
    name.text[size] = '\0';
    return name;
}

static unsigned char ascii_lower(char byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
}

/* In a locale of its own, so that keys do not depend on the one that a job runs in. */
static bool same_wide_letters(const char *a, const char *b)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8)
        return false;
    locale_t before = uselocale(utf8);
    wchar_t wide_a[sizeof(struct name)], wide_b[sizeof(struct name)];
    bool same = mbstowcs(wide_a, a, sizeof(struct name)) != (size_t)-1 &&
                mbstowcs(wide_b, b, sizeof(struct name)) != (size_t)-1 &&
                wcscasecmp(wide_a, wide_b) == 0;
    uselocale(before);
    freelocale(utf8);
    return same;
}

enum likeness { UNLIKE, OTHER_CASE, EXACT };

static enum likeness compare_names(const char *a, const char *b)
{
    if (strcmp(a, b) == 0)
        return EXACT;
    for (size_t i = 0; ascii_lower(a[i]) == ascii_lower(b[i]) || (a[i] & b[i] & 0x80); i++) {
        if (a[i] & 0x80)
            return same_wide_letters(a, b) ? OTHER_CASE : UNLIKE;
        if (!a[i])
            return OTHER_CASE;
    }
    return UNLIKE;
}

/* FNV-1a. The last step keeps two names from making up for each other in a sum. */
static uint64_t hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = (hash ^ ascii_lower(*name)) * 0x100000001b3;
    return hash * (hash >> 32 | 1);
}

/* ---- A row, read as if it were the header ---- */

struct survey {
    struct header header;
    enum row_status status;
    uint32_t width;
    enum likeness likeness[FIELDS_MAX]; /* of the best column for each field */
    uint32_t twins[FIELDS_MAX];         /* another column that is as good */
};

static void match_fields(const struct key_rules *rules, const char *name, struct survey *survey)
{
    for (size_t i = 0; i < rules->field_count; i++) {
        const struct field *field = &rules->fields[i];
        enum likeness likeness = !field->number                   ? compare_names(field->name, name)
                                 : field->number == survey->width ? EXACT
                                                                  : UNLIKE;
        if (likeness > survey->likeness[i]) {
            survey->likeness[i] = likeness;
            survey->header.table.columns[i] = survey->width;
            survey->twins[i] = 0;
        } else if (likeness != UNLIKE && likeness == survey->likeness[i]) {
            survey->twins[i] = survey->width;
        }
    }
}

static struct survey survey_row(const struct lines *lines, size_t i, char separator)
{
    const struct key_rules *rules = lines->rules;
    struct survey survey = {.header = header_none(rules)};
    struct table *table = &survey.header.table;
    table->dialect = dialect_of(rules, separator);
    struct row row = row_at(&table->dialect, lines, i, HEADER_SIZE_MAX);
    const char *start = row.at;
    size_t spaced = 0, unspaced = 0;
    do {
        struct value cell;
        bool after_space = *row.at == ' ';
        survey.status = row_next_cell(&table->dialect, &row, &cell);
        if (survey.status != ROW_GOES_ON && survey.status != ROW_ENDED)
            return survey;
        struct name name = name_of(cell);
        survey.width++;
        match_fields(rules, name.text, &survey);
        if (!*name.text)
            continue;
        survey.header.names++;
        survey.header.name_sum += hash_name(name.text);
        survey.header.name_sizes |= (uint64_t)1 << strlen(name.text) % 64;
        survey.header.name_initials |= initial_bit(*name.text);
        if (survey.width > 1)
            ++*(after_space ? &spaced : &unspaced);
    } while (survey.status == ROW_GOES_ON);

    survey.header.size = trimmed(start, row.end - start);
    /* Whoever writes "id, url" also writes "1, /a". */
    table->dialect.padded = spaced > 0 && unspaced == 0 && !rules->raw;
    for (size_t field = 0; field < table->field_count; field++)
        if (table->columns[field] > table->last_column)
            table->last_column = table->columns[field];
    return survey;
}

/* Returns how many are worth trying. The last that a name can have stands for one column. */
static size_t list_separators(const struct key_rules *rules, char separators[5])
{
    if (rules->separator || !rules_have_names(rules)) {
        separators[0] = header_none(rules).table.dialect.separator;
        return 1;
    }
    memcpy(separators, (char[]){',', ';', '\t', '|', rules->terminator}, 5);
    return 5;
}

/* ---- Verdicts ---- */

struct header header_none(const struct key_rules *rules)
{
    if (rules->field_count == 0)
        return (struct header){.table = {dialect_of(rules, rules->terminator), 1, {1}, 1}};
    struct table table = {.dialect = dialect_of(rules, rules->separator ? rules->separator : '\t'),
                          .field_count = rules->field_count};
    for (size_t i = 0; i < rules->field_count; i++) {
        table.columns[i] = rules->fields[i].number;
        if (table.columns[i] > table.last_column)
            table.last_column = table.columns[i];
    }
    return (struct header){.table = table};
}

/* The index of the first field that the row lacks; their count if it has all. */
static size_t first_missing(const struct key_rules *rules, const struct survey *survey)
{
    size_t field = 0;
    while (field < rules->field_count && survey->likeness[field] != UNLIKE)
        field++;
    return field;
}

enum header_verdict header_try(const struct lines *lines, size_t i, struct header *header,
                               struct note *error)
{
    const struct key_rules *rules = lines->rules;
    char separators[5];
    for (size_t s = 0, count = list_separators(rules, separators); s < count; s++) {
        struct survey survey = survey_row(lines, i, separators[s]);
        if (survey.status == ROW_UNFINISHED)
            return HEADER_UNFINISHED;
        /* A separator that the header does not hold would cut up the URLs of a single column. */
        if (survey.status != ROW_ENDED || survey.header.names == 0 ||
            (survey.width == 1 && s + 1 < count) ||
            first_missing(rules, &survey) < rules->field_count)
            continue;
        *header = survey.header;
        for (size_t field = 0; field < rules->field_count; field++) {
            if (!survey.twins[field] || header_is_data(header, lines, i))
                continue;
            note_add(error,
                     "line %" PRIu64 ": columns %u and %u are both called '%s'; "
                     "give the number of one, with --header and -d",
                     lines->before + i + 1, header->table.columns[field], survey.twins[field],
                     rules->fields[field].name);
            return HEADER_REFUSED;
        }
        return HEADER_YES;
    }
    return HEADER_NO;
}

bool header_is_data(const struct header *header, const struct lines *lines, size_t i)
{
    char separator = header->table.dialect.separator;
    uint32_t width = survey_row(lines, i, separator).width;
    /* A title with one comma in it has two cells by chance, so one such row proves nothing. */
    size_t alike = 0, enough = width > 2 ? 1 : 2;
    while (width > 1 && alike < enough && i-- > 0) {
        struct survey above = survey_row(lines, i, separator);
        if (above.status == ROW_ENDED && above.header.names == 0)
            break;
        alike += above.width == width && above.header.names >= header->names;
    }
    return alike == enough;
}

bool header_comes_again(const struct header *header, const struct lines *lines, size_t i)
{
    return survey_row(lines, i, header->table.dialect.separator).header.name_sum ==
           header->name_sum;
}

void header_explain_absence(const struct lines *lines, size_t first, size_t end, struct note *error)
{
    /* The likeliest header is the first row with the most names, of those that hold no URL. */
    const struct key_rules *rules = lines->rules;
    char separators[5];
    size_t separator_count = list_separators(rules, separators), line = first;
    struct survey best = survey_row(lines, first, separators[separator_count - 1]);
    for (size_t i = first; i < end; i++) {
        const char *text = line_text(lines, i);
        if (i > first && memmem(text, line_end(lines, i) - text, "://", 3))
            continue;
        for (size_t s = 0; s < separator_count; s++) {
            struct survey survey = survey_row(lines, i, separators[s]);
            if (survey.status == ROW_ENDED && survey.header.names > best.header.names)
                best = survey, line = i;
        }
    }

    size_t missing = first_missing(rules, &best);
    if (missing < rules->field_count)
        note_add(error, "no header has the column '%s'", rules->fields[missing].name);
    else
        note_add(error, "no row is a header, set apart from the rows above it");
    note_add(error, "; line %" PRIu64 " has", lines->before + line + 1);
    const struct dialect *dialect = &best.header.table.dialect;
    struct row row = row_at(dialect, lines, line, HEADER_SIZE_MAX);
    for (uint32_t column = 0; column < best.width; column++) {
        struct value cell;
        row_next_cell(dialect, &row, &cell);
        note_add(error, "%s '%s'", column ? "," : "", name_of(cell).text);
    }
    if (best.status != ROW_ENDED)
        note_add(error, " bad quoting");
}
