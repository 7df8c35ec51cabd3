/* Arrow arrays and streams, through Arrow's C data interface, which fixes these structures. */
#include "columns.h"

struct schema {
    const char *format, *name, *metadata;
    int64_t flags, child_count;
    struct schema **children, *dictionary;
    void (*release)(struct schema *);
    void *producer;
};

struct array {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void **buffers;
    struct array **children, *dictionary;
    void (*release)(struct array *);
    void *producer;
};

struct stream {
    int (*get_schema)(struct stream *, struct schema *);
    int (*get_next)(struct stream *, struct array *);
    const char *(*get_last_error)(struct stream *);
    void (*release)(struct stream *);
    void *producer;
};

static const struct {
    const char *format;
    enum cell_kind kind;
    size_t width;
} types[] = {
    {"c", CELL_SIGNED, 1},   {"s", CELL_SIGNED, 2},   {"i", CELL_SIGNED, 4},
    {"l", CELL_SIGNED, 8},   {"C", CELL_UNSIGNED, 1}, {"S", CELL_UNSIGNED, 2},
    {"I", CELL_UNSIGNED, 4}, {"L", CELL_UNSIGNED, 8}, {"u", CELL_OFFSET, 4},
    {"U", CELL_OFFSET, 8},   {"z", CELL_OFFSET, 4},   {"Z", CELL_OFFSET, 8},
    {"vu", CELL_VIEW, 16},   {"vz", CELL_VIEW, 16},
};

static int find_cells(const struct schema *schema, const struct array *array, struct cells *cells)
{
    if (strncmp(schema->format, "w:", 2) == 0)
        *cells = (struct cells){CELL_FIXED, .width = strtoul(schema->format + 2, NULL, 10)};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++)
        if (strcmp(schema->format, types[i].format) == 0)
            *cells = (struct cells){types[i].kind, .width = types[i].width};
    if (!cells->width) {
        PyErr_Format(PyExc_TypeError,
                     "a column holds strings, bytes or integers, not Arrow's format '%s'",
                     schema->format);
        return -1;
    }
    cells->data = (const char *)array->buffers[1] + (size_t)array->offset * cells->width;
    cells->buffers = array->buffers + 2;
    return 0;
}

static bool is_null(const struct array *array, size_t row)
{
    const uint8_t *valid = array->null_count ? array->buffers[0] : NULL;
    row += (size_t)array->offset;
    return valid && !(valid[row / 8] >> row % 8 & 1);
}

static int refuse_null(size_t row)
{
    PyErr_Format(PyExc_TypeError, "row %zu is null, which is no key", row);
    return -1;
}

static int read_array(const struct schema *schema, const struct array *array, struct column *column)
{
    size_t first = column->rows, count = (size_t)array->length;
    const struct array *words = array->dictionary;
    if (!count)
        return 0;
    if (strcmp(schema->format, "n") == 0)
        return refuse_null(first);
    if (words && words->dictionary) {
        PyErr_SetString(PyExc_TypeError, "a column holds strings, bytes or integers, not a "
                                         "dictionary of a dictionary");
        return -1;
    }
    struct chunk *chunk = column_extend(column, count);
    if (!chunk || find_cells(schema, array, words ? &chunk->indexes : &chunk->cells) < 0 ||
        (words && find_cells(schema->dictionary, words, &chunk->cells) < 0))
        return -1;
    for (size_t row = 0; (array->null_count || (words && words->null_count)) && row < count; row++)
        if (is_null(array, row) || (words && is_null(words, cell_integer(&chunk->indexes, row))))
            return refuse_null(first + row);
    return 0;
}

static void free_array(PyObject *capsule)
{
    struct array *array = PyCapsule_GetPointer(capsule, NULL);
    if (array->release)
        array->release(array);
    PyMem_Free(array);
}

static int stream_failed(struct stream *stream)
{
    const char *cause = stream->get_last_error(stream);
    PyErr_Format(PyExc_OSError, "the Arrow stream failed: %s", cause ? cause : "it gave no cause");
    return -1;
}

/* Each array lasts as long as its capsule, which is appended to `owners`. */
static int read_arrays(struct stream *stream, const struct schema *schema, PyObject *owners,
                       struct column *column)
{
    for (;;) {
        struct array *array = PyMem_Calloc(1, sizeof *array);
        PyObject *capsule = array ? PyCapsule_New(array, NULL, free_array) : PyErr_NoMemory();
        int kept = capsule ? PyList_Append(owners, capsule) : (PyMem_Free(array), -1);
        Py_XDECREF(capsule);
        if (kept < 0)
            return -1;
        if (stream->get_next(stream, array))
            return stream_failed(stream);
        if (!array->release)
            return 0;
        if (read_array(schema, array, column) < 0)
            return -1;
    }
}

int arrow_read(PyObject *capsules, struct column *column)
{
    PyObject *first = PyList_GET_ITEM(capsules, 0);
    if (PyList_GET_SIZE(capsules) == 2) {
        const struct schema *schema = PyCapsule_GetPointer(first, "arrow_schema");
        const struct array *array =
            schema ? PyCapsule_GetPointer(PyList_GET_ITEM(capsules, 1), "arrow_array") : NULL;
        return array ? read_array(schema, array, column) : -1;
    }
    struct stream *stream = PyCapsule_GetPointer(first, "arrow_array_stream");
    struct schema schema;
    if (!stream)
        return -1;
    if (stream->get_schema(stream, &schema))
        return stream_failed(stream);
    int result = read_arrays(stream, &schema, capsules, column);
    schema.release(&schema);
    return result;
}
