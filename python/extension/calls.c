/* Calling the library from Python: errors become exceptions, and Ctrl-C gets through. */
#include "binding.h"

#include <errno.h>
#include <time.h>

/* Taking the GIL back can cost a thread switch, so long work looks for signals only this often. */
#define SIGNAL_CHECK_SECONDS 0.1

static _Thread_local PyThreadState *long_work;
static _Thread_local double checked_at;
static _Thread_local char *kept_error, *kept_warning;

/* A copy of the module's names, because filters are still closed after exit has emptied it. */
static PyObject *types;

int load_types(void)
{
    PyObject *module = PyImport_ImportModule("everbloom._types");
    types = module ? PyDict_Copy(PyModule_GetDict(module)) : NULL;
    Py_XDECREF(module);
    return types ? 0 : -1;
}

PyObject *python_type(const char *name)
{
    return PyMapping_GetItemString(types, name);
}

static const char *exception_name(int error)
{
    switch (error) {
    case EVB_EOPTION:
    case EVB_ECONFLICT:
    case EVB_ETOOBIG:
        return "OptionError";
    case EVB_ENOTFILTER:
    case EVB_EVERSION:
    case EVB_EDAMAGED:
        return "FormatError";
    case EVB_EFULL:
        return "FullError";
    case EVB_EMISMATCH:
    case EVB_ERATE:
        return "MergeError";
    case EVB_EMISUSE:
        return "MisuseError";
    default:
        return "Error";
    }
}

int raise_error(int error, const char *message)
{
    PyObject *text = PyUnicode_DecodeFSDefault(message);
    if (!text)
        return -1;
    if (error == -ENOMEM) {
        PyErr_SetObject(PyExc_MemoryError, text);
    } else if (error > EVB_EOPTION) {
        PyObject *arguments = Py_BuildValue("iO", -error, text);
        if (arguments)
            PyErr_SetObject(PyExc_OSError, arguments);
        Py_XDECREF(arguments);
    } else {
        PyObject *type = python_type(exception_name(error));
        if (type)
            PyErr_SetObject(type, text);
        Py_XDECREF(type);
    }
    Py_DECREF(text);
    return -1;
}

int raise_misuse(const char *message)
{
    return raise_error(EVB_EMISUSE, message);
}

void keep_last_error(void)
{
    free(kept_error);
    kept_error = strdup(evb_last_error());
}

/* The library warns without the GIL and under the writer lock, so Python is told after the call. */
static void keep_warning(void *Py_UNUSED(context), const char *message)
{
    free(kept_warning);
    kept_warning = strdup(message);
}

int raise_if_failed(int result)
{
    if (PyErr_Occurred()) /* by a signal handler, during long work */
        result = -1;
    else if (result < 0)
        result = raise_error(result, kept_error ? kept_error : evb_last_error());
    free(kept_error);
    kept_error = NULL;
    char *warning = kept_warning; /* showing it runs Python code, which may come back here */
    kept_warning = NULL;
    if (warning && result >= 0 && PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", warning) < 0)
        result = -1;
    free(warning);
    return result;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

PyThreadState *begin_long_work(void)
{
    checked_at = seconds_now();
    return long_work = PyEval_SaveThread();
}

void end_long_work(PyThreadState *thread)
{
    long_work = NULL;
    PyEval_RestoreThread(thread);
}

static int stop_on_signal(void *Py_UNUSED(context), uint64_t Py_UNUSED(done),
                          uint64_t Py_UNUSED(total))
{
    if (!long_work || seconds_now() - checked_at < SIGNAL_CHECK_SECONDS)
        return 0;
    end_long_work(long_work);
    int stop = PyErr_Occurred() || PyErr_CheckSignals();
    begin_long_work();
    return stop;
}

evb_options options_with(uint32_t flags)
{
    evb_options options = EVB_INIT(evb_options);
    options.flags = flags;
    options.progress = stop_on_signal;
    options.warn = keep_warning;
    return options;
}

int call_without_gil(int (*work)(void *argument), void *argument)
{
    int result;
    do {
        PyThreadState *thread = begin_long_work();
        result = work(argument);
        end_long_work(thread);
    } while (result == -EINTR && PyErr_CheckSignals() == 0);
    return raise_if_failed(result);
}
