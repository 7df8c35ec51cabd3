#include "tools/output/acks.h"

#include "tools/common/cli.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    START_MS = 50, /* the far end may take this much longer to start */
    NAP_MAX_MS = 100,
    /* With no acknowledgement for this long, the consumer may be waiting for this tool to exit. */
    SILENCE_MS = 30000
};

static int parent;
static int64_t started_at;

/* The far end holds a lock, at the number of its process group, on its parent's folder in /proc.
 * The filter cannot serve, since it may not exist yet. */
static bool lock_group(int command, short type)
{
    struct flock byte = {.l_type = type, .l_start = getpgrp(), .l_len = 1};
    return fcntl(parent, command, &byte) == 0 && byte.l_type != F_UNLCK;
}

static int open_numbered(const char *folder, int number, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "%s/%d", folder, number);
    return open(path, flags | O_NONBLOCK | O_CLOEXEC);
}

void acks_start(bool is_far_end)
{
    started_at = cli_now();
    parent = open_numbered("/proc", getppid(), O_RDONLY);
    if (is_far_end)
        lock_group(F_OFD_SETLK, F_RDLCK);
}

/* Whether the other end of the pipe is closed. It closes this end. */
static bool is_hung_up(int fd)
{
    bool hung_up = poll(&(struct pollfd){.fd = fd}, 1, 0) > 0;
    close(fd);
    return hung_up;
}

static bool has_reader(int pipe)
{
    int fd = open_numbered("/proc/self/fd", pipe, O_WRONLY);
    return fd >= 0 && !is_hung_up(fd);
}

void acks_await(evb_filter *filter, const volatile sig_atomic_t *stop)
{
    int pipe = open_numbered("/proc/self/fd", STDOUT_FILENO, O_PATH);
    int reader = open_numbered("/proc/self/fd", STDOUT_FILENO, O_RDONLY);
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null >= 0)
        dup2(null, STDOUT_FILENO);
    /* A wrapper such as timeout keeps the pipe open, so the consumer's input ends only at exit. */
    if (reader >= 0 && !is_hung_up(reader))
        return;
    uint64_t left = UINT64_MAX;
    for (int64_t start = cli_now(), acked_at = start; !*stop;) {
        evb_lease_counts leases = EVB_INIT(evb_lease_counts);
        int64_t now = cli_now();
        if (now - started_at >= START_MS && !has_reader(pipe) && !lock_group(F_OFD_GETLK, F_WRLCK))
            return;
        cli_check(evb_count_leases(filter, NULL, 0, &leases));
        acked_at = leases.own < left ? now : acked_at;
        left = leases.own;
        if (left == 0 || now - acked_at >= SILENCE_MS)
            return;
        poll(NULL, 0, (int)MIN((now - start) / 8 + 1, NAP_MAX_MS));
    }
}
