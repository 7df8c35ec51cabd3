/* The options that say what kind of filter to create. */
#ifndef TOOLS_COMMON_CREATION_H
#define TOOLS_COMMON_CREATION_H

#include "tools/common/cli.h"

enum {
    OPTION_VARIANT = CLI_FIRST_SHARED,
    OPTION_SHARDS,
    OPTION_SEED,
    OPTION_TTL,
    OPTION_LAYOUT,
    OPTION_BITS,
    OPTION_HASHES,
    OPTION_NO_SYNC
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
#define HELP_NO_SYNC                                                                               \
    "      --no-sync          do not wait for the disk; safe except in a power loss\n"

/* Takes in the option that getopt has just returned, if it is one of these. */
bool take_creation_option(int option, evb_options *options);

#endif
