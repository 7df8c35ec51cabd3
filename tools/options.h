/* The options and operands that several tools take: how to create a filter, and what a key is. */
#ifndef TOOLS_OPTIONS_H
#define TOOLS_OPTIONS_H

#include "tools/cli.h"
#include "tools/feed.h"

enum {
    OPTION_VARIANT = CLI_FIRST_SHARED,
    OPTION_SHARDS,
    OPTION_SEED,
    OPTION_TTL,
    OPTION_LAYOUT,
    OPTION_BITS,
    OPTION_HASHES,
    OPTION_NO_SYNC,
    OPTION_RAW
};

/* clang-format off */
#define CREATION_OPTIONS \
    {"variant", required_argument, NULL, OPTION_VARIANT}, \
    {"capacity", required_argument, NULL, 'n'}, \
    {"fpr", required_argument, NULL, 'p'}, \
    {"shards", required_argument, NULL, OPTION_SHARDS}, \
    {"seed", required_argument, NULL, OPTION_SEED}, \
    {"ttl", required_argument, NULL, OPTION_TTL}, \
    {"layout", required_argument, NULL, OPTION_LAYOUT}, \
    {"bits", required_argument, NULL, OPTION_BITS}, \
    {"hashes", required_argument, NULL, OPTION_HASHES}
#define KEY_OPTIONS \
    {"field", required_argument, NULL, 'f'}, \
    {"delimiter", required_argument, NULL, 'd'}, \
    {"raw", no_argument, NULL, OPTION_RAW}, \
    {"zero-terminated", no_argument, NULL, 'z'}
#define NO_SYNC_OPTION {"no-sync", no_argument, NULL, OPTION_NO_SYNC}
/* clang-format on */

#define HELP_CREATION                                                                              \
    "      --variant NAME     scalable (the default) grows; scalable-counting grows\n"             \
    "                           and can remove keys; classic and counting are their\n"             \
    "                           fixed-size forms, which refuse new keys when full\n"               \
    "  -n, --capacity N       keys to make room for, like 5000000, 5e6 or 5M; a fixed\n"           \
    "                           variant needs it, the others start from 1M\n"                      \
    "  -p, --fpr RATE         ceiling on the false-positive rate, from 1e-15 to 0.5,\n"            \
    "                           like 1e-3 or 0.1% (default 1e-6)\n"                                \
    "      --ttl TIME         forget keys after TIME, like 90s, 15m, 12h or 30d;\n"                \
    "                           for the scalable variant\n"                                        \
    "      --shards N         keep room to merge N such filters within the rate\n"                 \
    "                           (default 8 if the filter grows, else 1)\n"                         \
    "      --seed N           seed of the hash; filters must share it to merge\n"                  \
    "      --layout NAME      lines (the default), or textbook: smaller and slower\n"              \
    "      --bits M           a textbook filter of exactly M cells, with no target\n"              \
    "      --hashes K         cells per key in that filter\n"
#define HELP_KEYS                                                                                  \
    "  -f, --field N          take field N of each line as its key\n"                              \
    "  -d, --delimiter CHAR   the character between fields (default tab)\n"                        \
    "      --raw              take each line's bytes exactly as they are\n"                        \
    "  -z, --zero-terminated  lines end with NUL, not newline; implies --raw\n"
#define HELP_NO_SYNC                                                                               \
    "      --no-sync          do not wait for the disk; safe except in a power loss\n"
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

/* Takes in the options above, and returns the next of the tool's own, or -1 when there are no more.
 * By then it has also taken in the operands, FILTER [FILE...]. */
int next_own_option(int argc, char **argv, struct settings *settings);

/* Exits unless FILTER was given. */
void require_filter(const struct settings *settings);

#endif
