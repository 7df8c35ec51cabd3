/* A Bloom filter in its store: the image, and how its cells get from there into memory. */
#pragma once

#include "variants/tiers/stack.h"

enum { EVB_CHUNK_WORDS = EVB_CHUNK_BYTES / sizeof(uint64_t) };

static inline size_t evb_chunk_bytes(const struct evb_shape *shape, uint64_t chunk)
{
    return MIN(evb_shape_bytes(shape) - chunk * EVB_CHUNK_BYTES, EVB_CHUNK_BYTES);
}

/* ---- table.c. docs/format.md specifies the table. ---- */

struct evb_image {
    const struct evb_header *header;
    struct evb_entry *table; /* the entries, then the origins, then the chunks' checksums */
};

/* Where a tier's cells are. A checksum of 0 means a chunk of zeros, which need not be stored. */
struct evb_place {
    const struct evb_entry *entry; /* NULL if the tier is not in the image */
    uint64_t offset;
    uint64_t *checksums;
};

struct evb_place evb_image_find(struct evb_image image, uint32_t id);
/* The same in the image that the stack was read from. */
struct evb_place evb_stack_place(const struct evb_stack *stack, uint32_t id);
uint64_t *evb_image_origins(struct evb_image image);
/* The sizes that the table's entries imply. False if they are absurd. */
bool evb_image_sizes(struct evb_image image, uint64_t *table_bytes, uint64_t *image_bytes);

uint64_t evb_chunk_checksum(const uint64_t *words, size_t bytes);
int evb_chunk_verify(struct evb_place place, uint64_t chunk, const uint64_t *words);
/* Reads and verifies a chunk. Returns 0, and leaves `words` alone, if it is all zeros. */
int evb_chunk_read(struct evb_store *store, struct evb_place place, uint64_t chunk,
                   uint64_t *words);

/* ---- load.c ---- */

/* A cold chunk is in the store alone, a wanted one is about to be loaded, and a ready one is. */
enum evb_chunk_state { EVB_COLD, EVB_WANTED, EVB_READY };

/* How much of a stored tier is in memory. A tier that this handle made has no backing. */
struct evb_backing {
    uint64_t cold, wanted; /* chunks that are not ready, and how many of them are wanted */
    bool mapped;
    /* How many digests in the journal the cold chunks lack, and the part of it that holds them. */
    uint64_t backlog;
    struct evb_commit_point backlog_start;
    uint64_t backlog_end;
    uint8_t chunks[]; /* enum evb_chunk_state */
};

static inline bool evb_tier_is_cold(const struct evb_tier *tier)
{
    return tier->backing && tier->backing->cold;
}

/* Replays an add or remove record into a window. */
void evb_replay(const struct evb_stack *stack, const struct evb_tier *tier,
                const struct evb_window *window, const struct evb_record *record);

/* Points *words at some chunks of a tier, without loading them: a cold tier's chunks are read into
 * `buffer`. Call evb_survey_prepare() first. */
int evb_read_chunks(const struct evb_stack *stack, const struct evb_tier *tier, uint64_t first,
                    uint64_t count, uint64_t *buffer, const uint64_t **words);

/* ---- survey.c ---- */

/* One tier of a merge's input. */
struct evb_source_tier {
    const struct evb_stack *stack;
    const struct evb_tier *tier;
    size_t input;
    uint32_t into; /* the id of the result's tier */
    bool ahead;    /* its slice is well ahead of the clock */
};

/* One scan of a stack's cells, a few chunks at a time, to measure them, to write them, or both. If
 * the stack is a merge's result, a tier's cells are those of its sources, folded together. */
struct evb_survey {
    const struct evb_stack *stack;
    const evb_options *options;            /* for progress */
    const struct evb_source_tier *sources; /* NULL unless the stack is a merge's result */
    size_t source_count;
    struct evb_output *output; /* unless NULL, gets every chunk, at its place in `image` */
    struct evb_image image;
    struct evb_tally *tallies; /* unless NULL, one for each tier */
    uint64_t done, total;      /* bytes, for progress */
};

/* Comes before a stack's cells are surveyed, as its own or as a merge's sources. */
int evb_survey_prepare(struct evb_stack *stack);
/* As evb_read_chunks(), but `buffer` has room for twice the chunks. */
int evb_survey_read(const struct evb_survey *survey, const struct evb_tier *tier, uint64_t first,
                    uint64_t count, uint64_t *buffer, const uint64_t **words);
/* Scans one tier, and adds it to the tally, unless NULL. */
int evb_survey_tier(struct evb_survey *survey, const struct evb_tier *tier,
                    struct evb_tally *tally);
int evb_survey_all(struct evb_survey *survey);
/* Starts the output's image of the stack's tiers, whose shapes and order must then stay. */
int evb_survey_begin_image(struct evb_survey *survey);
/* evb_output_end(), with the stack's present ledgers. The caller must then free image.table. */
int evb_survey_end_image(struct evb_survey *survey, int result);

/* ---- inspect.c ---- */

/* What the survey's tallies come to, for the tiers that are live at `now`. */
int evb_summarise(const struct evb_survey *survey, int64_t now, evb_stats *stats);
