/* Whole filters: opening, merging, copying and measuring them. Python has checked the options. */
#include "binding.h"

struct request {
    const char *location;
    evb_options options;
    const void *inputs;
    size_t count;
    evb_filter *handle; /* the result */
};

/* For "O&": an _options.Options. */
static int read_options(PyObject *numbers, void *argument)
{
    evb_options *options = argument;
    *options = options_with(0);
    return PyArg_ParseTuple(numbers, "IIIIkdkkkkkII", &options->flags, &options->variant,
                            &options->layout, &options->shards, &options->capacity, &options->fpr,
                            &options->ttl, &options->seed, &options->cells, &options->hashes,
                            &options->key_rule, &options->route, &options->routes);
}

/* ---- Giving a new filter its handle ---- */

static PyObject *fill(Filter *self, int (*work)(void *), struct request *request)
{
    if (call_without_gil(work, request) < 0) {
        evb_close(request->handle);
        return NULL;
    }
    self->handle = request->handle;
    self->flags = request->options.flags & (EVB_READ_ONLY | EVB_NO_SYNC);
    self->location = request->location ? PyBytes_FromString(request->location) : NULL;
    return request->location && !self->location ? NULL : Py_NewRef(self);
}

static int open_location(void *argument)
{
    struct request *request = argument;
    return evb_open(request->location, &request->options, &request->handle);
}

static int create_location(void *argument)
{
    struct request *request = argument;
    return evb_create(request->location, &request->options, &request->handle);
}

static int inherit(evb_filter *handle, void *options)
{
    return evb_inherit_options(handle, options);
}

/* _open(location or None, options, whether to create it, [a filter to make it like]) */
static PyObject *open_filter(PyObject *self, PyObject *arguments)
{
    struct request request = {0};
    Filter *model = NULL;
    PyObject *location;
    int create;
    if (!PyArg_ParseTuple(arguments, "OO&p|O!", &location, read_options, &request.options, &create,
                          &handle_type, &model) ||
        (location != Py_None && !PyArg_Parse(location, "y", &request.location)) ||
        (create && request.location && refuse_own_lock(request.location, NULL) < 0) ||
        (model && filter_run(model, ACCESS_QUERY, inherit, &request.options) < 0))
        return NULL;
    return fill((Filter *)self, create ? create_location : open_location, &request);
}

static int import_bytes(void *argument)
{
    struct request *request = argument;
    return evb_import(request->inputs, request->count, &request->options, &request->handle);
}

static PyObject *from_bytes(PyObject *self, PyObject *arguments)
{
    struct request request = {.options = options_with(0)};
    if (!PyArg_ParseTuple(arguments, "y#", &request.inputs, &request.count))
        return NULL;
    return fill((Filter *)self, import_bytes, &request);
}

/* ---- Merging ---- */

static int unite_handles(void *argument)
{
    struct request *request = argument;
    evb_filter *const *handles = request->inputs;
    for (size_t i = 0; i < request->count; i++) {
        int result = evb_refresh(handles[i]);
        if (result < 0)
            return result;
    }
    return evb_union(handles, request->count, &request->options, NULL, &request->handle);
}

/* _unite(inputs, options), within a hold() of the inputs, which may repeat. */
static PyObject *unite(PyObject *self, PyObject *arguments)
{
    struct request request = {0};
    PyObject *tuple;
    if (!PyArg_ParseTuple(arguments, "O!O&", &PyTuple_Type, &tuple, read_options, &request.options))
        return NULL;
    Filter **inputs = (Filter **)PySequence_Fast_ITEMS(tuple);
    size_t count = (size_t)PyTuple_GET_SIZE(tuple);
    evb_filter **handles = PyMem_New(evb_filter *, count);
    if (!handles)
        return PyErr_NoMemory();
    request.inputs = handles;
    while (request.count < count &&
           (inputs[request.count]->busy || filter_claim(inputs[request.count]) == 0)) {
        handles[request.count] = inputs[request.count]->handle;
        request.count++;
    }
    PyObject *result =
        request.count == count ? fill((Filter *)self, unite_handles, &request) : NULL;
    while (request.count)
        filter_release(inputs[--request.count]);
    PyMem_Free(handles);
    return result;
}

static int merge_locations(void *argument)
{
    struct request *request = argument;
    return evb_merge(request->location, request->inputs, request->count, &request->options, NULL);
}

static PyObject *merge(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct request request = {0};
    PyObject *inputs;
    if (!PyArg_ParseTuple(arguments, "yO!O&", &request.location, &PyTuple_Type, &inputs,
                          read_options, &request.options))
        return NULL;
    request.count = (size_t)PyTuple_GET_SIZE(inputs);
    const char **locations = PyMem_New(const char *, request.count);
    if (!locations)
        return PyErr_NoMemory();
    request.inputs = locations;
    bool sound = refuse_own_lock(request.location, NULL) == 0;
    for (size_t i = 0; sound && i < request.count; i++)
        sound = PyArg_Parse(PyTuple_GET_ITEM(inputs, i), "y", &locations[i]);
    sound = sound && call_without_gil(merge_locations, &request) >= 0;
    PyMem_Free(locations);
    return sound ? Py_NewRef(Py_None) : NULL;
}

/* hold(filters, function, *arguments) calls the function while it keeps other threads out of a
 * tuple of filters. Unlike a with block, it lets go wherever Ctrl-C strikes. */
static PyObject *hold(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    Filter **filters = (Filter **)PySequence_Fast_ITEMS(arguments[0]);
    Py_ssize_t held = 0, all = PyTuple_GET_SIZE(arguments[0]);
    while (held < all && filter_hold(filters[held]) == 0)
        held++;
    PyObject *result =
        held < all ? NULL : PyObject_Vectorcall(arguments[1], arguments + 2, count - 2, NULL);
    while (held)
        filter_end_hold(filters[--held]);
    return result;
}

/* Swaps the contents of two filters in memory, which the caller holds or alone knows of. That
 * happens under the GIL, so a child of fork() finds either the old contents or the new. */
static PyObject *swap(PyObject *self, PyObject *other)
{
    Filter *first = (Filter *)self, *second = (Filter *)other;
    evb_filter *handle = first->handle;
    first->handle = second->handle;
    second->handle = handle;
    Py_RETURN_NONE;
}

/* ---- Copying ---- */

static int write_copy(evb_filter *handle, void *argument)
{
    const struct request *request = argument;
    return evb_save(handle, request->location, &request->options);
}

static PyObject *save(PyObject *self, PyObject *arguments)
{
    struct request request = {0};
    if (!PyArg_ParseTuple(arguments, "yO&", &request.location, read_options, &request.options) ||
        refuse_own_lock(request.location, (Filter *)self) < 0)
        return NULL;
    return none_unless_failed(filter_run((Filter *)self, ACCESS_LONG, write_copy, &request));
}

struct buffer {
    void *bytes;
    size_t size;
};

static int export(evb_filter *handle, void *argument)
{
    struct buffer *buffer = argument;
    return evb_export(handle, &buffer->bytes, &buffer->size);
}

static PyObject *to_bytes(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct buffer buffer = {0};
    PyObject *bytes = NULL;
    if (filter_run((Filter *)self, ACCESS_LONG, export, &buffer) >= 0)
        bytes = PyBytes_FromStringAndSize(buffer.bytes, (Py_ssize_t)buffer.size);
    free(buffer.bytes);
    return bytes;
}

/* ---- Looking inside ---- */

static int get_info(evb_filter *handle, void *info)
{
    return evb_get_info(handle, info);
}

/* The fields of _types.Info. */
static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(unused))
{
    evb_info info = EVB_INIT(evb_info);
    if (filter_run((Filter *)self, ACCESS_QUERY, get_info, &info) < 0)
        return NULL;
    return Py_BuildValue("sssIkkkkkk", evb_variant_name(info.variant), evb_layout_name(info.layout),
                         evb_key_rule_name(info.key_rule), info.shards, info.seed, info.ttl,
                         info.keys, info.runs, info.bytes,
                         info.image_bytes + info.journal_bytes + info.torn_bytes);
}

static int get_stats(evb_filter *handle, void *stats)
{
    return evb_get_stats(handle, stats);
}

/* The fields of _types.Measures. */
static PyObject *measure(PyObject *self, PyObject *Py_UNUSED(unused))
{
    evb_stats now = EVB_INIT(evb_stats);
    if (filter_run((Filter *)self, ACCESS_LONG, get_stats, &now) < 0)
        return NULL;
    return Py_BuildValue("dkkkdddkkkk", now.keys, now.keys_upper_bound, now.capacity, now.room,
                         now.fpr, now.fpr_target, now.fill, now.notices, now.stuck, now.tiers,
                         now.bytes);
}

static PyObject *absolute(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *location;
    char *made;
    if (!PyArg_Parse(argument, "y", &location) ||
        raise_if_failed(evb_absolute(location, &made)) < 0)
        return NULL;
    PyObject *bytes = PyBytes_FromString(made);
    free(made);
    return bytes;
}

PyMethodDef filter_methods[] = {
    {"_open", open_filter, METH_VARARGS, NULL},
    {"_from_bytes", from_bytes, METH_VARARGS, NULL},
    {"_unite", unite, METH_VARARGS, NULL},
    {"_swap", swap, METH_O, NULL},
    {"_save", save, METH_VARARGS, NULL},
    {"to_bytes", to_bytes, METH_NOARGS, "to_bytes($self, /)\n--\n\nThe filter, as in a file."},
    {"_describe", describe, METH_NOARGS, NULL},
    {"_measure", measure, METH_NOARGS, NULL},
    {0},
};

PyMethodDef filter_functions[] = {
    {"merge", merge, METH_VARARGS, NULL},
    {"hold", (PyCFunction)(void (*)(void))hold, METH_FASTCALL, NULL},
    {"absolute", absolute, METH_O, NULL},
    {0},
};
