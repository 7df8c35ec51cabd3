/* The calls that change the disk. A test program defines them itself, so that it sees those of
 * liblmdb as well as the library's. Syncs go no further, since no test really cuts the power. */
#ifndef TESTS_SUPPORT_DISK_H
#define TESTS_SUPPORT_DISK_H

#include <stddef.h>
#include <stdint.h>

enum disk_call { DISK_WRITE, DISK_RESIZE, DISK_SYNC, DISK_RENAME };

/* If set, runs before each call. It returns 0, an errno value for the call to fail with, or for a
 * write SHORT_WRITE to let only half of it through. `fd` is -1 for a rename or a link. */
enum { SHORT_WRITE = -1 };
extern int (*before_disk_call)(enum disk_call call, int fd);

/* For before_disk_call: every write fails with ENOSPC, or every sync with EIO. */
int fail_writes(enum disk_call call, int fd);
int fail_syncs(enum disk_call call, int fd);

/* While set, pread() fails with EIO. */
extern bool reads_fail;

extern _Atomic uint64_t bytes_written, bytes_read; /* the latter as asked of pread() */

/* Flips one bit of a byte in a file. A second call puts it back. */
void flip(const char *path, size_t place);

#endif
