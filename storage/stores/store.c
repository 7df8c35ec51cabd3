#include "storage/stores/store.h"

#include <sys/random.h>

int evb_store_read(struct evb_store *store, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = store->ops->read(store, offset, bytes, size);
    if (got < 0)
        return (int)got;
    if ((size_t)got < size)
        return evb_fail(EVB_EDAMAGED, "damaged: cut short before byte %" PRIu64, offset + size);
    return 0;
}

int evb_random(uint64_t *number)
{
    return getrandom(number, sizeof *number, 0) < 0 ? evb_fail_errno("draw a random number") : 0;
}
