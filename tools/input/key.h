/* From the values of a record's fields to its key. Stored filters depend on every byte of this. */
#pragma once

#include <everbloom.h>

enum { DECODE_SLACK = 16 }; /* bytes past a decoded value that may be overwritten */

/* A field as it stands in the record, without the quotes around it. Zeros if it is missing. */
struct value {
    const char *text;
    size_t size;
    /* Writes the value that the text stands for, which is never longer, and returns its size. NULL
     * if the text has no escapes. */
    size_t (*decode)(const char *text, size_t size, char *to);
};

/* The size without the spaces and CRs at the end. */
static inline size_t trimmed(const char *text, size_t size)
{
    while (size > 0 && (text[size - 1] == '\r' || text[size - 1] == ' '))
        size--;
    return size;
}

/* Copies the value, decoded, and returns its size. */
size_t value_copy(const struct value *value, char *to);

/* Sets `key`, unless a value is missing or all are empty. The key is built at `*room`, which moves
 * past it. It takes at most twice the values' sizes and a byte for each. */
bool key_build(const struct value *values, size_t count, bool raw, char **room, evb_key *key);

/* The same, but leaves a single plain value where it is. */
static inline bool key_from_values(const struct value *values, size_t count, bool raw, char **room,
                                   evb_key *key)
{
    if (count > 1 || values->decode)
        return key_build(values, count, raw, room, key);
    *key = (evb_key){values->text, raw ? values->size : trimmed(values->text, values->size)};
    return key->size > 0;
}
