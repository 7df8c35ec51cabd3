/* The rule for URLs: see url.h. */
#include "core/url.h"

#include <string.h>
#include <sys/param.h>

struct text {
    const char *start, *end;
};

struct origin {
    bool secure;
    struct text user, host, port; /* with the "@" of the user, and the ":" of the port */
};

static size_t length(struct text text)
{
    return (size_t)(text.end - text.start);
}

static bool begins(struct text text, const char *prefix)
{
    return length(text) >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static bool equals(struct text text, const char *other)
{
    return length(text) == strlen(other) && begins(text, other);
}

/* Where the byte first is in the text, or else the text's end. */
static const char *find(struct text text, char byte)
{
    const char *found = memchr(text.start, byte, length(text));
    return found ? found : text.end;
}

/* Takes the text from the first such byte onwards off the end of `rest`. */
static struct text cut(struct text *rest, char byte)
{
    struct text tail = {find(*rest, byte), rest->end};
    rest->end = tail.start;
    return tail;
}

/* The functions of <ctype.h> follow the locale, which a digest must not. */
static char lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte);
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

/* These two do not branch, since a processor cannot guess the digits of an escape. */
static bool is_unreserved(char byte)
{
    return ((uint8_t)((byte | 0x20) - 'a') < 26) | is_digit(byte) | (byte == '-') | (byte == '.') |
           (byte == '_') | (byte == '~');
}

/* -1 if it is no hexadecimal digit. */
static int hex_value(char byte)
{
    // clang-format off
    static const uint8_t plus_one[256] = {['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
        ['A'] = 11, 12, 13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};
    // clang-format on
    return plus_one[(uint8_t)byte] - 1;
}

/* ---- Parameters ---- */

/* NOLINTBEGIN(clang-analyzer-core.*): it does not know that memchr() stays within the text */
/* A byte of the parameter's name, or 0 at the name's end. */
static char name_byte(struct text parameter, size_t index)
{
    return (char)(index < length(parameter) && parameter.start[index] != '='
                      ? parameter.start[index]
                      : 0);
}

static inline bool is_named(struct text parameter, const char *name)
{
    return begins(parameter, name) && !name_byte(parameter, strlen(name));
}

static inline bool is_dropped(struct text parameter)
{
    return !length(parameter) || begins(parameter, "utm_") || is_named(parameter, "gclid") ||
           is_named(parameter, "fbclid") || is_named(parameter, "msclkid");
}

static inline bool sorts_after(struct text a, struct text b)
{
    size_t i = 0, shorter = MIN(length(a), length(b));
    while (i < shorter && a.start[i] == b.start[i] && a.start[i] != '=')
        i++;
    return name_byte(a, i) > name_byte(b, i);
}
/* NOLINTEND(clang-analyzer-core.*) */

/* ---- Parsing ---- */

static bool is_well_formed(struct text key)
{
    for (const char *at = key.start; at < key.end; at++)
        if ((uint8_t)*at < ' ' || *at == 0x7f ||
            (*at == '%' && (key.end - at < 3 || (hex_value(at[1]) | hex_value(at[2])) < 0)))
            return false;
    return true;
}

/* In "http://a.org\Page" or "http://a.org Title", more than a host would lose its case. */
static bool parse_authority(struct text authority, struct origin *url)
{
    url->user = (struct text){authority.start, authority.start};
    for (const char *at = authority.start; at < authority.end; at++)
        if (*at == '@')
            url->user.end = at + 1;
        else if (!is_unreserved(*at) && strchr(" \"<>\\^`{|}", *at))
            return false;
    struct text name = {url->user.end, authority.end};
    bool bracketed = begins(name, "[");
    name.start += bracketed;
    if (!length(cut(&name, bracketed ? ']' : ':')) && bracketed)
        return false;
    url->host = (struct text){url->user.end, name.end + bracketed};
    url->port = (struct text){url->host.end, authority.end};
    for (const char *at = url->port.start; at < url->port.end; at++)
        if (at == url->port.start ? *at != ':' : !is_digit(*at))
            return false;
    return length(name) && find(name, '[') == name.end && find(name, ']') == name.end;
}

/* Takes the scheme off the start of `rest`. */
static bool parse_scheme(struct text *rest, struct origin *url)
{
    url->secure = length(*rest) > 4 && lower(rest->start[4]) == 's';
    for (const char *scheme = url->secure ? "https://" : "http://"; *scheme; scheme++)
        if (!length(*rest) || lower(*rest->start++) != *scheme)
            return false;
    return true;
}

/* ---- Writing: each function returns the end of what it wrote ---- */

static char *put(char *out, struct text text)
{
    return mempcpy(out, text.start, length(text));
}

static char *put_recoded(char *out, struct text text)
{
    for (const char *at = text.start; at < text.end; at++) {
        uint8_t byte = (uint8_t)*at;
        bool escape = byte == ' ' || byte > 0x7f;
        if (byte == '%') {
            byte = (uint8_t)(hex_value(at[1]) * 16 + hex_value(at[2]));
            escape = !is_unreserved((char)byte);
            at += 2;
        }
        *out++ = (char)(escape ? '%' : byte);
        if (escape) {
            *out++ = "0123456789ABCDEF"[byte >> 4];
            *out++ = "0123456789ABCDEF"[byte & 15];
        }
    }
    return out;
}

static char *put_origin(char *out, const struct origin *url)
{
    out = put(stpcpy(out, url->secure ? "https://" : "http://"), url->user);
    for (const char *at = url->host.start; at < url->host.end; at++)
        *out++ = lower(*at);
    if (length(url->port) <= 1)
        return out;
    struct text number = {url->port.start + 1, url->port.end};
    while (begins(number, "0"))
        number.start++;
    return equals(number, url->secure ? "443" : "80") ? out : put(out, url->port);
}

/* Each segment is written first, since "%2e" is a dot too, and is taken back if it is dots. */
static char *put_path(char *out, struct text path)
{
    const char *root = out;
    bool slash_due = true;
    for (const char *end; length(path); path.start = end) {
        char *start = out;
        end = find((struct text){path.start + 1, path.end}, '/');
        out = put_recoded(out, (struct text){path.start, end});
        bool parent = equals((struct text){start, out}, "/..");
        slash_due = parent || equals((struct text){start, out}, "/.");
        if (slash_due)
            out = start;
        while (parent && out > root && *--out != '/')
            continue;
    }
    if (slash_due)
        *out++ = '/';
    return out;
}

/* The query has been recoded, and begins with its "?" unless it is empty. */
static char *put_query(char *out, struct text query)
{
    struct {
        uint16_t start, end;
    } sorted[EVB_URL_MAX / 2];
    size_t count = 0;
    for (struct text next = {query.start, query.start}; next.end < query.end;) {
        next.start = next.end + 1;
        next.end = find((struct text){next.start, query.end}, '&');
        if (is_dropped(next))
            continue;
        /* A binary search, so that thousands of parameters take no time to speak of. */
        size_t low = 0;
        for (size_t high = count; low < high;) {
            size_t middle = (low + high) / 2;
            if (sorts_after((struct text){query.start + sorted[middle].start,
                                          query.start + sorted[middle].end},
                            next))
                high = middle;
            else
                low = middle + 1;
        }
        memmove(sorted + low + 1, sorted + low, (count++ - low) * sizeof *sorted);
        sorted[low].start = (uint16_t)(next.start - query.start);
        sorted[low].end = (uint16_t)(next.end - query.start);
    }
    for (size_t i = 0; i < count; i++) {
        *out++ = i ? '&' : '?';
        out = put(out, (struct text){query.start + sorted[i].start, query.start + sorted[i].end});
    }
    return out;
}

/* A fragment stays only if a script may choose the page by it: "#/cart", "#!cart" or "#page=2". */
static char *put_fragment(char *out, struct text fragment)
{
    bool names_a_page =
        begins(fragment, "#/") || begins(fragment, "#!") || find(fragment, '=') < fragment.end;
    return names_a_page ? put(out, fragment) : out;
}

evb_key evb_normalize_url_tail(evb_key key, size_t tail, char buffer[EVB_NORMAL_URL_MAX])
{
    const char *url = key.data;
    struct text query = {url + tail, url + key.size}, fragment = cut(&query, '#');
    char *end = put_fragment(put_query(mempcpy(buffer, url, tail), query), fragment);
    return (evb_key){buffer, (size_t)(end - buffer)};
}

evb_key evb_normalize_url(evb_key key, char buffer[EVB_NORMAL_URL_MAX])
{
    if (!key.size || key.size > EVB_URL_MAX)
        return key;
    struct text rest = {key.data, (const char *)key.data + key.size};
    struct origin origin;
    if (!parse_scheme(&rest, &origin) || !is_well_formed(rest))
        return key;
    struct text fragment = cut(&rest, '#'), query = cut(&rest, '?'), path = cut(&rest, '/');
    if (!parse_authority(rest, &origin))
        return key;
    char recoded[EVB_NORMAL_URL_MAX], *end = put_path(put_origin(buffer, &origin), path);
    end =
        put_fragment(put_query(end, (struct text){recoded, put_recoded(recoded, query)}), fragment);
    return (evb_key){buffer, (size_t)(end - buffer)};
}
