/* Many keys in one call, from a list or from what _batches.prepare() made of a column. */
#include "columns.h"
#include "keys.h"

/* Enough rows for the library to share among eight threads. */
#define STEP_KEYS (256 << 10)

/* ---- Reading a column ---- */

static int read_buffer(const Py_buffer *buffer, struct column *column)
{
    struct chunk *chunk = column_extend(column, (size_t)buffer->shape[0]);
    if (!chunk)
        return -1;
    char type = buffer->format[strlen(buffer->format) - 1];
    chunk->cells.kind = type == 's' ? CELL_PADDED : Py_ISLOWER(type) ? CELL_SIGNED : CELL_UNSIGNED;
    chunk->cells.width = (size_t)buffer->itemsize;
    chunk->cells.data = buffer->buf;
    return 0;
}

/* `keys` is a tuple of keys, a memoryview, or a list of Arrow's capsules. A tuple is read whole, so
 * that the writer lock is short and a bad key changes nothing. Free the column even on failure. */
static int read_column(PyObject *keys, struct column *column)
{
    bool objects = PyTuple_Check(keys);
    if (objects                    ? !column_extend(column, (size_t)PyTuple_GET_SIZE(keys))
        : PyMemoryView_Check(keys) ? read_buffer(PyMemoryView_GET_BUFFER(keys), column) < 0
                                   : arrow_read(keys, column) < 0)
        return -1;
    column->step = objects ? column->rows : Py_MIN(column->rows, STEP_KEYS);
    if (!(column->keys = PyMem_Malloc(column->step * (sizeof(evb_key) + sizeof(uint64_t)))))
        return raise_no_memory();
    column->integers = (uint64_t *)(column->keys + column->step);
    return objects ? read_keys(PySequence_Fast_ITEMS(keys), 0, column->rows, column->keys,
                               column->integers)
                   : 0;
}

static void free_column(struct column *column)
{
    PyMem_Free(column->chunks);
    PyMem_Free(column->keys);
}

/* ---- Results ---- */

static PyObject *answer_list(const struct column *column, size_t count)
{
    PyObject *const *answer = answers_of(column->operation);
    const uint8_t *results = column->results;
    PyObject *list = PyList_New((Py_ssize_t)count);
    PyObject **items = list ? PySequence_Fast_ITEMS(list) : NULL;
    for (size_t i = 0; items && i < count; i++)
        items[i] = Py_NewRef(answer[results[i]]);
    return list;
}

/* Tells the caller, in the exception's `results`, of the keys that a failed batch did take. */
static PyObject *attach_results(const Filter *self, const struct column *column, size_t rows)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    bool undone = !column->results || (self->location && !self->transaction);
    size_t count = 0;
    while (!undone && count < rows && column->results[count] != EVB_SKIPPED)
        count++;
    PyObject *list = answer_list(column, count);
    if (list)
        PyObject_SetAttrString(value, "results", list);
    Py_XDECREF(list);
    PyErr_Restore(type, value, traceback);
    return NULL;
}

/* ---- The methods ---- */

/* Keeps the GIL and runs no Python code, so the caller's own list can be read in place. */
static int run_direct(evb_filter *handle, PyObject *const *objects, size_t rows,
                      const struct column *column)
{
    evb_key keys[BLOCK_KEYS];
    uint64_t room[BLOCK_KEYS];
    for (size_t done = 0; done < rows; done += BLOCK_KEYS) {
        size_t count = Py_MIN(rows - done, BLOCK_KEYS);
        if (read_keys(objects, done, count, keys, room) < 0 ||
            raise_if_failed(
                apply_keys(handle, column->operation, keys, count, column->results + done)) < 0)
            return -1;
    }
    return 0;
}

static PyObject *answer_many(PyObject *object, enum evb_operation operation, PyObject *given)
{
    Filter *self = (Filter *)object;
    bool is_sequence = PyList_CheckExact(given) || PyTuple_CheckExact(given);
    if (!is_sequence) {
        PyObject *array = PyObject_CallMethod(object, "_answer_column", "IO", operation, given);
        if (array != Py_None)
            return array;
        Py_DECREF(array);
    }
    /* Without the GIL, only a tuple is sure to keep its keys. */
    PyObject *keys =
        is_sequence && filter_direct(self) ? Py_NewRef(given) : PySequence_Tuple(given);
    if (!keys)
        return NULL;
    evb_filter *direct = filter_direct(self);
    size_t count = (size_t)Py_SIZE(keys);
    struct column column = {.operation = operation, .results = PyMem_Malloc(count)};
    int result = column.results ? 0 : raise_no_memory();
    if (result == 0) {
        memset(column.results, EVB_SKIPPED, count);
        result = direct ? run_direct(direct, PySequence_Fast_ITEMS(keys), count, &column)
                 : read_column(keys, &column) < 0
                     ? -1
                     : filter_run(self, access_for(operation), column_run, &column);
    }
    PyObject *list =
        result < 0 ? attach_results(self, &column, count) : answer_list(&column, count);
    free_column(&column);
    PyMem_Free(column.results);
    Py_DECREF(keys);
    return list;
}

static PyObject *filter_contains_many(PyObject *self, PyObject *keys)
{
    return answer_many(self, EVB_OP_CONTAINS, keys);
}

static PyObject *filter_count_many(PyObject *self, PyObject *keys)
{
    return answer_many(self, EVB_OP_COUNT, keys);
}

static PyObject *filter_add_many(PyObject *self, PyObject *keys)
{
    return answer_many(self, EVB_OP_ADD, keys);
}

static PyObject *filter_add_new_many(PyObject *self, PyObject *keys)
{
    return answer_many(self, EVB_OP_ADD_NEW, keys);
}

static PyObject *filter_remove_many(PyObject *self, PyObject *keys)
{
    return answer_many(self, EVB_OP_REMOVE, keys);
}

static PyObject *filter_remove_everywhere_many(PyObject *self, PyObject *keys)
{
    return answer_many(self, EVB_OP_REMOVE_EVERYWHERE, keys);
}

/* Gives a bytearray with the library's result for each row. */
static PyObject *apply_column(PyObject *object, PyObject *arguments)
{
    Filter *self = (Filter *)object;
    PyObject *keys, *results = NULL;
    struct column column = {0};
    if (PyArg_ParseTuple(arguments, "IO", &column.operation, &keys) &&
        read_column(keys, &column) == 0)
        results = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)column.rows);
    if (results) {
        column.results = memset(PyByteArray_AS_STRING(results), EVB_SKIPPED, column.rows);
        if (filter_run(self, access_for(column.operation) | ACCESS_LONG, column_run, &column) < 0)
            Py_SETREF(results, attach_results(self, &column, column.rows));
    }
    free_column(&column);
    return results;
}

/* Gives bytes with an evb_digest for each row. */
static PyObject *hash_column(PyObject *self, PyObject *keys)
{
    PyObject *digests = NULL;
    struct column column = {0};
    if (read_column(keys, &column) == 0)
        digests = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(column.rows * sizeof(evb_digest)));
    column.digests = digests ? (void *)PyBytes_AS_STRING(digests) : NULL;
    if (digests && filter_run((Filter *)self, column.rows > BLOCK_KEYS ? ACCESS_LONG : ACCESS_QUERY,
                              column_run, &column) < 0)
        Py_CLEAR(digests);
    free_column(&column);
    return digests;
}

/* take_keys(iterator, limit, list) appends keys to the list until it has so many. Unlike
 * list.extend(), it stops at what is no key, and so leaves the keys after that in the iterator. */
static PyObject *take_keys(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *iterator, *list, *object;
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(arguments, "OnO!", &iterator, &limit, &PyList_Type, &list))
        return NULL;
    bool failed = false;
    while (!failed && PyList_GET_SIZE(list) < limit && (object = PyIter_Next(iterator))) {
        failed =
            read_key(object, &(evb_key){0}, &(uint64_t){0}) < 0 || PyList_Append(list, object) < 0;
        Py_DECREF(object);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyMethodDef batch_methods[] = {
    KEY_METHOD(contains_many, "keys", "`key in self` for each key."),
    KEY_METHOD(count_many, "keys", "count() for each key."),
    KEY_METHOD(add_many, "keys", "add() for each key, in one commit."),
    KEY_METHOD(add_new_many, "keys", "add_new() for each key, in one commit."),
    KEY_METHOD(remove_many, "keys", "remove() for each key, in one commit."),
    KEY_METHOD(remove_everywhere_many, "keys", "remove_everywhere() for each key, in one commit."),
    {"_apply_column", apply_column, METH_VARARGS, NULL},
    {"_hash", hash_column, METH_O, NULL},
    {0},
};

PyMethodDef batch_functions[] = {
    {"take_keys", take_keys, METH_VARARGS, NULL},
    {0},
};
