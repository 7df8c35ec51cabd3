/* Numbers for people to read. The text lasts to the end of the full expression. */
#pragma once

#include <stdint.h>

struct cli_text {
    char text[32];
};

struct cli_text cli_format_bytes(uint64_t bytes);      /* 3.74 MiB */
struct cli_text cli_format_count(uint64_t count);      /* 1,048,576 */
struct cli_text cli_format_duration(uint64_t seconds); /* 30d, 1h 30m */
