#include "tools/common/format.h"

#include <inttypes.h>
#include <stdio.h>

struct cli_text cli_format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    int decimals = unit == 0 || size >= 100 ? 0 : size >= 10 ? 1 : 2;
    struct cli_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, size, units[unit]);
    return out;
}

struct cli_text cli_format_count(uint64_t count)
{
    char digits[21];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct cli_text out = {{0}};
    char *end = out.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return out;
}

/* The largest unit that fits and the one after it; smaller ones are cut off. */
struct cli_text cli_format_duration(uint64_t seconds)
{
    static const uint64_t sizes[] = {86400, 3600, 60, 1, 1};
    static const char letters[] = "dhmss";
    size_t unit = 0;
    while (sizes[unit] > 1 && seconds < sizes[unit])
        unit++;
    uint64_t rest = seconds % sizes[unit] / sizes[unit + 1];
    struct cli_text out;
    int length =
        snprintf(out.text, sizeof out.text, "%" PRIu64 "%c", seconds / sizes[unit], letters[unit]);
    if (rest)
        snprintf(out.text + length, sizeof out.text - length, " %" PRIu64 "%c", rest,
                 letters[unit + 1]);
    return out;
}
