/* Runs the tools' reader on bytes in memory, and writes down all that it finds. */
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include "tests/fuzz/fuzz.h"
#include "tools/input/reader.h"

#include <sys/mman.h>
#include <unistd.h>

#define STARTS(literal)                                                                            \
    (size >= sizeof(literal) - 1 && memcmp(bytes, literal, sizeof(literal) - 1) == 0)

/* Whether the input may be compressed, or in a container. */
static bool has_signature(const uint8_t *bytes, size_t size)
{
    return STARTS("\x1f\x8b") || STARTS("\x28\xb5") || STARTS("\xfd\x37") || STARTS("BZh") ||
           STARTS("PK") || STARTS("PAR1") || STARTS("\4\"") || STARTS("\211EVB") ||
           memmem(bytes, size, "*M\x18", 3) || memmem(bytes, size, "ustar", 5);
}

/* Two readings agree if their transcripts are the same bytes. */
struct transcript {
    FILE *file;
    char *bytes;
    size_t size;
};

static void transcript_open(struct transcript *transcript)
{
    transcript->file = open_memstream(&transcript->bytes, &transcript->size);
}

static void transcribe(struct transcript *transcript, enum record_kind kind, evb_key record,
                       evb_key key)
{
    size_t head[] = {kind, record.size, key.size};
    fwrite(head, 1, sizeof head, transcript->file);
    fwrite(record.data, 1, record.size, transcript->file);
    if (kind == RECORD_KEYED)
        fwrite(key.data, 1, key.size, transcript->file);
}

static void expect_same_and_free(struct transcript *a, struct transcript *b)
{
    fclose(a->file);
    fclose(b->file);
    EXPECT(a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0);
    free(a->bytes);
    free(b->bytes);
}

/* Records are written down without their terminators, and `flaw` is the first. Returns 0, or
 * -1 after a fault. */
static int read_all(const struct key_rules *rules, size_t read_size, const uint8_t *data,
                    size_t size, struct transcript *transcript, struct note *flaw)
{
    int fd = memfd_create("input", 0), result;
    EXPECT(pwrite(fd, data, size, 0) == (ssize_t)size);
    struct reader reader = {0};
    const struct block *block = &reader.block;
    cutter_open(&reader.cutter, rules, fd, "input", read_size);
    *flaw = (struct note){0};
    while ((result = reader_next(&reader)) == 1) {
        size_t keys = 0, keyless = 0;
        EXPECT(block->count > 0);
        for (size_t i = 0; i < block->count; i++) {
            struct record record = block->records[i];
            EXPECT(block->lines.text[record.start + record.size - 1] == rules->terminator);
            EXPECT((size_t)record.start + record.size + BLOCK_PADDING <= block->lines.capacity);
            keyless += record.kind == RECORD_KEYLESS;
            transcribe(transcript, record.kind,
                       (evb_key){block->lines.text + record.start, record.size - 1},
                       record.kind == RECORD_KEYED ? block->keys[keys++] : (evb_key){0});
        }
        EXPECT(keys == block->key_count && keyless == block->keyless_count);
        EXPECT((keyless > 0) == (block->flaw.size > 0));
        if (!flaw->size && keyless > 0)
            *flaw = block->flaw;
    }
    EXPECT((result < 0) == (block->error.size > 0));
    reader_free(&reader);
    close(fd);
    return result;
}

#endif
