/* Many keys that can be read without the GIL: columns.c runs them, and arrow.c finds Arrow's. */
#ifndef EVB_PYTHON_COLUMNS_H
#define EVB_PYTHON_COLUMNS_H

#include "binding.h"

enum cell_kind {
    CELL_KEY,      /* an evb_key */
    CELL_SIGNED,   /* an integer of `width` bytes */
    CELL_UNSIGNED, /* likewise */
    CELL_FIXED,    /* `width` bytes */
    CELL_PADDED,   /* the same, less the zeros at the end, as NumPy pads them */
    CELL_OFFSET,   /* where the key starts in buffers[0], in `width` bytes */
    CELL_VIEW      /* Arrow's 16 bytes that hold a short key, or point into one of `buffers` */
};

/* A stretch of a column, with a cell for each row. */
struct chunk {
    enum cell_kind kind;
    size_t width, count;
    const char *cells;
    const void *const *buffers;
    struct chunk *dictionary; /* if not NULL, the cells are numbers of its rows */
};

struct column {
    struct chunk *chunks;
    size_t chunk_count, rows;
    PyObject *owners; /* a list of whatever keeps the chunks' memory alive */
    Py_buffer buffer;
};

/* `keys` is what everbloom._columns.prepare() gave. Free the column even after a failure. */
int column_read(PyObject *keys, struct column *column);
void column_free(struct column *column);

/* These need no GIL, and return the library's results. */
int column_apply(evb_filter *handle, enum evb_operation operation, const struct column *column,
                 uint8_t *results);
int column_hash(evb_filter *handle, const struct column *column, uint64_t *digests);

/* Appends an empty chunk of `count` rows. */
struct chunk *column_extend(struct column *column, size_t count);
uint64_t chunk_integer(const struct chunk *chunk, size_t row);

int arrow_read(PyObject *keys, struct column *column);

#endif
