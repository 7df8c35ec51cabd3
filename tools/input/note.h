/* A message that is put together piece by piece, for the reader's caller to show. */
#pragma once

#include <stddef.h>

/* Starts zeroed. */
struct note {
    size_t size;
    char text[2048];
};

/* A note that outgrows its room ends in "...". */
__attribute__((format(printf, 2, 3))) void note_add(struct note *note, const char *format, ...);
