#include "storage/lock.h"

#include "core/error.h"

#include <fcntl.h>

static int set(int fd, off_t byte, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_SETLKW, &range);
}

int evb_lock_byte(int fd, off_t byte)
{
    return set(fd, byte, F_WRLCK) < 0 ? evb_fail_errno("take the writer lock") : 0;
}

void evb_unlock_byte(int fd, off_t byte)
{
    set(fd, byte, F_UNLCK);
}

int evb_lock_in_turn(int fd, off_t byte)
{
    TRY(evb_lock_byte(fd, byte + 1));
    int result = evb_lock_byte(fd, byte);
    evb_unlock_byte(fd, byte + 1);
    return result;
}
