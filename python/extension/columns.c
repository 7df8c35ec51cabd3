#include "columns.h"

/* An Arrow view is a size and then the key, or else a size, a prefix, a buffer and an offset. */
constexpr int VIEW_INLINE_BYTES = 12;

struct chunk *column_extend(struct column *column, size_t count)
{
    struct chunk *chunks =
        PyMem_Realloc(column->chunks, (column->chunk_count + 1) * sizeof *chunks);
    if (!chunks)
        return (void *)PyErr_NoMemory();
    column->chunks = chunks;
    column->rows += count;
    chunks[column->chunk_count] = (struct chunk){.count = count};
    return &chunks[column->chunk_count++];
}

uint64_t cell_integer(const struct cells *cells, size_t row)
{
    const char *cell = cells->data + row * cells->width;
    bool sign = cells->kind == CELL_SIGNED;
#define LOAD(bits)                                                                                 \
    do {                                                                                           \
        int##bits##_t value;                                                                       \
        memcpy(&value, cell, sizeof value);                                                        \
        return sign ? (uint64_t)(int64_t)value : (uint##bits##_t)value;                            \
    } while (0)
    if (cells->width == 4)
        LOAD(32);
    if (cells->width == 2)
        LOAD(16);
    if (cells->width == 1)
        LOAD(8);
#undef LOAD
    uint64_t value;
    memcpy(&value, cell, sizeof value);
    return value;
}

/* An integer's key is written to `room`. */
static inline evb_key key_at(const struct chunk *chunk, size_t row, uint64_t *room)
{
    const struct cells *cells = &chunk->cells;
    if (chunk->indexes.width)
        row = cell_integer(&chunk->indexes, row);
    const char *cell = cells->data + row * cells->width;
    size_t size = cells->width;
    uint32_t view[4];
    switch (cells->kind) {
    case CELL_PADDED:
        while (size && !cell[size - 1])
            size--;
        return (evb_key){cell, size};
    case CELL_FIXED:
        return (evb_key){cell, size};
    case CELL_OFFSET:
        *room = cell_integer(cells, row);
        return (evb_key){(const char *)cells->buffers[0] + *room,
                         cell_integer(cells, row + 1) - *room};
    case CELL_VIEW:
        memcpy(view, cell, sizeof view);
        return (evb_key){view[0] <= VIEW_INLINE_BYTES
                             ? cell + sizeof *view
                             : (const char *)cells->buffers[view[2]] + view[3],
                         view[0]};
    default:
        *room = cell_integer(cells, row);
        return (evb_key){room, sizeof *room};
    }
}

int apply_keys(evb_filter *handle, enum evb_operation operation, const evb_key *keys, size_t count,
               uint8_t *results)
{
    static int (*const batches[])(evb_filter *, const evb_key *, size_t, uint8_t *) = {
        [EVB_OP_CONTAINS] = evb_contains_batch, [EVB_OP_COUNT] = evb_count_batch,
        [EVB_OP_ADD] = evb_add_batch,           [EVB_OP_ADD_NEW] = evb_add_new_batch,
        [EVB_OP_REMOVE] = evb_remove_batch,
    };
    if (operation != EVB_OP_REMOVE_EVERYWHERE)
        return batches[operation](handle, keys, count, results);
    evb_digest digests[BLOCK_KEYS];
    int result = 0;
    for (size_t done = 0; result >= 0 && done < count; done += BLOCK_KEYS) {
        size_t block = Py_MIN(count - done, BLOCK_KEYS);
        evb_hash(handle, keys + done, block, digests);
        result = evb_apply(handle, operation, digests, block, results + done);
    }
    return result;
}

/* Runs so many rows of a chunk, from `first`. They are the column's rows from `row`. */
static int run_rows(evb_filter *handle, const struct column *column, const struct chunk *chunk,
                    size_t first, size_t count, size_t row)
{
    const struct cells *cells = &chunk->cells;
    bool integers = cells->kind == CELL_SIGNED || cells->kind == CELL_UNSIGNED;
    if (chunk->indexes.width ||
        !(integers || cells->kind == CELL_FIXED || cells->kind == CELL_OFFSET)) {
        for (size_t i = 0; i < count; i++)
            column->keys[i] = key_at(chunk, first + i, &column->integers[i]);
        if (!column->digests)
            return apply_keys(handle, column->operation, column->keys, count,
                              column->results + row);
        evb_hash(handle, column->keys, count, column->digests + row);
        return 0;
    }
    evb_column block = {sizeof block, cells->data + first * cells->width, count, cells->width,
                        NULL};
    if (cells->kind == CELL_OFFSET) {
        block.offsets = block.data;
        block.data = cells->buffers[0];
    } else if (integers && cells->width != sizeof(uint64_t)) {
        for (size_t i = 0; i < count; i++)
            column->integers[i] = cell_integer(cells, first + i);
        block.data = column->integers;
        block.width = sizeof(uint64_t);
    }
    return column->digests
               ? evb_hash_column(handle, &block, column->digests + row)
               : evb_apply_column(handle, column->operation, &block, column->results + row);
}

int column_run(evb_filter *handle, void *argument)
{
    const struct column *column = argument;
    size_t row = 0;
    for (size_t number = 0; number < column->chunk_count; number++) {
        const struct chunk *chunk = &column->chunks[number];
        for (size_t first = 0, count; first < chunk->count; first += count, row += count) {
            count = Py_MIN(chunk->count - first, STEP_KEYS);
            int result = run_rows(handle, column, chunk, first, count, row);
            if (result < 0)
                return result;
        }
    }
    return 0;
}
