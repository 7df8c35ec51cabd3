#include "tools/input/layout.h"

#include "tools/input/json.h"

/* Nothing is printed until the header is found, so that a mistyped name is an error and not a file
 * of titles. This leaves room for a crawler's start-up messages ahead of its first record. */
enum { TITLES_MAX = 1000 };

struct layout layout_expected(const struct key_rules *rules)
{
    if (rules->header || rules_have_names(rules))
        return (struct layout){.kind = LAYOUT_UNKNOWN};
    return (struct layout){.kind = rules->field_count ? LAYOUT_TABLE : LAYOUT_LIST,
                           .header = header_none(rules)};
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

static enum json_status check_line(const struct lines *lines, size_t i)
{
    struct value values[FIELDS_MAX];
    return json_values(lines->rules, line_text(lines, i), line_end(lines, i), values, NULL);
}

static void refuse_array(struct note *error)
{
    note_add(error, "this is one JSON array, not JSON Lines; pipe it through jq -c '.[]'");
}

/* Some lines of such a file look like records, so it is refused before the search for one. */
static bool refuse_spread_json(const struct lines *lines, size_t first, struct note *error)
{
    if (opens(lines, first, '[', "{\n") && check_line(lines, first) == JSON_INVALID)
        refuse_array(error);
    else if (opens(lines, first, '{', "\n"))
        note_add(error, "this JSON has several lines to a record; pipe it through jq -c .");
    return error->size > 0;
}

void layout_find(struct layout *layout, const struct lines *lines, size_t first, struct note *error)
{
    const struct key_rules *rules = lines->rules;
    bool may_be_json = rules_have_names(rules) && !rules->separator;
    if (rules_have_names(rules) && refuse_spread_json(lines, first, error))
        return;

    size_t too_late = first + TITLES_MAX + 1,
           end = lines->count < too_late ? lines->count : too_late;
    for (size_t i = first; i < end; i++) {
        if (may_be_json && opens(lines, i, '{', "\"}")) {
            layout->kind = LAYOUT_JSON;
            return;
        }
        enum header_verdict verdict = header_try(lines, i, &layout->header, error);
        if (verdict == HEADER_UNFINISHED || verdict == HEADER_REFUSED)
            return;
        if (verdict == HEADER_YES && !header_is_data(&layout->header, lines, i)) {
            layout->kind = LAYOUT_TABLE;
            layout->titles = lines->before + i;
            return;
        }
    }
    if (end < too_late && !lines->last)
        return;
    if (opens(lines, first, '[', "{\"]") && check_line(lines, first) == JSON_NO_OBJECT)
        refuse_array(error);
    else
        header_explain_absence(lines, first, end, error);
}
