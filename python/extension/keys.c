/* Python objects as keys, and the methods for one key. */
#include "keys.h"

constexpr int PREFETCH_KEYS = 48;

PyObject *answers;

/* Callers rely on no Python code running here. So beside int this takes only the integers of
 * extension modules, such as NumPy's, and not any class that has __index__. */
int read_integer(PyObject *object, evb_key *key, uint64_t *room)
{
    PyTypeObject *type = Py_TYPE(object);
    bool integer = PyLong_Check(object) ? !PyBool_Check(object)
                                        : PyIndex_Check(object) &&
                                              PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) &&
                                              !strstr(type->tp_name, "bool");
    if (!integer) {
        PyErr_Format(PyExc_TypeError, "a key is an integer, str or bytes, not %s", type->tp_name);
        return -1;
    }
    PyObject *number = PyNumber_Index(object);
    if (!number)
        return -1;
    int overflow;
    *room = (uint64_t)PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow)
        *room = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    *key = (evb_key){room, sizeof *room};
    if (!overflow || !PyErr_Occurred())
        return 0;
    PyErr_SetString(PyExc_OverflowError, "an integer key is from -2**63 to 2**64 - 1");
    return -1;
}

static int name_row(size_t row)
{
    if (!PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_OverflowError))
        return -1;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_Format(type, "row %zu: %S", row, value);
    Py_DECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return -1;
}

int read_keys(PyObject *const *objects, size_t first, size_t count, evb_key *keys, uint64_t *room)
{
    objects += first;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_KEYS < count) {
            __builtin_prefetch(objects[i + PREFETCH_KEYS]);
            __builtin_prefetch((char *)objects[i + PREFETCH_KEYS] + 64);
        }
        if (read_key(objects[i], &keys[i], &room[i]) < 0)
            return name_row(first + i);
    }
    return 0;
}

/* ---- One key ---- */

typedef int key_call(evb_filter *handle, const void *key, size_t size);

struct call {
    key_call *function;
    evb_key key;
};

static int call_one(evb_filter *handle, void *argument)
{
    const struct call *call = argument;
    return call->function(handle, call->key.data, call->key.size);
}

/* Out of line, so that the direct path needs no stack frame for it. */
[[gnu::noinline]] static int run_claimed(PyObject *self, enum evb_operation operation,
                                         key_call *function, evb_key key)
{
    return filter_run((Filter *)self, access_for(operation), call_one,
                      &(struct call){function, key});
}

static inline int run_one(PyObject *self, enum evb_operation operation, key_call *function,
                          PyObject *object)
{
    evb_key key;
    uint64_t room;
    if (read_key(object, &key, &room) < 0)
        return -1;
    evb_filter *direct = filter_direct((Filter *)self);
    if (!direct)
        return run_claimed(self, operation, function, key);
    int result = function(direct, key.data, key.size);
    return result < 0 ? raise_if_failed(result) : result;
}

static inline PyObject *answer_one(PyObject *self, enum evb_operation operation, key_call *function,
                                   PyObject *key)
{
    int result = run_one(self, operation, function, key);
    return result < 0 ? NULL : Py_NewRef(answers_of(operation)[result]);
}

int filter_contains(PyObject *self, PyObject *key)
{
    return run_one(self, EVB_OP_CONTAINS, evb_contains, key);
}

static PyObject *filter_add(PyObject *self, PyObject *key)
{
    return answer_one(self, EVB_OP_ADD, evb_add, key);
}

static PyObject *filter_add_new(PyObject *self, PyObject *key)
{
    return answer_one(self, EVB_OP_ADD_NEW, evb_add_new, key);
}

static PyObject *filter_remove(PyObject *self, PyObject *key)
{
    return answer_one(self, EVB_OP_REMOVE, evb_remove, key);
}

static PyObject *filter_remove_everywhere(PyObject *self, PyObject *key)
{
    return answer_one(self, EVB_OP_REMOVE_EVERYWHERE, evb_remove_everywhere, key);
}

static PyObject *filter_count(PyObject *self, PyObject *key)
{
    return answer_one(self, EVB_OP_COUNT, evb_count, key);
}

PyMethodDef key_methods[] = {
    KEY_METHOD(add, "key", "Add the key, and say whether it was new. Repeats count or renew."),
    KEY_METHOD(add_new, "key", "Add the key only if it tests absent, and say whether it did."),
    KEY_METHOD(remove, "key", "Forget the key, or on a counting filter one count of it."),
    KEY_METHOD(remove_everywhere, "key", "Forget the key, and leave a notice that unions obey."),
    KEY_METHOD(count, "key", "How often the key was added, up to 15; never too low."),
    {0},
};
