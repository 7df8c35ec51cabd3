#include "tools/common/quantities.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

struct unit {
    const char *suffix;
    long double factor;
};

static const struct unit count_units[] = {{"", 1},    {"k", 1e3}, {"K", 1e3},  {"M", 1e6},
                                          {"G", 1e9}, {"B", 1e9}, {"T", 1e12}, {0}};
static const struct unit rate_units[] = {{"", 1}, {"%", 0.01L}, {0}};
static const struct unit time_units[] = {{"d", 86400}, {"h", 3600}, {"m", 60},
                                         {"s", 1},     {"", 1},     {0}};

/* A number and one of the units, or -1. On x86-64 and AArch64 a long double holds any uint64_t. */
static long double quantity(const char *text, const struct unit *units)
{
    if ((*text < '0' || *text > '9') && *text != '.')
        return -1;
    char *suffix;
    /* A Python program may have set a locale whose decimal point is a comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    long double number = strtold_l(text, &suffix, plain);
    freelocale(plain);
    for (; suffix != text && units->suffix; units++)
        if (strcmp(suffix, units->suffix) == 0)
            return number * units->factor;
    return -1;
}

/* Allows for the rounding in a product such as 1.1 * 1e6. */
static bool whole(long double number, uint64_t least, uint64_t most, uint64_t *result)
{
    if (number < least || number > most)
        return false;
    *result = (uint64_t)number;
    if (number - *result > 0.5)
        ++*result;
    return number - *result < 1e-4 && *result - number < 1e-4;
}

bool parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count)
{
    return whole(quantity(text, count_units), least, most, count);
}

bool parse_rate(const char *text, double *rate)
{
    *rate = (double)quantity(text, rate_units);
    return *rate >= 1e-15 && *rate <= 0.5;
}

bool parse_duration(const char *text, uint64_t *seconds)
{
    return whole(quantity(text, time_units), 1, UINT64_MAX, seconds);
}

bool parse_seconds(const char *text, double *seconds)
{
    *seconds = (double)quantity(text, time_units);
    return *seconds > 0 && *seconds <= 1e9;
}

/* 0 if the text is none of the names. */
static uint32_t named(const char *text, const char *(*name_of)(uint32_t))
{
    uint32_t number = 1;
    while (name_of(number) && strcasecmp(text, name_of(number)) != 0)
        number++;
    return name_of(number) ? number : 0;
}

static const char *expect(bool is_read, const char *expected)
{
    return is_read ? NULL : expected;
}

const char *parse_creation_option(const char *name, const char *text, evb_options *options)
{
    uint64_t shards = 0;
    if (strcasecmp(name, "variant") == 0)
        return expect((options->variant = named(text, evb_variant_name)),
                      "quotient, classic, counting, scalable or scalable-counting");
    if (strcasecmp(name, "layout") == 0)
        return expect((options->layout = named(text, evb_layout_name)), "lines or textbook");
    if (strcasecmp(name, "keys") == 0)
        return expect((options->key_rule = named(text, evb_key_rule_name)), "bytes or url");
    if (strcasecmp(name, "capacity") == 0)
        return expect(parse_count(text, 1, 1000000000000000, &options->capacity),
                      "a whole number from 1 to 1e15, like 5000000, 5e6 or 5M");
    if (strcasecmp(name, "fpr") == 0)
        return expect(parse_rate(text, &options->fpr),
                      "a rate from 1e-15 to 0.5, like 0.001, 1e-3 or 0.1%");
    if (strcasecmp(name, "ttl") == 0)
        return expect(parse_duration(text, &options->ttl),
                      "a time of whole seconds, like 90s, 15m, 12h or 30d");
    if (strcasecmp(name, "bits") == 0)
        return expect(parse_count(text, 1, UINT64_MAX, &options->cells), "a whole number above 0");
    if (strcasecmp(name, "hashes") == 0)
        return expect(parse_count(text, 1, EVB_KEY_CELLS_MAX, &options->hashes),
                      "a whole number from 1 to 64");
    if (strcasecmp(name, "seed") == 0) {
        options->flags |= EVB_HAS_SEED;
        return expect(parse_count(text, 0, UINT64_MAX, &options->seed),
                      "a whole number of 64 bits");
    }
    if (strcasecmp(name, "shards") == 0)
        return expect(parse_count(text, 1, 65536, &shards) && (options->shards = (uint32_t)shards),
                      "a whole number from 1 to 65536");
    return "";
}
