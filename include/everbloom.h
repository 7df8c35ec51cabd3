/* everbloom: filters that grow, delete, merge, expire and persist.
 *
 * Read these rules first.
 *
 * Errors. A function that returns int returns a negative number on failure: minus an errno
 * value, or one of enum evb_error. evb_last_error() then names the filter and the cause. Queries
 * can fail too, because a stored filter is verified as it is first used, so test for "< 0" before
 * taking a result as true. The library never prints, exits or installs a signal handler.
 *
 * Locations. A location is the path of a file, or "lmdb:PATH#NAME" for one of the filters in the
 * LMDB environment at PATH. A filter created with no location lives in memory alone.
 *
 * Commits. The first change to a stored filter takes its writer lock, waiting for it if need be,
 * and catches up with other writers. The handle keeps the lock until evb_commit(), evb_sync(),
 * evb_abort() or evb_close(), so commit before you wait for anything, another handle on the same
 * filter included. A commit is all or nothing and survives the death of the process; once synced
 * it survives power loss too. A signal handler installed without SA_RESTART ends the wait for
 * the lock with -EINTR.
 *
 * Readers. Queries take no writer lock. They see the filter as of the handle's last open, refresh
 * or change; evb_refresh() brings in what others have committed since.
 *
 * Threads. Any number of threads may call the functions marked "Shared" on one handle at once.
 * Every other function needs the handle to itself, but any thread may be the one. Separate
 * handles are independent. After fork(), the child may only close the handles it inherited,
 * which commits nothing; handles in memory alone stay usable. A child made while the lock is held
 * would keep it held if the parent died, so commit before you fork.
 *
 * Files. An open filter maps its file. Replace one by renaming another over it, never by writing
 * into it as cp does: like any program, one whose mapped file is cut short dies of SIGBUS. Letting
 * go of a file of over 256 MiB can take Linux seconds, so a short-lived thread does that.
 *
 * Structures that begin with `size` may gain fields in later releases. Start each one as
 * EVB_INIT(type), which sets `size` and zeroes the rest.
 */
#ifndef EVERBLOOM_H
#define EVERBLOOM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define EVB_VERSION "3.0.0"
#define EVB_VERSION_NUMBER 30000 /* major * 10000 + minor * 100 + patch */

#ifdef __cplusplus
#define EVB_INIT(type)                                                                             \
    ([] {                                                                                          \
        type evb_{};                                                                               \
        evb_.size = sizeof(type);                                                                  \
        return evb_;                                                                               \
    }())
#else
#define EVB_INIT(type) {.size = sizeof(type)}
#endif

/* ---- Errors ---- */

enum evb_error {
    EVB_EOPTION = -1001,    /* an option is out of range, or does not suit the variant */
    EVB_ECONFLICT = -1002,  /* an option contradicts the existing filter */
    EVB_ENOTFILTER = -1003, /* the location holds something that is not a filter */
    EVB_EVERSION = -1004,   /* the filter was written in a later format */
    EVB_EDAMAGED = -1005,   /* a checksum or an invariant fails */
    EVB_EFULL = -1006,      /* one more key would break the rate of a filter that cannot grow */
    EVB_ETOOBIG = -1007,    /* this machine cannot hold a filter of that size */
    EVB_EMISMATCH = -1008,  /* the filters cannot be merged */
    EVB_ERATE = -1009,      /* the merged filter would break the target rate */
    EVB_EREPLACED = -1010,  /* an incompatible filter has taken the place of the open one */
    EVB_EMISUSE = -1011,    /* the call does not suit this handle, or its state */
    EVB_ELMDB = -1012,      /* LMDB failed; the message has its reason */
    EVB_EMAPFULL = -1013    /* your own LMDB environment needs mdb_env_set_mapsize() */
};

/* One line about this thread's last failure. It lasts until the thread's next failure. */
const char *evb_last_error(void);

/* A fixed description of an error code. */
const char *evb_strerror(int error);

/* The library's version, and the kernel it runs: "avx512", "avx2" or "baseline". The environment
 * variable EVERBLOOM_KERNEL picks another that the processor supports. All set the same bits. */
const char *evb_version(void);
const char *evb_kernel_name(void);

/* How many processors this process may keep busy, by its affinity and its cgroup's quota. */
uint64_t evb_processors(void);

/* ---- Opening and closing ---- */

typedef struct evb_filter evb_filter;

enum evb_variant {
    EVB_CLASSIC = 1,           /* bits; refuses new keys when full */
    EVB_COUNTING = 2,          /* 4-bit counters, so keys can be removed; refuses when full */
    EVB_SCALABLE = 3,          /* bits; grows */
    EVB_SCALABLE_COUNTING = 4, /* counters; grows */
    EVB_QUOTIENT = 5 /* no Bloom filter but an exact set of 64-bit digests: grows, shrinks, removes,
                        expires and merges, at about 6 bytes a key on disk and 9 in memory */
};

enum evb_layout {
    EVB_LINES = 1,   /* a key's cells lie in a few cache lines: fast */
    EVB_TEXTBOOK = 2 /* k independent cells among m: up to 10% smaller, and slower */
};

/* Which keys a filter takes for the same one. */
enum evb_key_rule {
    EVB_KEYS_BYTES = 1, /* those with the same bytes */
    EVB_KEYS_URL = 2    /* the spellings of one URL; see evb_normalize_url() */
};

/* "scalable-counting", "textbook", "url" and so on; NULL for a number that is none of them. */
const char *evb_variant_name(uint32_t variant);
const char *evb_layout_name(uint32_t layout);
const char *evb_key_rule_name(uint32_t rule);

enum evb_flags {
    EVB_READ_ONLY = 1 << 0, /* open: refuse changes, and need no write permission */
    EVB_CREATE = 1 << 1,    /* open: create the filter if it is missing */
    EVB_REPLACE = 1 << 2,   /* create, save, merge: replace a filter or an empty file */
    EVB_NO_SYNC = 1 << 3,   /* sync only where keys that were synced before depend on it */
    EVB_SALVAGE = 1 << 4,   /* open: to inspect, as far as it can be read; see evb_verify() */
    EVB_HAS_SEED = 1 << 5,  /* `seed` is given even though it may be 0 */
    EVB_GROW = 1 << 6,      /* merge: make the result scalable */
    EVB_DRY_RUN = 1 << 7,   /* merge: fill the report, and write nothing */
    /* For merges of quotient filters alone. */
    EVB_INTERSECT = 1 << 8, /* keep the keys that all inputs hold, each with its earliest expiry */
    EVB_SUBTRACT = 1 << 9,  /* keep the keys of the first input that no other holds */
    EVB_SET_TTL =
        1 << 10, /* give the result `ttl`, or none for 0, counted from each key's last add */
    EVB_CONVERT = 1 << 11, /* make the result a new filter of these options; `capacity` defaults to
                             the number of keys */
    /* Of two inputs, keep just what a union with the second needs to catch up with the first: new
     * keys, renewed expiries and newer notices. */
    EVB_SINCE = 1 << 12
};

/* A field left at 0 takes its default in a new filter, and accepts whatever an existing filter
 * has. NULL in place of the options leaves them all at 0. */
typedef struct evb_options {
    size_t size;
    uint32_t flags;   /* enum evb_flags */
    uint32_t variant; /* default EVB_QUOTIENT; but EVB_SCALABLE if `fpr` or `layout` is given, and
                         EVB_CLASSIC if `cells` is */
    uint32_t layout;  /* default EVB_LINES */
    uint32_t
        shards; /* how many such filters must merge within the rate, at most 65536;
                   default 8 if a Bloom filter grows, else 1; any number of quotient filters do */
    uint64_t
        capacity; /* keys, at most 1e15; required if the filter cannot grow. A scalable one
                     first grows after so many (with `ttl`, per TTL), default 1000000, and a
                     quotient one grows in longer steps until then. Neither must match later. */
    double fpr;   /* ceiling on the false-positive rate, 1e-15 to 0.5; default 1e-6 */
    uint64_t
        ttl; /* seconds after which keys expire, at most 100 years; quotient and scalable only */
    uint64_t seed;   /* of the hash; filters merge only if they share it */
    uint64_t cells;  /* m and k of a textbook filter that has no target rate and never */
    uint64_t hashes; /* refuses a key; give both or neither; k is at most 64 */
    /* Milliseconds since 1970, for expiry; default the system's clock. Queries call it too. */
    int64_t (*clock)(void *context);
    /* Called now and then during a merge, a save, a measurement or a verification, with the bytes
     * done and in all. Returning non-zero stops the work with -ECANCELED. */
    int (*progress)(void *context, uint64_t done, uint64_t total);
    void *context; /* for all callbacks; must outlive the handle */
    /* Called with one line that names the cause, at most once for a handle and for each of these: a
     * checkpoint is due and fails, so the journal keeps growing; leases cannot be shared. */
    void (*warn)(void *context, const char *message);
    /* How many threads a call may use, the caller's included; default 1. Large batches and columns
     * use them (see "Many keys"), and so does the writing of large runs. No thread outlives its
     * call, gets a signal, or calls any function that is given here. */
    uint64_t threads;
    /* An enum evb_key_rule; default EVB_KEYS_BYTES. Filters merge only if they share it. */
    uint64_t key_rule;
    /* In a merge of quotient filters: keep only the keys and notices that evb_route() gives to
     * shard `route` - 1 of `routes`. */
    uint32_t route, routes;
    /* For a filter in memory alone: where it gets all the memory that it keeps between calls,
     * except for staged keys and leases. Give both or neither. The first returns memory that is
     * aligned to 16 bytes and, if asked, zeroed; or NULL, which fails the call with -ENOMEM. The
     * second is told the size that the first was. */
    void *(*allocate)(void *context, size_t size, int zeroed);
    void (*release)(void *context, void *memory, size_t size);
} evb_options;

/* Makes an empty filter at `location`, or in memory if that is NULL. Fails with -EEXIST if the
 * location is taken, unless EVB_REPLACE is set. */
int evb_create(const char *location, const evb_options *options, evb_filter **filter);

/* Opens the filter at `location`; -ENOENT if there is none and EVB_CREATE is not set. A failed
 * open changes nothing. Both functions set *filter to NULL on failure. */
int evb_open(const char *location, const evb_options *options, evb_filter **filter);

/* Shared. Gives each option that is 0 the filter's own value, so that evb_create() makes an empty
 * filter like it. A given `fpr` rules out the filter's `cells`, and given `cells` its `fpr`. */
int evb_inherit_options(evb_filter *filter, evb_options *options);

/* Commits, syncs, and frees the handle even if those fail. NULL is allowed. */
int evb_close(evb_filter *filter);

/* Deletes the filter at `location`, once its writer has committed. Refuses other files. */
int evb_drop(const char *location);

/* The location with its path made absolute, which the caller must free(). */
int evb_absolute(const char *location, char **absolute);

/* Shared. 1 if the location names the filter that the handle has open, and else 0. */
int evb_is_at(const evb_filter *filter, const char *location);

/* ---- One key ---- */

/* Shared. 1 if the key is probably present, 0 if it is certainly absent. */
int evb_contains(evb_filter *filter, const void *key, size_t size);

/* Adds the key: 1 if it was new, 0 if it tested present. On a counting filter each repeat counts,
 * and with a TTL each repeat renews the key. */
int evb_add(evb_filter *filter, const void *key, size_t size);

/* Adds the key only if it tests absent and has no lease, and returns 1; else returns 0. */
int evb_add_new(evb_filter *filter, const void *key, size_t size);

enum evb_removal {
    EVB_ABSENT = 0,    /* the key was not there */
    EVB_REMOVED = 1,   /* the key, or one count of it, was taken away */
    EVB_AMBIGUOUS = 2, /* left in: two merged tiers claim it, and either may be mistaken */
    EVB_STUCK = 3      /* left in: all its counters have reached 15, where they stay */
};

/* Returns an enum evb_removal. A quotient filter forgets the key, and removing one that is not
 * there harms none. A counting filter takes one count away. There, remove only keys that were
 * added: removing a false positive takes counts that belong to other keys. */
int evb_remove(evb_filter *filter, const void *key, size_t size);

/* evb_remove() on a quotient filter, which also leaves a notice, whether or not it has the key. A
 * union that takes the notice in lacks the key, whichever inputs still have it, until a filter that
 * has the notice adds the key again. Notices last 90 days. */
int evb_remove_everywhere(evb_filter *filter, const void *key, size_t size);

/* Shared. How often the key is in a counting filter, up to 15: never too low, sometimes too high.
 * On any other filter, 1 or 0. */
#define EVB_COUNT_MAX 15
int evb_count(evb_filter *filter, const void *key, size_t size);

/* ---- Many keys ----
 *
 * Several times faster, because the memory for many keys is fetched at once. Keys are taken in
 * order, and results[i] is what the call for one key would have returned. `results` may be NULL.
 * The functions return 0; after a failure, the keys not reached have the result EVB_SKIPPED.
 *
 * A call uses one of evb_options.threads for every 32,768 of its keys, and gives the same results,
 * stored bytes and errors as on one thread. A query is split among up to 32 threads. For a change,
 * up to three hash the keys and look them up in a stored quotient filter, ahead of the caller's
 * thread, which makes the changes. A change that is given digests uses that thread alone. */

typedef struct evb_key {
    const void *data;
    size_t size;
} evb_key;

#define EVB_SKIPPED 255

/* The first two are Shared. */
int evb_contains_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results);
int evb_count_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results);
int evb_add_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results);
int evb_add_new_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results);
int evb_remove_batch(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results);

/* ---- Digests ----
 *
 * A filter uses nothing of a key but its digest, so hashing can be done ahead, on other threads. */

typedef struct evb_digest {
    uint64_t low, high;
} evb_digest;

/* The bytes that a filter with EVB_KEYS_URL hashes in place of the key; they lie in the buffer or
 * in the key. The rule never changes, and docs/format.md specifies it. A key stays as it is unless
 * it is a well-formed http or https URL of at most 8192 bytes. */
#define EVB_NORMAL_URL_MAX 24576
evb_key evb_normalize_url(evb_key key, char buffer[EVB_NORMAL_URL_MAX]);

/* Safe beside any other call on the handle except evb_close(). */
void evb_hash(const evb_filter *filter, const evb_key *keys, size_t count, evb_digest *digests);

/* Safe there too. Does, for a stored quotient filter, most of the work of looking the digests up,
 * and leaves hints in their high halves. The next call that is given them then takes less
 * time, and gives the same results. Such digests are equal if their low halves are. */
void evb_look_ahead(evb_filter *filter, evb_digest *digests, size_t count);

/* Which of so many shards, counted from 0, owns each digest's key. The rule never changes, and is
 * the same for all filters that hash alike. There can be up to 65536 shards. */
void evb_route(const evb_digest *digests, size_t count, uint32_t shards, uint32_t *owners);

enum evb_operation {
    EVB_OP_CONTAINS,
    EVB_OP_COUNT,
    EVB_OP_ADD,
    EVB_OP_ADD_NEW,
    EVB_OP_REMOVE,
    EVB_OP_REMOVE_EVERYWHERE
};

/* The batch functions, on digests that evb_hash() made for this filter. Shared for queries. */
int evb_apply(evb_filter *filter, enum evb_operation operation, const evb_digest *digests,
              size_t count, uint8_t *results);

/* Keys in one buffer, as NumPy and Arrow hold them. They need no pointer each, so short ones are
 * much faster, and they are the same keys as in any other call. */
typedef struct evb_column {
    size_t size;
    const void *data;
    size_t count;
    size_t width; /* bytes of each key; or with `offsets`, of each offset: 4 or 8 */
    /* NULL, or count + 1 rising signed integers: key i is data[offsets[i]] up to offsets[i + 1]. */
    const void *offsets;
} evb_column;

/* evb_hash() and evb_apply() for a column. */
int evb_hash_column(const evb_filter *filter, const evb_column *keys, evb_digest *digests);
int evb_apply_column(evb_filter *filter, enum evb_operation operation, const evb_column *keys,
                     uint8_t *results);

/* evb_add_new_batch() in two steps, for a caller who must act on a key before it is marked.
 *
 * evb_stage() takes the writer lock and sets results[i] to 1 for each key that is new, counting a
 * repeat within the call or a leased key as old, but adds nothing. It decides the first so many
 * keys, at least one and at most EVB_STAGE_MAX, and returns how many. evb_add_staged() then adds
 * the first `count` of those found new, for which there is sure to be room, and forgets the others.
 * Any other change, a commit or an abort forgets them all. */
#define EVB_STAGE_MAX 8192
int evb_stage(evb_filter *filter, const evb_digest *digests, size_t count, uint8_t *results);
int evb_add_staged(evb_filter *filter, size_t count);

/* Removes from a quotient filter keys that turned out not to be done with. `expiry` is what
 * evb_info gave when they were added: a key that has been renewed past it is left. */
int evb_take_back(evb_filter *filter, const evb_digest *digests, size_t count, int64_t expiry);

/* ---- Leases ----
 *
 * For a caller who acts on a key without holding the writer lock, and marks it only afterwards:
 *
 *     if (evb_stage(filter, &digest, 1, &is_new) == 1 && is_new) {
 *         evb_lease_staged(filter, 1, 0);
 *         evb_commit(filter);
 *         (fetch(url) ? evb_add_leased : evb_release)(filter, &digest, 1);
 *     }
 *     evb_commit(filter);
 *
 * A leased key is absent to queries, merges and copies, but it is not new to any writer's
 * evb_add_new() or evb_stage(), and a filter that cannot grow keeps room for it. The lease ends
 * when anyone adds the key, or removes it, which counts as EVB_REMOVED. It also ends at its
 * deadline, and when its owner, the handle, releases it, is closed or dies. A forked child owns
 * none. Leases are no part of a commit: evb_abort() neither ends one nor brings one back.
 *
 * Writers share leases through a file beside the filter, whose name ends in ".evb-leases". A handle
 * that cannot use it calls `warn`, and from then on knows only its own. */

/* In place of evb_add_staged(): leases those keys, for so long, or for 0 with no deadline. */
int evb_lease_staged(evb_filter *filter, size_t count, uint64_t timeout_ms);

/* These changes end the handle's leases on the keys, and pass over any key that it has none on. The
 * first adds the keys. If it fails, some may have been released instead. */
int evb_add_leased(evb_filter *filter, const evb_digest *digests, size_t count);
int evb_release(evb_filter *filter, const evb_digest *digests, size_t count);

typedef struct evb_lease_counts {
    size_t size;
    uint64_t own, others;
} evb_lease_counts;

/* Counts the leases on these keys, or for NULL on all keys. It takes no writer lock. */
int evb_count_leases(evb_filter *filter, const evb_digest *digests, size_t count,
                     evb_lease_counts *counts);

/* ---- Commits ----
 *
 * On a filter in memory alone, all but evb_abort() succeed and do nothing. */

/* Takes the writer lock now, so that queries stay true until the commit. */
int evb_begin(evb_filter *filter);

/* 1 if the handle holds the writer lock and another writer is waiting for it, or else 0. */
int evb_is_awaited(evb_filter *filter);

/* Stores the changes and releases the lock. On failure the handle keeps both: try again or abort.
 * Now and then a commit also makes a checkpoint. A large quotient filter does such upkeep in short
 * steps, at commits and between the calls of a large commit, which no reader sees any sooner. */
int evb_commit(evb_filter *filter);

/* Commits, then waits until all that the handle has seen is on the disk. */
int evb_sync(evb_filter *filter);

/* For a stream of commits: evb_commit(), or about once a second evb_sync(). Returns 0 if no sync is
 * owed, or else in how many milliseconds to call again, should nothing else come first. */
int evb_sync_when_due(evb_filter *filter);

/* Undoes the changes since the last commit, by reopening the filter, and releases the lock. */
int evb_abort(evb_filter *filter);

/* Brings in what other handles have committed. When there is nothing, it costs a system call;
 * on a quotient filter in a file, frequent calls mostly cost none. They still see every commit at
 * once, but may take 10 ms to notice that a program such as mv has replaced the file. */
int evb_refresh(evb_filter *filter);

/* Commits, and folds the journal into a new image, so that the filter opens as fast as it can. */
int evb_checkpoint(evb_filter *filter);

/* Commits, and does the upkeep that evb_close() would, unless another writer is at work: it
 * shortens a journal that would slow down readers, and gives dead space back. Call it when a writer
 * has gone idle. On a large quotient filter that can take seconds. */
int evb_tidy(evb_filter *filter);

/* The same in steps of under a quarter of a second. Returns 1 while there is more to do. */
int evb_tidy_step(evb_filter *filter);

/* ---- Copying and merging ----
 *
 * Of the options, these use flags, the callbacks and, in a merge, `fpr`: the result's target,
 * which is otherwise the strictest among the inputs. EVB_SET_TTL and EVB_CONVERT bring in others.
 *
 * Quotient filters merge exactly. If there are Bloom filters among the inputs, the result is one
 * too, and the quotient filters' digests are added to its cells; it must have bits and 64-bit
 * digests. */

/* Writes the filter, as the handle sees it, to another location. */
int evb_save(evb_filter *filter, const char *location, const evb_options *options);

/* The same into a buffer, in the format of a file, which the caller must free(). */
int evb_export(evb_filter *filter, void **bytes, size_t *size);

/* Makes a filter in memory from an export or from the bytes of a file, verifying them all. */
int evb_import(const void *bytes, size_t size, const evb_options *options, evb_filter **filter);

/* The causes of a refused merge that have a way out of their own. */
enum evb_obstacle {
    EVB_SHARED_ORIGIN = 1, /* two counting filters have counts in common */
    EVB_NOT_EXACT,         /* an input is a Bloom filter, and a flag needs quotient filters */
    EVB_OTHER_TTL,
    EVB_TOO_STRICT,  /* a conversion's rate needs 128-bit digests */
    EVB_TOO_SMALL,   /* a conversion's capacity is less than the keys */
    EVB_IRREVERSIBLE /* the output is a quotient input, and would become a Bloom filter */
};

typedef struct evb_merge_report {
    size_t size;
    uint64_t tiers_read;   /* live tiers in the inputs */
    uint64_t tiers_folded; /* of those, how many were folded into another */
    uint64_t tiers_kept;   /* tiers in the result */
    uint64_t bytes;        /* of cells in the result */
    double keys;           /* as in evb_stats */
    uint64_t keys_upper_bound;
    double fpr;            /* measured; after EVB_ERATE, what the result would have had */
    double fpr_target;     /* 0 if none */
    double fpr_needed;     /* after EVB_ERATE, a round `fpr` that is accepted; 0 if none can be */
    uint64_t obstacle;     /* after EVB_EMISMATCH or EVB_EOPTION, an enum evb_obstacle or 0 */
    uint64_t notices;      /* in the result */
    uint64_t keys_dropped; /* that some input had, and a notice kept out of a union */
} evb_merge_report;

/* Writes the union of the filters at `inputs` to `output`, atomically, verifying what it reads.
 * Inputs may have live writers. `output` may be one of them, and then loses no commit; any other
 * existing output needs EVB_REPLACE, as does that of a delta. `report` may be NULL, as may `output`
 * in a dry run. */
int evb_merge(const char *output, const char *const *inputs, size_t count,
              const evb_options *options, evb_merge_report *report);

/* The union of open filters, as their handles see them, as a new filter in memory. If the options
 * have no callback, it takes the first input's clock. */
int evb_union(evb_filter *const *inputs, size_t count, const evb_options *options,
              evb_merge_report *report, evb_filter **filter);

/* ---- Looking inside ---- */

/* What a filter says of itself; no cell is read for it. */
typedef struct evb_info {
    size_t size;
    uint32_t variant, layout, shards;
    uint32_t digest_bits; /* 64 or 128 */
    uint64_t seed;
    uint64_t capacity; /* as given at creation; 0 if none */
    double fpr_target; /* 0 if none */
    uint64_t ttl;      /* seconds; 0 if none */
    uint64_t tiers;    /* expired tiers that no writer has dropped yet included */
    uint64_t bytes;    /* of their cells, or about what a quotient filter's keys need */
    uint64_t origins;  /* independently fed counting filters that went into this one */
    /* The rest is 0 for a filter in memory alone. */
    uint64_t format;        /* version of the stored format */
    uint64_t commit;        /* number of the last commit seen */
    uint64_t image_bytes;   /* all that comes before the journal, dead runs included */
    uint64_t journal_bytes; /* whole commits after the image, or after the latest run */
    uint64_t journal_commits;
    uint64_t synced_bytes;       /* how much of the journal is known to be on the disk */
    uint64_t torn_bytes;         /* an unfinished commit after the journal, which is ignored */
    uint64_t checkpoint_overdue; /* 1 if it is larger than even a busy writer allows */
    uint64_t commits_wait;       /* 1 if each commit waits for the disk, as in LMDB */
    /* For a quotient filter, stored or not. It has no tiers. */
    uint64_t parts; /* see evb_visit_parts() */
    int64_t
        expiry; /* of a key that is added now, in milliseconds since 1970; 0 if there is no TTL */
    uint64_t keys; /* exact if there is no TTL, and otherwise at most so many */
    uint64_t runs; /* see evb_get_run() */
    /* For every filter. */
    uint64_t key_rule; /* enum evb_key_rule */
} evb_info;

/* Shared. */
int evb_get_info(evb_filter *filter, evb_info *info);

/* So many keys go at this time, in milliseconds since 1970. */
typedef struct evb_expiry {
    int64_t expires;
    uint64_t keys;
} evb_expiry;

#define EVB_EXPIRIES_MAX 32

/* A filter's health, measured from the cells of the tiers that have not expired. A quotient
 * filter's keys are counted exactly; it has no tiers, so its capacity and fill are 0. */
typedef struct evb_stats {
    size_t size;
    double keys;               /* estimated distinct keys */
    uint64_t keys_upper_bound; /* 1 if tiers may share keys that were counted more than once */
    uint64_t capacity;         /* keys the present tiers were sized for; 0 if they were not */
    uint64_t room;             /* about how many more keys fit before the filter grows or refuses;
                                  UINT64_MAX if it has no target */
    double fpr;                /* the false-positive rate now */
    double fpr_target;         /* 0 if none */
    double fill;               /* share of the cells that are not zero */
    uint64_t stuck;            /* counters at 15 */
    uint64_t tiers;
    uint64_t bytes; /* of cells */
    /* The soonest first, and then zeros. If there are more times, the last has all the later keys.
     */
    evb_expiry expiring[EVB_EXPIRIES_MAX];
    uint64_t notices; /* see evb_remove_everywhere() */
} evb_stats;

/* Reads and verifies every cell. */
int evb_get_stats(evb_filter *filter, evb_stats *stats);

enum evb_tier_flags {
    EVB_TIER_OPEN = 1 << 0,      /* new keys go here */
    EVB_TIER_SEALED = 1 << 1,    /* closed by a merge */
    EVB_TIER_UNORDERED = 1 << 2, /* counters from a merge; see EVB_AMBIGUOUS */
    EVB_TIER_EXPIRED = 1 << 3    /* ignored by queries; dropped once later keys confirm the clock */
};

typedef struct evb_tier_info {
    size_t size;
    uint32_t id;        /* stays with the tier until a merge */
    uint32_t flags;     /* enum evb_tier_flags */
    uint32_t layout;    /* enum evb_layout */
    uint32_t cell_bits; /* 1 or 4 */
    uint32_t lines;     /* cache lines per key; 0 in the textbook layout */
    uint32_t hashes;    /* cells per key */
    uint64_t cells;
    uint64_t bytes;
    uint64_t capacity; /* keys it was sized for */
    double budget;     /* its share of the target rate; 0 if there is no target */
    int64_t expires;   /* milliseconds since 1970; 0 if never */
    uint64_t offset;   /* of its cells in the image; 0 if they are not in one */
    /* Set by evb_measure_tier() and evb_plan() alone. */
    double keys, fpr, fill;
    uint64_t stuck;
    uint64_t added; /* always set: new keys taken; with counters, all adds less all removals */
} evb_tier_info;

/* Tiers are numbered from 0, the oldest. evb_get_tier() is Shared; evb_measure_tier() also reads
 * and verifies the tier's cells. */
int evb_get_tier(evb_filter *filter, size_t index, evb_tier_info *tier);
int evb_measure_tier(evb_filter *filter, size_t index, evb_tier_info *tier);

/* What evb_create() would make, whether or not this machine could hold it: the filter, and its
 * first tier with the keys, rate and fill expected at capacity. A quotient filter has no tier, so
 * that has only the capacity, and the bytes, keys and rate expected there. */
int evb_plan(const evb_options *options, evb_info *info, evb_tier_info *tier);

typedef struct evb_cell {
    uint64_t position; /* among the tier's cells */
    uint64_t value;
} evb_cell;

/* Shared. The cells of a tier that a key maps to. Returns how many. */
#define EVB_KEY_CELLS_MAX 64
int evb_key_cells(evb_filter *filter, size_t index, const void *key, size_t size,
                  evb_cell cells[EVB_KEY_CELLS_MAX]);

/* Shared. Loads a whole tier and points at its cells, until the next call that is not Shared.
 * Cell i takes `cell_bits` bits from bit i * cell_bits, counting each byte from its low bit. */
int evb_tier_cells(evb_filter *filter, size_t index, const uint8_t **cells);

/* A stored quotient filter keeps its digests in sorted runs, numbered from 0, the newest. The
 * changes in its journal are in none yet. */
typedef struct evb_run_info {
    size_t size;
    uint64_t entries; /* keys, removals, and keys that a newer run has an entry for too */
    uint64_t pieces, bytes;
    uint64_t inputs; /* if it is still being merged, how many of the next runs it will replace */
} evb_run_info;

/* Shared. */
int evb_get_run(evb_filter *filter, size_t index, evb_run_info *run);

/* A part is those of a quotient filter's digests that have one top byte. */
#define EVB_PART_SAMPLES 512
typedef struct evb_part_info {
    size_t size;
    uint64_t keys;           /* expired ones included, until a writer erases them */
    uint64_t spilled, lines; /* 0 */
    uint64_t bytes;          /* its share of evb_info.bytes */
    uint32_t line_slots;     /* the greatest that a sample can be */
    uint32_t kept_bytes;     /* 0 */
    /* How full each step of its range is. A step with its share of the keys is half full. */
    uint8_t samples[EVB_PART_SAMPLES];
} evb_part_info;

/* Reads and verifies each part in turn, and calls `visit` with it. A Bloom filter has none. */
typedef void evb_part_fn(void *context, size_t index, const evb_part_info *part);
int evb_visit_parts(evb_filter *filter, evb_part_fn *visit, void *context);

typedef struct evb_key_info {
    size_t size;
    uint64_t digest, part;
    uint64_t line; /* 0 */
    uint32_t present;
    uint32_t spilled; /* 0 */
    int64_t expires;  /* if it is held, and there is a TTL */
} evb_key_info;

/* What a quotient filter holds of a key. */
int evb_locate_key(evb_filter *filter, const void *key, size_t size, evb_key_info *place);

/* Checks every checksum of a stored filter. Calls `report`, unless NULL, for each damaged part
 * with its place in the file and a description, and returns EVB_EDAMAGED if there was any.
 *
 * A handle opened with EVB_SALVAGE needs only a sound header. It is read-only.
 * If its open met damage, evb_get_info() and evb_get_tier() describe what came before the
 * damage, evb_verify() reports it, and whatever reads cells fails. */
typedef void evb_damage_fn(void *context, uint64_t offset, uint64_t size, const char *what);
int evb_verify(evb_filter *filter, evb_damage_fn *report, void *context);

/* ---- LMDB ---- */

struct MDB_env;
struct MDB_txn;

/* Calls `each` with the name of every filter in the environment at `path`, in byte order. */
int evb_lmdb_list(const char *path, void (*each)(void *context, const char *name), void *context);

/* evb_open() in your own environment, which must outlive the handle. Open it with MDB_NOTLS, and
 * leave one named database, "everbloom", for the library. The library never resizes your map.
 * -EUCLEAN means that a process died while opening the environment: close it and open it again.
 *
 * The writer lock comes before LMDB's: so that no two writers can wait for each other, call
 * evb_begin() and then mdb_txn_begin(). Such a handle takes no change without evb_begin().
 * Within your write transaction, call nothing but queries, changes and evb_lmdb_commit():
 *
 *     evb_begin(filter);
 *     mdb_txn_begin(env, NULL, 0, &txn);
 *     if (evb_add_new(filter, url, size) == 1)
 *         mdb_put(txn, queue, ...);
 *     evb_lmdb_commit(filter, txn);
 *     mdb_txn_commit(txn);            or mdb_txn_abort(txn)
 *     evb_lmdb_end(filter);
 */
int evb_lmdb_open(struct MDB_env *env, const char *name, const evb_options *options,
                  evb_filter **filter);

/* Writes the changes since evb_begin() into your transaction; abort it if this fails. The filter
 * takes no more changes until evb_lmdb_end(). */
int evb_lmdb_commit(evb_filter *filter, struct MDB_txn *txn);

/* Call it when your transaction is over, however it ended. Undoes in the handle whatever did not
 * reach the environment, and releases the writer lock. */
int evb_lmdb_end(evb_filter *filter);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
