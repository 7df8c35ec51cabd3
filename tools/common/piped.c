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

#define INPUT_NAME "/standard input"
#define OUTPUT_NAME "/standard output"

static char folder[PATH_MAX];
static char input[sizeof folder + sizeof INPUT_NAME], output[sizeof folder + sizeof OUTPUT_NAME];
static char chunk[1 << 16]; /* what a pipe holds */

/* The library may have a draft there too, so the folder is listed. This also runs in a signal
 * handler, where readdir() is not allowed. One call has room for the few names. */
static void remove_folder(void)
{
    _Alignas(struct dirent) char names[1024];
    int fd = open(folder, O_RDONLY | O_DIRECTORY);
    /* NOLINTNEXTLINE(bugprone-signal-handler): a bare system call takes no lock */
    long size = syscall(SYS_getdents64, fd, names, sizeof names);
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
    snprintf(input, sizeof input, "%s" INPUT_NAME, folder);
    snprintf(output, sizeof output, "%s" OUTPUT_NAME, folder);
}

void piped_fail(const char *way_out)
{
    char *cause = cli_allocated(strdup(evb_last_error()));
    size_t length = strlen(folder);
    for (char *at; length && (at = strstr(cause, folder)) && at[length] == '/';)
        memmove(at, at + length + 1, strlen(at + length));
    cli_note("%s%s%s", cause, way_out ? "; " : "", way_out ? way_out : "");
    free(cause);
    exit(EXIT_TROUBLE);
}

/* ---- In ---- */

static int open_input(evb_filter **filter)
{
    evb_options reading = EVB_INIT(evb_options);
    reading.flags = EVB_READ_ONLY;
    return evb_open(input, &reading, filter);
}

/* After the first chunk, so that a list of keys piped by mistake does not fill the disk. */
static void refuse_other_data(void)
{
    evb_filter *filter;
    if (open_input(&filter) == EVB_ENOTFILTER)
        piped_fail("bloom-add takes lists of keys");
    evb_close(filter);
}

static void copy_input(void)
{
    FILE *file = fopen(input, "w");
    if (!file)
        cli_fail_temporary();
    size_t chunks = 0;
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, stdin)) > 0 && !ferror(stdin);) {
        if (fwrite(chunk, size, 1, file) != 1 || fflush(file) != 0)
            cli_fail_temporary();
        if (chunks++ == 0)
            refuse_other_data();
        if (feof(stdin))
            break;
    }
    if (ferror(stdin))
        cli_fail("standard input: %s", strerror(errno));
    if (fclose(file) != 0)
        cli_fail_temporary();
    if (chunks == 0)
        cli_fail("standard input is empty; nothing was changed");
}

/* In a file, what follows the last whole commit is ignored, as its writer died or is still at work.
 * In a stream it means that keys were lost on the way. */
static void check_input(void)
{
    evb_filter *filter;
    evb_info info = EVB_INIT(evb_info);
    int error = open_input(&filter);
    if (error >= 0)
        error = evb_get_info(filter, &info);
    if (error >= 0)
        error = evb_verify(filter, NULL, NULL);
    evb_close(filter);
    if (error < 0)
        piped_fail(error == EVB_EDAMAGED ? "nothing was changed, so send it again"
                                         : cli_usual_way_out(error));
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
    copy_input();
    check_input();
    return input;
}

/* ---- Out ---- */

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
