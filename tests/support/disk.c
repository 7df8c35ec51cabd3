#include "tests/support/disk.h"

#include "tests/support/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

int (*before_disk_call)(enum disk_call call, int fd);
bool reads_fail;
_Atomic uint64_t bytes_written, bytes_read;

int fail_writes(enum disk_call call, int)
{
    return call == DISK_WRITE ? ENOSPC : 0;
}

int fail_syncs(enum disk_call call, int)
{
    return call == DISK_SYNC ? EIO : 0;
}

static int ask(enum disk_call call, int fd)
{
    int verdict = before_disk_call ? before_disk_call(call, fd) : 0;
    if (verdict > 0)
        errno = verdict;
    return verdict;
}

static ssize_t counted(ssize_t written)
{
    bytes_written += written > 0 ? written : 0;
    return written;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    int verdict = ask(DISK_WRITE, fd);
    if (verdict > 0)
        return -1;
    return counted(syscall(SYS_pwrite64, fd, bytes, verdict ? size / 2 : size, offset));
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    bytes_read += size;
    if (!reads_fail)
        return syscall(SYS_pread64, fd, bytes, size, offset);
    errno = EIO;
    return -1;
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    int verdict = ask(DISK_WRITE, fd);
    if (verdict > 0)
        return -1;
    return counted(verdict ? write(fd, parts->iov_base, parts->iov_len / 2)
                           : syscall(SYS_writev, fd, parts, count));
}

int ftruncate(int fd, off_t size)
{
    return ask(DISK_RESIZE, fd) > 0 ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

int fsync(int fd)
{
    return ask(DISK_SYNC, fd) > 0 ? -1 : 0;
}

int fdatasync(int fd)
{
    return fsync(fd);
}

int rename(const char *from, const char *to)
{
    return ask(DISK_RENAME, -1) > 0 ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int link(const char *from, const char *to)
{
    return ask(DISK_RENAME, -1) > 0 ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void flip(const char *path, size_t place)
{
    unsigned char byte;
    int fd = open(path, O_RDWR);
    REQUIRE(pread(fd, &byte, 1, place) == 1);
    byte ^= 1 << (place + place / 8) % 8;
    REQUIRE(pwrite(fd, &byte, 1, place) == 1 && close(fd) == 0);
}
