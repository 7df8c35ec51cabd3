/* Cuts one input into pieces of whole lines. It knows nothing of rows, headers or other inputs, so
 * it can run ahead of the parser. */
#pragma once

#include "tools/input/lines.h"
#include "tools/input/source.h"

struct cutter {
    struct key_rules rules; /* with the separator that the name implies */
    const char *name;
    size_t read_size;
    struct source source;
    struct lines rest;  /* the start of the next line */
    bool in_first_line; /* cutter_read() last returned false */
    bool ends_with_cr;
    struct note error;
};

/* `read_size`, at least SOURCE_READ_MIN, limits the bytes of one read(). The descriptor stays the
 * caller's. Lines point into the cutter, also once it is closed, and to the name. */
void cutter_open(struct cutter *cutter, const struct key_rules *rules, int fd, const char *name,
                 size_t read_size);
void cutter_close(struct cutter *cutter);

/* Reads once, and returns true if `lines` then has a whole line or is the input's last piece. After
 * false, pass the same `lines` again. Call it until it sets `lines->last`. */
bool cutter_read(struct cutter *cutter, struct lines *lines);
