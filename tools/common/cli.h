/* Starting and ending a tool, and reading its options. */
#pragma once

#include "tools/common/format.h"
#include "tools/common/messages.h"

#include <getopt.h>
#include <limits.h>

/* Long options with no letter take values from CLI_FIRST_OWN on. */
enum { CLI_HELP = 'h', CLI_VERSION = 'V', CLI_FIRST_SHARED = 256, CLI_FIRST_OWN = 512 };

struct cli_tool {
    const char *name;
    const char *help; /* from "Usage:" to the example, laid out for help2man */
    /* Ends with CLI_LAST_OPTIONS. An option whose value is a letter has that short form too. */
    const struct option *options;
};

/* clang-format off */
#define CLI_LAST_OPTIONS \
    {"help", no_argument, NULL, CLI_HELP}, {"version", no_argument, NULL, CLI_VERSION}, {0}
/* clang-format on */
#define CLI_HELP_LAST_OPTIONS                                                                      \
    "  -h, --help             print this help\n"                                                   \
    "  -V, --version          print the version\n"
#define CLI_HELP_FILTER "FILTER is the path of a file, or lmdb:PATH#NAME.\n"

/* The first call in main(). Names the tool in messages, keeps closed standard descriptors from
 * being reused for a filter, and turns a file-size limit into an error. */
void cli_start(const struct cli_tool *tool);

/* getopt_long(), which also answers --help, --version and bad options. -1 after the last. */
int cli_option(int argc, char **argv);

/* Each reads the value of `option` ("--watch") or exits, saying what would be accepted. */
uint64_t cli_count(const char *option, const char *text, uint64_t least, uint64_t most); /* 5M */
double cli_seconds(const char *option, const char *text); /* 0.5, 2m; above 0 */

/* Exits if one of these operands is "-", which would be taken for a file of that name. */
void cli_refuse_dash(char *const *locations, int count);

/* Flushes standard output, and exits if any write there has failed. cli_finish() also closes it,
 * and passes on `status` for main() to return. */
void cli_flush(void);
int cli_finish(int status);

/* A pattern for mkstemp() or mkdtemp() in TMPDIR, and the way to end when that folder fails. */
void cli_temporary_name(char path[PATH_MAX]);
[[noreturn]] void cli_fail_temporary(void);

/* For a tool that keeps all its operands open at once. The usual soft limit is 1024. */
void cli_raise_open_file_limit(void);

/* evb_open() or exit, for a tool that takes lists of keys after the filter. */
evb_filter *cli_open(const char *location, const evb_options *options);
