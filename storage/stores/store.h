/* A store keeps one filter as a string of bytes, and knows nothing of what they mean.
 *
 *   file/              a file of its own
 *   lmdb/              a name in an LMDB environment
 *   temporary_store.c  a file with no name, for runs that only one handle sees
 *   memory_store.c     the bytes of evb_export() and evb_import()
 *
 * The bytes change in two ways only. A writer appends to them, or it writes a draft that then
 * replaces them all at once, as a new generation.
 *
 *                   put() ... write()
 *                           v
 *   generation 1    [image][commit][commit][torn tail]  <- cut()
 *                                     |
 *                                     |  draft(), put() ..., publish()
 *                                     v
 *   generation 2    [image][commit]
 *
 * Each handle has a store of its own, which stays at one generation until follow() or publish()
 * moves it on. These hold through kills, power loss and a full disk:
 *
 * - The location names a whole generation or none, and never a draft.
 * - Committed bytes stay as they are, but for the header's two slots. So they are read, and mapped,
 *   with no lock. They stay readable when their generation is replaced or dropped.
 * - Only the holder of the writer lock appends, cuts, publishes or drops.
 * - What a dead writer leaves is harmless. The next writer cuts its tail and deletes its draft. */
#pragma once

#include "core/error.h"

#include <sys/types.h>

struct evb_mapping;

/* LMDB gives a value larger than this pages of its own, whatever its page size. */
enum { EVB_VIEWED_BYTES_MIN = 32 << 10 };

struct evb_store {
    const struct evb_store_ops *ops;
    struct evb_lock *lock; /* the writer lock; NULL in memory and in a temporary store */
    const char *identity;  /* equal for two locations that name one filter */
    const char *path;      /* of the file that holds the bytes, or NULL */
    int fd;                /* of that file, or -1 */
    uint64_t generation;   /* a number that changes with the generation */
    size_t put_max;        /* the most to put() at a time, of bytes that need no view(); or 0 */
    bool atomic;           /* appends cannot tear, and are never lost in part */
    bool borrowed;         /* it is in the caller's LMDB environment */
    bool watched;          /* its format lets readers rely on still_ends_at() */
    /* A sync of this generation failed. The kernel says so once, and lets later syncs succeed. */
    bool lost_writes;
};

struct evb_store_ops {
    /* Moves to the generation that the location names now, keeping the lock if it is held, and
     * gives its size. -ENOENT if there is none. */
    int (*follow)(struct evb_store *store, uint64_t *size);
    /* A shortcut with no system call: true if follow() would find the same generation, still `size`
     * long, unless another program has just replaced it. False says nothing. May be NULL. */
    bool (*still_ends_at)(struct evb_store *store, uint64_t size);
    /* Returns the bytes read, which are fewer than asked only at the end. */
    ssize_t (*read)(struct evb_store *store, uint64_t offset, void *bytes, size_t size);
    /* Allows the generation to be deleted once it is replaced. If that happens before the next
     * read(), the read fails with -ESTALE. May be NULL. */
    void (*let_go)(struct evb_store *store);
    /* Maps bytes privately over `address`, and returns 0 if it cannot. May be NULL. */
    int (*map)(struct evb_store *store, uint64_t offset, void *address, size_t size, bool writable);
    /* Points at the bytes of one put(), of over EVB_VIEWED_BYTES_MIN, which have been committed.
     * They stay there while the mapping does, unless the store moves on or is told to let go. */
    int (*view)(struct evb_store *store, struct evb_mapping *mapping, uint64_t offset, size_t size,
                const uint8_t **bytes);

    /* Takes the writer lock; follow() comes next. Without `wait`, either call fails if another
     * writer holds the lock. */
    int (*lock)(struct evb_store *store, bool wait);
    void (*unlock)(struct evb_store *store);
    /* Writes to the draft, or past the end. There the bytes are a torn tail until a write() follows
     * them, and in an atomic store they cannot be seen before that. */
    int (*put)(struct evb_store *store, bool draft, uint64_t offset, const void *bytes,
               size_t size);
    /* Ends a commit with these bytes or, unless the store is atomic, overwrites a slot. */
    int (*write)(struct evb_store *store, uint64_t offset, const void *bytes, size_t size);
    /* Cuts off a torn tail. */
    int (*cut)(struct evb_store *store, uint64_t size);
    int (*sync)(struct evb_store *store);
    int (*drop)(struct evb_store *store);

    /* Starts a draft of zeros, of about `size` bytes. Every draft ends in discard(), or in a
     * publish() that succeeds. Without `replace`, that fails with -EEXIST if there is a filter. */
    int (*draft)(struct evb_store *store, uint64_t size, bool replace);
    /* Lets the writer unlock while it has a draft. Whoever starts another draft meanwhile may end
     * this one, and publish() then fails. May be NULL. */
    int (*pause)(struct evb_store *store);
    /* With `sync`, a power loss leaves either the draft, whole, or the generation before it. */
    int (*publish)(struct evb_store *store, uint64_t size, bool sync);
    void (*discard)(struct evb_store *store);

    /* In a forked child, `inherited` leaves the parent's locks alone. */
    void (*close)(struct evb_store *store, bool inherited);
};

enum evb_access { EVB_TO_READ, EVB_TO_WRITE, EVB_TO_CREATE };

/* These succeed whether or not the filter exists. */
int evb_store_open(const char *location, enum evb_access access, struct evb_store **store);
int evb_file_store(const char *path, enum evb_access access, struct evb_store **store);
/* At `path`, or else in the caller's `env`. */
int evb_lmdb_store(const char *path, struct MDB_env *env, const char *name, enum evb_access access,
                   struct evb_store **store);

/* An empty file that has no name, near the other store if it can be. It has only read(), view(),
 * put() and close(). */
int evb_temporary_store(const struct evb_store *beside, struct evb_store **store);

/* Whether one writer lock covers both. */
bool evb_same_store(const struct evb_store *a, const struct evb_store *b);

/* Has put() and write() use the caller's transaction, until it is called with NULL. */
int evb_lmdb_store_borrow(struct evb_store *store, struct MDB_txn *txn);

/* Bytes in memory: the caller's, to read, or a draft, whose bytes the caller must free(). */
struct evb_memory_store {
    struct evb_store store;
    char *bytes;
    size_t size;
};
struct evb_memory_store evb_memory_store(const void *bytes, size_t size);

/* read(), for bytes that must be there. */
int evb_store_read(struct evb_store *store, uint64_t offset, void *bytes, size_t size);
/* put() to the draft, for bytes that need no view(). */
int evb_store_put_draft(struct evb_store *store, uint64_t offset, const void *bytes, size_t size);

/* Operations that stores share. The last closes the lock and the file, and frees the store. */
ssize_t evb_store_read_fd(struct evb_store *store, uint64_t offset, void *bytes, size_t size);
int evb_store_view_fd(struct evb_store *store, struct evb_mapping *mapping, uint64_t offset,
                      size_t size, const uint8_t **bytes);
void evb_store_free(struct evb_store *store, bool inherited);

int evb_random(uint64_t *number);
