#include "tools/common/messages.h"

#include "tools/common/format.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PROGRESS_DELAY_MS = 1000, PROGRESS_PERIOD_MS = 250 };

const char *cli_hidden_prefix;
static const char *tool_name;
static int64_t next_progress;
static bool progress_shown;

void cli_speak_as(const char *name)
{
    tool_name = name;
    next_progress = cli_now() + PROGRESS_DELAY_MS;
}

bool cli_is_control(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    return iscntrl(bytes[0]) || (bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] <= 0x9f);
}

/* Control characters, which a file's name may hold, would break the line or drive a terminal. */
__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments,
                                                      bool point_to_help)
{
    char line[8192];
    vsnprintf(line, sizeof line, format, arguments);
    for (char *at; cli_hidden_prefix && (at = strstr(line, cli_hidden_prefix));)
        memmove(at, at + strlen(cli_hidden_prefix), strlen(at) - strlen(cli_hidden_prefix) + 1);
    for (char *c = line; *c; c++)
        if (cli_is_control(c))
            memset(c, '?', *c & 0x80 ? 2 : 1);
    cli_progress_clear();
    if (point_to_help)
        fprintf(stderr, "%s: %s; see '%s --help'\n", tool_name, line, tool_name);
    else
        fprintf(stderr, "%s: %s\n", tool_name, line);
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, false);
    va_end(arguments);
}

void cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, false);
    va_end(arguments);
    exit(EXIT_TROUBLE);
}

void cli_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, true);
    va_end(arguments);
    exit(EXIT_TROUBLE);
}

static const char *usual_way_out(int error)
{
    static const struct {
        int error;
        const char *way_out;
    } usual[] = {
        {-ENOENT, "check the path"},
        {-EEXIST, "--force replaces it"},
        {-EACCES, "check the permissions of the filter and its folder"},
        {-EROFS, "check the permissions of the filter and its folder"},
        {-ENOSPC, "free some space and run again"},
        {-EDQUOT, "free some space and run again"},
        {-EFBIG, "raise the file-size limit and run again"},
        {EVB_EOPTION, "see --help"},
        {EVB_ECONFLICT, "leave the option out, or name a new filter"},
        {EVB_ENOTFILTER, "check the name"},
        {EVB_EVERSION, "upgrade everbloom"},
        {EVB_EDAMAGED, "restore a copy (bloom-inspect --verify locates the damage)"},
        {EVB_EFULL, "'bloom-merge --grow -o FILTER FILTER' lets it grow, and "
                    "'bloom-merge -p 1e-6 -o FILTER FILTER' sets its rate"},
        {EVB_ETOOBIG, "lower --capacity or loosen --fpr"},
        {EVB_EREPLACED, "run again to use the new one"},
    };
    if (error == EVB_ECONFLICT && strstr(evb_last_error(), "TTL"))
        return "leave the option out, or name a new filter; a quotient filter's TTL can be changed "
               "with bloom-merge --ttl";
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++)
        if (usual[i].error == error)
            return usual[i].way_out;
    return NULL;
}

void cli_note_library(int error, const char *way_out)
{
    if (!way_out)
        way_out = usual_way_out(error);
    cli_note("%s%s%s", evb_last_error(), way_out ? "; " : "", way_out ? way_out : "");
}

void cli_fail_library(int error, const char *way_out)
{
    cli_note_library(error, way_out);
    exit(EXIT_TROUBLE);
}

void cli_note_filter(int error, const char *location, const char *if_other)
{
    char path[PATH_MAX], if_lmdb[PATH_MAX];
    snprintf(path, sizeof path, "%s/data.mdb", location);
    snprintf(if_lmdb, sizeof if_lmdb, "name a filter in it as lmdb:%s#NAME", location);
    const char *way_out = access(path, F_OK) == 0 ? if_lmdb : if_other;
    cli_note_library(error, error == EVB_ENOTFILTER ? way_out : NULL);
}

void cli_warn(void *, const char *message)
{
    cli_note("%s", message);
}

int cli_check(int result)
{
    if (result < 0)
        cli_fail_library(result, NULL);
    return result;
}

void *cli_allocated(void *memory)
{
    if (!memory)
        cli_fail("out of memory");
    return memory;
}

int64_t cli_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A background job would write over the shell's prompt. */
static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

bool cli_progress_due(void)
{
    int64_t now = cli_now();
    if (now < next_progress)
        return false;
    bool terminal = isatty(STDERR_FILENO);
    next_progress = terminal ? now + PROGRESS_PERIOD_MS : INT64_MAX;
    return terminal && !in_background();
}

void cli_progress(const char *format, ...)
{
    char line[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%s: %s\033[K", tool_name, line);
    progress_shown = true;
}

void cli_progress_clear(void)
{
    if (progress_shown && !in_background())
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

int cli_progress_bytes(void *context, uint64_t done, uint64_t total)
{
    if (cli_progress_due())
        cli_progress("%s, %s of %s", (const char *)context, cli_format_bytes(done).text,
                     cli_format_bytes(total).text);
    return 0;
}
