/* What the user has said about records and their keys. docs/records.md has the meaning. */
#pragma once

#include <stdbool.h>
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
    /* A file's last record is left out if nothing ends it: its writer may have been killed. */
    bool ignore_unterminated;
    /* The input is what bloom-dedup passed of several files, so any row may be a new header. */
    bool joined;
    size_t field_count; /* 0 for the whole line */
    struct field fields[FIELDS_MAX];
};

/* Each takes the text of an option. It returns NULL, or the rest of a sentence about that text. */
const char *rules_add_fields(struct key_rules *rules, const char *list);
const char *rules_set_separator(struct key_rules *rules, const char *text);

bool rules_have_names(const struct key_rules *rules);
