/* The handle: a stack in private memory, kept in step with a store.
 *
 *   open.c        creates, opens and closes it
 *   operations.c  takes keys to the stack
 *   load.c        brings cells from the store as keys need them
 *   follow.c      reads what the store holds, and what other writers add
 *   commit.c      writes changes to the store */
#ifndef STORAGE_FILTER_H
#define STORAGE_FILTER_H

#include "storage/image.h"
#include "storage/journal.h"
#include "variants/keys.h"

#include <pthread.h>
#include <stdatomic.h>

enum evb_chunk_state { EVB_COLD, EVB_WANTED, EVB_READY };

/* How much of a stored tier is in memory. A tier that this handle made has none: it is all ready.
 */
struct evb_backing {
    uint64_t cold, wanted; /* chunks */
    bool mapped;
    /* The digests in the journal that cold chunks lack, and the part of it that holds them. */
    uint64_t backlog;
    struct evb_mark backlog_start;
    uint64_t backlog_end;
    uint8_t chunks[]; /* enum evb_chunk_state */
};

enum evb_writing {
    EVB_UNLOCKED,
    EVB_LOCKED,
    EVB_HANDED_OVER /* to the caller's LMDB transaction */
};

struct evb_filter {
    struct evb_stack stack; /* first, so that its callback can find the handle */
    atomic_bool ready;      /* every chunk is, so keys can go straight to the stack */
    bool changing; /* and a change to one key needs no preparing: the last one has done it */
    struct evb_hashing hashing; /* fixed for the handle's life, whatever the stack does */
    const struct evb_kernel *kernel;
    evb_options options;
    struct evb_staging *staging;

    struct evb_store *store; /* NULL in memory */
    char *location;
    pid_t process;
    bool borrowed; /* in the caller's LMDB environment */
    uint64_t adoption;
    struct evb_image image;
    struct evb_mark mark; /* the end of what the stack reflects */
    uint64_t durable, size;

    /* Reading the store failed part way, so the stack answers nothing until it is read again. */
    int broken;
    char *broken_why;
    pthread_mutex_t loading;
    uint64_t spent; /* on loading piecemeal */

    enum evb_writing writing;
    struct evb_mark handed; /* the mark if the caller's transaction commits */
    bool began, wrote;      /* has ever taken the lock; has ever committed */
    bool unsynced;          /* what it has read or written may not be durable */
    uint64_t bulk_bytes;    /* changes of this size may give way to a checkpoint */
    uint64_t retry_offset;  /* a checkpoint failed; try no other before this */
};

/* open.c */
int evb_filter_new(const char *location, const evb_options *options, evb_filter **made);
void evb_filter_free(evb_filter *filter);
int64_t evb_clock(const evb_options *options);

static inline int64_t evb_now(const evb_filter *filter)
{
    return filter->stack.config.ttl ? evb_clock(&filter->options) : EVB_TIMELESS;
}

/* follow.c: these need the handle to themselves. */
int evb_follow(evb_filter *filter);
/* Drops the stack, changes and all, and reads the store afresh. */
int evb_reload(evb_filter *filter);
int evb_check_sound(const evb_filter *filter);
/* Fails in a forked child. */
int evb_check_owner(const evb_filter *filter);

/* load.c: queries may call these at the same time. */
int evb_load_keys(evb_filter *filter, const evb_digest *digests, size_t count);
int evb_load_tier(struct evb_stack *stack, struct evb_tier *tier);
int evb_load_all(evb_filter *filter);
/* Replays an add or remove record into a window. */
void evb_replay(const evb_filter *filter, const struct evb_tier *tier,
                const struct evb_window *window, const struct evb_record *record);
/* Points *words at some chunks of a tier, and leaves no more of it loaded than was: they are read
 * into `buffer` if need be. The handle must have no uncommitted change in a cold tier. */
int evb_read_chunks(evb_filter *filter, const struct evb_tier *tier, uint64_t first, uint64_t count,
                    uint64_t *buffer, const uint64_t **words);

/* commit.c */
/* Forgets staged keys, and takes the lock unless it is held. */
int evb_start_changes(evb_filter *filter);
/* Called as changes pile up. */
void evb_consider_bulk(evb_filter *filter);
bool evb_checkpoint_overdue(const evb_filter *filter);
int evb_finish(evb_filter *filter);

/* copy.c: a store that a new filter is about to be written to. */
struct evb_output {
    struct evb_store *store;
    bool replace, sync;
    const evb_options *options; /* for progress, or NULL */
};
/* Fails if the filter could not be written there. `replace` allows for one that is there. */
int evb_output_check(struct evb_output *output, bool replace);
/* The same, under the lock, which it keeps. */
int evb_output_claim(struct evb_output *output, const evb_options *options, bool replace);
/* Makes what was published durable, unless `result` is a failure, and unlocks. */
int evb_output_release(struct evb_output *output, int result);

#endif
