/* Options as people write them, for the tools, Python and the Redis module. */
#pragma once

#include <everbloom.h>

/* Each returns false if the text is no such number, or is out of range. */
bool parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count); /* 5e6, 5M */
bool parse_rate(const char *text, double *rate);          /* 1e-3, 0.1%; from 1e-15 to 0.5 */
bool parse_duration(const char *text, uint64_t *seconds); /* 90, 30d; whole seconds, above 0 */
bool parse_seconds(const char *text, double *seconds);    /* 0.5, 2m; above 0 */

/* Sets the option of bloom-create that has this name, such as "fpr", in any case. Returns NULL, or
 * what the text should have been, as in "lines or textbook". For an unknown name it returns "". */
const char *parse_creation_option(const char *name, const char *text, evb_options *options);
