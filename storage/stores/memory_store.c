/* The store behind evb_export() and evb_import(). It is never a live filter's, so has no lock. */
#include "storage/stores/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static struct evb_memory_store *self(struct evb_store *store)
{
    return (struct evb_memory_store *)store;
}

static int follow(struct evb_store *store, uint64_t *size)
{
    *size = self(store)->size;
    return 0;
}

static ssize_t read_at(struct evb_store *store, uint64_t offset, void *bytes, size_t size)
{
    if (offset >= self(store)->size)
        return 0;
    size = MIN(size, self(store)->size - offset);
    memcpy(bytes, self(store)->bytes + offset, size);
    return (ssize_t)size;
}

static int view(struct evb_store *store, struct evb_mapping *, uint64_t offset, size_t,
                const uint8_t **bytes)
{
    *bytes = (const uint8_t *)self(store)->bytes + offset;
    return 0;
}

static int resize(struct evb_memory_store *memory, uint64_t size)
{
    char *bytes = realloc(memory->bytes, size);
    if (!bytes)
        return evb_no_memory();
    if (size > memory->size)
        memset(bytes + memory->size, 0, size - memory->size);
    memory->bytes = bytes;
    memory->size = size;
    return 0;
}

static int draft(struct evb_store *store, uint64_t size, bool)
{
    self(store)->size = size;
    self(store)->bytes = calloc(size, 1);
    return self(store)->bytes ? 0 : evb_no_memory();
}

static int put(struct evb_store *store, bool, uint64_t offset, const void *bytes, size_t size)
{
    if (offset + size > self(store)->size)
        TRY(resize(self(store), offset + size));
    memcpy(self(store)->bytes + offset, bytes, size);
    return 0;
}

static int publish(struct evb_store *store, uint64_t size, bool)
{
    return resize(self(store), size);
}

static void discard(struct evb_store *store)
{
    free(self(store)->bytes);
    self(store)->bytes = NULL;
}

struct evb_memory_store evb_memory_store(const void *bytes, size_t size)
{
    static const struct evb_store_ops ops = {.follow = follow,
                                             .read = read_at,
                                             .view = view,
                                             .put = put,
                                             .draft = draft,
                                             .publish = publish,
                                             .discard = discard};
    return (struct evb_memory_store){{.ops = &ops, .fd = -1}, (char *)bytes, size};
}
