/* Seeing without a system call that nothing has been appended to a file.
 *
 * In a shared mapping, the rest of a file's last page reads as zeros until something is appended.
 * So the first bytes of a commit announce it, and a killed writer has no second step to leave
 * undone. Nothing is written through the mapping, so a full disk cannot make it raise SIGBUS. */
#pragma once

#include <stdint.h>

struct evb_tail {
    char *page; /* NULL if none is mapped */
    uint64_t offset;
    int64_t period_end; /* in nanoseconds */
    unsigned checks;    /* times in this period that stat() has found the file under its name */
};

/* True if the file, which has `size` bytes or more, has no more, and had its name a moment ago.
 * False if stat() must tell. */
bool evb_tail_is_at(struct evb_tail *tail, int fd, uint64_t size);

/* Forgets the file. */
void evb_tail_close(struct evb_tail *tail);

/* Appends a byte, so that readers who watch the file call stat(). It is for a file that is about to
 * be replaced or deleted. Returns the size to cut the file back to if that then fails, or 0. */
uint64_t evb_tail_disturb(int fd);
