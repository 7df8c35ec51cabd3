/* The keys in a file, found by the reader that the tools use. */
#include "binding.h"

#include "tools/input/reader.h"

#include <fcntl.h>
#include <unistd.h>

/* A list of one read's keys stays in a core's own cache. */
enum { READ_SIZE = 64 << 10 };

static const char capsule_name[] = "everbloom records";

struct records {
    struct reader reader;
    struct note flaw; /* the first */
    int fd;
};

static void close_records(PyObject *capsule)
{
    struct records *records = PyCapsule_GetPointer(capsule, capsule_name);
    reader_free(&records->reader);
    if (records->fd >= 0)
        close(records->fd);
    PyMem_Free(records);
}

static int take_option(struct key_rules *rules, const char *option, const char *text,
                       const char *(*take)(struct key_rules *, const char *))
{
    const char *fault = text ? take(rules, text) : NULL;
    if (fault)
        PyErr_Format(PyExc_ValueError, "%s: '%s' %s", option, text, fault);
    return fault ? -1 : 0;
}

static PyObject *open_records(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name, *fields, *delimiter;
    int fd, header, plain_split, raw, zero_terminated;
    if (!PyArg_ParseTuple(arguments, "iyzzpppp", &fd, &name, &fields, &delimiter, &header,
                          &plain_split, &raw, &zero_terminated))
        return NULL;
    struct key_rules rules = {.raw = raw || zero_terminated,
                              .terminator = zero_terminated ? '\0' : '\n',
                              .header = header,
                              .plain_split = plain_split};
    if (take_option(&rules, "fields", fields, rules_add_fields) < 0 ||
        take_option(&rules, "delimiter", delimiter, rules_set_separator) < 0)
        return NULL;

    struct records *records = PyMem_Calloc(1, sizeof *records);
    if (!records)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(records, capsule_name, close_records);
    if (!capsule) {
        PyMem_Free(records);
        return NULL;
    }
    /* A descriptor of its own, since the caller closes its file. */
    records->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (records->fd < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_DECREF(capsule);
        return NULL;
    }
    cutter_open(&records->reader.cutter, &rules, records->fd, name, READ_SIZE);
    return capsule;
}

/* It may quote a file that is not UTF-8. */
static PyObject *text_of(const struct note *note)
{
    return PyUnicode_DecodeUTF8(note->text, (Py_ssize_t)note->size, "backslashreplace");
}

static PyObject *list_of(const evb_key *keys, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *key = PyBytes_FromStringAndSize(keys[i].data, (Py_ssize_t)keys[i].size);
        if (key)
            PyList_SET_ITEM(list, i, key);
        else
            Py_CLEAR(list);
    }
    return list;
}

/* None at the end; else the next keys, how many records beside them had none, and why the file's
 * first such record had none. One thread at a time. */
static PyObject *read_records(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct records *records = PyCapsule_GetPointer(capsule, capsule_name);
    if (!records)
        return NULL;
    const struct block *block = &records->reader.block;
    PyThreadState *thread = PyEval_SaveThread();
    int result = reader_next(&records->reader);
    PyEval_RestoreThread(thread);

    if (result == 0)
        Py_RETURN_NONE;
    if (!records->flaw.size)
        records->flaw = block->flaw;
    if (result > 0)
        return Py_BuildValue("NkN", list_of(block->keys, block->key_count), block->keyless_count,
                             text_of(&records->flaw));
    PyObject *message = text_of(&block->error);
    if (message)
        PyErr_SetObject(PyExc_ValueError, message);
    Py_XDECREF(message);
    return NULL;
}

PyMethodDef record_functions[] = {
    {"open_records", open_records, METH_VARARGS, NULL},
    {"read_records", read_records, METH_O, NULL},
    {0},
};
