/* What a variant is: one table of operations on a filter's contents. The handle in filter/ takes
 * locks, follows the store and commits. It calls the same operations whatever the variant, so every
 * variant has them all; defaults.c has those that refuse or do nothing. */
#pragma once

#include "core/list.h"
#include "storage/format/journal.h"
#include "storage/format/output.h"
#include "variants/expiry.h"

constexpr double EVB_RATE_MIN = 1e-15;
constexpr double EVB_RATE_MAX = 0.5;
constexpr double EVB_DEFAULT_RATE = 1e-6;
constexpr uint64_t EVB_CAPACITY_MAX = 1'000'000'000'000'000;
constexpr uint64_t EVB_TTL_MAX = UINT64_C(36525) * 86400;
enum { EVB_SHARDS_MAX = 65536 };

/* Operations take the time in milliseconds. A filter with no TTL is spared the clock, and gets
 * this. */
constexpr int64_t EVB_TIMELESS = -1;

/* Each variant's own structure begins with this, and starts zeroed. */
struct evb_contents {
    const struct evb_variant_ops *variant;
    /* If set, a faster way to one key's answer, hashing and all, once everything is loaded. */
    int (*contains)(const struct evb_contents *contents, const void *key, size_t size);
    struct evb_config config;
    struct evb_changes changes;
    const struct evb_stored *stored;
};

/* Is told the result of checking some stored bytes. Returns that result, but 0 for damage. */
typedef int evb_check_fn(void *context, uint64_t offset, uint64_t size, int result);

/* How much of a filter has been read from its store. */
enum evb_residence {
    EVB_PARTLY_LOADED, /* the next key may need load() */
    EVB_READ_IN_PLACE, /* no key needs load(), because lookups read the store */
    EVB_ALL_LOADED     /* no key needs load() or the store */
};

enum evb_figures { EVB_NO_FIGURES, EVB_MEASURED, EVB_EXPECTED };

/* What a writer may have to do besides appending its changes. */
enum evb_upkeep {
    EVB_CHECKPOINT = 1 << 0, /* replace the store by a new image, changes and all, under the lock */
    EVB_REWRITE = 1 << 1,    /* the same for a large filter: write the image in steps */
    EVB_FLUSH = 1 << 2,      /* append the journal and the changes as a run */
    EVB_COMPACT = 1 << 3,    /* append some runs merged; the journal must be empty */
    EVB_OVERDUE = 1 << 4,    /* the store is larger than even a busy writer lets it get */
    EVB_CONVERT_FORMAT = 1 << 5 /* no change can be stored until a checkpoint has been made */
};

/* A new image that is being written in steps. The variant keeps most of this. */
struct evb_rewrite {
    struct evb_output output;
    uint64_t offset;             /* where the draft ends */
    uint64_t old_size;           /* of the store, at the last step */
    uint64_t commit;             /* the first whose changes this round takes in */
    uint64_t next_commit;        /* the same for the next round */
    uint64_t next;               /* the first digest of the next step */
    struct evb_list round, runs; /* the run of this round, and those of the earlier ones */
};

enum evb_rewrite_phase { EVB_REWRITE_BEGIN, EVB_REWRITE_STEP, EVB_REWRITE_END };

/* What a writer has been doing, which decides what upkeep is due. */
struct evb_activity {
    bool idle;
    uint64_t written;                  /* bytes that it has appended to this image */
    const struct evb_rewrite *rewrite; /* that it has begun, or NULL */
};

struct evb_variant_ops {
    enum evb_variant number;
    const char *name;
    size_t size; /* of its structure */
    bool grows, expires;
    bool counts; /* an add counts each repeat */
    enum { EVB_NO_REMOVAL, EVB_REMOVES_HERE, EVB_REMOVES_EVERYWHERE } removes;
    const struct evb_variant_ops *growing; /* what EVB_GROW makes of it */

    /* Completes the configuration of a new, empty filter. No cell takes memory before detach(). */
    int (*create)(struct evb_contents *contents, const evb_options *options, int64_t now);
    /* The part of evb_inherit_options() for `fpr`, `layout`, `shards`, `cells` and `hashes`. */
    void (*inherit)(const struct evb_contents *contents, evb_options *options);
    void (*clear)(struct evb_contents *contents);

    /* ---- Keys, after load() has been given their digests ---- */

    /* Before each change to a filter with a TTL. */
    int (*expire)(struct evb_contents *contents, int64_t now);
    /* At most EVB_BLOCK keys. Returns how many it did: at least one, or else a failure. */
    int (*apply)(struct evb_contents *contents, enum evb_operation operation,
                 const evb_digest *digests, size_t count, uint8_t *results, int64_t now);
    /* One key, for less than a block of one costs. Returns its result. */
    int (*apply_one)(struct evb_contents *contents, enum evb_operation operation, evb_digest digest,
                     int64_t now);
    /* Staging adds keys that are distinct and absent in two steps. make_room() returns how many of
     * them, at least one if there are any, add_absent() is sure to add at the same `now`. */
    int (*make_room)(struct evb_contents *contents, const evb_digest *digests, size_t count,
                     int64_t now);
    int (*add_absent)(struct evb_contents *contents, const evb_digest *digests, size_t count,
                      int64_t now);
    /* How many of `count` new keys the filter could take before it is full for good. */
    int64_t (*headroom)(struct evb_contents *contents, uint64_t count, int64_t now);
    /* At most EVB_BLOCK keys; see evb_take_back(). */
    int (*take_back)(struct evb_contents *contents, const evb_digest *digests, size_t count,
                     int64_t expiry);
    /* At most EVB_BLOCK keys; see evb_look_ahead(). Returns whether it changed the digests. Another
     * thread may be using the contents for anything but reading the store. */
    bool (*look_ahead)(struct evb_contents *contents, evb_digest *digests, size_t count);

    /* ---- The store ---- */

    /* Whether the variant could have written this header. */
    bool (*admits)(const struct evb_contents *contents, const struct evb_header *header);
    /* Takes over the image's table, whose checksum holds, even on failure. */
    int (*read_table)(struct evb_contents *contents, void *table);
    /* Takes in a journal record that ends at byte `end`. Returns 0 if it is impossible, else 1. */
    int (*replay)(struct evb_contents *contents, const struct evb_record *record, uint64_t end);
    /* Reads what the digests need, or for NULL everything. Returns an enum evb_residence. */
    int (*load)(struct evb_contents *contents, const evb_digest *digests, size_t count);
    /* Loads everything for good: the filter has no store, or is about to have none. */
    int (*detach)(struct evb_contents *contents, int64_t now);
    /* Appends a commit at *end, and moves *end past it. For `work` 0 the commit is the changes, as
     * records. A flush leaves the contents as they are until it is replayed. A compaction moves
     * them to its runs, and leaves out the changes. */
    int (*append)(struct evb_contents *contents, enum evb_upkeep work,
                  struct evb_commit_point *end);
    /* Writes and publishes an image, changes and all. If the output is the contents' own store,
     * they move to the new image, or return 1 to be read afresh from it. */
    int (*write)(struct evb_contents *contents, struct evb_output *output);
    /* BEGIN starts a draft, and END publishes it, changes and all, or discards it. A STEP returns 1
     * if the rewrite has fallen so far behind other writers that it should be left to them. */
    int (*rewrite)(struct evb_contents *contents, struct evb_rewrite *rewrite,
                   enum evb_rewrite_phase phase);
    /* What is due, as flags of enum evb_upkeep. */
    unsigned (*upkeep)(const struct evb_contents *contents, const struct evb_activity *activity);

    /* ---- Looking inside, as everbloom.h describes ---- */

    void (*describe)(const struct evb_contents *contents, int64_t now, evb_info *info);
    int (*measure)(struct evb_contents *contents, const evb_options *options, int64_t now,
                   evb_stats *stats);
    /* `whole` says that the journal was read to its end. */
    int (*verify)(const struct evb_contents *contents, bool whole, evb_check_fn *check,
                  void *context);
    /* evb_plan() asks every variant for the EVB_EXPECTED figures of tier 0. */
    int (*get_tier)(struct evb_contents *contents, size_t index, enum evb_figures figures,
                    const evb_options *options, int64_t now, evb_tier_info *tier);
    int (*key_cells)(struct evb_contents *contents, size_t index, evb_digest digest,
                     evb_cell *cells);
    int (*tier_cells)(struct evb_contents *contents, size_t index, const uint8_t **cells);
    int (*get_run)(const struct evb_contents *contents, size_t index, evb_run_info *run);
    int (*visit_parts)(struct evb_contents *contents, evb_part_fn *visit, void *context);
    int (*key_place)(struct evb_contents *contents, evb_digest digest, int64_t now,
                     evb_key_info *place);
};

/* Declares a function that fills one of those fields. */
#define EVB_OP(field, name) typeof(*((struct evb_variant_ops *)0)->field) name

extern const struct evb_variant_ops evb_quotient, evb_classic, evb_counting, evb_scalable,
    evb_scalable_counting;

/* ---- registry.c ---- */

/* The contents of a new filter, of the variant that the options choose. Free them in any case. */
int evb_contents_create(const evb_options *options, int64_t now, const struct evb_stored *stored,
                        struct evb_contents **contents);
/* Contents of the header's variant, which have yet to be given their table. */
int evb_contents_for(const struct evb_header *header, const struct evb_stored *stored,
                     struct evb_contents **contents);
void evb_contents_free(struct evb_contents *contents);

/* ---- defaults.c ---- */

EVB_OP(take_back, evb_no_take_back);
EVB_OP(look_ahead, evb_no_look_ahead);
EVB_OP(rewrite, evb_no_rewrite);
EVB_OP(key_cells, evb_no_key_cells);
EVB_OP(tier_cells, evb_no_tier_cells);
EVB_OP(get_run, evb_no_run);
EVB_OP(visit_parts, evb_no_parts);
EVB_OP(key_place, evb_no_key_place);

/* Fails unless the index of a "tier" or a "run" is below the count. */
int evb_check_index(const char *what, size_t index, size_t count);
/* The end of append() for `work` 0, once the variant has added its own last records. */
int evb_append_records(struct evb_contents *contents, struct evb_commit_point *end);

static inline evb_info evb_describe(const struct evb_contents *contents)
{
    evb_info info = {0};
    contents->variant->describe(contents, EVB_TIMELESS, &info);
    return info;
}

static inline const char *evb_contents_name(const struct evb_contents *contents)
{
    return contents->stored->location ? contents->stored->location : "a filter in memory";
}

static inline bool evb_gives_seed(const evb_options *options)
{
    return options->seed || options->flags & EVB_HAS_SEED;
}

static inline int evb_report_progress(const evb_options *options, uint64_t done, uint64_t total)
{
    bool stops = options && options->progress && options->progress(options->context, done, total);
    return stops ? evb_fail(-ECANCELED, "cancelled") : 0;
}
