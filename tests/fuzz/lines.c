/* Fuzzes the tools' line reader against a plain one that has all of the input at once. The first
 * bytes choose the rules and the size of a read, on which the result must not depend. */
#include "tests/fuzz/fuzz.h"
#include "tools/input/reader.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MODE, FIELD, SEPARATOR, READ_SIZE, SETTINGS, INPUT_MAX = 1 << 16 };

struct plain {
    struct key_rules rules;
    char text[2 * INPUT_MAX];
    size_t size, at;
    bool undecodable; /* what follows the text is */
};

#define STARTS(literal)                                                                            \
    (size >= sizeof(literal) - 1 && memcmp(bytes, literal, sizeof(literal) - 1) == 0)

static void decode(struct plain *plain, char *bytes, size_t size)
{
    bool raw = plain->rules.raw;
    const char *encoding = raw                                                ? NULL
                           : STARTS("\xff\xfe\0\0") || STARTS("\0\0\xfe\xff") ? "UTF-32"
                           : STARTS("\xff\xfe") || STARTS("\xfe\xff")         ? "UTF-16"
                                                                              : NULL;
    plain->at = plain->size = 0;
    plain->undecodable =
        !raw && (STARTS("\x1f\x8b") || STARTS("\x28\xb5\x2f\xfd") || STARTS("\xfd\x37zXZ\0") ||
                 STARTS("BZh91AY&SY") || STARTS("PK\3\4") || STARTS("\211EVB\r"));
    if (encoding) {
        iconv_t converter = iconv_open("UTF-8", encoding);
        char *end = plain->text;
        size_t room = sizeof plain->text;
        plain->undecodable = iconv(converter, &bytes, &size, &end, &room) == (size_t)-1;
        plain->size = (size_t)(end - plain->text);
        iconv_close(converter);
    } else if (!plain->undecodable) {
        size_t mark = !raw && STARTS("\xef\xbb\xbf") ? 3 : 0;
        plain->size = size - mark;
        memcpy(plain->text, bytes + mark, plain->size);
    }
}

static evb_key trim(const struct plain *plain, const char *text, size_t size)
{
    while (!plain->rules.raw && size && (text[size - 1] == ' ' || text[size - 1] == '\r'))
        size--;
    return (evb_key){text, size};
}

static size_t runs_of_cr(evb_key key)
{
    const char *text = key.data;
    size_t runs = 0;
    for (size_t i = 0; i < key.size; i++)
        runs += text[i] == '\r' && (i == 0 || text[i - 1] != '\r');
    return runs;
}

static int take_field(const struct plain *plain, evb_key line, evb_key *key)
{
    const char *text = line.data;
    size_t start = 0, field = 1;
    for (size_t i = 0; i <= line.size; i++) {
        if (i < line.size && text[i] != plain->rules.separator)
            continue;
        *key = trim(plain, text + start, i - start);
        if (field++ == plain->rules.field)
            return 1;
        start = i + 1;
    }
    key->size = 0;
    return 1;
}

/* Like reader_next(), for one line. */
static int plain_next(struct plain *plain, evb_key *line, evb_key *key)
{
    while (plain->at < plain->size) {
        const char *text = plain->text + plain->at;
        const char *end = memchr(text, plain->rules.terminator, plain->size - plain->at);
        bool first = plain->at == 0, cut_off = !end;
        *line = (evb_key){text, end ? (size_t)(end - text) : plain->size - plain->at};
        *key = trim(plain, text, line->size);
        plain->at += line->size + 1;
        if (cut_off && plain->undecodable)
            return -1;
        if (!plain->rules.raw && (first || cut_off) && runs_of_cr(*key) + first + cut_off > 2)
            return -1;
        if (key->size || plain->rules.raw)
            return plain->rules.field ? take_field(plain, *line, key) : 1;
    }
    return plain->undecodable ? -1 : 0;
}

static void compare(struct reader *reader, struct block *block, struct plain *plain)
{
    evb_key line, key;
    int result;
    while ((result = reader_next(reader, block)) == 1) {
        EXPECT(block->count > 0);
        for (size_t i = 0, keys = 0; i < block->count; i++) {
            const char *text = block->text + block->records[i].start;
            EXPECT(plain_next(plain, &line, &key) == 1);
            EXPECT(block->records[i].size == line.size + 1 && !memcmp(text, line.data, line.size));
            EXPECT(text[line.size] == plain->rules.terminator);
            EXPECT(text + line.size + 1 + BLOCK_PADDING <= block->text + block->text_capacity);
            EXPECT((block->records[i].kind == RECORD_KEYLESS) == (plain->rules.field && !key.size));
            if (block->records[i].kind == RECORD_KEYED) {
                EXPECT(reader->keys[keys].size == key.size);
                EXPECT(!memcmp(reader->keys[keys++].data, key.data, key.size));
            }
        }
    }
    EXPECT(result == plain_next(plain, &line, &key));
    EXPECT((result < 0) == (reader->error[0] != '\0'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct plain plain;
    static struct reader reader;
    if (size < SETTINGS || size > INPUT_MAX)
        return 0;
    plain.rules = (struct key_rules){.raw = data[MODE] % 4 >= 2,
                                     .terminator = data[MODE] % 4 == 3 ? '\0' : '\n',
                                     .separator = (char)data[SEPARATOR],
                                     .field = data[FIELD] % 4};
    struct block block = {0};
    size_t read_size = SOURCE_READ_MIN + data[READ_SIZE] * data[READ_SIZE] / 16;
    int fd = memfd_create("input", 0);
    size -= SETTINGS;
    EXPECT(write(fd, data + SETTINGS, size) == (ssize_t)size);
    EXPECT(reader_init(&reader, &plain.rules, read_size));
    /* Twice, since nothing of one input may linger into the next. */
    for (int input = 0; input < 2; input++) {
        decode(&plain, (char *)data + SETTINGS, size);
        lseek(fd, 0, SEEK_SET);
        reader_start(&reader, fd);
        compare(&reader, &block, &plain);
    }
    block_free(&block);
    reader_free(&reader);
    close(fd);
    return 0;
}
