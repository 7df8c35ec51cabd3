/* Fuzzes the tools' reader, on lists and numbered fields, against a plain one that has all of the
 * input at once and takes it a byte at a time. The first bytes choose the rules and the size of a
 * read, on which the result must not depend. */
#include "tests/fuzz/input.h"

enum { MODE, FIELD, SEPARATOR, READ_SIZE, SETTINGS, INPUT_MAX = 1 << 16 };

static struct key_rules rules;
static char text[2 * INPUT_MAX + 1], cell[sizeof text];
static size_t text_size;

/* False if only the start of the input can be decoded. */
static bool decode(char *bytes, size_t size)
{
    const char *encoding = rules.raw                                          ? NULL
                           : STARTS("\xff\xfe\0\0") || STARTS("\0\0\xfe\xff") ? "UTF-32"
                           : STARTS("\xff\xfe") || STARTS("\xfe\xff")         ? "UTF-16"
                                                                              : NULL;
    if (!encoding) {
        size_t mark = !rules.raw && STARTS("\xef\xbb\xbf") ? BOM_SIZE : 0;
        memcpy(text, bytes + mark, text_size = size - mark);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    char *end = text;
    size_t room = sizeof text;
    bool whole = iconv(converter, &bytes, &size, &end, &room) != (size_t)-1;
    text_size = end - text;
    iconv_close(converter);
    return whole;
}

static size_t trim(const char *bytes, size_t size)
{
    while (!rules.raw && size && (bytes[size - 1] == ' ' || bytes[size - 1] == '\r'))
        size--;
    return size;
}

static size_t end_of_line(size_t at)
{
    while (at < text_size && text[at] != rules.terminator)
        at++;
    return at;
}

static void turn_crs_into_line_ends(void)
{
    for (size_t at = 0, end; at < text_size && !rules.raw; at = end + 1) {
        end = end_of_line(at);
        bool first = at == 0, cut_off = end == text_size;
        size_t runs = 0, quotes = 0;
        for (size_t i = at, stop = at + trim(text + at, end - at); i < stop; i++) {
            runs += text[i] == '\r' && (i == at || text[i - 1] != '\r');
            quotes += text[i] == '"';
        }
        bool in_cell = first && !cut_off && quotes % 2 && rules.field_count && !rules.plain_split;
        if ((first || cut_off) && runs + (first && cut_off) + in_cell >= 2 && runs > 0) {
            for (; at < text_size; at++)
                text[at] = text[at] == '\r' ? '\n' : text[at];
            return;
        }
    }
}

/* Puts the field in `cell`, and returns where the row ends; SIZE_MAX if its quoting is bad. */
static size_t read_row(size_t at, size_t *size)
{
    char separator = rules.separator ? rules.separator : '\t';
    bool quotes = !rules.plain_split && (separator == ',' || separator == ';');
    bool blanks = !rules.plain_split && separator == ' ';
    enum { START, PLAIN, QUOTED, CLOSED } state = START;
    for (size_t column = 1; at < text_size; at++) {
        char byte = text[at];
        bool wanted = column == rules.fields[0].number;
        if (state == QUOTED && byte == '"' && text[at + 1] != '"') {
            state = CLOSED;
        } else if (state == QUOTED) {
            at += byte == '"';
            if (wanted)
                cell[(*size)++] = byte;
        } else if (byte == rules.terminator) {
            return at;
        } else if (byte == separator || (blanks && byte == '\t')) {
            column += !blanks || state != START;
            state = START;
        } else if (state == CLOSED) {
            if (byte != ' ' && byte != '\r')
                break;
        } else if (state == START && quotes && byte == '"') {
            state = QUOTED;
            *size = wanted ? 0 : *size;
        } else {
            state = byte == ' ' ? state : PLAIN;
            if (wanted)
                cell[(*size)++] = byte;
        }
    }
    return SIZE_MAX;
}

static void read_plainly(struct transcript *transcript)
{
    for (size_t at = 0, end; (end = end_of_line(at)) < text_size; at = end + 1) {
        if (!rules.raw && end - at >= BOM_SIZE && starts_with_bom(text + at))
            at += BOM_SIZE;
        evb_key key = {text + at, trim(text + at, end - at)};
        if (key.size == 0 && !rules.raw)
            continue;
        if (rules.field_count) {
            size_t size = 0, row_end = read_row(at, &size);
            key = (evb_key){cell, row_end == SIZE_MAX ? 0 : trim(cell, size)};
            end = row_end == SIZE_MAX ? end : row_end;
        }
        transcribe(transcript, rules.field_count && !key.size ? RECORD_KEYLESS : RECORD_KEYED,
                   (evb_key){text + at, end - at}, key);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < SETTINGS || size > INPUT_MAX || has_signature(data + SETTINGS, size - SETTINGS))
        return -1;
    rules = (struct key_rules){.raw = data[MODE] % 4 >= 2,
                               .terminator = data[MODE] % 4 == 3 ? '\0' : '\n',
                               .plain_split = data[MODE] & 4,
                               .separator = (char)(data[FIELD] % 4 ? data[SEPARATOR] : 0),
                               .field_count = data[FIELD] % 4 > 0,
                               .fields[0].number = data[FIELD] % 4};
    bool whole = decode((char *)data + SETTINGS, size - SETTINGS);
    /* Before a fault, a CR or a quote leaves it open where the last record ends. */
    if (!whole && (memchr(text, '\r', text_size) || memchr(text, '"', text_size)))
        return -1;
    turn_crs_into_line_ends();
    if (whole && text_size > 0 && text[text_size - 1] != rules.terminator)
        text[text_size++] = rules.terminator;
    text[text_size] = '\0';

    size_t read_size = SOURCE_READ_MIN + data[READ_SIZE] * data[READ_SIZE] / 16;
    struct transcript ours, plain;
    transcript_open(&ours);
    transcript_open(&plain);
    EXPECT(read_all(&rules, read_size, data + SETTINGS, size - SETTINGS, &ours,
                    &(struct note){0}) == (whole ? 0 : -1));
    read_plainly(&plain);
    expect_same_and_free(&ours, &plain);
    return 0;
}
