/* Many keys in one call, from a list or from what _batches.prepare() made of a column. */
#include "columns.h"
#include "keys.h"

/* ---- Python's objects ---- */

/* A list or a tuple, or a memoryview of a NumPy array of objects. */
static PyObject *const *objects_in(PyObject *keys, size_t *count)
{
    const Py_buffer *view = PyMemoryView_Check(keys) ? PyMemoryView_GET_BUFFER(keys) : NULL;
    *count = (size_t)(view ? view->shape[0] : Py_SIZE(keys));
    return view ? view->buf : PySequence_Fast_ITEMS(keys);
}

/* Gives bytes with a digest for each object. Fetching an object costs more than hashing it, so each
 * is hashed while it is in the cache. The GIL is kept, so that the objects stay as they are. */
static PyObject *hash_objects(Filter *self, PyObject *sequence)
{
    if (filter_claim(self) < 0)
        return NULL;
    evb_key keys[BLOCK_KEYS];
    uint64_t room[BLOCK_KEYS];
    size_t rows;
    PyObject *const *objects = objects_in(sequence, &rows);
    PyObject *digests = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(rows * sizeof(evb_digest)));
    for (size_t done = 0; digests && done < rows; done += BLOCK_KEYS) {
        size_t count = Py_MIN(rows - done, BLOCK_KEYS);
        if (read_keys(objects, done, count, keys, room) < 0)
            Py_CLEAR(digests);
        else
            evb_hash(self->handle, keys, count, (evb_digest *)PyBytes_AS_STRING(digests) + done);
    }
    filter_release(self);
    return digests;
}

/* ---- Columns ---- */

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

static bool holds_objects(PyObject *keys)
{
    return PyTuple_Check(keys) ||
           (PyMemoryView_Check(keys) && *PyMemoryView_GET_BUFFER(keys)->format == 'O');
}

/* From a memoryview, or a list of Arrow's capsules. Free the column even after a failure. */
static int read_column(PyObject *keys, struct column *column)
{
    if ((PyMemoryView_Check(keys) ? read_buffer(PyMemoryView_GET_BUFFER(keys), column)
                                  : arrow_read(keys, column)) < 0)
        return -1;
    size_t room = Py_MIN(column->rows, STEP_KEYS);
    if (!(column->keys = PyMem_Malloc(room * (sizeof(evb_key) + sizeof(uint64_t)))))
        return raise_no_memory();
    column->integers = (uint64_t *)(column->keys + room);
    return 0;
}

static void free_column(struct column *column)
{
    PyMem_Free(column->chunks);
    PyMem_Free(column->keys);
}

/* ---- Running an operation ---- */

struct batch {
    enum evb_operation operation;
    size_t rows;
    const void *digests;
    uint8_t *results; /* the library's, for each row; the caller frees them */
};

static uint8_t *start_results(struct batch *batch, size_t rows)
{
    batch->rows = rows;
    batch->results = PyMem_Malloc(rows);
    return batch->results ? memset(batch->results, EVB_SKIPPED, rows) : (void *)PyErr_NoMemory();
}

/* For a free filter in memory. No Python code runs, so the list stays as it is. */
static int run_direct(evb_filter *handle, PyObject *list, struct batch *batch)
{
    evb_key keys[BLOCK_KEYS];
    uint64_t room[BLOCK_KEYS];
    uint8_t *results = start_results(batch, (size_t)Py_SIZE(list));
    for (size_t done = 0; results && done < batch->rows; done += BLOCK_KEYS) {
        size_t count = Py_MIN(batch->rows - done, BLOCK_KEYS);
        if (read_keys(PySequence_Fast_ITEMS(list), done, count, keys, room) < 0 ||
            raise_if_failed(apply_keys(handle, batch->operation, keys, count, results + done)) < 0)
            return -1;
    }
    return results ? 0 : -1;
}

static int apply_digests(evb_filter *handle, void *argument)
{
    const struct batch *batch = argument;
    return evb_apply(handle, batch->operation, batch->digests, batch->rows, batch->results);
}

/* Hashes all the keys first, so that the writer lock is short and a bad key changes nothing. */
static int run_objects(Filter *self, PyObject *keys, unsigned access, struct batch *batch)
{
    PyObject *digests = hash_objects(self, keys);
    int result = -1;
    if (digests && start_results(batch, (size_t)Py_SIZE(digests) / sizeof(evb_digest))) {
        batch->digests = PyBytes_AS_STRING(digests);
        result = filter_run(self, access, apply_digests, batch);
    }
    Py_XDECREF(digests);
    return result;
}

static int run_column(Filter *self, PyObject *keys, unsigned access, struct batch *batch)
{
    struct column column = {.operation = batch->operation};
    int result =
        read_column(keys, &column) == 0 && (column.results = start_results(batch, column.rows))
            ? filter_run(self, access, column_run, &column)
            : -1;
    free_column(&column);
    return result;
}

static PyObject *answer_list(const struct batch *batch, size_t count)
{
    PyObject *const *answer = answers_of(batch->operation);
    const uint8_t *results = batch->results;
    PyObject *list = PyList_New((Py_ssize_t)count);
    PyObject **items = list ? PySequence_Fast_ITEMS(list) : NULL;
    for (size_t i = 0; items && i < count; i++)
        items[i] = Py_NewRef(answer[results[i]]);
    return list;
}

/* Tells the caller, in the exception's `results`, of the keys that a failed batch did take. */
static PyObject *attach_results(const Filter *self, const struct batch *batch)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    bool undone = !batch->results || (self->location && !self->transaction);
    size_t count = 0;
    while (!undone && count < batch->rows && batch->results[count] != EVB_SKIPPED)
        count++;
    PyObject *list = answer_list(batch, count);
    if (list)
        PyObject_SetAttrString(value, "results", list);
    Py_XDECREF(list);
    PyErr_Restore(type, value, traceback);
    return NULL;
}

/* ---- The methods ---- */

static PyObject *answer_many(PyObject *object, enum evb_operation operation, PyObject *given)
{
    Filter *self = (Filter *)object;
    if (!PyList_CheckExact(given) && !PyTuple_CheckExact(given)) {
        PyObject *array = PyObject_CallMethod(object, "_answer_column", "IO", operation, given);
        if (array != Py_None)
            return array;
        Py_DECREF(array);
    }
    PyObject *keys = PySequence_Fast(given, "expected an iterable of keys");
    if (!keys)
        return NULL;
    struct batch batch = {.operation = operation};
    int result = filter_direct(self) ? run_direct(self->handle, keys, &batch)
                                     : run_objects(self, keys, access_for(operation), &batch);
    PyObject *list = result < 0 ? attach_results(self, &batch) : answer_list(&batch, batch.rows);
    PyMem_Free(batch.results);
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
    PyObject *keys;
    struct batch batch = {0};
    if (!PyArg_ParseTuple(arguments, "IO", &batch.operation, &keys))
        return NULL;
    unsigned access = access_for(batch.operation) | ACCESS_LONG;
    int result = (holds_objects(keys) ? run_objects : run_column)(self, keys, access, &batch);
    PyObject *results =
        result < 0 ? attach_results(self, &batch)
                   : PyByteArray_FromStringAndSize((char *)batch.results, (Py_ssize_t)batch.rows);
    PyMem_Free(batch.results);
    return results;
}

/* Gives bytes with an evb_digest for each row. */
static PyObject *hash_column(PyObject *self, PyObject *keys)
{
    if (holds_objects(keys))
        return hash_objects((Filter *)self, keys);
    PyObject *digests = NULL;
    struct column column = {0};
    if (read_column(keys, &column) == 0)
        digests = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(column.rows * sizeof(evb_digest)));
    column.digests = digests ? (void *)PyBytes_AS_STRING(digests) : NULL;
    if (digests && filter_run((Filter *)self, ACCESS_LONG, column_run, &column) < 0)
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
