/* The bytes of one input as plain text: decompressed, without its byte order mark, and in UTF-8
 * if it was in UTF-16 or UTF-32. */
#pragma once

#include "tools/input/decompress.h"

#include <iconv.h>
#include <stdbool.h>
#include <sys/types.h>

enum { SOURCE_READ_MIN = 4 }; /* room for any one character */

struct source {
    int fd;
    bool recognised, ended, converting;
    struct decompressor *decompressor;
    iconv_t converter;
    const char *encoding;
    char held[16384]; /* read, and not yet passed on */
    size_t held_size;
    struct note error;
};

/* A raw source passes every byte on as it is. The descriptor stays the caller's. */
void source_open(struct source *source, int fd, bool raw);
void source_close(struct source *source);

/* Like read(), for at least SOURCE_READ_MIN bytes. After -1, `error` has the cause. */
ssize_t source_read(struct source *source, char *buffer, size_t size);
