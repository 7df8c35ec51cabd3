/* The grammar is RFC 8259's, with the NaN and Infinity that Python writes. Bytes that are not
 * UTF-8 are allowed in a string, as they are in a line. No token can hold the line's terminator,
 * so that stops every loop. Functions return where their token ends, or NULL if it is not valid. */
#include "tools/input/json.h"

#include "tools/input/bytes.h"

#include <stdio.h>
#include <sys/param.h>

/* Of objects and arrays within each other. Each takes a frame of the stack, of which a thread has
 * 128 KiB with musl. */
enum { DEPTH_MAX = 256 };

/* ---- Strings ---- */

/* -1 if the four bytes are not all hexadecimal digits. */
static int32_t hex4(const char *text)
{
    int32_t code = 0;
    for (int i = 0; i < 4; i++) {
        unsigned digit = text[i] - '0', letter = (text[i] | 0x20) - 'a';
        if (digit > 9 && letter > 5)
            return -1;
        code = code << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return code;
}

/* What the letter after a backslash stands for; 0 if nothing, and for u. */
static const char escapes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                  ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

static char *put_utf8(char *to, int32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = leads[more] | code >> 6 * more;
    while (more-- > 0)
        *to++ = 0x80 | (code >> 6 * more & 0x3f);
    return to;
}

/* Half a surrogate pair is encoded as if it were a character. Replacing it would make different
 * strings one key. */
static size_t unescape(const char *text, size_t size, char *start)
{
    if (!size) /* a missing value has no text to point into */
        return 0;
    char *to = start;
    for (const char *end = text + size; text < end;) {
        if (*text != '\\') {
            for (; end - text > 16 && !matches16(text, '\\'); text += 16, to += 16)
                memcpy(to, text, 16);
            memcpy(to, text, 16);
            size_t plain = MIN(__builtin_ctzll(matches16(text, '\\') | 1 << 16), end - text);
            to += plain;
            text += plain;
        } else if (text[1] != 'u') {
            *to++ = escapes[(unsigned char)text[1]];
            text += 2;
        } else {
            int32_t code = hex4(text + 2);
            text += 6;
            if (code >> 10 == 0xd800 >> 10 && text[0] == '\\' && text[1] == 'u' &&
                hex4(text + 2) >> 10 == 0xdc00 >> 10) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (hex4(text + 2) & 0x3ff));
                text += 6;
            }
            to = put_utf8(to, code);
        }
    }
    return to - start;
}

/* A bit for each quote, backslash and control character. */
static inline uint64_t string_stops(const char *text)
{
    bytes16 bytes = load16(text);
    /* Flipping bit 1 puts the quote right after the control characters. */
    return bits_of((bytes16)(((bytes ^ 2) <= ('"' ^ 2)) | (bytes == '\\')));
}

/* `at` is past the opening quote. */
ALWAYS_INLINE const char *string(const char *at, bool *escaped)
{
    for (;;) {
        uint64_t stops = string_stops(at) | string_stops(at + 16) << 16;
        if (!stops) {
            at += 32;
            continue;
        }
        at += __builtin_ctzll(stops);
        if (__builtin_expect(*at == '"', 1))
            return at + 1;
        if (*at != '\\')
            return NULL;
        *escaped = true;
        if (escapes[(unsigned char)at[1]])
            at += 2;
        else if (at[1] == 'u' && hex4(at + 2) >= 0)
            at += 6;
        else
            return NULL;
    }
}

/* Names are short, and the same in every line. The processor learns where this loop ends and runs
 * ahead, while it would have to wait for the result of a search. */
ALWAYS_INLINE const char *member_name(const char *at, bool *escaped)
{
    while ((unsigned char)*at > '"' && *at != '\\')
        at++;
    return *at == '"' ? at + 1 : string(at, escaped);
}

/* ---- Numbers and words ---- */

/* One or more. */
ALWAYS_INLINE const char *digits(const char *at)
{
    const char *start = at;
    uint64_t others;
    while (!(others = bits_of((bytes16)(load16(at) - '0' > 9))))
        at += 16;
    at += __builtin_ctzll(others);
    return at > start ? at : NULL;
}

#define WORD(at, word) (memcmp(at, word, sizeof(word) - 1) == 0 ? (at) + sizeof(word) - 1 : NULL)

ALWAYS_INLINE const char *number_or_word(const char *at)
{
    if (*at > '9') {
        switch (*at) {
        case 't':
            return WORD(at, "true");
        case 'f':
            return WORD(at, "false");
        case 'n':
            return WORD(at, "null");
        case 'N':
            return WORD(at, "NaN");
        default:
            return WORD(at, "Infinity");
        }
    }
    if (*at == '-' && *++at == 'I')
        return WORD(at, "Infinity");
    at = *at == '0' ? at + 1 : digits(at);
    if (at && *at == '.')
        at = digits(at + 1);
    if (at && (*at | 0x20) == 'e')
        at = digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

/* ---- Following the fields' paths ---- */

struct search {
    const struct field *fields;
    const char *end;
    struct value *values;
    size_t parents[FIELDS_MAX]; /* for each value, the `offset` of the object that it was in */
    struct note *names;
};

/* The fields that may be within an object, a bit for each. Their names all begin with the path to
 * that object and a dot, which take `offset` bytes. */
struct path {
    uint32_t fields, offset;
};

struct match {
    uint32_t fields;   /* that this member is */
    struct path inner; /* for those that lie within it */
};

/* A dot may also be part of a member's name, as in logs that write "http.url". */
ALWAYS_INLINE struct match match(struct search *search, struct path path, const char *name,
                                 size_t size)
{
    size_t end = path.offset + size;
    struct match found = {.inner.offset = end + 1};
    for (uint32_t left = path.fields; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        const struct field *field = &search->fields[i];
        if (end > field->size || (end < field->size && field->name[end] != '.'))
            continue;
        size_t same = 0;
        while (same < size && name[same] == field->name[path.offset + same])
            same++;
        if (same < size)
            continue;
        if (end == field->size) {
            found.fields |= 1 << i;
            continue;
        }
        found.inner.fields |= 1 << i;
        /* Of two members with one name the last counts, as in other parsers. */
        if (search->parents[i] > end)
            search->values[i] = (struct value){0};
    }
    return found;
}

/* For a name that has escapes or is to be listed. Not inlined, so that its buffer is not in each
 * frame of object(). */
[[gnu::noinline]] static struct match match_slowly(struct search *search, struct path path,
                                                   const char *name, size_t size)
{
    if (search->names)
        note_add(search->names, "%s '%.*s%.*s'", search->names->size ? "," : "", (int)path.offset,
                 search->fields[__builtin_ctz(path.fields)].name, (int)size, name);
    char decoded[6 * NAME_SIZE_MAX + DECODE_SLACK]; /* an escape is at most six times its text */
    if (size + DECODE_SLACK > sizeof decoded)
        return (struct match){0};
    return match(search, path, decoded, unescape(name, size, decoded));
}

/* ---- Objects and arrays ---- */

/* A newline is inside the line only where NULs end lines. */
ALWAYS_INLINE const char *blanks(const struct search *search, const char *at)
{
    while ((unsigned char)*at <= ' ' &&
           (*at == ' ' || *at == '\t' || *at == '\r' || (*at == '\n' && at < search->end)))
        at++;
    return at;
}

static const char *object(struct search *search, const char *at, struct path path, int depth);
static const char *array(struct search *search, const char *at, struct path path, int depth);

ALWAYS_INLINE const char *any_value(struct search *search, const char *at, struct path path,
                                    int depth, bool *escaped)
{
    if (*at == '"')
        return string(at + 1, escaped);
    if (*at == '{' || *at == '[')
        return depth < DEPTH_MAX ? (*at == '{' ? object : array)(search, at, path, depth + 1)
                                 : NULL;
    return number_or_word(at);
}

/* Has no text, like a missing member, and so gives no key. Only `decode` tells the two apart. */
static const struct value compound = {.decode = unescape};

bool json_is_compound(const struct value *value)
{
    return !value->text && value->decode;
}

/* Of a valid value that is no array. `start` may also be at the end of an empty array. */
static inline struct value value_of(const char *start, const char *end, bool escaped)
{
    if (*start == '"')
        return (struct value){start + 1, end - start - 2, escaped ? unescape : NULL};
    if (*start == '{')
        return compound;
    return (struct value){start, *start == ']' || *start == 'n' ? 0 : end - start, NULL};
}

/* An array of one value is that value, and an array of none is like null. */
[[gnu::noinline]] static struct value array_value(struct search *search, const char *start)
{
    const char *end = start;
    bool escaped = false;
    while (*start == '[' && *(start = blanks(search, start + 1)) != ']') {
        end = any_value(search, start, (struct path){0}, 0, &escaped);
        if (!end || *blanks(search, end) != ']')
            return compound;
    }
    return value_of(start, end, escaped);
}

/* Reads the value of a member or an element, and gives it to the fields that it is. */
ALWAYS_INLINE const char *take_value(struct search *search, const char *start, struct path path,
                                     struct match found, int depth)
{
    bool escaped = false;
    const char *end = any_value(search, start, found.inner, depth, &escaped);
    for (uint32_t left = found.fields; left && end; left &= left - 1) {
        search->values[__builtin_ctz(left)] =
            *start == '[' ? array_value(search, start) : value_of(start, end, escaped);
        search->parents[__builtin_ctz(left)] = path.offset;
    }
    return end;
}

static const char *object(struct search *search, const char *at, struct path path, int depth)
{
    if (*(at = blanks(search, at + 1)) == '}')
        return at + 1;
    for (;; at = blanks(search, at + 1)) {
        struct match found = {0};
        const char *name = at + 1;
        bool escaped = false;
        if (*at != '"' || !(at = member_name(name, &escaped)))
            return NULL;
        if (path.fields && (escaped || search->names))
            found = match_slowly(search, path, name, at - 1 - name);
        else if (path.fields)
            found = match(search, path, name, at - 1 - name);
        if (*at != ':' && *(at = blanks(search, at)) != ':')
            return NULL;
        if (!(at = take_value(search, blanks(search, at + 1), path, found, depth)))
            return NULL;
        if (*at != ',' && *(at = blanks(search, at)) != ',')
            return *at == '}' ? at + 1 : NULL;
    }
}

/* In a path, the name of an element is its index. An only element needs none. */
static const char *array(struct search *search, const char *at, struct path path, int depth)
{
    const char *first = at = blanks(search, at + 1);
    if (*at == ']')
        return at + 1;
    for (size_t index = 0;; index++, at = blanks(search, at + 1)) {
        struct match found = {0};
        char name[24];
        if (path.fields)
            found = match(search, path, name, snprintf(name, sizeof name, "%zu", index));
        if (!(at = take_value(search, at, path, found, depth)))
            return NULL;
        if (*(at = blanks(search, at)) == ',')
            continue;
        if (index == 0 && (path.fields &= ~(found.fields | found.inner.fields)))
            any_value(search, first, path, depth, &(bool){false});
        return *at == ']' ? at + 1 : NULL;
    }
}

enum json_status json_values(const struct key_rules *rules, const char *text, const char *end,
                             struct value *values, struct note *names)
{
    struct search search;
    search.fields = rules->paths;
    search.end = end;
    search.values = values;
    search.names = names;
    for (size_t i = 0; i < rules->field_count; i++) {
        values[i] = (struct value){0};
        search.parents[i] = 0;
    }
    text = blanks(&search, text);
    struct path all = {.fields = (1 << rules->field_count) - 1};
    const char *after = any_value(&search, text, all, 0, &(bool){false});
    if (!after || blanks(&search, after) != end)
        return JSON_INVALID;
    /* A member may itself be called ".u" or "tags[0]". */
    struct path literal = {0};
    for (size_t i = 0; i < rules->field_count; i++)
        if (!values[i].text && rules->paths[i].size != rules->fields[i].size)
            literal.fields |= 1 << i;
    search.fields = rules->fields;
    search.names = NULL;
    if (literal.fields && *text == '{')
        object(&search, text, literal, 1);
    return *text == '{' ? JSON_OBJECT : JSON_NO_OBJECT;
}
