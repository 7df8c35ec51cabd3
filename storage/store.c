#include "storage/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define LMDB_PREFIX "lmdb:"

int evb_store_open(const char *location, enum evb_access access, struct evb_store **store)
{
    if (!location || !*location)
        return evb_fail(EVB_EOPTION, "the filter's location is empty");
    if (strncmp(location, LMDB_PREFIX, strlen(LMDB_PREFIX)) != 0)
        return evb_file_store(location, access, store);

    const char *start = location + strlen(LMDB_PREFIX), *mark = strrchr(start, '#');
    if (!mark || mark == start)
        return evb_fail(EVB_EOPTION, "a filter in LMDB is named as lmdb:PATH#NAME");
    char *path = strndup(start, (size_t)(mark - start));
    if (!path)
        return evb_no_memory();
    int result = evb_lmdb_store(path, NULL, mark + 1, access, store);
    free(path);
    return result;
}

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
