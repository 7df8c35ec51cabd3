/* Many keys that can be read without the GIL. A column is a list of chunks, as in Arrow. */
#pragma once

#include "binding.h"

constexpr int BLOCK_KEYS = 1024;     /* they and their digests stay in the processor's cache */
constexpr int STEP_KEYS = 256 << 10; /* rows in one call of the library: enough for eight threads */

enum cell_kind {
    CELL_SIGNED,   /* an integer of `width` bytes */
    CELL_UNSIGNED, /* likewise */
    CELL_FIXED,    /* `width` bytes */
    CELL_PADDED,   /* the same, less the zeros at the end, as NumPy pads them */
    CELL_OFFSET,   /* where the key starts in buffers[0], in `width` bytes */
    CELL_VIEW      /* Arrow's 16 bytes that hold a short key, or point into one of `buffers` */
};

struct cells {
    enum cell_kind kind;
    size_t width;
    const char *data;
    const void *const *buffers;
};

struct chunk {
    size_t count;
    struct cells cells;   /* a cell for each row, or else a dictionary */
    struct cells indexes; /* if they have a width: each row's place in that dictionary */
};

struct column {
    struct chunk *chunks;
    size_t chunk_count, rows;
    /* Room for up to STEP_KEYS rows that the library cannot read in place. */
    evb_key *keys;
    uint64_t *integers;
    /* What column_run() makes for each row: a digest, or else the operation's result. */
    evb_digest *digests;
    enum evb_operation operation;
    uint8_t *results;
};

/* Appends an empty chunk of `count` rows. */
struct chunk *column_extend(struct column *column, size_t count);
uint64_t cell_integer(const struct cells *cells, size_t row);

/* These need no GIL, and return the library's results. */
filter_work column_run;
int apply_keys(evb_filter *handle, enum evb_operation operation, const evb_key *keys, size_t count,
               uint8_t *results);

/* arrow.c. `capsules` is a list: of a schema and an array, or of a stream. The column lasts as
 * long as that list. */
int arrow_read(PyObject *capsules, struct column *column);
