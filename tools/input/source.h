/* The bytes of one input as plain text: decompressed, without its byte order mark, and in UTF-8
 * if it was in UTF-16 or UTF-32. */
#pragma once

#include "tools/input/decoder.h"

#include <iconv.h>

enum { SOURCE_READ_MIN = 4 }; /* room for any one character */

/* Starts zeroed but for `fd`, which stays the caller's, and `recognised`. */
struct source {
    int fd;
    bool recognised; /* if it starts true, every byte is passed on as it is */
    bool ended;
    enum compression compression;
    struct decoder *decoder;
    const char *encoding; /* NULL unless the text is being converted */
    iconv_t converter;
    char held[16384]; /* read, and not yet passed on */
    size_t held_size;
    struct note error;
};

void source_close(struct source *source);

/* Reads the first bytes, and sets `compression` without decompressing anything yet. The first
 * source_read() does this if the caller has not, and reports any failure. */
int source_recognise(struct source *source);

/* Like read(), for at least SOURCE_READ_MIN bytes. After -1, `error` has the cause. */
ssize_t source_read(struct source *source, char *buffer, size_t size);
