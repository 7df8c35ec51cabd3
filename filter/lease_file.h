/* Where the table of leases lives: in a file beside the filter, or else in this handle's memory.
 *
 * The file is a header and tables of growing size, each at an offset of its own, so that one store
 * to the header moves every writer to the next. It is never synced, and never outlives its use:
 *
 *   byte 0    Every handle that has the file open holds a shared lock on it. So one that can lock
 *             it exclusively is alone, and deletes the file.
 *   byte N    Owner N holds an exclusive lock on it, which the kernel drops when that owner dies.
 *
 * Losing the file, or any lease, can repeat a key's work, and can never mark a key. */
#pragma once

#include "filter/lease_table.h"
#include "storage/stores/store.h"

#include <sys/stat.h>

/* It starts all zero. */
struct evb_lease_file {
    struct evb_lease_table table;
    int fd;              /* 0 if the table is in memory, or there is none */
    unsigned owner;      /* 0 until the handle has joined */
    void *pin;           /* a mapping that holds the owner's lock */
    unsigned fork_depth; /* evb_fork_depth() in the process that made all this */
    struct stat status;
};

/* Moves to the file and the table that others are using now, if there are any. A writer must hold
 * the writer lock. */
int evb_lease_file_follow(struct evb_lease_file *file, const struct evb_store *store, bool writes);

/* After that: creates the file if there is none, and takes an owner's number. Leases that have that
 * number are a dead owner's. With no store, the table is in memory. After a failure, close. */
int evb_lease_file_join(struct evb_lease_file *file, const struct evb_store *store);

/* Moves the leases to a larger table, of at least so many buckets. */
int evb_lease_file_grow(struct evb_lease_file *file, uint64_t buckets);

bool evb_lease_owner_lives(const struct evb_lease_file *file, unsigned owner);

/* Ends this owner's leases. Given the store, it deletes a file that nobody else has open. In a
 * forked child it only frees what was inherited. */
void evb_lease_file_close(struct evb_lease_file *file, const struct evb_store *store);

/* For a filter that is dropped. */
void evb_lease_file_delete(const struct evb_store *store);
