/* Sorted runs: how a stored quotient filter holds any number of keys in little memory. It is a
 * log-structured merge tree, as in LevelDB, whose keys are 64-bit digests.
 *
 * A run is a sorted list of entries that never changes. An entry is a digest and a time: when the
 * key expires, or EVB_REMOVAL. A run is cut into pieces (core/runs/piece.h), which are read in
 * place through a mapping of the store, so processes share their pages. A manifest lists the runs
 * from the newest to the oldest. A lookup asks them in that order, and the first entry found
 * decides.
 *
 * New runs are small and frequent, so compactions merge them. A compaction is done a step at a
 * time, and the manifest after each step records how far it has come, so any writer can go on
 * where a dead one stopped. These are four manifests in a row, with the newest run on the left:
 *
 *   after a flush        F E D C B A  old
 *   after one step       m F E D C B A  old      m is unfinished, and has the digests below m.next
 *   after another flush  G  m F E D C B A  old
 *   after the last step  G  M  old               M has taken the place of its six inputs
 *
 * The bytes of A to F stay in the store, dead, until a rewrite merges all runs into a new one.
 *
 * Invariants. run.c reports a list that breaks 2 or 3 as damage; the others are asserted.
 *   1. A run's digests rise strictly, so each has at most one entry in it.
 *   2. Runs are listed in order of age, and only neighbours are merged. An older entry can then
 *      never come to hide a newer one.
 *   3. An unfinished run is listed just before its inputs, and no lookup or scan reads it.
 *   4. Removed and expired entries are dropped only by a scan that includes the oldest run.
 *      Otherwise an older entry for the same digest would come back to life.
 *
 *   run.c         reads a list of runs, and verifies each block of a piece when it is first used
 *   lookup.c      finds a batch of digests in the runs
 *   scan.c        the one merge: runs and tables in, sorted digests out
 *   combine.c     the scan's last stage, which decides what each digest has in the result
 *   scan_ahead.c  runs a scan on a second thread
 *   writer.c      makes sorted digests into pieces, and lists them
 *   compaction.c  chooses the runs to merge, and merges them a step at a time */
#pragma once

#include "core/runs/probe.h"
#include "storage/runs/limits.h"
#include "storage/stores/mapping.h"
#include "storage/stores/store.h"

#include <pthread.h>
#include <stdatomic.h>

/* A list of runs is, for each from the newest, this and then its struct evb_piece_entry. Stored as
 * it stands here. */
struct evb_run_entry {
    uint64_t commit; /* it has no change from a later commit than this */
    uint64_t next;   /* if it is unfinished, the first digest that it has not dealt with */
    uint32_t pieces;
    uint32_t inputs; /* if it is unfinished, how many of the following runs it will replace */
};

enum { EVB_PIECE_BLOCKS_MAX = 192 };

struct evb_piece {
    const uint8_t *_Atomic bytes; /* NULL until it is first used */
    struct evb_piece_layout layout;
    struct evb_piece_entry entry;
    _Atomic uint64_t verified[EVB_PIECE_BLOCKS_MAX / 64]; /* a bit for each block */
};

struct evb_run {
    struct evb_run_entry entry;
    struct evb_piece *pieces;
    struct evb_run_index index;
    uint64_t entries, bytes;
    atomic_bool cached; /* its last lookups seldom waited for the disk */
};

/* The runs of one store. Start it as EVB_RUNS(store, nonce). */
struct evb_runs {
    struct evb_store *store;
    uint64_t nonce;
    struct evb_run *runs;
    size_t count;
    /* A rewrite is merging the runs from before this commit, so no compaction works on them. If
     * they were merged with newer runs, its next round would have to read them all again. */
    uint64_t rewritten_before;
    struct evb_mapping mapping;
    pthread_mutex_t mapping_mutex; /* lookups on several threads may each meet an unused piece */
};
#define EVB_RUNS(from, with)                                                                       \
    ((struct evb_runs){                                                                            \
        .store = (from), .nonce = (with), .mapping_mutex = PTHREAD_MUTEX_INITIALIZER})

/* ---- run.c ---- */

/* Replaces the runs with those of a list, whose pieces must end by byte `end` of the store. A run
 * that was there before keeps what is known of its blocks. A failure changes nothing. */
int evb_runs_read(struct evb_runs *runs, const char *list, size_t size, uint64_t end);
/* In a manifest, an entry with no pieces and no inputs ends the runs of keys, and the runs of
 * notices follow. Returns the size of the runs of keys. */
size_t evb_list_division(const char *list, size_t size);
void evb_runs_clear(struct evb_runs *runs);

/* Entries in the finished runs that have changes from this commit on. */
uint64_t evb_runs_entries(const struct evb_runs *runs, uint64_t commit);

/* Sets piece->bytes. */
int evb_piece_open(struct evb_runs *runs, struct evb_piece *piece);
/* Starts reading some of an open piece from the disk. */
void evb_piece_read_ahead(const struct evb_piece *piece, size_t start, size_t size);
/* Checks one block of an open piece, whether or not that has been done before. */
int evb_piece_verify(const struct evb_runs *runs, struct evb_piece *piece, size_t block);
/* Opens a piece and checks all its blocks. It reads the piece that follows ahead. */
int evb_piece_verify_whole(struct evb_runs *runs, const struct evb_run *run, size_t index);
/* Reports damage in a piece whose checksums hold, but whose contents no writer could have made. */
int evb_piece_impossible(const struct evb_piece *piece);

/* ---- lookup.c ---- */

/* A block of digests on its way through the table and the runs. A digest leaves the search when an
 * entry for it is found. */
struct evb_search {
    size_t count;
    uint64_t digests[EVB_BLOCK];
    uint16_t places[EVB_BLOCK]; /* the time of digests[i] goes to times[places[i]] */
    int64_t *times;
};

/* Gives each digest that the runs have an entry for its time, and leaves the others in the search.
 */
int evb_runs_find(struct evb_runs *runs, struct evb_search *search);
