#include "tools/output/channel.h"

#include "tools/common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    STALL_MS = 5,       /* a consumer that takes nothing for this long has stalled */
    WATCHDOG_MS = 100,  /* the longest that one write may block under the lock */
    QUEUE_MS = 1000,    /* and without the lock */
    FAST_RUN = 2 << 20, /* bytes that a fast consumer takes within FAST_RUN_MS */
    FAST_RUN_MS = 100,
    LARGE_PIPE_SIZE = 1 << 20 /* the most that Linux gives an ordinary user by default */
};

struct channel channel;

static struct {
    bool appends, unsynced, has_watchdog;
    size_t pipe_size; /* 0 if it is no pipe */
    size_t refused;   /* the room that the next line needs, if it found too little */
    /* For a socket, the events after which its queue tells nothing: see open_socket(). */
    short emptied;
    int64_t run_start;
    timer_t watchdog;
    int watch_ms;
} out;

/* ---- The watchdog ----
 *
 * poll() cannot promise that a write to a terminal or a shared pipe will not block, and O_NONBLOCK
 * would reach every process that shares the descriptor. So a timer interrupts such a write. */

static void interrupt(int)
{
}

static void create_watchdog(void)
{
    struct sigaction action = {.sa_handler = interrupt};
    sigaction(SIGURG, &action, NULL);
    sigaddset(&action.sa_mask, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    if (timer_create(CLOCK_MONOTONIC, &event, &out.watchdog) != 0)
        cli_fail("cannot create a timer: %s", strerror(errno));
    out.has_watchdog = true;
}

static void watch(int period_ms)
{
    struct timespec period = {period_ms / 1000, period_ms % 1000 * 1000000L};
    if (out.has_watchdog && out.watch_ms != period_ms)
        timer_settime(out.watchdog, 0, &(struct itimerspec){period, period}, NULL);
    out.watch_ms = period_ms;
}

/* ---- Opening ---- */

static int socket_option(int name)
{
    int value = 0;
    getsockopt(STDOUT_FILENO, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Linux charges a Unix socket for each write, with some overhead, until all of that write is read.
 * But a consumer that closes its end empties the queue too. If anything was unread, that first
 * raises POLLERR, which a read of this socket or a write that it cuts short can clear again. */
static void open_socket(const struct stat *status)
{
    struct stat input;
    bool is_input = fstat(STDIN_FILENO, &input) == 0 && input.st_dev == status->st_dev &&
                    input.st_ino == status->st_ino;
    if (socket_option(SO_DOMAIN) == AF_UNIX && socket_option(SO_TYPE) == SOCK_STREAM) {
        out.pipe_size = socket_option(SO_SNDBUF) / 2;
        out.emptied = POLLERR | (is_input ? POLLHUP : 0);
    } else if (channel.marks) {
        cli_fail("standard output: a network or datagram socket cannot tell which lines were read; "
                 "use --ack, or --no-pace to mark each line once it is sent");
    }
}

void channel_open(unsigned flags)
{
    struct stat status;
    if (fstat(STDOUT_FILENO, &status) != 0)
        channel_fail(errno);
    channel.may_stall =
        S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(STDOUT_FILENO);
    out.appends = flags & CHANNEL_UNDER_LOCK && S_ISREG(status.st_mode) &&
                  fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND;
    out.pipe_size = MAX(fcntl(STDOUT_FILENO, F_GETPIPE_SZ), 0);
    channel.syncs = flags & CHANNEL_SYNCS && S_ISREG(status.st_mode);
    channel.marks = flags & CHANNEL_MARKS && channel.may_stall;
    if (flags & CHANNEL_PACED && S_ISSOCK(status.st_mode))
        open_socket(&status);
    channel.paced = flags & CHANNEL_PACED && out.pipe_size;
    if (flags & CHANNEL_UNDER_LOCK && channel.may_stall)
        create_watchdog();
}

void channel_end_old_line(char terminator)
{
    int fd = out.appends ? open("/proc/self/fd/1", O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    char last;
    if (lseek(fd, -1, SEEK_END) >= 0 && read(fd, &last, 1) == 1 && last != terminator &&
        write(STDOUT_FILENO, &terminator, 1) != 1)
        channel_fail(errno);
    close(fd);
}

/* ---- What the pipe holds ---- */

static short poll_output(short events, int wait_ms)
{
    struct pollfd output = {.fd = STDOUT_FILENO, .events = events};
    poll(&output, 1, wait_ms);
    return output.revents;
}

bool channel_await(int wait_ms)
{
    return poll_output(POLLOUT, wait_ms);
}

bool channel_is_deserted(void)
{
    return channel.paced && poll_output(0, 0);
}

static size_t bytes_in_pipe(void)
{
    int unread = 0;
    ioctl(STDOUT_FILENO, out.emptied ? TIOCOUTQ : FIONREAD, &unread);
    return unread;
}

/* Others may write to the pipe too. But a line has been read once the pipe holds no more bytes than
 * we wrote after it. A few bytes of theirs, such as a title from the shell, soon pass. A socket's
 * overhead cannot be told from their bytes, so a socket never counts as shared. */
void channel_look(void)
{
    size_t unread = channel.paced ? bytes_in_pipe() : 0, ours = channel.written - channel.read;
    if (!out.emptied)
        channel.shared = unread > 0 && (channel.shared || unread >= ours + PIPE_BUF);
    if (!out.emptied || !(poll_output(0, 0) & out.emptied))
        channel.read = channel.written - MIN(ours, unread);
}

/* Bytes that the pipe is sure to take without blocking. It counts pages, of which any two in a row
 * hold more than one page's worth, the first and last aside. */
static size_t sure_room(void)
{
    size_t unread = out.pipe_size ? bytes_in_pipe() : 0;
    return out.pipe_size - MIN(out.pipe_size, unread ? 2 * (unread + getpagesize()) : 0);
}

static bool enlarge_pipe(void)
{
    if (out.pipe_size >= LARGE_PIPE_SIZE || fcntl(STDOUT_FILENO, F_SETPIPE_SZ, LARGE_PIPE_SIZE) < 0)
        return false;
    out.pipe_size = LARGE_PIPE_SIZE;
    return true;
}

size_t channel_room(size_t line, size_t wanted, bool queue)
{
    size_t room = channel.may_stall ? sure_room() : SIZE_MAX;
    if (!channel.paced || channel.shared)
        return room >= PIPE_BUF ? room : queue || channel_await(STALL_MS) ? PIPE_BUF : 0;
    if (room < wanted && enlarge_pipe())
        room = sure_room();
    /* A tool that is stopped must not leave half a line for its consumer. So a line is begun only
     * when all of it fits, or the pipe is empty. */
    out.refused = room < MIN(line, out.pipe_size) ? MIN(line, out.pipe_size) : 0;
    return out.refused ? 0 : room;
}

bool channel_fits(void)
{
    return sure_room() >= MAX(out.refused, 1);
}

/* ---- Writing ---- */

ssize_t channel_write(const char *text, size_t size, bool queue)
{
    watch(queue ? QUEUE_MS : WATCHDOG_MS);
    ssize_t done = write(STDOUT_FILENO, text, size);
    if (out.emptied && done != (ssize_t)size)
        out.emptied |= POLLHUP;
    if (done < 0)
        return errno == EINTR || errno == EAGAIN ? 0 : -errno;
    out.unsynced = true;
    channel.written += done;
    /* Lines in a pipe are lost if its reader dies. Without pacing only its size limits them, so
     * only a consumer that has shown itself fast gets a large pipe. */
    if (out.pipe_size && channel.written % FAST_RUN < (size_t)done) {
        if (cli_now() - out.run_start <= FAST_RUN_MS)
            enlarge_pipe();
        out.run_start = cli_now();
    }
    return done;
}

void channel_settle(void)
{
    watch(0);
    /* EINVAL: a file system that has nothing to sync. */
    if (out.unsynced && channel.syncs && fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL)
        channel_fail(errno);
    out.unsynced = false;
}

void channel_fail(int error)
{
    cli_fail("standard output: %s", strerror(error));
}
