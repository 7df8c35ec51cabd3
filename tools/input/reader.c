#include "tools/input/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ENDS_PER_STEP = 4 };

bool reader_init(struct reader *reader, const struct key_rules *rules, size_t read_size)
{
    *reader = (struct reader){.rules = *rules, .read_size = read_size};
    reader->keys = malloc(read_size * sizeof *reader->keys);
    reader->ends = malloc((read_size + ENDS_PER_STEP) * sizeof *reader->ends);
    reader->rest = malloc(read_size);
    return reader->keys && reader->ends && reader->rest;
}

void reader_free(struct reader *reader)
{
    source_close(&reader->source);
    free(reader->keys);
    free(reader->ends);
    free(reader->rest);
}

void block_free(struct block *block)
{
    free(block->text);
    free(block->records);
}

void reader_start(struct reader *reader, int fd)
{
    source_close(&reader->source);
    source_open(&reader->source, fd, reader->rules.raw);
    reader->lines_read = reader->rest_size = 0;
    reader->error[0] = '\0';
}

__attribute__((format(printf, 2, 3))) static void refuse(struct reader *reader, const char *format,
                                                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->error, sizeof reader->error, format, arguments);
    va_end(arguments);
}

/* ---- Finding the ends of lines ---- */

typedef char bytes16 __attribute__((vector_size(16)));

/* Bit i is set if text[i] is `wanted`, for 16 bytes. */
static inline uint64_t matches(const char *text, char wanted)
{
    bytes16 bytes;
    memcpy(&bytes, text, sizeof bytes);
    bytes = (bytes16)(bytes == wanted);
#ifdef __SSE2__
    return (unsigned)__builtin_ia32_pmovmskb128(bytes);
#else
    const uint64_t top_bits = 0x8080808080808080, to_top_byte = 0x0002040810204081;
    uint64_t half[2];
    memcpy(half, &bytes, sizeof half);
    return (half[0] & top_bits) * to_top_byte >> 56 | (half[1] & top_bits) * to_top_byte >> 56 << 8;
#endif
}

/* Stores several positions a step whether or not they exist, and counts the real ones: a branch
 * for each line would be mispredicted whenever lengths vary. */
static size_t find_ends(char *text, size_t from, size_t to, char terminator, uint32_t *ends)
{
    memset(text + to, ~terminator, BLOCK_PADDING);
    size_t count = 0;
    for (size_t at = from; at < to; at += 64) {
        uint64_t found =
            matches(text + at, terminator) | matches(text + at + 16, terminator) << 16 |
            matches(text + at + 32, terminator) << 32 | matches(text + at + 48, terminator) << 48;
        do {
#pragma GCC unroll 4
            for (int i = 0; i < ENDS_PER_STEP; i++) {
                ends[count] = at + __builtin_ctzll(found | 1ULL << 63);
                count += found != 0;
                found &= found - 1;
            }
        } while (found);
    }
    return count;
}

/* ---- Keys ---- */

static inline size_t trimmed(const char *text, size_t size)
{
    while (size > 0 && (text[size - 1] == '\r' || text[size - 1] == ' '))
        size--;
    return size;
}

static bool narrow_to_field(const struct key_rules *rules, evb_key *key)
{
    const char *start = key->data, *end = start + key->size;
    const char *separator = memchr(start, rules->separator, end - start);
    for (uint64_t field = 1; field < rules->field; field++) {
        if (!separator)
            return false;
        start = separator + 1;
        separator = memchr(start, rules->separator, end - start);
    }
    size_t size = (separator ? separator : end) - start;
    *key = (evb_key){start, rules->raw ? size : trimmed(start, size)};
    return true;
}

static void take_keys(struct reader *reader, struct block *block, size_t end_count)
{
    const struct key_rules rules = reader->rules;
    const char *text = block->text;
    const uint32_t *ends = reader->ends;
    struct record *records = block->records;
    evb_key *keys = reader->keys;
    size_t count = 0, key_count = 0;
    uint32_t start = 0;
    for (size_t i = 0; i < end_count; start = ends[i++] + 1) {
        uint32_t size = ends[i] - start;
        keys[key_count] = (evb_key){text + start, rules.raw ? size : trimmed(text + start, size)};
        if (keys[key_count].size == 0 && !rules.raw)
            continue;
        bool keyed = true;
        if (rules.field) {
            keys[key_count].size = size;
            keyed = narrow_to_field(&rules, &keys[key_count]) && keys[key_count].size > 0;
            if (!keyed && !reader->flaw[0])
                snprintf(reader->flaw, sizeof reader->flaw,
                         "line %" PRIu64 " has no key: field %" PRIu64 " is missing or empty",
                         reader->lines_read + i + 1, rules.field);
        }
        records[count++] = (struct record){start, size + 1, keyed ? RECORD_KEYED : RECORD_KEYLESS};
        key_count += keyed;
    }
    block->count = count;
    block->key_count = key_count;
    block->keyless_count = count - key_count;
    reader->lines_read += end_count;
}

/* ---- Lines that are refused ---- */

/* A file whose lines end in CR alone arrives as one line with CRs between its parts. A stray CR in
 * a line that LF ends is an ordinary byte. */
static bool ends_lines_with_cr(const char *text, size_t size, int breaks)
{
    const char *end = text + trimmed(text, size);
    while (breaks > 0 && (text = memchr(text, '\r', end - text)))
        breaks -= *++text != '\r';
    return breaks == 0;
}

enum line_state { UNFINISHED, TERMINATED, CUT_OFF };

/* Only a block's first line can be long, or be the first or the unterminated last of its input. */
static bool accept_first_line(struct reader *reader, const char *text, size_t size,
                              enum line_state state)
{
    bool first = reader->lines_read == 0, too_long = size > LINE_SIZE_MAX;
    /* An unfinished line is not searched again after every read once it is long. */
    bool suspect = too_long || state == CUT_OFF ||
                   (first && (state == TERMINATED || size <= reader->read_size));
    if (suspect && !reader->rules.raw &&
        ends_lines_with_cr(text, size, first && state == CUT_OFF ? 1 : 2))
        refuse(reader, "CR-only line ends; convert them with tr '\\r' '\\n', or use --raw");
    else if (too_long)
        refuse(reader, "line %" PRIu64 " is longer than 64 MiB; check the input's line ends and -z",
               reader->lines_read + 1);
    return !reader->error[0];
}

/* ---- Blocks ---- */

/* Makes room for one more read after `size` bytes. Gives back what a long line took. */
static bool reserve(struct reader *reader, struct block *block, size_t size)
{
    size_t needed = size + reader->read_size + BLOCK_PADDING;
    if (needed > block->text_capacity || needed < block->text_capacity / 8) {
        char *text = realloc(block->text, 2 * needed);
        if (!text)
            return false;
        block->text = text;
        block->text_capacity = 2 * needed;
    }
    if (!block->records)
        block->records = malloc(reader->read_size * sizeof *block->records);
    return block->records;
}

/* Reads until the block has a whole line, and returns how many it has: 0 at the end or a fault. */
static size_t fill(struct reader *reader, struct block *block)
{
    size_t size = reader->rest_size, end_count = 0;
    while (end_count == 0) {
        if (!reserve(reader, block, size)) {
            refuse(reader, "out of memory");
            return 0;
        }
        memcpy(block->text, reader->rest, reader->rest_size);
        reader->rest_size = 0;

        ssize_t got = source_read(&reader->source, block->text + size, reader->read_size);
        if (got < 0 && reader->source.converting)
            refuse(reader, "line %" PRIu64 ": %s", reader->lines_read + 1, reader->source.error);
        else if (got < 0)
            refuse(reader, "%s", reader->source.error);
        if (got < 0 || (got == 0 && (size == 0 || reader->rules.ignore_unterminated)))
            return 0;

        enum line_state state = got == 0 ? CUT_OFF : TERMINATED;
        if (state == CUT_OFF)
            block->text[size + got++] = reader->rules.terminator;
        end_count =
            find_ends(block->text, size, size + got, reader->rules.terminator, reader->ends);
        size += got;
        if (!accept_first_line(reader, block->text, end_count ? reader->ends[0] : size,
                               end_count ? state : UNFINISHED))
            return 0;
    }
    size_t used = reader->ends[end_count - 1] + 1;
    reader->rest_size = size - used;
    memcpy(reader->rest, block->text + used, reader->rest_size);
    return end_count;
}

int reader_next(struct reader *reader, struct block *block)
{
    block->count = 0;
    while (block->count == 0) {
        size_t end_count = reader->error[0] ? 0 : fill(reader, block);
        if (end_count == 0)
            return reader->error[0] ? -1 : 0;
        take_keys(reader, block, end_count);
    }
    return 1;
}
