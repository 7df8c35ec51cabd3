/* The options and operands of the tools that read keys. */
#pragma once

#include "tools/common/creation.h"
#include "tools/input/feed.h"

enum {
    OPTION_RAW = OPTION_NO_SYNC + 1,
    OPTION_HEADER,
    OPTION_PLAIN_SPLIT,
    OPTION_SUMMARY,
    OPTION_THREADS
};

/* clang-format off */
#define KEY_OPTIONS \
    {"field", required_argument, NULL, 'f'}, \
    {"delimiter", required_argument, NULL, 'd'}, \
    {"header", no_argument, NULL, OPTION_HEADER}, \
    {"plain-split", no_argument, NULL, OPTION_PLAIN_SPLIT}, \
    {"raw", no_argument, NULL, OPTION_RAW}, \
    {"zero-terminated", no_argument, NULL, 'z'}, \
    {"summary", no_argument, NULL, OPTION_SUMMARY}, \
    {"threads", required_argument, NULL, OPTION_THREADS}
/* clang-format on */

#define HELP_KEYS                                                                                  \
    "  -f, --field FIELD      the key is this field: a number, a column's name, or a\n"            \
    "                           member of JSON Lines, like url or links.0.href;\n"                 \
    "                           give several as a,b or by repeating the option\n"                  \
    "  -d, --delimiter CHAR   the character between fields (default the one in the\n"              \
    "                           header, comma in *.csv, or else tab); a space\n"                   \
    "                           stands for runs of blanks\n"                                       \
    "      --header           each file has a header, which is no key\n"                           \
    "      --plain-split      split at every delimiter; quotes mean nothing\n"                     \
    "      --raw              take each line's bytes exactly as they are\n"                        \
    "  -z, --zero-terminated  lines end with NUL, not newline; implies --raw\n"                    \
    "      --summary          count the records on standard error at the end\n"                    \
    "      --threads N        use at most N threads (default one for each processor)\n"
#define HELP_INPUT                                                                                 \
    CLI_HELP_FILTER                                                                                \
    "With no FILE, or when FILE is -, read standard input.\n"                                      \
    "\n"                                                                                           \
    "A key is a line without trailing spaces and CRs. Blank lines are skipped, a\n"                \
    "byte order mark is dropped, and UTF-16 that has one is read as UTF-8. Input\n"                \
    "may be compressed with gzip, zstd, xz or bzip2.\n"                                            \
    "\n"                                                                                           \
    "With -f, -d or --header, or if its name ends in .csv or .tsv, a file is a\n"                  \
    "table, whose quoted cells may hold line breaks. A header is printed once.\n"

struct settings {
    evb_options options;
    struct input input;
    const char *location; /* NULL if FILTER is missing or "-" */
};

#define SETTINGS_INIT {.options = EVB_INIT(evb_options), .input.rules.terminator = '\n'}

/* Takes in the options above and the creation options, and returns the next of the tool's own, or
 * -1 when there are no more. By then it has also taken in the operands, FILTER [FILE...]. */
int next_own_option(int argc, char **argv, struct settings *settings);

/* Exits unless FILTER was given. */
void require_filter(const struct settings *settings);
