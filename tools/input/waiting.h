/* read(), which waits even if another process has made the descriptor non-blocking. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static inline ssize_t read_waiting(int fd, char *buffer, size_t size)
{
    ssize_t got;
    while ((got = read(fd, buffer, size)) < 0 && (errno == EAGAIN || errno == EINTR))
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    return got;
}
