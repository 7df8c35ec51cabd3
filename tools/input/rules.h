/* What the user has said about records and their keys. docs/records.md has the meaning. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FIELDS_MAX = 16, NAME_SIZE_MAX = 255 };

struct field {
    uint32_t number; /* from 1; 0 for a field that goes by its name */
    size_t size;
    char name[NAME_SIZE_MAX + 1]; /* or the number as it was written */
};

struct key_rules {
    bool raw;        /* no decompressing, decoding, trimming or skipping */
    char terminator; /* '\n', or NUL with `raw` */
    char separator;  /* 0 if none was given */
    bool header, plain_split;
    /* The input comes from a consumer of bloom-dedup --ack, which may have been killed. So a last
     * record that nothing ends is left out. */
    bool acks;
    bool prints;        /* records go to one output, so all files must have the same columns */
    char implied;       /* the separator that the name of the file implies, or 0 */
    size_t field_count; /* 0 for the whole line */
    struct field fields[FIELDS_MAX];
    struct field paths[FIELDS_MAX]; /* the same for JSON, with "$.a[0]" spelled "a.0" */
};

/* Each takes the text of an option. It returns NULL, or the rest of a sentence about that text. */
const char *rules_add_fields(struct key_rules *rules, const char *list);
const char *rules_set_separator(struct key_rules *rules, const char *text);

bool rules_have_names(const struct key_rules *rules);

static inline bool rules_make_table(const struct key_rules *rules)
{
    return rules->field_count || rules->header || rules->separator || rules->implied;
}
