/* Python objects as keys, and the library's results as Python objects. */
#pragma once

#include "binding.h"

/* From setup(): for each operation, a tuple of what it returns to Python by the library's result.
 */
extern PyObject *answers;

static inline PyObject *const *answers_of(enum evb_operation operation)
{
    return ((PyTupleObject *)PyTuple_GET_ITEM(answers, operation))->ob_item;
}

int filter_contains(PyObject *self, PyObject *key);

int read_integer(PyObject *object, evb_key *key, uint64_t *room);

/* Only immutable types are keys, so their bytes can be read without the GIL. An integer's bytes
 * are written to `room`. No Python code runs. */
static inline int read_key(PyObject *object, evb_key *key, uint64_t *room)
{
    Py_ssize_t size;
    if (PyUnicode_Check(object) && PyUnicode_IS_COMPACT_ASCII(object)) {
        key->data = (PyASCIIObject *)object + 1;
        size = PyUnicode_GET_LENGTH(object);
    } else if (PyBytes_Check(object)) {
        key->data = PyBytes_AS_STRING(object);
        size = PyBytes_GET_SIZE(object);
    } else if (!PyUnicode_Check(object)) {
        return read_integer(object, key, room);
    } else if (!(key->data = PyUnicode_AsUTF8AndSize(object, &size))) {
        return -1;
    }
    key->size = (size_t)size;
    return 0;
}

/* The same for so many rows of `objects`, from `first`. An error names its row. */
int read_keys(PyObject *const *objects, size_t first, size_t count, evb_key *keys, uint64_t *room);

/* A public method's entry in a table, with the signature that help() shows. */
#define KEY_METHOD(name, parameter, doc)                                                           \
    {#name, filter_##name, METH_O, #name "($self, " parameter ", /)\n--\n\n" doc}
