/* Decompresses gzip, zstd, xz and bzip2, each with its own library. */
#pragma once

#include "tools/input/note.h"

#include <sys/types.h>

enum compression { UNCOMPRESSED, GZIP, ZSTD, XZ, BZIP2 };

struct decoder;

/* `start` is what has been read from the descriptor already. NULL if memory is short. */
struct decoder *decoder_open(enum compression compression, int fd, const char *start, size_t size);
void decoder_close(struct decoder *self); /* takes NULL too */

/* Like read(). After -1, `error` has the cause. */
ssize_t decoder_read(struct decoder *self, char *buffer, size_t size, struct note *error);

/* read(), which waits even if another process has made the descriptor non-blocking. */
ssize_t read_waiting(int fd, char *buffer, size_t size, struct note *error);
