#include "tools/input/source.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* None holds a newline, so waiting for the rest of one never delays a whole line. */
static const struct signature {
    const char *bytes;
    size_t size;
    const char *encoding, *refusal;
} signatures[] = {
    {"\xef\xbb\xbf", 3, NULL, NULL},
    {"\xff\xfe\0\0", 4, "UTF-32LE", NULL},
    {"\0\0\xfe\xff", 4, "UTF-32BE", NULL},
    {"\xff\xfe", 2, "UTF-16LE", NULL},
    {"\xfe\xff", 2, "UTF-16BE", NULL},
    {"\x1f\x8b", 2, NULL, "this is gzip data; pipe it through 'gzip -dc'"},
    {"\x28\xb5\x2f\xfd", 4, NULL, "this is zstd data; pipe it through 'zstd -dc'"},
    {"\xfd\x37zXZ\0", 6, NULL, "this is xz data; pipe it through 'xz -dc'"},
    {"BZh91AY&SY", 10, NULL, "this is bzip2 data; pipe it through 'bzip2 -dc'"},
    {"PK\3\4", 4, NULL, "this is a zip archive or a spreadsheet; extract the list as text"},
    {"\211EVB\r", 5, NULL, "this is a filter, not a list of keys; bloom-merge joins filters"},
};

void source_open(struct source *source, int fd, bool raw)
{
    source->fd = fd;
    source->recognised = raw;
    source->ended = source->converting = false;
    source->held_size = 0;
}

void source_close(struct source *source)
{
    if (source->converting)
        iconv_close(source->converter);
    source->converting = false;
}

static int fail_with_errno(struct source *source)
{
    snprintf(source->error, sizeof source->error, "%s", strerror(errno));
    return -1;
}

/* Waits even if another process has made the descriptor non-blocking. Asks no more after the end,
 * which a terminal reports only once. */
static ssize_t read_some(struct source *source, char *buffer, size_t size)
{
    while (!source->ended) {
        ssize_t got = read(source->fd, buffer, size);
        if (got > 0)
            return got;
        if (got == 0)
            source->ended = true;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return fail_with_errno(source);
    }
    return 0;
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
    if (signature->refusal) {
        snprintf(source->error, sizeof source->error, "%s", signature->refusal);
        return -1;
    }
    drop_held(source, signature->size);
    if (signature->encoding) {
        source->encoding = signature->encoding;
        source->converter = iconv_open("UTF-8", signature->encoding);
        if ((intptr_t)source->converter == -1)
            return fail_with_errno(source);
        source->converting = true;
    }
    return 0;
}

static int recognise(struct source *source)
{
    source->recognised = true;
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        const struct signature *signature = &signatures[i];
        while (source->held_size < signature->size && !source->ended &&
               memcmp(source->held, signature->bytes, source->held_size) == 0)
            if (hold_more(source) < 0)
                return -1;
        if (source->held_size >= signature->size &&
            memcmp(source->held, signature->bytes, signature->size) == 0)
            return adopt(source, signature);
    }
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
            snprintf(source->error, sizeof source->error,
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
    if (!source->recognised && recognise(source) < 0)
        return -1;
    if (source->converting)
        return convert(source, buffer, size);
    if (source->held_size == 0)
        return read_some(source, buffer, size);
    if (size > source->held_size)
        size = source->held_size;
    memcpy(buffer, source->held, size);
    drop_held(source, size);
    return (ssize_t)size;
}
