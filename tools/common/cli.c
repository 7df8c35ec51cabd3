#include "tools/common/cli.h"

#include "tools/common/quantities.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct cli_tool *this_tool;
static char letters[128];

void cli_start(const struct cli_tool *tool)
{
    this_tool = tool;
    cli_speak_as(tool->name);
    signal(SIGXFSZ, SIG_IGN);

    /* A closed input is opened for writing and a closed output for reading, so using them fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd)
            exit(EXIT_TROUBLE);

    char *end = letters;
    *end++ = ':';
    for (const struct option *option = tool->options; option->name; option++) {
        if (option->val >= CLI_FIRST_SHARED)
            continue;
        *end++ = (char)option->val;
        if (option->has_arg)
            *end++ = ':';
    }
}

int cli_option(int argc, char **argv)
{
    /* Only the last argument can lack its value. Keep it now, as musl then reorders argv. */
    const char *last = argv[argc - 1];
    int option = getopt_long(argc, argv, letters, this_tool->options, NULL);
    switch (option) {
    case CLI_HELP:
        fputs(this_tool->help, stdout);
        exit(cli_finish(EXIT_SUCCESS));
    case CLI_VERSION:
        printf("%s (everbloom) %s\n", this_tool->name, evb_version());
        exit(cli_finish(EXIT_SUCCESS));
    case ':':
        cli_usage("option '%s' needs a value", last);
    case '?':
        if (optopt > 0 && optopt < CLI_FIRST_SHARED && !strchr(letters, optopt))
            cli_usage("unknown option '-%c'", optopt);
        if (optopt)
            cli_usage("option '%s' takes no value", argv[optind - 1]);
        cli_usage("unknown or ambiguous option '%s'", argv[optind - 1]);
    default:
        return option;
    }
}

uint64_t cli_count(const char *option, const char *text, uint64_t least, uint64_t most)
{
    uint64_t count;
    if (!parse_count(text, least, most, &count))
        cli_fail("%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64, option, text, least,
                 most);
    return count;
}

double cli_seconds(const char *option, const char *text)
{
    double seconds;
    if (!parse_seconds(text, &seconds))
        cli_fail("%s: '%s' is not a time above 0; write it like 0.5, 10 or 5m", option, text);
    return seconds;
}

void cli_refuse_dash(char *const *locations, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(locations[i], "-") == 0)
            cli_usage("a filter cannot be piped to this tool, so name a file in place of -");
}

void cli_flush(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        cli_fail("standard output: %s", strerror(errno));
}

int cli_finish(int status)
{
    cli_progress_clear();
    cli_flush();
    if (fclose(stdout) != 0)
        cli_fail("standard output: %s", strerror(errno));
    return status;
}

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

void cli_temporary_name(char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/everbloom-XXXXXX", temporary_folder());
}

void cli_fail_temporary(void)
{
    cli_fail("a temporary file in %s: %s; set TMPDIR to a folder with room", temporary_folder(),
             strerror(errno));
}

void cli_raise_open_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

evb_filter *cli_open(const char *location, const evb_options *options)
{
    evb_filter *filter;
    evb_options warning = *options;
    warning.warn = cli_warn;
    int error = evb_open(location, &warning, &filter);
    if (error < 0) {
        cli_note_filter(error, location, "FILTER comes first, then the lists");
        exit(EXIT_TROUBLE);
    }
    return filter;
}
