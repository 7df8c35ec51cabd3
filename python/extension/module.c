/* Puts everbloom._native together. _native.pyi has its types. */
#include "keys.h"

/* setup(Filter, make_exception, answers). The methods go to Filter and not to its base, because
 * the interpreter calls a C method fastest on an object of exactly the class that has it. */
static PyObject *setup(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyMethodDef *tables[] = {key_methods, batch_methods, digest_methods, filter_methods};
    PyObject *class;
    if (!PyArg_ParseTuple(arguments, "O!OO!", &PyType_Type, &class, &make_exception, &PyTuple_Type,
                          &answers))
        return NULL;
    Py_INCREF(
        arguments); /* for good: filters are still closed after exit has emptied the modules */
    int result = 0;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(tables); i++) {
        for (PyMethodDef *each = tables[i]; result == 0 && each->ml_name; each++) {
            PyObject *method = PyDescr_NewMethod((PyTypeObject *)class, each);
            result = method ? PyObject_SetAttrString(class, each->ml_name, method) : -1;
            Py_XDECREF(method);
        }
    }
    return none_unless_failed(result);
}

/* The variant, the layout and the key rule that have a number; None where there is none. */
static PyObject *names_of(PyObject *Py_UNUSED(module), PyObject *argument)
{
    uint32_t number;
    return PyArg_Parse(argument, "I", &number)
               ? Py_BuildValue("zzz", evb_variant_name(number), evb_layout_name(number),
                               evb_key_rule_name(number))
               : NULL;
}

static int add_constants(PyObject *module)
{
#define ADD(name) PyModule_AddIntConstant(module, #name, EVB_##name)
    return PyModule_AddStringConstant(module, "VERSION", evb_version()) || ADD(READ_ONLY) ||
           ADD(CREATE) || ADD(REPLACE) || ADD(NO_SYNC) || ADD(HAS_SEED) || ADD(GROW) ||
           ADD(INTERSECT) || ADD(SUBTRACT) || ADD(SET_TTL) || ADD(CONVERT) || ADD(SINCE) ||
           ADD(OP_CONTAINS) || ADD(OP_COUNT) || ADD(OP_ADD) || ADD(OP_ADD_NEW) || ADD(OP_REMOVE) ||
           ADD(OP_REMOVE_EVERYWHERE) || ADD(COUNT_MAX) || ADD(EOPTION) || ADD(ECONFLICT) ||
           ADD(ETOOBIG) || ADD(ENOTFILTER) || ADD(EVERSION) || ADD(EDAMAGED) || ADD(EFULL) ||
           ADD(EMISMATCH) || ADD(ERATE) || ADD(EMISUSE);
#undef ADD
}

static PyMethodDef functions[] = {
    {"setup", setup, METH_VARARGS, NULL},
    {"names_of", names_of, METH_O, NULL},
    {0},
};

/* The GIL guards filters in memory and the claims in handle.c. The module therefore does not
 * declare Py_MOD_GIL_NOT_USED, and free-threaded Python turns the GIL on when it imports it. */
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "everbloom._native",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    static PySequenceMethods sequence = {.sq_contains = filter_contains};
    handle_type.tp_as_sequence = &sequence;
    PyMethodDef *tables[] = {batch_functions, digest_functions, filter_functions, record_functions,
                             text_functions};
    PyObject *module = PyModule_Create(&definition);
    bool failed = !module || watch_forks() || add_constants(module) ||
                  PyModule_AddType(module, &handle_type) ||
                  PyModule_AddType(module, &transaction_type);
    for (size_t i = 0; !failed && i < Py_ARRAY_LENGTH(tables); i++)
        failed = PyModule_AddFunctions(module, tables[i]);
    if (failed)
        Py_CLEAR(module);
    return module;
}
