/* A module for Redis and Valkey, in which a key's value is a filter in memory.
 *
 *   module.c    registers the commands, opens each command's key, and replicates writes
 *   value.c     a value's life and memory, and the limit on its size
 *   create.c    RESERVE, INSERT's options, CREATE and MERGE
 *   items.c     adding, finding, removing and counting items
 *   dump.c      SCANDUMP, LOADCHUNK, RDB, AOF and COPY, which all use the stored format
 *   snapshot.c  the exports that SCANDUMP's readers are part way through
 *
 * A replica must end up with what the primary has. So a write is replicated only as far as it
 * succeeded, with the primary's time if it read the clock, and a replica applies the write even if
 * its own size limit is lower.
 */
#pragma once

#include "redis/api.h"

#include <everbloom.h>

#define WRONG_TYPE "WRONGTYPE Operation against a key holding the wrong kind of value"
#define STILL_LOADING "ERR the filter's dump has not been loaded to its end"
enum { USUAL_EXPANSION = 2, EXPANSION_MAX = 32768, USUAL_CAPACITY = 100 }; /* RedisBloom's */

/* A dump whose chunks are still coming in. */
struct partial_dump {
    char *bytes;
    uint64_t size;    /* of the whole dump */
    uint64_t missing; /* bytes that are yet to come */
};

/* An export whose chunks are still going out. */
struct snapshot {
    struct snapshot *next;
    uint64_t number;   /* from 1, and never used twice */
    long long read_at; /* in milliseconds */
    size_t size;
    char bytes[];
};

/* A value has a filter or, until LOADCHUNK has brought the last chunk, a partial dump. */
struct value {
    evb_filter *filter;
    struct partial_dump dump;
    size_t bytes;             /* that the filter has allocated */
    uint64_t expansion;       /* RedisBloom's option, which is only reported */
    uint64_t most_items;      /* of a filter that is full at its capacity, or 0 */
    uint64_t snapshot_number; /* of its latest snapshot, which may be gone; or 0 */
    bool counts;              /* a counting filter, which even a repeated item changes */
    bool is_input;            /* of the MERGE that is running */
};

/* The command, or the method of the type, that the server is running. The filters' callbacks for
 * memory and time need to know of it, and the server runs only one at a time. */
extern struct task {
    redis_context *context; /* NULL if no limit applies */
    long long now;          /* 0 until the clock is read; then the time stands still */
    bool imports;           /* a filter is being built from a dump */
    bool over_limit;        /* the last allocation was refused because of the limit */
} task;

struct call {
    redis_context *context;
    redis_string *name; /* as "EVB.ADD", even if the client said "BF.ADD" */
    redis_string **argv;
    int argc;
    redis_key *key;
    struct value *value; /* NULL if the key has no filter */
};

/* ---- module.c ---- */

extern redis_type *filter_type;
extern long long max_filter_bytes;

/* Whether the task was accepted before, by a primary or by this server before a restart. */
bool must_obey(redis_context *context);
/* Sends the call's first `argc` arguments to replicas and the AOF. */
void replicate(const struct call *call, int argc);
/* Sets *value, to NULL if the key is missing. Returns false if it holds another type. */
bool get_value(redis_key *key, struct value **value);
/* Compares without regard to case. */
bool is_word(const redis_string *argument, const char *word);
void reply_error(const struct call *call, const char *message);
/* The text for a failure of the library, or of fits_limit(). */
const char *failure_text(int failure);

/* ---- value.c ---- */

/* A value that has no filter yet. */
struct value *value_new(uint64_t expansion);
void value_free(void *value);
size_t value_bytes(const void *value);
/* The options, with the value's allocator and the task's clock. */
evb_options value_options(struct value *value, evb_options options);
/* Takes the result of making the value's filter, and returns it. After a success, fills in the
 * fields that depend on the filter's variant. */
int value_finish(struct value *value, int result);
/* Whether the task may have a filter of this size. If not, failure_text(-ENOMEM) says why. */
bool fits_limit(uint64_t bytes);
evb_info info_of(const struct value *value);

/* ---- The commands ---- */

typedef void command_fn(struct call *call);
command_fn reserve_command, insert_command, create_command, merge_command;
command_fn add_command, madd_command, addnew_command, remove_command, exists_command,
    mexists_command, card_command, info_command;
command_fn scandump_command, loadchunk_command;

/* create.c. Makes a value that no key holds yet, or replies with an error and returns NULL. */
struct value *create_value(const struct call *call, evb_options options, uint64_t expansion);

/* items.c. Adds the arguments from `first` on, to a filter of these options if the key has none. */
void insert_items(struct call *call, int first, evb_options options, uint64_t expansion);

/* dump.c */
extern struct redis_type_methods type_methods;

/* ---- snapshot.c ---- */

/* Exports the filter, in place of the value's earlier snapshot. Returns a failure or 0. */
int snapshot_take(redis_context *context, struct value *value);
/* NULL if the value has none. */
struct snapshot *snapshot_of(const struct value *value);
void snapshot_free(const struct value *value);
