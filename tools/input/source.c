#include "tools/input/source.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

/* How an input may begin; ? is any byte but a newline. So waiting for the rest of a signature never
 * delays a whole line. */
static const struct signature {
    const char *bytes;
    size_t size;
    enum compression compression;
    const char *encoding, *refusal;
} signatures[] = {
    {"\xef\xbb\xbf", 3, .encoding = NULL},
    {"\xff\xfe\0\0", 4, .encoding = "UTF-32LE"},
    {"\0\0\xfe\xff", 4, .encoding = "UTF-32BE"},
    {"\xff\xfe", 2, .encoding = "UTF-16LE"},
    {"\xfe\xff", 2, .encoding = "UTF-16BE"},
    {"\x1f\x8b", 2, .compression = GZIP},
    {"\x28\xb5\x2f\xfd", 4, .compression = ZSTD},
    {"?*M\x18", 4, .compression = ZSTD}, /* a skippable frame, as pzstd writes first */
    {"\xfd\x37zXZ\0", 6, .compression = XZ},
    {"BZh?1AY&SY", 10, .compression = BZIP2},
    {"BZh?\x17rE8P\x90", 10, .compression = BZIP2}, /* of nothing */
    {"\4\"M\x18", 4, .refusal = "this is lz4 data; pipe it through 'lz4 -dc'"},
    {"PAR1\x15", 5, .refusal = "this is a Parquet file; export it as CSV or JSON Lines"},
    {"PK\3\4", 4, .refusal = "this is a zip archive or a spreadsheet; extract the list as text"},
    {"\211EVB\r", 5, .refusal = "this is a filter, not a list of keys; bloom-merge joins filters"},
};

void source_close(struct source *source)
{
    if (source->encoding)
        iconv_close(source->converter);
    decoder_close(source->decoder);
}

static int fail(struct source *source, const char *cause)
{
    note_add(&source->error, "%s", cause);
    return -1;
}

/* Asks no more after the end, which a terminal reports only once. */
static ssize_t read_some(struct source *source, char *buffer, size_t size)
{
    ssize_t got = source->ended     ? 0
                  : source->decoder ? decoder_read(source->decoder, buffer, size, &source->error)
                                    : read_waiting(source->fd, buffer, size, &source->error);
    source->ended = got == 0;
    return got;
}

static int hold_more(struct source *source)
{
    ssize_t got = read_some(source, source->held + source->held_size,
                            sizeof source->held - source->held_size);
    if (got < 0)
        return -1;
    source->held_size += got;
    return 0;
}

static void drop_held(struct source *source, size_t size)
{
    source->held_size -= size;
    memmove(source->held, source->held + size, source->held_size);
}

static int adopt(struct source *source, const struct signature *signature)
{
    if (signature->refusal)
        return fail(source, signature->refusal);
    if (signature->compression && source->decoder)
        return fail(source, "this is compressed twice; decompress it once first");
    if (signature->compression) {
        source->compression = signature->compression;
        source->decoder =
            decoder_open(source->compression, source->fd, source->held, source->held_size);
        /* What comes out of the decoder is recognised in its turn. */
        source->held_size = 0;
        source->recognised = source->ended = !source->decoder;
        return source->decoder ? 0 : fail(source, strerror(ENOMEM));
    }
    drop_held(source, signature->size);
    if (signature->encoding &&
        (intptr_t)(source->converter = iconv_open("UTF-8", signature->encoding)) == -1)
        return fail(source, strerror(errno));
    source->encoding = signature->encoding;
    return 0;
}

/* As far as there are bytes to compare. */
static bool agrees(const struct source *source, const struct signature *signature)
{
    for (size_t i = 0; i < signature->size && i < source->held_size; i++)
        if (signature->bytes[i] == '?' ? source->held[i] == '\n'
                                       : source->held[i] != signature->bytes[i])
            return false;
    return true;
}

int source_recognise(struct source *source)
{
    enum { TAR_MAGIC_AT = 257 };
    source->recognised = true;
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        const struct signature *signature = &signatures[i];
        while (source->held_size < signature->size && !source->ended && agrees(source, signature))
            if (hold_more(source) < 0)
                return -1;
        if (source->held_size >= signature->size && agrees(source, signature))
            return adopt(source, signature);
    }
    /* With the NUL before it, which text does not have. */
    if (source->held_size > TAR_MAGIC_AT + 5 &&
        memcmp(source->held + TAR_MAGIC_AT - 1, "\0ustar", 6) == 0)
        return fail(source, "this is a tar archive; pipe its files through 'tar -xOf'");
    return 0;
}

static ssize_t convert(struct source *source, char *buffer, size_t size)
{
    for (;;) {
        char *from = source->held, *to = buffer;
        size_t left = source->held_size;
        bool invalid =
            iconv(source->converter, &from, &left, &to, &size) == (size_t)-1 && errno == EILSEQ;
        drop_held(source, from - source->held);
        if (to > buffer)
            return to - buffer;
        if (invalid || (source->ended && left > 0)) {
            note_add(&source->error,
                     "%s %s text; repair the file, or take its bytes as they are with --raw",
                     invalid ? "invalid" : "truncated", source->encoding);
            return -1;
        }
        if (source->ended)
            return 0;
        if (hold_more(source) < 0)
            return -1;
    }
}

ssize_t source_read(struct source *source, char *buffer, size_t size)
{
    while (!source->recognised)
        source_recognise(source);
    if (source->error.size)
        return -1;
    if (source->encoding)
        return convert(source, buffer, size);
    if (source->held_size == 0)
        return read_some(source, buffer, size);
    if (size > source->held_size)
        size = source->held_size;
    memcpy(buffer, source->held, size);
    drop_held(source, size);
    return (ssize_t)size;
}
