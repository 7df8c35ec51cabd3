/* What a tool says on standard error: errors, notes and progress. */
#pragma once

#include <everbloom.h>

enum { EXIT_SOME_MISSING = 1, EXIT_TROUBLE = 2 };

/* Names the tool in all that follows. */
void cli_speak_as(const char *name);

/* ---- Messages: one line on standard error, after the tool's name ---- */

/* Unless NULL, this text is cut out of every message: the name of a temporary folder. */
extern const char *cli_hidden_prefix;

#define CLI_PRINTF __attribute__((format(printf, 1, 2)))

void cli_note(const char *format, ...) CLI_PRINTF;

/* Whether UTF-8 text starts with a control character, U+0080 to U+009F included. */
bool cli_is_control(const char *text);

/* These exit with EXIT_TROUBLE. cli_usage() points to --help. */
[[noreturn]] void cli_fail(const char *format, ...) CLI_PRINTF;
[[noreturn]] void cli_usage(const char *format, ...) CLI_PRINTF;

/* Reports evb_last_error() and a way out: the one given or, for NULL, the usual one for `error`. */
void cli_note_library(int error, const char *way_out);
[[noreturn]] void cli_fail_library(int error, const char *way_out);

/* cli_note_library() for a call on the filter at `location`. `if_other` is the way out when
 * something else is there. */
void cli_note_filter(int error, const char *location, const char *if_other);

/* For evb_options.warn. */
void cli_warn(void *context, const char *message);

/* Passes on the result of a library call, unless it is an error. */
int cli_check(int result);

/* Passes on the result of an allocation, unless it is NULL. */
void *cli_allocated(void *memory) __attribute__((returns_nonnull));

/* ---- Progress: one line, redrawn, on a terminal where the tool is in the foreground ---- */

/* Milliseconds on a clock that never steps. Cheap, and right to a few milliseconds. */
int64_t cli_now(void);

/* True a few times a second once the tool has run for a second; then call cli_progress(). */
bool cli_progress_due(void);
void cli_progress(const char *format, ...) CLI_PRINTF;

/* Erases the line. Messages and cli_finish() do so themselves; call it before other output. */
void cli_progress_clear(void);

/* For evb_options.progress, with a word such as "merging" as the context. */
int cli_progress_bytes(void *context, uint64_t done, uint64_t total);
