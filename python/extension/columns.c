/* Columns: from Python's objects to chunks, and from chunks to the library's calls. */
#include "columns.h"

/* Keys that need gathering go in blocks that stay in the processor's cache. */
#define BLOCK_KEYS 1024
/* An Arrow view is a size and then the key, or else a size, a prefix, a buffer and an offset. */
#define VIEW_INLINE_BYTES 12

/* ---- Reading ---- */

struct chunk *column_extend(struct column *column, size_t count)
{
    struct chunk *chunks =
        PyMem_Realloc(column->chunks, (column->chunk_count + 1) * sizeof *chunks);
    if (!chunks) {
        PyErr_NoMemory();
        return NULL;
    }
    column->chunks = chunks;
    column->rows += count;
    chunks[column->chunk_count] = (struct chunk){.count = count};
    return &chunks[column->chunk_count++];
}

/* Nobody else has the list, so its keys stay put. */
static int read_list(PyObject *list, struct column *column)
{
    size_t count = (size_t)PyList_GET_SIZE(list);
    struct chunk *chunk = column_extend(column, count);
    evb_key *keys = chunk ? read_all_keys(PySequence_Fast_ITEMS(list), count) : NULL;
    if (!keys)
        return -1;
    chunk->cells = (const char *)keys;
    return 0;
}

static int read_buffer(PyObject *array, struct column *column)
{
    Py_buffer *buffer = &column->buffer;
    if (PyObject_GetBuffer(array, buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0)
        return -1;
    struct chunk *chunk = column_extend(column, (size_t)buffer->shape[0]);
    if (!chunk)
        return -1;
    char type = buffer->format[strlen(buffer->format) - 1];
    chunk->kind = type == 's' ? CELL_PADDED : Py_ISLOWER(type) ? CELL_SIGNED : CELL_UNSIGNED;
    chunk->width = (size_t)buffer->itemsize;
    chunk->cells = buffer->buf;
    return 0;
}

int column_read(PyObject *keys, struct column *column)
{
    *column = (struct column){.owners = Py_BuildValue("[O]", keys)};
    return !column->owners              ? -1
           : PyList_Check(keys)         ? read_list(keys, column)
           : PyObject_CheckBuffer(keys) ? read_buffer(keys, column)
                                        : arrow_read(keys, column);
}

void column_free(struct column *column)
{
    for (struct chunk *chunk = column->chunks; column->chunk_count--; chunk++) {
        if (chunk->kind == CELL_KEY)
            PyMem_Free((void *)chunk->cells);
        PyMem_Free(chunk->dictionary);
    }
    PyMem_Free(column->chunks);
    PyBuffer_Release(&column->buffer);
    /* A library that frees its Arrow arrays may run Python code, which needs no exception set. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(column->owners);
    PyErr_Restore(type, value, traceback);
}

/* ---- Running ---- */

uint64_t chunk_integer(const struct chunk *chunk, size_t row)
{
    const char *cell = chunk->cells + row * chunk->width;
    bool sign = chunk->kind == CELL_SIGNED;
#define LOAD(bits)                                                                                 \
    do {                                                                                           \
        int##bits##_t value;                                                                       \
        memcpy(&value, cell, sizeof value);                                                        \
        return sign ? (uint64_t)(int64_t)value : (uint##bits##_t)value;                            \
    } while (0)
    if (chunk->width == 4)
        LOAD(32);
    if (chunk->width == 2)
        LOAD(16);
    if (chunk->width == 1)
        LOAD(8);
#undef LOAD
    uint64_t value;
    memcpy(&value, cell, sizeof value);
    return value;
}

static bool holds_integers(const struct chunk *chunk)
{
    return chunk->kind == CELL_SIGNED || chunk->kind == CELL_UNSIGNED;
}

/* An integer's key is written to `room`. */
static inline evb_key key_at(const struct chunk *chunk, size_t row, uint64_t *room)
{
    if (chunk->dictionary) {
        row = chunk_integer(chunk, row);
        chunk = chunk->dictionary;
    }
    const char *cell = chunk->cells + row * chunk->width;
    size_t size = chunk->width;
    uint32_t view[4];
    switch (chunk->kind) {
    case CELL_KEY:
        return ((const evb_key *)(const void *)chunk->cells)[row];
    case CELL_PADDED:
        while (size && !cell[size - 1])
            size--;
        return (evb_key){cell, size};
    case CELL_FIXED:
        return (evb_key){cell, size};
    case CELL_OFFSET:
        *room = chunk_integer(chunk, row);
        return (evb_key){(const char *)chunk->buffers[0] + *room,
                         chunk_integer(chunk, row + 1) - *room};
    case CELL_VIEW:
        memcpy(view, cell, sizeof view);
        return (evb_key){view[0] <= VIEW_INLINE_BYTES
                             ? cell + sizeof *view
                             : (const char *)chunk->buffers[view[2]] + view[3],
                         view[0]};
    default:
        *room = chunk_integer(chunk, row);
        return (evb_key){room, sizeof *room};
    }
}

/* Hashes some rows, where they lie if the library can read them there. */
static int hash_block(evb_filter *handle, const struct chunk *chunk, size_t first, size_t count,
                      evb_digest *digests)
{
    uint64_t integers[BLOCK_KEYS];
    evb_column block = {sizeof block, chunk->cells + first * chunk->width, count, chunk->width,
                        NULL};
    if (chunk->dictionary || chunk->kind == CELL_KEY || chunk->kind == CELL_PADDED ||
        chunk->kind == CELL_VIEW) {
        evb_key keys[BLOCK_KEYS];
        for (size_t i = 0; i < count; i++)
            keys[i] = key_at(chunk, first + i, &integers[i]);
        evb_hash(handle, keys, count, digests);
        return 0;
    }
    if (chunk->kind == CELL_OFFSET) {
        block.offsets = block.data;
        block.data = chunk->buffers[0];
    } else if (holds_integers(chunk) && chunk->width != sizeof *integers) {
        for (size_t i = 0; i < count; i++)
            integers[i] = chunk_integer(chunk, first + i);
        block.data = integers;
        block.width = sizeof *integers;
    }
    return evb_hash_column(handle, &block, digests);
}

/* Applies the operation if there are `results`, and else leaves 64-bit digests in `lows`. */
static int run(evb_filter *handle, enum evb_operation operation, const struct column *column,
               uint8_t *results, uint64_t *lows)
{
    evb_digest digests[BLOCK_KEYS];
    size_t row = 0;
    for (size_t number = 0; number < column->chunk_count; number++) {
        const struct chunk *chunk = &column->chunks[number];
        for (size_t first = 0, count; first < chunk->count; first += count, row += count) {
            count = Py_MIN(chunk->count - first, BLOCK_KEYS);
            int result = hash_block(handle, chunk, first, count, digests);
            if (result >= 0 && results)
                result = evb_apply(handle, operation, digests, count, results + row);
            if (result < 0)
                return result;
            for (size_t i = 0; lows && i < count; i++)
                lows[row + i] = digests[i].low;
        }
    }
    return 0;
}

int column_apply(evb_filter *handle, enum evb_operation operation, const struct column *column,
                 uint8_t *results)
{
    return run(handle, operation, column, results, NULL);
}

int column_hash(evb_filter *handle, const struct column *column, uint64_t *digests)
{
    return run(handle, EVB_OP_CONTAINS, column, NULL, digests);
}
