/* The options that say what kind of filter to create. */
#pragma once

#include "tools/common/cli.h"

enum {
    OPTION_VARIANT = CLI_FIRST_SHARED,
    OPTION_SHARDS,
    OPTION_SEED,
    OPTION_KEYS,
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
    {"keys", required_argument, NULL, OPTION_KEYS}, \
    {"ttl", required_argument, NULL, OPTION_TTL}, \
    {"layout", required_argument, NULL, OPTION_LAYOUT}, \
    {"bits", required_argument, NULL, OPTION_BITS}, \
    {"hashes", required_argument, NULL, OPTION_HASHES}
#define NO_SYNC_OPTION {"no-sync", no_argument, NULL, OPTION_NO_SYNC}
/* clang-format on */

#define HELP_CREATION                                                                              \
    "      --variant NAME     quotient (the default) is an exact set of hashes: it\n"              \
    "                           grows, removes, expires and merges. The others are\n"              \
    "                           Bloom filters: scalable grows, scalable-counting also\n"           \
    "                           removes, and classic and counting have a fixed size\n"             \
    "  -n, --capacity N       keys to make room for, like 5000000, 5e6 or 5M; a fixed\n"           \
    "                           variant needs it, and the others grow past it\n"                   \
    "  -p, --fpr RATE         ceiling on the false-positive rate, from 1e-15 to 0.5,\n"            \
    "                           like 1e-3 or 0.1% (default 1e-6); implies scalable\n"              \
    "      --ttl TIME         forget keys after TIME, like 90s, 15m, 12h or 30d;\n"                \
    "                           for the quotient and scalable variants\n"                          \
    "      --keys RULE        bytes (the default), or url: all the spellings of a\n"               \
    "                           URL are one key; filters must share it to merge\n"                 \
    "      --shards N         keep room to merge N Bloom filters within the rate\n"                \
    "                           (default 8 if the filter grows, else 1)\n"                         \
    "      --seed N           seed of the hash; filters must share it to merge\n"                  \
    "      --layout NAME      lines, or textbook: smaller, slower; implies scalable\n"             \
    "      --bits M           a textbook filter of exactly M cells, with no target\n"              \
    "      --hashes K         cells per key in that filter\n"
#define HELP_NO_SYNC                                                                               \
    "      --no-sync          do not wait for the disk; safe except in a power loss\n"

/* Takes in the option that getopt has just returned, if it is one of these. */
bool take_creation_option(int option, evb_options *options);
