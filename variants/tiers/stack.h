/* The contents of a Bloom filter: a stack of tiers, oldest first. Each tier is a Bloom filter of
 * its own, and a key is present if any tier claims it, so the tiers' rates add up.
 *
 * Each tier's ledger has a budget, which is its share of the target rate, and a room: how many new
 * keys are sure to stay within that budget. New keys go to the last tier, the open one. When its
 * room runs out its cells are measured, which usually finds more room. When they show none, a
 * fixed filter refuses new keys, and a scalable filter pushes a new tier. A merge seals tiers: they
 * take no new keys, and their budget becomes the rate that they measure.
 *
 * classic.c has the bits and the fixed capacity, counting.c the counters and removal, and
 * scalable.c the growth. This folder has what they share:
 *
 *   config.c   turns options into a configuration     table.c    lays out and verifies an image
 *   stack.c    pushes and drops tiers                 replay.c   reads the table and the journal
 *   room.c     keeps each tier within its budget      load.c     brings cells into memory
 *   search.c   finds keys, and adds them to a tier    survey.c   scans cells without loading them
 *   inspect.c  measures a filter                      upkeep.c   commits, and asks for checkpoints
 *   merge.c    makes unions */
#pragma once

#include "core/bloom/sizing.h"
#include "core/heap.h"
#include "core/pages.h"
#include "variants/merge.h"

#include <math.h>
#include <stdlib.h>

enum { EVB_TIERS_MAX = 16384, EVB_ORIGINS_MAX = 1 << 20 };
enum { EVB_DEFAULT_SHARDS = 8, EVB_DEFAULT_CAPACITY = 1000000 };

/* A new tier of a scalable filter takes this share of the rate that is left. A larger share makes
 * the first tier smaller and every later one larger; this suits growing some seven times. */
constexpr double EVB_TIER_SHARE = 0.15;

/* A tier in the image's table and in the journal. Stored as it stands here. */
struct evb_entry {
    struct evb_shape shape;
    struct evb_ledger ledger;
};

struct evb_stack {
    struct evb_contents base;
    struct evb_tier *tiers;
    size_t count;
    /* Set in the usual case, which has faster routes: all tiers have the line layout, and so these
     * operations, and the filter has no TTL, no seed and 64-bit digests. */
    const struct evb_tier_ops *common_ops;
    uint32_t next_id;
    uint64_t slack; /* new keys that the open tier was measured to bear, beyond its room */
    /* Counters add up in a merge, so one filter's keys must never come in twice. Each counting
     * filter draws an id at its first add, and a merge keeps them all. */
    uint64_t *origins;
    size_t origin_count;
    struct evb_entry *table; /* the image's, or NULL */
    uint64_t loading_cost;   /* of loading chunk by chunk so far; see load.c */
    uint64_t bulk_bytes;     /* see evb_stack_consider_bulk() */
    bool has_committed;      /* see evb_survey_prepare() */
};

static inline struct evb_stack *evb_stack_of(const struct evb_contents *contents)
{
    return (struct evb_stack *)contents;
}

static inline unsigned evb_cell_bits(const struct evb_stack *stack)
{
    return stack->base.variant->counts ? 4 : 1;
}

static inline bool evb_tier_live(const struct evb_tier *tier, int64_t now)
{
    return tier->ledger.expires > now;
}

/* The tier that new keys go to, or NULL. */
static inline struct evb_tier *evb_stack_open_tier(const struct evb_stack *stack)
{
    if (!stack->count || stack->tiers[stack->count - 1].ledger.flags & EVB_SEALED)
        return NULL;
    return &stack->tiers[stack->count - 1];
}

/* ---- config.c ---- */

/* Checks the options and completes the configuration, but pushes no tier. */
int evb_stack_configure(struct evb_stack *stack, const evb_options *options);
bool evb_stack_config_valid(const struct evb_stack *stack);
/* The part of the target that tiers may use. The rest is kept for digests that collide. */
double evb_usable_rate(const struct evb_config *config);
/* By how much the collisions among so many keys exceed the part that is kept for them, or 0. */
double evb_collision_excess(const struct evb_config *config, double keys);

/* ---- stack.c ---- */

/* Appends a tier that has no memory yet. Pointers to the others do not survive a success. */
int evb_stack_push(struct evb_stack *stack, struct evb_entry entry);
/* Removes a tier. Dropping it also notes that among the changes. */
void evb_stack_erase(struct evb_stack *stack, struct evb_tier *tier);
int evb_stack_drop(struct evb_stack *stack, struct evb_tier *tier);
struct evb_tier *evb_stack_find(const struct evb_stack *stack, uint32_t id);
/* Zeroed cells for a tier of this shape. */
int evb_stack_allocate(const struct evb_stack *stack, const struct evb_shape *shape,
                       uint64_t **words);
/* Notes a new tier, or a new ledger, among the changes. */
void evb_stack_note(struct evb_stack *stack, struct evb_tier *tier);
int evb_stack_add_origins(struct evb_stack *stack, const uint64_t *origins, size_t count);
/* Gives a counting filter its origin, if it has none yet. */
int evb_stack_draw_origin(struct evb_stack *stack);
uint64_t evb_stack_bytes(const struct evb_stack *stack);

/* ---- room.c ---- */

double evb_sum_budgets(const struct evb_stack *stack, bool sealed);
/* What all the tiers that no merge has sealed may use together. Shards that each stay within it
 * can be merged within the target. */
double evb_allowance(const struct evb_stack *stack);
/* The entry of a next tier, sized for so many keys within the budget. */
struct evb_entry evb_next_entry(const struct evb_stack *stack, uint64_t capacity, double budget,
                                int64_t expires);
/* When a key that is added now expires; 0 if there is no TTL. */
int64_t evb_stack_expiry(const struct evb_stack *stack, int64_t now);
/* Whether a tier may be dropped: trusted time (see expiry.h) confirms that it has expired, or it
 * took no key and its slice is not the present one. */
bool evb_tier_erasable(const struct evb_stack *stack, const struct evb_tier *tier, int64_t now);
/* The open tier, or NULL if there is none or it belongs to another slice of the TTL. */
struct evb_tier *evb_current_tier(const struct evb_stack *stack, int64_t now);
/* How many new keys a tier with this tally may take. */
uint64_t evb_measured_room(const struct evb_stack *stack, const struct evb_tier *tier,
                           const struct evb_tally *tally);
/* How many of so many new keys the current tier has room for, measuring it if need be. */
int evb_stack_find_room(struct evb_stack *stack, size_t count, int64_t now);

/* A fixed counting filter lives on by removals, so it is often full for good. */
static inline bool evb_is_fixed_counting(const struct evb_stack *stack)
{
    return stack->base.variant->removes && !stack->base.variant->grows &&
           stack->base.config.target != 0;
}

/* ---- load.c ---- */

int evb_load_tier(struct evb_stack *stack, struct evb_tier *tier);
/* Loads and tallies a whole tier. */
int evb_stack_measure(struct evb_stack *stack, struct evb_tier *tier, struct evb_tally *tally);

/* ---- Operations, as variant.h describes them ---- */

EVB_OP(apply, evb_bits_apply); /* classic.c */
EVB_OP(apply_one, evb_bits_apply_one);
EVB_OP(create, evb_fixed_create);
EVB_OP(make_room, evb_fixed_make_room);
EVB_OP(headroom, evb_fixed_headroom);
EVB_OP(apply, evb_counters_apply); /* counting.c */
EVB_OP(apply_one, evb_counters_apply_one);
EVB_OP(inherit, evb_tiers_inherit);       /* config.c */
EVB_OP(clear, evb_tiers_clear);           /* stack.c */
EVB_OP(expire, evb_tiers_expire);         /* room.c */
EVB_OP(add_absent, evb_tiers_add_absent); /* search.c */
EVB_OP(verify, evb_tiers_verify);         /* table.c */
EVB_OP(admits, evb_tiers_admit);          /* replay.c */
EVB_OP(read_table, evb_tiers_read_table);
EVB_OP(replay, evb_tiers_replay);
EVB_OP(load, evb_tiers_load); /* load.c */
EVB_OP(detach, evb_tiers_detach);
EVB_OP(write, evb_tiers_write);   /* survey.c */
EVB_OP(append, evb_tiers_append); /* upkeep.c */
EVB_OP(upkeep, evb_tiers_upkeep);
EVB_OP(describe, evb_tiers_describe); /* inspect.c */
EVB_OP(measure, evb_tiers_measure);
EVB_OP(get_tier, evb_tiers_get_tier);
EVB_OP(key_cells, evb_tiers_key_cells);
EVB_OP(tier_cells, evb_tiers_tier_cells);

/* The entries that all the Bloom variants' tables have alike. */
#define EVB_TIERS_OPS                                                                              \
    .size = sizeof(struct evb_stack), .inherit = evb_tiers_inherit, .clear = evb_tiers_clear,      \
    .expire = evb_tiers_expire, .add_absent = evb_tiers_add_absent, .take_back = evb_no_take_back, \
    .look_ahead = evb_no_look_ahead, .admits = evb_tiers_admit,                                    \
    .read_table = evb_tiers_read_table, .replay = evb_tiers_replay, .load = evb_tiers_load,        \
    .detach = evb_tiers_detach, .append = evb_tiers_append, .write = evb_tiers_write,              \
    .rewrite = evb_no_rewrite, .upkeep = evb_tiers_upkeep, .describe = evb_tiers_describe,         \
    .measure = evb_tiers_measure, .verify = evb_tiers_verify, .get_tier = evb_tiers_get_tier,      \
    .key_cells = evb_tiers_key_cells, .tier_cells = evb_tiers_tier_cells, .get_run = evb_no_run,   \
    .visit_parts = evb_no_parts, .key_place = evb_no_key_place
