/* The contents of a quotient filter: an exact set of digests, each with the time when it expires.
 *
 * In memory alone the set is one hash table, `added`. A stored filter is four layers, of which the
 * first to have an entry for a digest decides:
 *
 *   added     keys added since the last manifest   } the table: what the journal and the handle's
 *   removed   keys removed since then              } own changes say, in private memory
 *   spilled   runs in a temporary file, made when the table fills before it can be flushed
 *   runs      the runs that the last manifest lists, read in place
 *
 *              change, replay              spill                 flush, compaction, rewrite
 *   (empty) ------------------> table --------------> spilled ------------------------------> runs
 *
 * Whatever writes runs to the store ends with a manifest. Every handle, the writer included, learns
 * of the runs by reading that manifest, and then empties its table and drops what it has spilled.
 * Only the writer of a compaction keeps both, as they may hold changes that it has yet to commit.
 *
 * An entry is written only if it changes the answer, so the count of keys is always exact.
 *
 *   members.c   finds, adds and removes keys, and records the changes
 *   table.c     keeps the table within its memory
 *   spill.c     keeps runs in a temporary file
 *   notices.c   keeps the notices of keys that were removed everywhere
 *   times.c     keeps the slices of a TTL
 *   census.c    counts the keys that expire at each time
 *   manifest.c  reads and makes manifests, and replays the journal
 *   upkeep.c    decides when to flush, compact and rewrite, and does the first two
 *   image.c     writes an image, at once or in steps, and loads one into memory
 *   combine.c   makes unions, intersections and differences
 *   inspect.c   measures and verifies
 *   format_2.c  reads the format of release 2.0 */
#pragma once

#include "storage/runs/writer.h"
#include "variants/merge.h"

enum { EVB_SLICES_KEPT = 32 }; /* three times what steady traffic needs */

/* Stored as it stands here. */
struct evb_times {
    int64_t erased; /* what has expired by this time is gone, whatever the clock says */
    /* The later slices in which keys were added, in the order of their use; then zeros. */
    int64_t slices[EVB_SLICES_KEPT];
};

/* How many keys there are, and with a TTL when they expire. Erased keys are not counted. */
struct evb_census {
    uint64_t keys;
    struct evb_cohort {
        int64_t expires;
        uint64_t keys;
        uint64_t left; /* keys renewed or removed since the last commit, for its leave record */
    } *cohorts;        /* the soonest first */
    size_t count, capacity;
};

struct evb_table {
    struct evb_set *added, *removed; /* NULL until they are needed */
    uint64_t changes;
    int64_t times[EVB_LABELS - 1]; /* the different expiry times in `added` */
    size_t time_count;
};

struct evb_spill {
    struct evb_runs runs;
    uint64_t end; /* of its file */
};

struct evb_notices {
    struct evb_timed *slots; /* a hash table of those that are in no run */
    const evb_options *heap; /* whose allocator holds the slots */
    size_t count, slot_count;
    uint64_t salt;
    struct evb_spill spilled;
    struct evb_runs runs;
};

struct evb_quotient {
    struct evb_contents base;
    bool in_memory;
    struct evb_table table;
    struct evb_spill spilled;
    struct evb_runs runs;
    struct evb_notices notices;
    struct evb_list counts; /* what the last manifest has before its list of runs */
    int64_t runs_erased;    /* times.erased as that manifest has it, which no abort can take back */
    uint32_t
        runs_id; /* new for each manifest that is read; it tells a fresh hint from a stale one */
    uint64_t flushed; /* entries of the handle's latest flush for which no step has been taken */
    /* Of an image in format 2, whose digests become `runs` in a temporary file when first needed.
     */
    struct evb_part_table *format_2;
    bool format_2_loaded;

    /* In memory, and in format 2, a TTL makes its keys an upper bound and its cohorts unknown. */
    struct evb_census census;
    struct evb_times times;
    int64_t clock_slice, expiry; /* a key added in that slice of the clock gets this expiry */
    int64_t record_expiry;       /* in the journal's last record of a time; 0 if it has none */
};

static inline struct evb_quotient *evb_quotient_of(const struct evb_contents *contents)
{
    return (struct evb_quotient *)contents;
}

/* The most keys that keep the target: an absent key tests present if it shares a digest with one.
 */
static inline uint64_t evb_most_keys(const struct evb_config *config)
{
    return (uint64_t)(config->target * 0x1p64);
}

/* A key is present if its time is later than this. */
EVB_INLINE int64_t evb_horizon(const struct evb_quotient *quotient, int64_t now)
{
    return MAX(now, quotient->times.erased);
}

/* ---- members.c ---- */

EVB_OP(apply, evb_quotient_apply);
EVB_OP(apply_one, evb_quotient_apply_one);
EVB_OP(make_room, evb_quotient_make_room);
EVB_OP(add_absent, evb_quotient_add_absent);
EVB_OP(take_back, evb_quotient_take_back);
EVB_OP(look_ahead, evb_quotient_look_ahead);

/* The times of at most EVB_BLOCK digests: EVB_REMOVAL for those that have no entry. */
int evb_quotient_find(struct evb_quotient *quotient, const uint64_t *digests, size_t stride,
                      size_t count, int64_t *times);

/* ---- table.c ---- */

/* An empty set with a random salt. */
int evb_quotient_new_set(const evb_options *heap, bool timed, struct evb_set **set);
/* Before a change, or a record, that gives keys this time. It spills a table that is full. */
int evb_table_prepare(struct evb_quotient *quotient, int64_t time);
/* Gives at most EVB_BLOCK digests the time that evb_table_prepare() was told. A digest's outcome is
 * EVB_UNTOUCHED if it had that time in the table already. A failure changes nothing. */
int evb_table_put(struct evb_table *table, const uint64_t *digests, size_t count, int64_t time,
                  uint8_t *outcomes);
/* Whether a writer should flush the table now, so that the next commits need not spill. */
bool evb_table_is_crowded(const struct evb_table *table);
/* Empties the table, and drops the spilled runs. */
void evb_table_reset(struct evb_quotient *quotient);

/* Moves the table's entries to a spilled run. */
int evb_table_spill(struct evb_quotient *quotient);

/* A scan that has no sources yet. */
static inline struct evb_scan evb_scan_for(const struct evb_quotient *quotient, int64_t erased)
{
    return (struct evb_scan){.threads = quotient->base.stored->options->threads, .erased = erased};
}
/* Adds the table and the spilled runs to a scan, and then so many of the store's runs. */
void evb_scan_layers(struct evb_scan *scan, size_t input, struct evb_quotient *quotient,
                     size_t runs);
/* The same for all the layers. */
int evb_scan_filter(struct evb_scan *scan, size_t input, struct evb_quotient *quotient);

/* ---- spill.c ---- */

/* Begins a run that is newer than the other spilled runs. Call evb_spill_end() even after a
 * failure, and otherwise once the run has been ended: lookups then find the run. */
int evb_spill_begin(struct evb_spill *spill, const struct evb_stored *stored,
                    struct evb_run_writer *writer);
int evb_spill_end(struct evb_spill *spill, struct evb_run_writer *writer, int result);
/* Spills a scan's digests as one run, and ends the scan. */
int evb_spill_scan(struct evb_spill *spill, const struct evb_stored *stored, struct evb_scan *scan);
void evb_spill_clear(struct evb_spill *spill);

/* ---- notices.c ---- */

/* For at most EVB_BLOCK keys that have just been removed everywhere. */
int evb_quotient_add_notices(struct evb_contents *contents, const evb_digest *digests,
                             size_t count);

/* Notices last 90 days: those up to the time that this returns count for nothing. */
int64_t evb_notices_lapsed(const evb_options *options);
/* The times of at most EVB_BLOCK digests' notices, or 0 for those that have none. */
int evb_notices_find(struct evb_notices *notices, const uint64_t *digests, size_t stride,
                     size_t count, int64_t *times);
/* Before a block of notices is put. Spills their table if it is full, and makes the next commit a
 * flush, since the journal has no record for a notice. */
int evb_notices_prepare(struct evb_quotient *quotient);
int evb_notices_put(struct evb_notices *notices, uint64_t digest, int64_t time, int64_t lapsed);
/* Forgets the notices that have not been flushed. */
void evb_notices_reset(struct evb_notices *notices);
/* An upper bound on the number of notices, which takes no scan. */
uint64_t evb_notices_entries(const struct evb_notices *notices);
/* Counts the notices that have not lapsed by the options' clock. */
int evb_notices_count(struct evb_quotient *quotient, const evb_options *options, uint64_t *count);
/* Adds all the notices to a scan. Do so before adding the same input's keys. */
void evb_scan_notices(struct evb_scan *scan, size_t input, struct evb_notices *notices);
/* Ends the writer's list with the runs of notices. With `all` it merges every notice into one run.
 * Otherwise it writes the new notices as a run, and lists the older runs as they are. */
int evb_notices_write(struct evb_quotient *quotient, struct evb_run_writer *writer, bool all);

/* ---- times.c ---- */

EVB_OP(expire, evb_quotient_expire);

/* When a key that is added now expires. */
int64_t evb_times_expiry(const struct evb_times *times, uint64_t ttl, int64_t now);
/* The time up to which expired keys may be erased. */
int64_t evb_times_erasable(const struct evb_times *times, uint64_t ttl, int64_t now);
/* Records that keys were added in this slice. Returns false if it is the last one recorded. */
bool evb_times_add_slice(struct evb_times *times, int64_t slice);
void evb_quotient_erase(struct evb_quotient *quotient, int64_t until);
/* Whether a filter could have stored them. */
bool evb_times_possible(const struct evb_times *times, bool timed);

static inline bool evb_time_possible(int64_t time)
{
    return time > 0 && time < 2 * EVB_TIME_MAX;
}

/* ---- census.c ---- */

/* Makes sure that keys of one more time can be counted. */
int evb_census_reserve(struct evb_census *census);
/* Call evb_census_reserve() first. A filter with no TTL gives the time EVB_NEVER, which has no
 * cohort. */
void evb_census_add(struct evb_census *census, int64_t time, uint64_t keys);
/* Stops counting so many keys of this time. Returns their cohort, or NULL if there is none. */
struct evb_cohort *evb_census_take(struct evb_census *census, int64_t time, uint64_t keys);
void evb_census_erase(struct evb_census *census, int64_t until);
int evb_census_add_window(struct evb_census *census, const struct evb_sorted *window);
/* Counts a filter's keys afresh, into a census that is all zero. Free its cohorts in any case. */
int evb_census_recount(struct evb_quotient *quotient, struct evb_census *census);
/* About how many bytes the keys would take as one run. */
uint64_t evb_census_bytes(const struct evb_census *census);

/* ---- manifest.c ---- */

EVB_OP(read_table, evb_quotient_read_table);
EVB_OP(replay, evb_quotient_replay);

/* Takes a manifest's list of runs, whose pieces must end by byte `end` of the store. */
int evb_manifest_read_runs(struct evb_quotient *quotient, const char *list, size_t size,
                           uint64_t end);

/* Adds the records that a commit needs besides the changes. */
int evb_quotient_seal(struct evb_contents *contents);

/* Fills a list that is all zero. Free its bytes in any case. */
int evb_manifest_make(const struct evb_times *times, const struct evb_census *census,
                      const struct evb_list *runs, struct evb_list *manifest);

/* ---- upkeep.c ---- */

EVB_OP(upkeep, evb_quotient_upkeep);
EVB_OP(append, evb_quotient_append);

/* Notes the merging that so many new changes owe, if it can be done before their commit. */
void evb_quotient_owe(struct evb_quotient *quotient, size_t count);
/* How many entries a step of a rewrite merges, at least. */
uint64_t evb_rewrite_step_entries(const struct evb_quotient *quotient);

/* ---- image.c ---- */

EVB_OP(write, evb_quotient_write);
EVB_OP(rewrite, evb_quotient_rewrite);
EVB_OP(detach, evb_quotient_detach);

/* The image that a scan's digests make. Start it with the fields of the first group. */
struct evb_new_image {
    struct evb_config config;
    struct evb_times times;
    const evb_options *options; /* for progress */
    uint64_t likely_bytes;
    int64_t now; /* if not 0, fail if the keys that are present then are too many for the target */

    struct evb_census census; /* free its cohorts in any case */
    uint64_t notices;
};
/* Counts the digests, and unless `output` is NULL writes and publishes them. */
int evb_image_of_scan(struct evb_new_image *image, struct evb_scan *scan,
                      struct evb_output *output);
/* evb_scan_next(), telling the options' callback now and then how far the scan has come. */
int evb_scan_with_progress(struct evb_scan *scan, const evb_options *options,
                           struct evb_sorted *window);

/* ---- inspect.c ---- */

EVB_OP(describe, evb_quotient_describe);
EVB_OP(measure, evb_quotient_measure);
EVB_OP(verify, evb_quotient_verify);
EVB_OP(get_run, evb_quotient_get_run);
EVB_OP(visit_parts, evb_quotient_visit_parts);
EVB_OP(key_place, evb_quotient_key_place);

/* The figures of a filter that has these keys, of which those count that expire after `horizon`. */
evb_stats evb_stats_of(const struct evb_census *census, const struct evb_config *config,
                       int64_t horizon);

/* ---- format_2.c ---- */

/* Stored as it stands here. */
struct evb_part_table {
    struct evb_part_entry {
        uint32_t lines, overflow;
        uint64_t keys;
    } parts[EVB_PARTS];
    struct evb_times times;
    evb_expiry expiring[EVB_EXPIRIES_MAX];
};

int evb_format_2_read_table(struct evb_quotient *quotient, void *bytes);
/* Makes the image's digests into runs, unless that has been done or the format is later. */
int evb_format_2_load(struct evb_quotient *quotient);
int evb_format_2_verify(const struct evb_quotient *quotient, evb_check_fn *check, void *context);
