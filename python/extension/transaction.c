/* The with block of a transaction. Written in Python, its __exit__ could be stopped by Ctrl-C
 * before it had let go of the writer lock. */
#include "binding.h"

typedef struct {
    PyObject ob_base;
    Filter *filter;
    bool entered;
} Transaction;

static PyObject *transaction_new(PyTypeObject *type, PyObject *arguments,
                                 PyObject *Py_UNUSED(keywords))
{
    PyObject *filter;
    if (!PyArg_ParseTuple(arguments, "O!", &handle_type, &filter))
        return NULL;
    Transaction *self = (Transaction *)type->tp_alloc(type, 0);
    if (self)
        self->filter = (Filter *)Py_NewRef(filter);
    return (PyObject *)self;
}

static PyObject *transaction_enter(PyObject *object, PyObject *Py_UNUSED(unused))
{
    Transaction *self = (Transaction *)object;
    if (filter_begin(self->filter) < 0)
        return NULL;
    self->entered = true;
    return Py_NewRef(self->filter);
}

static PyObject *transaction_exit(PyObject *object, PyObject *arguments)
{
    Transaction *self = (Transaction *)object;
    PyObject *type, *value, *traceback;
    if (!PyArg_UnpackTuple(arguments, "__exit__", 3, 3, &type, &value, &traceback))
        return NULL;
    if (!self->entered)
        return none_unless_failed(raise_misuse("the transaction is not open"));
    self->entered = false;
    return none_unless_failed(filter_end(self->filter, type == Py_None));
}

static void transaction_dealloc(PyObject *object)
{
    Py_DECREF(((Transaction *)object)->filter);
    PyObject_Free(object);
}

PyTypeObject transaction_type = {
    .tp_name = "everbloom.Transaction",
    .tp_doc = "The context manager that Filter.transaction() returns.",
    .tp_basicsize = sizeof(Transaction),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = transaction_new,
    .tp_dealloc = transaction_dealloc,
    .tp_methods = (PyMethodDef[]){{"__enter__", transaction_enter, METH_NOARGS, NULL},
                                  {"__exit__", transaction_exit, METH_VARARGS, NULL},
                                  {0}},
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0) /* the macro ends with a comma */
};
