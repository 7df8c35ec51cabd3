#include "tools/common/piped.h"

#include "tools/common/cli.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Messages leave the folder out, so the files' names read well there. */
static char folder[PATH_MAX + 1], input[PATH_MAX + 32], output[PATH_MAX + 32];
static char chunk[1 << 16]; /* what a pipe holds */

/* The library may have a draft there too, so the folder is listed. This also runs in a signal
 * handler, where readdir() is not allowed. One call has room for the few names. */
static void remove_folder(void)
{
    alignas(struct dirent) char names[1024];
    int fd = open(folder, O_RDONLY | O_DIRECTORY);
    /* NOLINTNEXTLINE(bugprone-signal-handler): a bare system call takes no lock */
    long size = fd < 0 ? 0 : syscall(SYS_getdents64, fd, names, sizeof names);
    for (long at = 0; at < size; at += ((struct dirent *)(names + at))->d_reclen)
        unlinkat(fd, names + at + offsetof(struct dirent, d_name), 0);
    close(fd);
    rmdir(folder);
}

static void remove_and_die(int number)
{
    remove_folder();
    signal(number, SIG_DFL);
    raise(number);
}

static void make_folder(void)
{
    if (*folder)
        return;
    cli_temporary_name(folder);
    if (!mkdtemp(folder))
        cli_fail_temporary();
    atexit(remove_folder);
    static const int signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (signal(signals[i], SIG_IGN) != SIG_IGN) /* as under nohup */
            signal(signals[i], remove_and_die);
    strncat(folder, "/", 2);
    cli_hidden_prefix = folder;
    snprintf(input, sizeof input, "%sstandard input", folder);
    snprintf(output, sizeof output, "%sstandard output", folder);
}

/* Refuses what has arrived if it is not the start of a filter or, at the end, a whole one. */
static void check_input(bool at_end)
{
    evb_filter *filter;
    evb_info info = EVB_INIT(evb_info);
    int error =
        evb_open(input, &(evb_options){sizeof(evb_options), .flags = EVB_READ_ONLY}, &filter);
    if (at_end && error >= 0 && (error = evb_get_info(filter, &info)) >= 0)
        error = evb_verify(filter, NULL, NULL);
    evb_close(filter);
    if (error == EVB_ENOTFILTER)
        cli_fail_library(error, "bloom-add takes lists of keys");
    if (at_end && error < 0)
        cli_fail_library(error,
                         error == EVB_EDAMAGED ? "nothing was changed, so send it again" : NULL);
    /* In a file, an unfinished commit is ignored, as its writer died or is still at work. In a
     * stream it means that keys were lost on the way. */
    if (info.torn_bytes)
        cli_fail("standard input: cut short or damaged, as its last %s are no whole commit; "
                 "nothing was changed, so send it again with bloom-merge -o -",
                 cli_format_bytes(info.torn_bytes).text);
}

const char *piped_receive(void)
{
    if (isatty(STDIN_FILENO))
        cli_usage("standard input is a terminal, so name a file in place of -");
    make_folder();
    FILE *file = fopen(input, "w");
    if (!file)
        cli_fail_temporary();
    for (bool first = true; !feof(stdin); first = false) {
        size_t size = fread(chunk, 1, sizeof chunk, stdin);
        if (ferror(stdin))
            cli_fail("standard input: %s", strerror(errno));
        if (first && size == 0)
            cli_fail("standard input is empty; nothing was changed");
        if (fwrite(chunk, 1, size, file) != size || fflush(file) != 0)
            cli_fail_temporary();
        if (first) /* so that a list of keys piped by mistake does not fill the disk */
            check_input(false);
    }
    if (fclose(file) != 0)
        cli_fail_temporary();
    check_input(true);
    return input;
}

const char *piped_output(void)
{
    if (isatty(STDOUT_FILENO))
        cli_usage("a filter is not written to a terminal, so redirect it or name a file with -o");
    make_folder();
    return output;
}

void piped_send(void)
{
    FILE *file = fopen(output, "r");
    if (!file)
        cli_fail_temporary();
    unlink(output); /* now, as the reader may be slow, and kill -9 leaves no time for it */
    while (!feof(file)) {
        size_t size = fread(chunk, 1, sizeof chunk, file);
        if (ferror(file))
            cli_fail_temporary();
        fwrite(chunk, 1, size, stdout);
        cli_flush();
    }
    fclose(file);
}
