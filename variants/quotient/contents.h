/* The contents of a quotient filter: an exact set of digests.
 *
 *   members.c  finds, adds and removes keys, and notes the changes
 *   index.c    sorts a large commit by part, so that a reader can skip most of it
 *   times.c    keeps the slices of a TTL
 *   parts.c    reads and writes the parts of an image
 *   recall.c   brings image and journal into memory: for a few keys, a few parts, or all
 *   pass.c     goes through all parts in turn, to measure them, to write them, or both
 *   combine.c  makes unions, intersections and differences, a part at a time */
#pragma once

#include "core/quotient/set.h"
#include "variants/variant.h"

#include <stdatomic.h>

enum { EVB_SLICES_KEPT = 32 }; /* three times what steady traffic needs */

/* This structure and the next are stored as they stand here. */
struct evb_times {
    int64_t erased; /* what has expired by this time is gone, whatever the clock says */
    int64_t slices[EVB_SLICES_KEPT]; /* those since that took keys, in that order; then zeros */
};

struct evb_part_table {
    struct evb_part_entry {
        uint32_t lines, spilled;
        uint64_t keys;
    } parts[EVB_PARTS];
    struct evb_times times;
    evb_expiry expiring[EVB_EXPIRIES_MAX]; /* how many of the image's keys go when */
};

struct evb_quotient {
    struct evb_contents base;
    /* All keys, once they are loaded. Until then `recent` has the keys last asked about. */
    struct evb_set *_Atomic whole;
    struct evb_set *recent;
    uint64_t recalling_cost; /* of those so far; see recall.c */
    uint64_t salt;

    struct evb_part_table *table;    /* the image's, or NULL */
    uint64_t offsets[EVB_PARTS + 1]; /* where its parts start, and where the last ends */
    uint64_t keys;                   /* with a TTL, at most so many */

    struct evb_times times;
    int64_t clock_slice, expiry; /* a key added in that slice of the clock gets this expiry */
    int64_t record_expiry;       /* in the journal's last record of a time; 0 if it has none */
};

static inline struct evb_quotient *evb_quotient_of(const struct evb_contents *contents)
{
    return (struct evb_quotient *)contents;
}

/* The set that has the keys which load() was last given. */
EVB_INLINE struct evb_set *evb_quotient_set(const struct evb_quotient *quotient)
{
    struct evb_set *whole = atomic_load_explicit(&quotient->whole, memory_order_relaxed);
    return whole ? whole : quotient->recent;
}

/* The most keys that keep the target: an absent key tests present if it shares a digest with one.
 */
static inline uint64_t evb_most_keys(const struct evb_config *config)
{
    return (uint64_t)(config->target * 0x1p64);
}

/* ---- members.c ---- */

EVB_OP(apply, evb_quotient_apply);
EVB_OP(apply_one, evb_quotient_apply_one);
EVB_OP(make_room, evb_quotient_make_room);
EVB_OP(add_absent, evb_quotient_add_absent);
EVB_OP(take_back, evb_quotient_take_back);

/* Notes when the adds that follow expire. There is room for the record. */
void evb_quotient_note_expiry(struct evb_quotient *quotient, int64_t expires, bool witnessed);

/* Adds any number of another filter's digests, with the expiry that they have there. */
int evb_quotient_import(struct evb_quotient *quotient, const uint64_t *digests, size_t count,
                        int64_t expires);

/* ---- index.c ---- */

EVB_OP(seal, evb_quotient_seal);

/* ---- times.c ---- */

EVB_OP(expire, evb_quotient_expire);

/* When a key that is added now expires. */
int64_t evb_times_expiry(const struct evb_times *times, uint64_t ttl, int64_t now);
/* The time up to which expired keys may be erased. */
int64_t evb_times_erasable(const struct evb_times *times, uint64_t ttl, int64_t now);
/* Returns whether it differs from the slice noted last. */
bool evb_times_note(struct evb_times *times, int64_t slice);
void evb_times_erase(struct evb_times *times, int64_t until);

static inline bool evb_time_possible(int64_t time)
{
    return time > 0 && time < 2 * EVB_TIME_MAX;
}

/* ---- parts.c ---- */

EVB_OP(read_table, evb_quotient_read_table);
EVB_OP(verify, evb_quotient_verify);

/* A part of up to so many keys is stored as one line and a spill, which fill one block. */
enum { EVB_PACKED_KEYS = 500 };

/* Sets the offsets and the count of keys from an image's table. */
void evb_locate_parts(struct evb_quotient *quotient, const struct evb_part_table *table);

/* Reads a part of the image into a set, in which that part is empty. */
int evb_part_read(const struct evb_quotient *quotient, unsigned index, struct evb_set *set);

/* Whether the image holds a digest, and if so with a TTL when it expires. Reads a few blocks. */
int evb_part_probe(const struct evb_quotient *quotient, uint64_t digest, int64_t *expires);

/* Parts on their way to a draft, in order. */
struct evb_part_writer {
    struct evb_output *output;
    uint64_t offset; /* of the first byte in the buffer */
    char *buffer;
    size_t size;
};
int evb_parts_begin(struct evb_part_writer *writer, const struct evb_config *config,
                    uint64_t likely_bytes);
/* Uses the scratch memory of `worker`. */
int evb_part_write(struct evb_part_writer *writer, const struct evb_set *set, unsigned index,
                   struct evb_set *worker, struct evb_part_entry *entry);
/* As evb_output_end(). */
int evb_parts_end(struct evb_part_writer *writer, int result, const struct evb_part_table *table);

/* ---- recall.c ---- */

EVB_OP(replay, evb_quotient_replay);
EVB_OP(skim, evb_quotient_skim);
EVB_OP(load, evb_quotient_load);
EVB_OP(read_little, evb_quotient_read_little);

/* An empty set that suits the filter. */
int evb_quotient_new_set(struct evb_quotient *quotient, bool timed, struct evb_set **set);

/* evb_set_apply() for any number of digests, whose outcomes are not wanted. */
int evb_set_apply_all(struct evb_set *set, struct evb_set_call call);

/* Makes `recent` right for these digests, whatever it costs. */
int evb_recall_keys(struct evb_quotient *quotient, const uint64_t *digests, size_t stride,
                    size_t count);

/* A way through a filter's parts in order, which leaves no more of it loaded than was. Start it as
 * {quotient, bytes}: if there is a journal, parts are read about so many bytes at a time. */
struct evb_part_reader {
    struct evb_quotient *quotient;
    uint64_t window_bytes;
    uint64_t most_bytes; /* a long journal widens the window, but not past this, unless it is 0 */
    struct evb_set *window; /* to be freed */
    unsigned first, end;    /* the parts in it */
};
/* Points *set at a set that has this part, until the next call. */
int evb_reader_part(struct evb_part_reader *reader, unsigned index, const struct evb_set **set);

/* ---- pass.c ---- */

EVB_OP(write, evb_quotient_write);
EVB_OP(measure, evb_quotient_measure);
EVB_OP(visit_parts, evb_quotient_visit_parts);
EVB_OP(key_place, evb_quotient_key_place);

/* Within this much, bloom-stats stays under 48 MiB. */
enum { EVB_WINDOW_BYTES = 24 << 20 };

struct evb_pass {
    /* Gives each part in turn, as evb_reader_part() does. */
    int (*part)(void *source, unsigned index, const struct evb_set **set);
    void *source;
    struct evb_quotient *like; /* for evb_quotient_new_set() */
    struct evb_config config;
    int64_t now;
    const evb_options *options; /* for progress */
    uint64_t likely_bytes;
    bool keeps_rate; /* fail if there are too many keys for the target */

    struct evb_part_table table; /* set its times; the pass fills in the rest */
    evb_stats stats;
};
/* Writes and publishes an image, unless `output` is NULL. */
int evb_pass_run(struct evb_pass *pass, struct evb_output *output);

/* ---- combine.c ---- */

EVB_OP(merge, evb_quotient_merge);
EVB_OP(list, evb_quotient_list);
EVB_OP(absorb, evb_quotient_absorb);
