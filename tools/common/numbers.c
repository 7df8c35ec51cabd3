#include "tools/common/numbers.h"

#include "tools/common/messages.h"

#include <ctype.h>
#include <inttypes.h>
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
    if (!isdigit((unsigned char)*text) && *text != '.')
        return -1;
    char *suffix;
    long double number = strtold(text, &suffix);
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

uint64_t cli_count(const char *option, const char *text, uint64_t least, uint64_t most)
{
    uint64_t count;
    if (!whole(quantity(text, count_units), least, most, &count))
        cli_fail("%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64 "%s", option, text,
                 least, most, most > 5000000 ? "; write it like 5000000, 5e6 or 5M" : "");
    return count;
}

double cli_rate(const char *option, const char *text)
{
    double rate = (double)quantity(text, rate_units);
    if (rate < 1e-15 || rate > 0.5)
        cli_fail("%s: '%s' is not a rate from 1e-15 to 0.5; write it like 0.001, 1e-3 or 0.1%%",
                 option, text);
    return rate;
}

uint64_t cli_duration(const char *option, const char *text)
{
    uint64_t seconds;
    if (!whole(quantity(text, time_units), 1, UINT64_MAX, &seconds) ||
        !isalpha((unsigned char)text[strlen(text) - 1]))
        cli_fail("%s: '%s' is not a time of whole seconds with a unit; "
                 "write it like 90s, 15m, 12h or 30d",
                 option, text);
    return seconds;
}

double cli_seconds(const char *option, const char *text)
{
    double seconds = (double)quantity(text, time_units);
    if (seconds <= 0 || seconds > 1e9)
        cli_fail("%s: '%s' is not a time above 0; write it like 0.5, 10 or 5m", option, text);
    return seconds;
}
