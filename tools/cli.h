/* What every tool shares: options, errors, numbers as people write them, and progress. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <everbloom.h>
#include <getopt.h>
#include <stdbool.h>

enum { EXIT_SOME_MISSING = 1, EXIT_TROUBLE = 2 };

/* ---- Options ---- */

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

/* Call it first. Names the tool in messages, keeps closed standard descriptors from being reused
 * for a filter, and turns a file-size limit into an error. */
void cli_start(const struct cli_tool *tool);

/* getopt_long(), which also answers --help, --version and bad options. -1 after the last. */
int cli_option(int argc, char **argv);

/* Exits if one of these operands is "-", which would be taken for a file of that name. */
void cli_refuse_dash(char *const *locations, int count);

/* Each reads the value of `option` ("--capacity") or exits, saying what would be accepted. */
uint64_t cli_count(const char *option, const char *text, uint64_t least, uint64_t most); /* 5M */
double cli_rate(const char *option, const char *text);       /* 1e-3, 0.1% */
uint64_t cli_duration(const char *option, const char *text); /* 30d, in seconds */
double cli_seconds(const char *option, const char *text);    /* 0.5, 2m; above 0 */

/* ---- Messages: one line on standard error, after the tool's name ---- */

#define CLI_PRINTF __attribute__((format(printf, 1, 2)))

void cli_note(const char *format, ...) CLI_PRINTF;

/* Whether UTF-8 text starts with a control character, U+0080 to U+009F included. */
bool cli_is_control(const char *text);

/* These exit with EXIT_TROUBLE. cli_usage() points to --help. */
_Noreturn void cli_fail(const char *format, ...) CLI_PRINTF;
_Noreturn void cli_usage(const char *format, ...) CLI_PRINTF;

/* Reports evb_last_error() and a way out: the one given or, for NULL, the usual one for `error`. */
void cli_note_library(int error, const char *way_out);
_Noreturn void cli_fail_library(int error, const char *way_out);

/* cli_note_library() for a call on the filter at `location`. `if_other` is the way out when
 * something else is there. */
void cli_note_filter(int error, const char *location, const char *if_other);

/* evb_open() or exit, for a tool that takes lists of keys after the filter. */
evb_filter *cli_open(const char *location, const evb_options *options);

/* Passes on the result of a library call, unless it is an error. */
int cli_check(int result);

/* Passes on the result of an allocation, unless it is NULL. */
void *cli_allocated(void *memory) __attribute__((returns_nonnull));

/* Flushes standard output, and fails if any write to it did. cli_finish() closes it too, and
 * passes on `status` for main() to return. */
void cli_flush(void);
int cli_finish(int status);

/* ---- Numbers for people. The text lasts to the end of the full expression. ---- */

struct cli_text {
    char text[32];
};

struct cli_text cli_format_bytes(uint64_t bytes);      /* 3.74 MiB */
struct cli_text cli_format_count(uint64_t count);      /* 1,048,576 */
struct cli_text cli_format_duration(uint64_t seconds); /* 30d, 1h 30m */

/* ---- Progress: one line, redrawn, on a terminal where the tool is in the foreground ---- */

/* Milliseconds on a clock that never steps. Cheap, and right to a few of them. */
int64_t cli_now(void);

/* True a few times a second once the tool has run for a second; then call cli_progress(). */
bool cli_progress_due(void);
void cli_progress(const char *format, ...) CLI_PRINTF;

/* Erases the line. Messages and cli_finish() do so themselves; call it before other output. */
void cli_progress_clear(void);

/* For evb_options.progress, with a word such as "merging" as the context. */
int cli_progress_bytes(void *context, uint64_t done, uint64_t total);

#endif
