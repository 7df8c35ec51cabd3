/* Fuzzes the tools' reader on named fields, headers, JSON and compressed input. The result must not
 * depend on the size of a read, and each line that is taken for JSON must be the same to json-c. */
#include "tests/fuzz/input.h"
#include "tests/tools/beside_json_c.h"

enum { MODE, FIELDS, SEPARATOR, READ_SIZE, SETTINGS, INPUT_MAX = 1 << 16 };

static void compare_with_json_c(const struct key_rules *rules, const uint8_t *data, size_t size)
{
    static char line[INPUT_MAX + BLOCK_PADDING];
    const uint8_t *newline = memchr(data, '\n', size);
    size = newline ? (size_t)(newline - data) : size;
    memcpy(line, data, size);
    line[size] = '\n';
    struct value values[FIELDS_MAX];
    if (json_values(rules, line, line + size, values, NULL) != JSON_OBJECT)
        return;
    /* json-c cuts a name at a NUL, and replaces half a surrogate pair. To it, a dot is no path. */
    static const char *const unlike[] = {"\\u0000", "\\ud",    "\\uD",   "a.",
                                         "1.",      "\\u002e", "\\u002E"};
    for (size_t i = 0; i < sizeof unlike / sizeof *unlike; i++)
        if (memmem(line, size, unlike[i], strlen(unlike[i])))
            return;
    EXPECT(json_c_agrees(rules, line, size + 1, values));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const lists[] = {"url", "a.url", "url,a",     "a.a.url,a.url,2",
                                        "2",   "1,3",   "a.0,url.1", NULL};
    if (size < SETTINGS || size > INPUT_MAX)
        return -1;
    struct key_rules rules = {.raw = data[MODE] % 4 >= 2,
                              .terminator = data[MODE] % 4 == 3 ? '\0' : '\n',
                              .header = data[MODE] & 4,
                              .plain_split = data[MODE] & 8,
                              .acks = data[MODE] & 16,
                              .prints = data[MODE] & 32,
                              .separator = (char)data[SEPARATOR]};
    const char *list = lists[data[FIELDS] % (sizeof lists / sizeof *lists)];
    EXPECT(!list || !rules_add_fields(&rules, list));
    size_t read_size = SOURCE_READ_MIN + data[READ_SIZE] * data[READ_SIZE] / 16;
    data += SETTINGS;
    size -= SETTINGS;
    compare_with_json_c(&rules, data, size);

    struct transcript a, b;
    transcript_open(&a);
    transcript_open(&b);
    struct note small, large;
    int result = read_all(&rules, read_size, data, size, &a, &small);
    EXPECT(result == read_all(&rules, INPUT_MAX, data, size, &b, &large));
    /* What comes before a fault depends on how far lines with CR alone were recognised. Compressed
     * bytes do not show whether the text has a CR. */
    if (result < 0 && (memchr(data, '\r', size) || has_signature(data, size))) {
        EXPECT(fseek(a.file, 0, SEEK_SET) == 0 && fseek(b.file, 0, SEEK_SET) == 0);
    } else {
        EXPECT(strcmp(small.text, large.text) == 0);
    }
    expect_same_and_free(&a, &b);
    return 0;
}
