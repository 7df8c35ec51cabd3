/* Locks on single bytes of a file, held by the open file and not by a thread or a process. */
#ifndef STORAGE_LOCK_H
#define STORAGE_LOCK_H

#include <sys/types.h>

int evb_lock_byte(int fd, off_t byte);
void evb_unlock_byte(int fd, off_t byte);

/* Locks `byte` by way of the next one, which a waiter holds meanwhile. So a busy writer that
 * unlocks and locks again goes behind one that was waiting. */
int evb_lock_in_turn(int fd, off_t byte);

#endif
