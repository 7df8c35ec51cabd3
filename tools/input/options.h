/* The options and operands of the tools that read keys. */
#ifndef TOOLS_INPUT_OPTIONS_H
#define TOOLS_INPUT_OPTIONS_H

#include "tools/common/creation.h"
#include "tools/input/feed.h"

enum { OPTION_RAW = OPTION_NO_SYNC + 1, OPTION_SUMMARY };

/* clang-format off */
#define KEY_OPTIONS \
    {"field", required_argument, NULL, 'f'}, \
    {"delimiter", required_argument, NULL, 'd'}, \
    {"raw", no_argument, NULL, OPTION_RAW}, \
    {"zero-terminated", no_argument, NULL, 'z'}, \
    {"summary", no_argument, NULL, OPTION_SUMMARY}
/* clang-format on */

#define HELP_KEYS                                                                                  \
    "  -f, --field N          take field N of each line as its key\n"                              \
    "  -d, --delimiter CHAR   the character between fields (default tab)\n"                        \
    "      --raw              take each line's bytes exactly as they are\n"                        \
    "  -z, --zero-terminated  lines end with NUL, not newline; implies --raw\n"                    \
    "      --summary          count the records on standard error at the end\n"
#define HELP_INPUT                                                                                 \
    CLI_HELP_FILTER                                                                                \
    "With no FILE, or when FILE is -, read standard input.\n"                                      \
    "\n"                                                                                           \
    "A key is a line without trailing spaces and CRs. Blank lines are skipped, a\n"                \
    "byte order mark is dropped, and UTF-16 that has one is read as UTF-8.\n"

struct settings {
    evb_options options;
    struct input input;
    const char *location; /* NULL if FILTER is missing or "-" */
};

#define SETTINGS_INIT                                                                              \
    {                                                                                              \
        .options = EVB_INIT(evb_options), .input.rules.terminator = '\n'                           \
    }

/* Takes in the options above and the creation options, and returns the next of the tool's own, or
 * -1 when there are no more. By then it has also taken in the operands, FILTER [FILE...]. */
int next_own_option(int argc, char **argv, struct settings *settings);

/* Exits unless FILTER was given. */
void require_filter(const struct settings *settings);

#endif
