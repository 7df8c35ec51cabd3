/* Kernel: most URLs are normal already, and vector instructions can tell that many times faster
 * than url.c can write one again. Whatever these checks are unsure of goes to url.c. */
#pragma once

#include "core/kernel_target.h"
#include "core/url.h"

/* Half of all URLs would not fill a vector of 64. */
enum { URL_SPAN = MIN(SPAN, 32) };
typedef uint8_t url_bytes __attribute__((vector_size(URL_SPAN), aligned(1), may_alias));
typedef int8_t url_matches __attribute__((vector_size(URL_SPAN))); /* what a comparison gives */

EVB_INLINE uint32_t bits_of(url_matches matches)
{
#if SPAN >= 32
    return (uint32_t)_mm256_movemask_epi8((__m256i)matches);
#else
    return SAME_BYTES(matches, (url_matches){0} - 1);
#endif
}

/* Moving `first` to the least signed byte lets one comparison do. */
EVB_INLINE url_matches between(url_bytes bytes, uint8_t first, uint8_t last)
{
    return (url_matches)(bytes + (uint8_t)(128 - first)) < (int8_t)(last - first - 127);
}

/* Whether the scheme and a host of the usual kind are in lower case, and a path follows at once. */
EVB_INLINE bool has_plain_origin(const char *url, size_t size)
{
    size_t host = 7 + (url[4] == 's');
    if (memcmp(url, "http", 4) != 0 || memcmp(url + host - 3, "://", 3) != 0 || url[host] == '/')
        return false;
    for (size_t at = host; at < size; at += URL_SPAN) {
        size_t from = MIN(at, size - URL_SPAN);
        url_bytes these = *(const url_bytes *)(url + from);
        uint32_t ends =
            bits_of(~(between(these, 'a', 'z') | between(these, '-', '9')) | (these == '/'));
        if (ends >> (at - from))
            return url[at + __builtin_ctz(ends >> (at - from))] == '/';
    }
    return false;
}

/* Where two digits are in upper case, and name a byte that is not a letter, a digit or in "-._~".
 */
EVB_INLINE url_matches are_normal_digits(url_bytes high, url_bytes low)
{
    url_matches letter = between(low, 'A', 'F');
    return ((between(high, 'A', 'F') | between(high, '0', '1') | between(high, '8', '9') |
             ((high == '2') & ~between(low, 'D', 'E'))) &
            (letter | between(low, '0', '9'))) |
           ((high == '3') & letter) | (((high | 2) == '6') & (low == '0')) |
           (((high | 2) == '7') & between(low, 'B', 'D'));
}

/* The first eight bytes of the name of the parameter at byte `at`, and zeros for those it lacks.
 * Subtracting 1 from each byte of a word sets the top bit of the first that was 0. */
EVB_INLINE uint64_t name_at(evb_key key, size_t at)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t name, from = MIN(at, key.size - sizeof name);
    memcpy(&name, (const char *)key.data + from, sizeof name);
    name = at < key.size ? name >> 8 * (at - from) : 0;
    uint64_t ends = (((name ^ ones * '=') - ones) | ((name ^ ones * '&') - ones)) & ones << 7;
    return name & (((ends & -ends) >> 7) - 1);
}

/* Whether a parameter stays where it is. `least` is the least that its name may be, read as a
 * number, and is moved on for the next. Two names that share eight bytes count as out of order. */
EVB_INLINE bool stays(uint64_t name, uint64_t *least)
{
    uint64_t rank = __builtin_bswap64(name);
    bool in_order = rank >= *least;
    *least = rank + ((uint8_t)rank != 0);
    return in_order && memcmp(&name, "utm_", 4) != 0 && memcmp(&name, "gclid\0\0", 8) != 0 &&
           memcmp(&name, "fbclid\0", 8) != 0 && memcmp(&name, "msclkid", 8) != 0;
}

/* Goes on from byte `at`, near which is the URL's first escape, query or other such thing. */
[[gnu::noinline]] static evb_key normalize_rest(evb_key key, const char *url, size_t size,
                                                size_t at, char *buffer)
{
    uint32_t unsure = (url[size - 1] == '%') | (url[size - 2] == '%'), tail_changes = 0;
    size_t tail = size; /* where the query or else the fragment begins */
    for (uint64_t least = 1; at < size; at += URL_SPAN) {
        size_t from = MIN(at, size - URL_SPAN);
        url_bytes these = *(const url_bytes *)(url + from),
                  before = *(const url_bytes *)(url + from - 1);
        url_matches ends_escape = *(const url_bytes *)(url + from - 2) == '%';
        unsure |= bits_of(~between(these, '!', '~') | ((before == '/') & (these == '.')));
        if (bits_of(ends_escape))
            unsure |= bits_of(ends_escape) & ~bits_of(are_normal_digits(before, these));
        uint32_t fragments = bits_of(these == '#') >> (at - from),
                 tails = bits_of(these == '?') >> (at - from) | fragments,
                 starts = bits_of(these == '&') >> (at - from);
        if (tail == size) {
            uint32_t first = tails & -tails;
            starts = (starts & -first) | first;
            tail = first ? at + __builtin_ctz(first) : size;
        }
        for (tail_changes |= fragments; starts; starts &= starts - 1)
            tail_changes |= !stays(name_at(key, at + __builtin_ctz(starts) + 1), &least);
    }
    return unsure         ? evb_normalize_url(key, buffer)
           : tail_changes ? evb_normalize_url_tail(key, tail, buffer)
                          : key;
}

/* evb_normalize_url(), faster. A key too short for a vector is checked in a padded copy. */
EVB_INLINE evb_key normalize_url(evb_key key, char *buffer)
{
    const char *url = key.data;
    size_t size = MAX(key.size, URL_SPAN + 2);
    if (key.size < strlen("http://a") || key.size > EVB_URL_MAX)
        return key;
    if (key.size < size)
        url = memcpy(memset(buffer, 'z', URL_SPAN + 2), url, key.size);
    if (!has_plain_origin(url, size))
        return evb_normalize_url(key, buffer);
    for (size_t at = 2; at < size; at += URL_SPAN) {
        const char *from = url + MIN(at, size - URL_SPAN);
        url_bytes these = *(const url_bytes *)from, before = *(const url_bytes *)(from - 1);
        if (bits_of(~between(these, '&', '~') | (these == '?') |
                    ((before == '/') & (these == '.'))))
            return normalize_rest(key, url, size, at, buffer);
    }
    return key;
}
