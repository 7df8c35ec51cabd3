/* Reads one input into blocks of whole lines. */
#pragma once

#include "tools/input/block.h"
#include "tools/input/rules.h"
#include "tools/input/source.h"

#include <string.h>

/* Starts zeroed but for `rules` and `read_size`. */
struct lines {
    const struct key_rules *rules;
    size_t read_size;

    const char *text; /* the block's */
    size_t size;      /* with the start of a line that is not yet whole */
    uint32_t *ends;   /* where the terminators are */
    size_t count;
    uint64_t before; /* lines of this input that came before the block */
    bool last;       /* no more will come */

    struct source source;
    bool ends_with_cr;
    char *rest; /* what the last block did not use */
    size_t ends_capacity, rest_capacity;
};

/* Turns to the next input. The descriptor stays the caller's. */
void lines_start(struct lines *lines, int fd);
void lines_free(struct lines *lines);

/* Fills the block's text with what was kept, and reads on until there is at least one more line or
 * the input ends. False after a fault, which it adds to `error`. */
bool lines_fill(struct lines *lines, struct block *block, struct note *error);

/* Call it after each fill. Keeps, for the next, all but the first `used` lines: a record may need
 * lines that have not come yet. False if memory is short. */
bool lines_keep(struct lines *lines, size_t used);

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

/* Where the line starts for all that follows: after a byte order mark. */
static inline const char *line_text(const struct lines *lines, size_t i)
{
    const char *start = line_start(lines, i);
    return !lines->rules->raw && starts_with_bom(start) ? start + BOM_SIZE : start;
}

static inline const char *line_end(const struct lines *lines, size_t i)
{
    return lines->text + lines->ends[i];
}
