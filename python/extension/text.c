/* Text in the tools' own forms, by the tools' own code: numbers in options, and keys of several
 * fields. */
#include "binding.h"

#include "tools/common/quantities.h"
#include "tools/input/key.h"

/* key_build() reads a vector at a time, and so past the end of the key. */
enum { KEY_PADDING = 64 };

/* ---- Numbers. These raise ValueError for what the tools refuse. ---- */

static PyObject *refuse(const char *text)
{
    return PyErr_Format(PyExc_ValueError, "%s", text);
}

static PyObject *text_count(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *text;
    uint64_t least, most, count;
    if (!PyArg_ParseTuple(arguments, "skk", &text, &least, &most))
        return NULL;
    return parse_count(text, least, most, &count) ? PyLong_FromUnsignedLong(count) : refuse(text);
}

static PyObject *text_rate(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *text;
    double rate;
    if (!PyArg_Parse(argument, "s", &text))
        return NULL;
    return parse_rate(text, &rate) ? PyFloat_FromDouble(rate) : refuse(text);
}

static PyObject *text_duration(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *text;
    uint64_t seconds;
    if (!PyArg_Parse(argument, "s", &text))
        return NULL;
    return parse_duration(text, &seconds) ? PyLong_FromUnsignedLong(seconds) : refuse(text);
}

/* ---- Keys of several fields ---- */

/* A field as a file would hold it, in bytes. A float or a date has no one such form. */
static PyObject *bytes_of(PyObject *field, Py_ssize_t row)
{
    if (PyBytes_Check(field))
        return Py_NewRef(field);
    if (PyUnicode_Check(field))
        return PyUnicode_AsUTF8String(field);
    if (field == Py_None)
        return PyBytes_FromString("");
    if (!PyIndex_Check(field) || strstr(Py_TYPE(field)->tp_name, "bool"))
        return PyErr_Format(PyExc_TypeError,
                            "row %zd: a field of a key is an integer, str, bytes or null, not %s",
                            row, Py_TYPE(field)->tp_name);
    PyObject *digits = PyNumber_ToBase(field, 10);
    PyObject *bytes = digits ? PyUnicode_AsUTF8String(digits) : NULL;
    Py_XDECREF(digits);
    return bytes;
}

/* `parts` is a tuple of bytes, and `size` the sum of their sizes. */
static PyObject *build_key(PyObject *parts, size_t size, Py_ssize_t row)
{
    size_t count = (size_t)PyTuple_GET_SIZE(parts);
    struct value *values = PyMem_Calloc(1, count * (sizeof *values + 1) + 2 * size + KEY_PADDING);
    if (!values)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        PyObject *part = PyTuple_GET_ITEM(parts, i);
        values[i].text = PyBytes_AS_STRING(part);
        values[i].size = (size_t)PyBytes_GET_SIZE(part);
    }
    char *room = (char *)(values + count);
    evb_key key;
    PyObject *result =
        count && key_build(values, count, false, &room, &key)
            ? PyBytes_FromStringAndSize(key.data, (Py_ssize_t)key.size)
            : PyErr_Format(PyExc_TypeError, "row %zd has only empty fields, and so no key", row);
    PyMem_Free(values);
    return result;
}

static PyObject *join_row(PyObject *fields, Py_ssize_t row)
{
    PyObject *parts = PyTuple_New(PyTuple_GET_SIZE(fields));
    size_t size = 0;
    for (Py_ssize_t i = 0; parts && i < PyTuple_GET_SIZE(fields); i++) {
        PyObject *part = bytes_of(PyTuple_GET_ITEM(fields, i), row);
        PyTuple_SET_ITEM(parts, i, part);
        if (part)
            size += (size_t)PyBytes_GET_SIZE(part);
        else
            Py_CLEAR(parts);
    }
    PyObject *key = parts ? build_key(parts, size, row) : NULL;
    Py_XDECREF(parts);
    return key;
}

/* A list of the rows, in which each tuple has become the key of its fields. */
static PyObject *join_fields(PyObject *Py_UNUSED(module), PyObject *rows)
{
    PyObject *keys = PySequence_List(rows);
    for (Py_ssize_t row = 0; keys && row < PyList_GET_SIZE(keys); row++) {
        if (!PyTuple_Check(PyList_GET_ITEM(keys, row)))
            continue;
        PyObject *key = join_row(PyList_GET_ITEM(keys, row), row);
        if (!key || PyList_SetItem(keys, row, key) < 0)
            Py_CLEAR(keys);
    }
    return keys;
}

PyMethodDef text_functions[] = {
    {"parse_count", text_count, METH_VARARGS, NULL},
    {"parse_rate", text_rate, METH_O, NULL},
    {"parse_duration", text_duration, METH_O, NULL},
    {"join_fields", join_fields, METH_O, NULL},
    {0},
};
