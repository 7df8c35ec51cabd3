/* A piece of one input's text, and where its lines end. */
#pragma once

#include "tools/input/rules.h"

#include <string.h>

enum {
    LINE_SIZE_MAX = 64 << 20, /* without its terminator */
    BLOCK_PADDING = 128       /* bytes that may be read past the end of any line */
};

/* Starts zeroed, and is meant to be filled again and again. */
struct lines {
    const struct key_rules *rules;
    const char *name; /* of the input */
    char *text;
    size_t size, capacity; /* the text may end with the start of a line that is not yet whole */
    uint32_t *ends;        /* where the terminators are */
    size_t count, ends_capacity;
    uint64_t before;   /* lines of this input that came before these */
    bool last;         /* no more will come */
    const char *fault; /* the error that ended the input, or NULL; with one, `count` is 0 */
};

/* Grows the array that `*array` points to, if it cannot hold `count` items. This function and
 * the next two return false if memory is short. */
bool make_room(void *array, size_t *capacity, size_t count, size_t item_size);

/* Adds the lines that end in the text from offset `from` on. */
bool lines_find_ends(struct lines *lines, size_t from);

/* Moves all that follows the first `used` lines to `rest`. */
bool lines_split(struct lines *lines, size_t used, struct lines *rest);

/* Puts what lines_split() moved to `rest` in front of the text that follows it in the input. If
 * memory is short, that becomes the fault. */
void lines_rejoin(struct lines *lines, const struct lines *rest);

void lines_free(struct lines *lines);

static inline void lines_fail(struct lines *lines, const char *fault)
{
    lines->count = 0;
    lines->last = true;
    lines->fault = fault;
}

/* A byte order mark is found at the start of a line where `cat` has joined two files. */
enum { BOM_SIZE = 3 };

static inline bool starts_with_bom(const char *text)
{
    return memcmp(text, "\xef\xbb\xbf", BOM_SIZE) == 0;
}

static inline const char *line_start(const struct lines *lines, size_t i)
{
    return lines->text + (i ? lines->ends[i - 1] + 1 : 0);
}

/* Where the line's text starts, which is after any byte order mark. */
static inline const char *line_text(const struct lines *lines, size_t i)
{
    const char *start = line_start(lines, i);
    return !lines->rules->raw && starts_with_bom(start) ? start + BOM_SIZE : start;
}

static inline const char *line_end(const struct lines *lines, size_t i)
{
    return lines->text + lines->ends[i];
}
