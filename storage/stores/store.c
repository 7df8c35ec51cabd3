#include "storage/stores/store.h"

#include "storage/stores/mapping.h"
#include "storage/stores/posix.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

int evb_store_read(struct evb_store *store, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got = store->ops->read(store, offset, bytes, size);
    if (got < 0)
        return (int)got;
    if ((size_t)got < size)
        return evb_fail(EVB_EDAMAGED, "damaged: cut short before byte %" PRIu64, offset + size);
    return 0;
}

int evb_store_put_draft(struct evb_store *store, uint64_t offset, const void *bytes, size_t size)
{
    size_t most = store->put_max ? store->put_max : size;
    for (size_t done = 0; done < size; done += most)
        TRY(store->ops->put(store, true, offset + done, (const char *)bytes + done,
                            MIN(size - done, most)));
    return 0;
}

ssize_t evb_store_read_fd(struct evb_store *store, uint64_t offset, void *bytes, size_t size)
{
    return evb_read_file(store->fd, offset, bytes, size);
}

int evb_store_view_fd(struct evb_store *store, struct evb_mapping *mapping, uint64_t offset, size_t,
                      const uint8_t **bytes)
{
    return evb_mapping_at(mapping, store->fd, offset, bytes);
}

void evb_store_free(struct evb_store *store, bool inherited)
{
    if (store->lock)
        evb_lock_close(store->lock, inherited);
    if (store->fd >= 0)
        close(store->fd);
    free(store);
}

int evb_random(uint64_t *number)
{
    return getrandom(number, sizeof *number, 0) < 0 ? evb_fail_errno("draw a random number") : 0;
}
