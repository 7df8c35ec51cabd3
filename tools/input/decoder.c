#include "tools/input/decoder.h"

#include <bzlib.h>
#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

/* A file is one or more members, as `cat a.gz b.gz` makes it. */
enum step { STEP_MEMBER_ENDED, STEP_GOES_ON, STEP_DAMAGED, STEP_NO_MEMORY };

/* A step moves `in` and `out` past the bytes that it has read and written. */
struct decoder {
    enum compression compression;
    int fd;
    enum step step; /* how the last one ended */
    uint8_t *in, *in_end, *out, *out_end;
    struct inflate_state gzip;
    struct isal_gzip_header gzip_header;
    ZSTD_DCtx *zstd;
    lzma_stream xz;
    bz_stream bzip2;
    uint8_t input[128 << 10];
};

/* ISA-L, liblzma and libbz2 all have zlib's names for their buffers. */
#define LEND_BUFFERS(self, state)                                                                  \
    ((state)->next_in = (void *)(self)->in, (state)->avail_in = (self)->in_end - (self)->in,       \
     (state)->next_out = (void *)(self)->out, (state)->avail_out = (self)->out_end - (self)->out)
#define TAKE_BUFFERS(self, state)                                                                  \
    ((self)->in = (uint8_t *)(state)->next_in, (self)->out = (uint8_t *)(state)->next_out)

static enum step step_result(bool goes_on, bool ended, bool no_memory)
{
    if (no_memory)
        return STEP_NO_MEMORY;
    return ended ? STEP_MEMBER_ENDED : goes_on ? STEP_GOES_ON : STEP_DAMAGED;
}

/* The header is read apart, since isal_inflate() loses its place in one that two reads share. */
static enum step gzip_step(struct decoder *self, bool first)
{
    struct inflate_state *state = &self->gzip;
    if (first) {
        isal_inflate_init(state);
        self->gzip_header = (struct isal_gzip_header){0};
    }
    LEND_BUFFERS(self, state);
    int status = state->crc_flag ? 0 : isal_read_gzip_header(state, &self->gzip_header);
    if (status == ISAL_DECOMP_OK) {
        state->crc_flag = ISAL_GZIP_NO_HDR_VER;
        status = isal_inflate(state);
    }
    TAKE_BUFFERS(self, state);
    return step_result(status >= 0, status >= 0 && state->block_state == ISAL_BLOCK_FINISH, false);
}

static enum step zstd_step(struct decoder *self, bool first)
{
    enum { WINDOW_LOG_MAX = 31 }; /* of zstd --long=31 */
    if (!self->zstd && !(self->zstd = ZSTD_createDCtx()))
        return STEP_NO_MEMORY;
    if (first)
        ZSTD_DCtx_setParameter(self->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    ZSTD_inBuffer in = {self->in, self->in_end - self->in, 0};
    ZSTD_outBuffer out = {self->out, self->out_end - self->out, 0};
    size_t status = ZSTD_decompressStream(self->zstd, &out, &in);
    self->in += in.pos;
    self->out += out.pos;
    return step_result(!ZSTD_isError(status), status == 0,
                       ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation);
}

static enum step xz_step(struct decoder *self, bool first)
{
    if (first && lzma_stream_decoder(&self->xz, UINT64_MAX, 0) != LZMA_OK)
        return STEP_NO_MEMORY;
    LEND_BUFFERS(self, &self->xz);
    lzma_ret status = lzma_code(&self->xz, LZMA_RUN);
    TAKE_BUFFERS(self, &self->xz);
    return step_result(status == LZMA_OK, status == LZMA_STREAM_END, status == LZMA_MEM_ERROR);
}

static enum step bzip2_step(struct decoder *self, bool first)
{
    if (first) {
        BZ2_bzDecompressEnd(&self->bzip2);
        if (BZ2_bzDecompressInit(&self->bzip2, 0, 0) != BZ_OK)
            return STEP_NO_MEMORY;
    }
    LEND_BUFFERS(self, &self->bzip2);
    int status = BZ2_bzDecompress(&self->bzip2);
    TAKE_BUFFERS(self, &self->bzip2);
    return step_result(status == BZ_OK, status == BZ_STREAM_END, status == BZ_MEM_ERROR);
}

/* `first` marks the start of a member. */
static const struct {
    const char *name;
    enum step (*step)(struct decoder *self, bool first);
} codecs[] = {[GZIP] = {"gzip", gzip_step},
              [ZSTD] = {"zstd", zstd_step},
              [XZ] = {"xz", xz_step},
              [BZIP2] = {"bzip2", bzip2_step}};

struct decoder *decoder_open(enum compression compression, int fd, const char *start, size_t size)
{
    struct decoder *self = calloc(1, sizeof *self);
    if (self) {
        self->compression = compression;
        self->fd = fd;
        self->in = memcpy(self->input, start, size);
        self->in_end = self->in + size;
    }
    return self;
}

void decoder_close(struct decoder *self)
{
    if (!self)
        return;
    ZSTD_freeDCtx(self->zstd);
    lzma_end(&self->xz);
    BZ2_bzDecompressEnd(&self->bzip2);
    free(self);
}

ssize_t read_waiting(int fd, char *buffer, size_t size, struct note *error)
{
    ssize_t got;
    while ((got = read(fd, buffer, size)) < 0 && (errno == EAGAIN || errno == EINTR))
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    if (got < 0)
        note_add(error, "%s", strerror(errno));
    return got;
}

ssize_t decoder_read(struct decoder *self, char *buffer, size_t size, struct note *error)
{
    /* If the last call filled its buffer, the library may have more to give without new input. */
    bool has_more = self->step == STEP_GOES_ON && self->out == self->out_end;
    uint8_t *start = self->out = (uint8_t *)buffer;
    self->out_end = start + size;
    for (; self->step <= STEP_GOES_ON && self->out < self->out_end; has_more = false) {
        bool first = self->step == STEP_MEMBER_ENDED;
        while (first && self->in < self->in_end && *self->in == 0)
            self->in++; /* zeros between members are padding */
        if (self->in < self->in_end || has_more) {
            self->step = codecs[self->compression].step(self, first);
            continue;
        }
        if (self->out > start && lseek(self->fd, 0, SEEK_CUR) < 0)
            break; /* these lines must not wait for a pipe */
        ssize_t got = read_waiting(self->fd, (char *)self->input, sizeof self->input, error);
        if (got < 0 || (got == 0 && first))
            return self->out > start ? self->out - start : got;
        self->step = got == 0 ? STEP_DAMAGED : self->step;
        self->in = self->input;
        self->in_end = self->input + got;
    }
    if (self->out > start)
        return self->out - start;
    if (self->step == STEP_NO_MEMORY)
        note_add(error, "%s", strerror(ENOMEM));
    else
        note_add(error, "the %s data is truncated or damaged", codecs[self->compression].name);
    return -1;
}
