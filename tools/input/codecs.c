#include "tools/input/codecs.h"

#define ZLIB_CONST
#include <archive.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <zlib.h>

static const char *const format_names[] = {
    [GZIP] = "gzip", [ZSTD] = "zstd", [XZ] = "xz", [BZIP2] = "bzip2"};

/* A function of `library`, with the type that its header gives it. All that are used here are
 * older than the versions that configure asks for. */
#define IN(library, function) ((__typeof__(function) *)dlsym(library, #function))

static void *load(struct codec_job *job, const char *file)
{
    void *library = dlopen(file, RTLD_LAZY);
    const char *name = format_names[job->compression];
    if (!library)
        note_add(
            &job->error,
            "this is %s data, which needs %s (%s); install that, or pipe the data through '%s -dc'",
            name, file, dlerror(), name);
    return library;
}

static void fail(struct codec_job *job, const char *cause)
{
    if (!job->error.size)
        note_add(&job->error, "the %s data is truncated or damaged (%s)",
                 format_names[job->compression], cause ? cause : "it ends too soon");
}

static ssize_t read_input(struct codec_job *job, const void **bytes)
{
    ssize_t size = job->read(job->context, bytes);
    if (size < 0)
        note_add(&job->error, "%s", strerror(errno));
    return size;
}

/* False if no more is wanted. */
static bool deliver(struct codec_job *job, size_t size)
{
    if (size > 0)
        job->room = job->deliver(job->context, size);
    return job->room;
}

/* ---- gzip ----
 *
 * libarchive does not check a gzip member's CRC, so a damaged file would give wrong keys and no
 * error. zlib, which libarchive itself calls for this format, does. */

static void inflate_members(struct codec_job *job, void *zlib, z_stream *stream)
{
    __typeof__(inflate) *step = IN(zlib, inflate);
    for (int status = Z_OK; job->room;) {
        /* With its output full, zlib may have more to give before it needs input. */
        if (stream->avail_in == 0 && (stream->avail_out > 0 || status == Z_STREAM_END)) {
            const void *bytes;
            ssize_t size = read_input(job, &bytes);
            if (size <= 0) {
                if (status != Z_STREAM_END)
                    fail(job, NULL);
                return;
            }
            stream->next_in = bytes;
            stream->avail_in = size;
        }
        if (status == Z_STREAM_END) {
            /* Zeros after a member are padding, as for gzip itself. */
            while (stream->avail_in > 0 && *stream->next_in == 0)
                stream->next_in++, stream->avail_in--;
            if (stream->avail_in == 0)
                continue;
            IN(zlib, inflateReset)(stream);
        }
        stream->next_out = (Bytef *)job->room;
        stream->avail_out = job->room_size;
        status = step(stream, Z_NO_FLUSH);
        deliver(job, job->room_size - stream->avail_out);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
            fail(job, stream->msg ? stream->msg : strerror(ENOMEM));
            return;
        }
    }
}

static void run_zlib(struct codec_job *job, void *zlib)
{
    enum { GZIP_WRAPPER = 16 };
    z_stream stream = {0};
    if (IN(zlib, inflateInit2_)(&stream, MAX_WBITS + GZIP_WRAPPER, ZLIB_VERSION, sizeof stream) !=
        Z_OK) {
        note_add(&job->error, "%s", strerror(ENOMEM));
        return;
    }
    inflate_members(job, zlib, &stream);
    IN(zlib, inflateEnd)(&stream);
}

/* ---- zstd, xz and bzip2 ---- */

struct counted_input {
    struct codec_job *job;
    int64_t size;
};

static la_ssize_t read_for_archive(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct counted_input *input = context;
    ssize_t size = read_input(input->job, bytes);
    input->size += size;
    return size;
}

static bool enable_format(struct codec_job *job, void *library, struct archive *archive)
{
    int status = job->compression == ZSTD ? IN(library, archive_read_support_filter_zstd)(archive)
                 : job->compression == XZ ? IN(library, archive_read_support_filter_xz)(archive)
                                          : IN(library, archive_read_support_filter_bzip2)(archive);
    /* A libarchive that was built without the format warns, and would run a program for it. */
    const char *name = format_names[job->compression];
    if (status != ARCHIVE_OK)
        note_add(&job->error, "this libarchive cannot read %s; pipe the data through '%s -dc'",
                 name, name);
    IN(library, archive_read_support_format_raw)(archive);
    IN(library, archive_read_support_format_empty)(archive);
    return status == ARCHIVE_OK;
}

static void read_archive(struct codec_job *job, void *library, struct archive *archive)
{
    struct counted_input input = {job, 0};
    struct archive_entry *entry;
    int status = IN(library, archive_read_open)(archive, &input, NULL, read_for_archive, NULL);
    /* It passes on, as they are, bytes that stop before it can tell their format. */
    if (status == ARCHIVE_OK &&
        IN(library, archive_filter_code)(archive, 0) == ARCHIVE_FILTER_NONE) {
        fail(job, NULL);
        return;
    }
    if (status == ARCHIVE_OK)
        status = IN(library, archive_read_next_header)(archive, &entry);

    __typeof__(archive_read_data) *step = IN(library, archive_read_data);
    while (status == ARCHIVE_OK) {
        la_ssize_t size = step(archive, job->room, job->room_size);
        if (size <= 0)
            status = size < 0 ? ARCHIVE_FATAL : ARCHIVE_EOF;
        else if (!deliver(job, size))
            return;
    }
    /* It stops without a word at a bzip2 member whose first bytes are cut off or damaged. */
    if (status != ARCHIVE_EOF)
        fail(job, IN(library, archive_error_string)(archive));
    else if (IN(library, archive_filter_bytes)(archive, -1) < input.size)
        fail(job, "other bytes follow the last whole member");
}

static void run_libarchive(struct codec_job *job, void *library)
{
    struct archive *archive = IN(library, archive_read_new)();
    if (!archive)
        note_add(&job->error, "%s", strerror(ENOMEM));
    else if (enable_format(job, library, archive))
        read_archive(job, library, archive);
    IN(library, archive_read_free)(archive);
}

void codec_run(struct codec_job *job)
{
    /* It stays loaded, for the next file. */
    void *library = load(job, job->compression == GZIP ? "libz.so.1" : "libarchive.so.13");
    if (library)
        (job->compression == GZIP ? run_zlib : run_libarchive)(job, library);
}
