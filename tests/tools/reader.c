/* The line reader against a plain splitter, with reads that cut lines and characters anywhere. */
#include "tools/input/reader.h"
#include "tests/support.h"

#include <stdio.h>
#include <string.h>

enum { TEXT_MAX = 2000, ROUNDS = 300 };

static const struct key_rules all_rules[] = {
    {.terminator = '\n'},
    {.terminator = '\n', .raw = true},
    {.terminator = '\0', .raw = true},
    {.terminator = '\n', .separator = '\t', .field_count = 1, .fields[0].number = 1},
    {.terminator = '\n', .separator = '\t', .field_count = 1, .fields[0].number = 1, .raw = true},
};

/* Lines of a mean length that varies by round. No CR has more text after it in its line, as a few
 * of those end lines. */
static size_t random_text(uint64_t *random, char *text)
{
    static const char alphabet[] = {'a', 'b', ' ', '\t', '\0'};
    size_t size = next_random(random) % TEXT_MAX, spacing = 2 << next_random(random) % 8;
    for (size_t i = 0; i < size; i++) {
        text[i] = alphabet[next_random(random) % sizeof alphabet];
        if (next_random(random) % spacing == 0)
            text[i] = '\n';
        if (i > 0 && text[i] == '\n' && text[i - 1] == 'b')
            text[i - 1] = '\r';
    }
    return size;
}

static size_t span_until(const char *text, size_t size, char stop)
{
    size_t span = 0;
    while (span < size && text[span] != stop)
        span++;
    return span;
}

static size_t key_size(const struct key_rules *rules, const char *text, size_t size)
{
    while (!rules->raw && size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\r'))
        size--;
    return size;
}

static void expect_lines(struct reader *reader, const char *text, size_t size)
{
    const struct key_rules *rules = &reader->cutter.rules;
    const struct block *block = &reader->block;
    size_t taken = 0, keys = 0;
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *line = text + at;
        length = span_until(line, size - at, rules->terminator);
        if (!rules->raw && key_size(rules, line, length) == 0)
            continue;
        if (taken == block->count) {
            REQUIRE(reader_next(reader) == 1);
            taken = keys = 0;
        }
        const char *got = block->lines.text + block->records[taken].start;
        REQUIRE(block->records[taken].size == length + 1);
        REQUIRE(memcmp(got, line, length) == 0 && got[length] == rules->terminator);
        size_t field = rules->field_count ? span_until(line, length, rules->separator) : length;
        bool keyed = !rules->field_count || key_size(rules, line, field) > 0;
        REQUIRE(block->records[taken++].kind == (keyed ? RECORD_KEYED : RECORD_KEYLESS));
        if (!keyed)
            continue;
        REQUIRE(block->keys[keys].data == got);
        REQUIRE(block->keys[keys++].size == key_size(rules, line, field));
    }
    REQUIRE(taken == block->count && reader_next(reader) == 0);
}

static void expect_file(const struct key_rules *rules, size_t read_size, const void *saved,
                        size_t saved_size, const char *text, size_t size)
{
    FILE *file = tmpfile();
    REQUIRE(file && fwrite(saved, 1, saved_size, file) == saved_size);
    REQUIRE(fflush(file) == 0 && fseek(file, 0, SEEK_SET) == 0);
    struct reader reader = {0};
    cutter_open(&reader.cutter, rules, fileno(file), "list", read_size);
    expect_lines(&reader, text, size);
    reader_free(&reader);
    fclose(file);
}

START_TEST(lines_and_keys_do_not_depend_on_the_size_of_reads)
{
    uint64_t random = _i;
    for (size_t round = 0; round < ROUNDS; round++) {
        char text[TEXT_MAX];
        size_t size = random_text(&random, text);
        expect_file(&all_rules[_i], SOURCE_READ_MIN + round, text, size, text, size);
    }
}
END_TEST

START_TEST(a_surrogate_pair_may_straddle_two_reads)
{
    enum { LINES = 5000 };
    static const char flower[] = {'\xf0', '\x9f', '\x8c', '\xb8', '\n'};
    static const uint16_t wide_flower[] = {0xd83c, 0xdf38, '\n'};
    static char text[LINES * sizeof flower];
    static uint16_t saved[1 + LINES * 3] = {0xfeff};
    for (size_t i = 0; i < LINES; i++) {
        memcpy(text + i * sizeof flower, flower, sizeof flower);
        memcpy(saved + 1 + i * 3, wide_flower, sizeof wide_flower);
    }
    for (size_t read_size = SOURCE_READ_MIN; read_size < 1 << 16; read_size = read_size * 3 + 1)
        expect_file(all_rules, read_size, saved, sizeof saved, text, sizeof text);
}
END_TEST

START_TEST(a_last_record_without_an_end_can_be_ignored)
{
    static const char *const cut_off[] = {"/a,1\n/b", "/a,1\n/b,\"one\n/c,",
                                          "/a,1\n/b,\"one\n/c,\n"};
    struct key_rules rules = {.terminator = '\n', .separator = ',', .acks = true};
    REQUIRE(!rules_add_fields(&rules, "1"));
    for (size_t i = 0; i < sizeof cut_off / sizeof *cut_off; i++)
        expect_file(&rules, 64, cut_off[i], strlen(cut_off[i]), "/a,1\n", 5);
    rules.field_count = 0;
    rules.separator = 0;
    expect_file(&rules, 64, "/page2\n/page1", 13, "/page2\n", 7);
}
END_TEST

/* Each member has a name and an extra field, and is cut in two at each of its bytes in turn. */
START_TEST(a_gzip_member_may_be_cut_anywhere_between_two_reads)
{
    static const char member[] = "\x1f\x8b\x08\x0c\0\0\0\0\0\3\2\0xyname\0"
                                 "\x4b\xe4\2\0\x07\xa1\xea\xdd\2\0\0\0";
    for (size_t cut = 1; cut < sizeof member - 1; cut++) {
        FILE *file = tmpfile();
        REQUIRE(file && fwrite(member + cut, sizeof member - 1 - cut, 1, file) == 1);
        REQUIRE(fwrite(member, sizeof member - 1, 1, file) == 1);
        REQUIRE(fflush(file) == 0 && fseek(file, 0, SEEK_SET) == 0);
        struct decoder *decoder = decoder_open(GZIP, fileno(file), member, cut);
        char text[8];
        struct note error = {0};
        ssize_t size = 0, got;
        while ((got = decoder_read(decoder, text + size, sizeof text - size, &error)) > 0)
            size += got;
        REQUIRE(got == 0 && size == 4 && memcmp(text, "a\na\n", 4) == 0);
        decoder_close(decoder);
        fclose(file);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, lines_and_keys_do_not_depend_on_the_size_of_reads, 0,
                        sizeof all_rules / sizeof *all_rules);
    tcase_add_test(tests, a_last_record_without_an_end_can_be_ignored);
    tcase_add_test(tests, a_gzip_member_may_be_cut_anywhere_between_two_reads);
    tcase_add_test(tests, a_surrogate_pair_may_straddle_two_reads);
}
