/* Calling the library from Python: errors become exceptions, and Ctrl-C gets through. */
#include "binding.h"

#include <errno.h>
#include <time.h>

/* Taking the GIL back can cost a thread switch, so long work looks for signals only this often. */
constexpr double SIGNAL_CHECK_SECONDS = 0.1;

static thread_local PyThreadState *long_work;
static thread_local double checked_at;
static thread_local char *kept_error, *kept_warning;

PyObject *make_exception;

static int raise_error(int error, const char *message)
{
    PyObject *exception =
        PyObject_CallFunction(make_exception, "iN", error, PyUnicode_DecodeFSDefault(message));
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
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
    /* Taken first, as raising and warning run Python code, which may come back here. */
    char *error = kept_error, *warning = kept_warning;
    kept_error = kept_warning = NULL;
    if (PyErr_Occurred()) /* by a signal handler, during long work */
        result = -1;
    else if (result < 0)
        result = raise_error(result, error ? error : evb_last_error());
    free(error);
    if (warning && result >= 0 && PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", warning) < 0)
        result = -1;
    free(warning);
    return result;
}

static double seconds_now(void)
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
    options.threads = evb_processors();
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
