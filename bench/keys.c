#include "keys.h"

#include <everbloom.h>
#include <string.h>

static const char letters[] = "abcdefghijklmnopqrstuvwxyz012345";

uint64_t scramble(uint64_t number)
{
    for (int round = 0; round < 3; round++) {
        number = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
        number ^= number >> 29;
    }
    return number;
}

static char *put_letters(char *at, uint64_t bits, unsigned count)
{
    for (; count; count--, bits >>= 5)
        *at++ = letters[bits & 31];
    return at;
}

/* Seven letters that no other number gives: an odd factor permutes the low 35 bits. */
static char *put_identity(char *at, uint64_t number)
{
    return put_letters(at, number * UINT64_C(0x5deece66d), 7);
}

static char *put_suffix(char *at, uint64_t bits)
{
    static const char *const suffixes[] = {".com", ".org", ".de", ".co.uk"};
    return stpcpy(at, suffixes[bits & 3]);
}

static char *put_url(char *at, uint64_t number, uint64_t bits)
{
    static const char words[] = "/news/world/archive/2019/products/category/garden-tools/reviews"
                                "/search/results/page/articles/how-to-choose/index/en-gb/forum/t";
    uint64_t host = scramble(bits % 100000);
    size_t path = (bits >> 20 & 31) + (bits >> 25 & 7 ? 0 : bits >> 28 & 63);
    at = stpcpy(at, host >> 63 ? "https://www." : "https://");
    at = put_suffix(put_letters(at, host, 6 + (host >> 60) % 7), host >> 58);
    at = mempcpy(at, words, path + 9);
    return put_identity(stpcpy(at, "/"), number);
}

size_t write_key(enum key_kind kind, uint64_t number, char *key)
{
    if (kind == KEY_INTEGER) {
        memcpy(key, &number, sizeof number);
        return sizeof number;
    }
    uint64_t bits = scramble(number);
    if (kind == KEY_DIGEST || kind == KEY_CROWDED) {
        evb_digest digest = {kind == KEY_DIGEST ? bits : scramble(0) << 32 | bits >> 32, 0};
        memcpy(key, &digest, sizeof digest);
        return sizeof digest;
    }
    if (kind == KEY_URL)
        return (size_t)(put_url(key, number, bits) - key);
    char *at = put_identity(put_letters(key, bits, (bits >> 40) % 7), number);
    return (size_t)(put_suffix(at, bits >> 60) - key);
}
