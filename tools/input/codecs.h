/* The calls to the libraries that decompress. Each is loaded when a file first needs it, since
 * linking libarchive would add over a millisecond to every start of a tool. */
#pragma once

#include "tools/input/note.h"

#include <sys/types.h>

enum compression { UNCOMPRESSED, GZIP, ZSTD, XZ, BZIP2 };

struct codec_job {
    enum compression compression;
    void *context;
    /* Points to the next compressed bytes and returns how many: 0 at the end, or -1 with errno. */
    ssize_t (*read)(void *context, const void **bytes);
    /* Takes the first `size` bytes of `room`, at least one. Returns the next room, or NULL to stop.
     */
    char *(*deliver)(void *context, size_t size);
    char *room;
    size_t room_size;
    struct note error;
};

/* Decompresses every member of the input, or up to a fault, which it puts in `error`. */
void codec_run(struct codec_job *job);
