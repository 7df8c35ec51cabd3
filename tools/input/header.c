#include "tools/input/header.h"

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
static uint64_t hash_text(const char *text, size_t size, bool any_case)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (any_case ? ascii_lower(text[i]) : (unsigned char)text[i])) * 0x100000001b3;
    return hash * (hash >> 32 | 1);
}

/* ---- A row, read as if it were the header ---- */

static char given_separator(const struct key_rules *rules)
{
    char usual = rules->implied ? rules->implied : rules->field_count ? '\t' : ',';
    return rules->separator ? rules->separator : usual;
}

struct header header_none(const struct key_rules *rules)
{
    /* If the key is the whole row, its first cell is read to tell it from the header. */
    struct table table = {dialect_of(rules, given_separator(rules)), 1, {1}, .last_column = 1};
    /* Spreadsheets save .csv with semicolons in many countries. A whole row is safe either way. */
    if (!rules->field_count && !rules->separator && table.dialect.separator == ',')
        table.dialect.other = ';';
    for (size_t i = 0; i < rules->field_count; i++) {
        table.field_count = i + 1;
        table.columns[i] = rules->fields[i].number;
        if (table.columns[i] > table.last_column)
            table.last_column = table.columns[i];
    }
    return (struct header){.table = table};
}

static void add_name(const struct key_rules *rules, const char *name, struct survey *survey)
{
    struct header *header = &survey->header;
    for (size_t i = 0; i < rules->field_count; i++) {
        const struct field *field = &rules->fields[i];
        enum likeness likeness = !field->number                   ? compare_names(field->name, name)
                                 : field->number == header->width ? EXACT
                                                                  : UNLIKE;
        if (likeness > survey->likeness[i]) {
            survey->likeness[i] = likeness;
            survey->twins[i] = 0;
            header->table.columns[i] = header->table.last_column = header->width;
        } else if (likeness != UNLIKE && likeness == survey->likeness[i]) {
            survey->twins[i] = header->width;
        }
    }
    if (*name) {
        survey->filled++;
        header->names += hash_text(name, strlen(name), true);
        header->columns += hash_text(name, strlen(name), true) * header->width;
    }
}

struct survey survey_row(const struct lines *lines, size_t i, size_t skip, char separator,
                         struct note *list)
{
    const struct key_rules *rules = lines->rules;
    struct survey survey = {header_none(rules), .line = i, .skip = skip};
    struct header *header = &survey.header;
    header->columns = (unsigned char)separator;
    header->table.absent.text = "";
    struct dialect *dialect = &header->table.dialect;
    *dialect = dialect_of(rules, separator);
    struct row row = row_at(dialect, lines, i, HEADER_SIZE_MAX);
    const char *start = row.at;
    row.at += skip;
    size_t spaced = 0, unspaced = 0;
    do {
        struct value cell;
        bool after_space = *row.at == ' ';
        survey.status = row_next_cell(dialect, &row, &cell);
        if (survey.status != ROW_GOES_ON && survey.status != ROW_ENDED)
            return survey;
        struct name name = name_of(cell);
        header->name_bits[name_bit(&cell) / 64] |= (uint64_t)1 << name_bit(&cell) % 64;
        if (dialect->blanks && survey.status == ROW_ENDED && !*name.text)
            break;
        if (header->width++ > 0 && *name.text)
            ++*(after_space ? &spaced : &unspaced);
        add_name(rules, name.text, &survey);
        if (list)
            note_add(list, "%s '%s'", header->width > 1 ? "," : "", name.text);
    } while (survey.status == ROW_GOES_ON);

    header->end = row.end;
    header->bytes = hash_text(start, trimmed(start, row.end - start), false);
    header->doubts_quotes = (separator == '\t' || separator == '|') && *start != '"';
    /* Whoever writes "id, url" also writes "1, /a". */
    dialect->padded = spaced > 0 && unspaced == 0 && !rules->raw;
    while (survey.missing < rules->field_count && survey.likeness[survey.missing] != UNLIKE)
        survey.missing++;
    survey.fits = survey.filled > 0 && survey.missing == rules->field_count;
    return survey;
}

struct survey best_survey(const struct lines *lines, size_t i)
{
    const struct key_rules *rules = lines->rules;
    /* A separator that the header does not hold would cut up the URLs of a single column. */
    bool named = rules_have_names(rules) && !rules->separator;
    struct survey best =
        survey_row(lines, i, 0, named ? rules->terminator : given_separator(rules), NULL);
    if (rules->separator || (!named && rules->field_count && rules->implied != ','))
        return best;
    for (const char *at = ",;\t|"; *at && best.status != ROW_UNFINISHED; at++) {
        struct survey other = survey_row(lines, i, 0, *at, NULL);
        if (other.status == ROW_UNFINISHED ||
            (other.status == ROW_ENDED && other.header.width > 1 &&
             (other.fits != best.fits ? other.fits : other.header.width > best.header.width)))
            best = other;
    }
    return best;
}
