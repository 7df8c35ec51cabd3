/* Makes a handle safe among threads and forks, and commits its changes. binding.h has the rules. */
#include "binding.h"

#include <errno.h>
#include <pthread.h>
#include <structmember.h>

#define INTERRUPTED "the filter is in use by the call that this one interrupted"

static unsigned long forks;

/* The filters that are in a transaction. The GIL guards the list. */
static Filter *transactions;

/* Shared by the calls that change a filter in memory without the GIL. */
static pthread_rwlock_t changing = PTHREAD_RWLOCK_INITIALIZER;

static void await_changes(void)
{
    pthread_rwlock_wrlock(&changing);
}

static void allow_changes(void)
{
    pthread_rwlock_unlock(&changing);
}

static void count_fork(void)
{
    pthread_rwlock_init(&changing, NULL);
    forks++;
    transactions = NULL;
}

int watch_forks(void)
{
    return pthread_atfork(await_changes, allow_changes, count_fork) ? raise_no_memory() : 0;
}

/* ---- Claims ---- */

/* Makes the filter this process's own. A child of fork() drops the claims of the parent's threads,
 * and the parent's stored handle. */
static int enter_process(Filter *self)
{
    PyThread_type_lock claim = PyThread_allocate_lock();
    if (!claim)
        return raise_no_memory();
    /* A handle that another thread was using may be in any state, and is not even closed. */
    if (self->location && self->handle) {
        if (!self->busy)
            evb_close(self->handle);
        self->handle = NULL;
        self->reopen = true;
    }
    self->claim = claim;
    self->owner = self->holds = 0;
    self->busy = self->frozen = false;
    self->transaction = NO_TRANSACTION;
    self->forks = forks;
    return 0;
}

/* Claims the filter, whether it is open or not. */
static int claim(Filter *self)
{
    unsigned long thread = PyThread_get_thread_ident();
    if (self->forks != forks && enter_process(self) < 0)
        return -1;
    if (self->owner == thread && self->busy)
        return raise_misuse(INTERRUPTED);
    bool claimed = self->owner == thread || PyThread_acquire_lock(self->claim, NOWAIT_LOCK);
    if (!claimed && !Py_IsInitialized())
        return raise_misuse("the filter is in use by a daemon thread that exit has stopped");
    while (!claimed) {
        PyThreadState *state = PyEval_SaveThread();
        claimed = PyThread_acquire_lock_timed(self->claim, -1, 1) == PY_LOCK_ACQUIRED;
        PyEval_RestoreThread(state);
        if (!claimed && PyErr_CheckSignals() < 0)
            return -1;
    }
    self->owner = thread;
    self->busy = true;
    return 0;
}

void filter_release(Filter *self)
{
    self->busy = false;
    if (!self->holds) {
        self->owner = 0;
        self->frozen = false;
        PyThread_release_lock(self->claim);
    }
}

static int open_again(void *argument)
{
    Filter *self = argument;
    evb_options options = options_with(self->flags);
    int result = evb_open(PyBytes_AS_STRING(self->location), &options, &self->handle);
    self->reopen = result < 0;
    return result;
}

int filter_claim(Filter *self)
{
    if (claim(self) < 0)
        return -1;
    int result = self->reopen   ? call_without_gil(open_again, self)
                 : self->handle ? 0
                                : raise_misuse("the filter is closed");
    if (result < 0)
        filter_release(self);
    return result;
}

int filter_hold(Filter *self)
{
    if (filter_claim(self) < 0)
        return -1;
    self->holds++;
    filter_release(self);
    return 0;
}

/* There is no hold to end in a child that a signal handler forked during it. */
void filter_end_hold(Filter *self)
{
    if (self->holds && --self->holds == 0)
        filter_release(self);
}

int refuse_own_lock(const char *location, const Filter *except)
{
    for (const Filter *other = transactions; other; other = other->next_transaction)
        if (other != except && other->owner == PyThread_get_thread_ident() &&
            evb_is_at(other->handle, location))
            return raise_misuse("this thread already has a transaction open on that filter");
    return 0;
}

/* ---- Commits. These run without the GIL, and return the library's results. ---- */

/* Releases the writer lock, keeping the changes unless `result` or the commit is a failure. */
static int finish(Filter *self, int result)
{
    int committed = result < 0 ? result : evb_sync_when_due(self->handle);
    if (committed >= 0)
        return result;
    keep_last_error();
    evb_abort(self->handle); /* if this fails, the handle refuses later calls and says why */
    return committed;
}

static int run_stored(Filter *self, unsigned access, filter_work *work, void *argument)
{
    bool locks = access & ACCESS_CHANGE || self->transaction;
    int result = locks ? evb_begin(self->handle) : evb_refresh(self->handle);
    if (result < 0)
        return result;
    if (self->transaction)
        self->transaction = TRANSACTION_LOCKED;
    result = work(self->handle, argument);
    return locks && !self->transaction ? finish(self, result) : result;
}

/* ---- Calls ---- */

static int run_claimed(Filter *self, unsigned access, filter_work *work, void *argument)
{
    if (!(access & ACCESS_LONG) && (!self->location || self->transaction == TRANSACTION_LOCKED))
        return work(self->handle, argument);
    bool changes_memory = access & ACCESS_CHANGE && !self->location;
    PyThreadState *state = access == ACCESS_LONG ? begin_long_work() : PyEval_SaveThread();
    if (changes_memory)
        pthread_rwlock_rdlock(&changing);
    int result =
        self->location ? run_stored(self, access, work, argument) : work(self->handle, argument);
    if (changes_memory)
        allow_changes();
    end_long_work(state);
    return result;
}

int filter_run(Filter *self, unsigned access, filter_work *work, void *argument)
{
    int result;
    if (access & ACCESS_CHANGE && self->location && !self->transaction &&
        refuse_own_lock(PyBytes_AS_STRING(self->location), self) < 0)
        return -1;
    do {
        if (filter_claim(self) < 0)
            return -1;
        if (access & ACCESS_CHANGE && self->frozen) {
            filter_release(self);
            return raise_misuse(INTERRUPTED);
        }
        result = run_claimed(self, access, work, argument);
        /* Signal handlers run once the filter is not busy, so they may use it or close it. */
        filter_release(self);
    } while (result == -EINTR && PyErr_CheckSignals() == 0);
    return raise_if_failed(result);
}

/* ---- Transactions ---- */

int filter_begin(Filter *self)
{
    if (!self->location)
        return raise_misuse("a filter in memory has no transactions: it cannot undo a change");
    int result;
    do {
        if (refuse_own_lock(PyBytes_AS_STRING(self->location), NULL) < 0 || filter_claim(self) < 0)
            return -1;
        PyThreadState *state = PyEval_SaveThread();
        result = evb_begin(self->handle);
        PyEval_RestoreThread(state);
        if (result >= 0) {
            self->holds++;
            self->transaction = TRANSACTION_LOCKED;
            self->next_transaction = transactions;
            transactions = self;
        }
        filter_release(self);
    } while (result == -EINTR && PyErr_CheckSignals() == 0);
    return raise_if_failed(result);
}

/* Ends this process's transaction, if there is one, and returns the library's result. */
static int end_transaction(Filter *self, bool keep)
{
    if (!self->transaction || self->forks != forks)
        return 0;
    PyThreadState *state = PyEval_SaveThread();
    int result = keep ? finish(self, 0) : evb_abort(self->handle);
    PyEval_RestoreThread(state);
    Filter **link = &transactions;
    while (*link != self)
        link = &(*link)->next_transaction;
    *link = self->next_transaction;
    self->transaction = NO_TRANSACTION;
    self->holds--;
    return result;
}

int filter_end(Filter *self, bool keep)
{
    if (self->forks != forks || !self->transaction) {
        /* The transaction stayed with the parent, or close() has undone it. */
        bool lost = keep && !self->handle && !self->reopen;
        return lost ? raise_misuse("the filter was closed, which undid the transaction") : 0;
    }
    if (!self->busy) /* a generator can leave the block on another thread than it entered */
        self->owner = PyThread_get_thread_ident();
    if (filter_claim(self) < 0)
        return -1;
    int result = end_transaction(self, keep);
    filter_release(self);
    return raise_if_failed(result);
}

/* ---- The class ---- */

static PyObject *filter_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    PyObject *self = PyType_GenericNew(type, arguments, keywords);
    if (self && enter_process((Filter *)self) < 0)
        Py_CLEAR(self);
    return self;
}

static PyObject *commit(PyObject *object, PyObject *Py_UNUSED(unused))
{
    Filter *self = (Filter *)object;
    if (filter_claim(self) < 0)
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    int result = evb_tidy(self->handle);
    result = result < 0 ? result : evb_sync(self->handle);
    PyEval_RestoreThread(state);
    if (self->transaction && result >= 0)
        self->transaction = TRANSACTION_COMMITTED;
    filter_release(self);
    return none_unless_failed(raise_if_failed(result));
}

/* At exit, which must wait neither for a daemon thread nor for a transaction that was left open. */
static PyObject *sync_if_free(PyObject *object, PyObject *unused)
{
    Filter *self = (Filter *)object;
    bool is_free = self->forks == forks && !self->owner && self->handle;
    return is_free && evb_sync_when_due(self->handle) ? commit(object, unused) : Py_NewRef(Py_None);
}

/* Whether this thread's transaction may have uncommitted changes. Fails on a closed filter. */
static PyObject *is_locked(PyObject *object, PyObject *Py_UNUSED(unused))
{
    Filter *self = (Filter *)object;
    if (filter_claim(self) < 0)
        return NULL;
    filter_release(self);
    return PyBool_FromLong(self->transaction == TRANSACTION_LOCKED);
}

/* Within a hold(), before a filter in memory is given new contents. A signal handler may run while
 * those are being made, and a key that it added to the old contents would be lost. */
static PyObject *freeze(PyObject *object, PyObject *Py_UNUSED(unused))
{
    Filter *self = (Filter *)object;
    if (self->frozen)
        return none_unless_failed(raise_misuse(INTERRUPTED));
    self->frozen = true;
    Py_RETURN_NONE;
}

static int close_handle(Filter *self)
{
    end_transaction(self, false);
    /* Emptied under the GIL, so that a child of fork() cannot inherit a freed handle. */
    evb_filter *handle = self->handle;
    self->handle = NULL;
    self->reopen = false;
    PyThreadState *state = PyEval_SaveThread();
    int result = evb_close(handle);
    PyEval_RestoreThread(state);
    return raise_if_failed(result);
}

static PyObject *close_filter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    if (claim((Filter *)self) < 0)
        return NULL;
    int result = close_handle((Filter *)self);
    filter_release((Filter *)self);
    return none_unless_failed(result);
}

static PyObject *is_closed(PyObject *self, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(!((Filter *)self)->handle && !((Filter *)self)->reopen);
}

static void filter_dealloc(PyObject *object)
{
    Filter *self = (Filter *)object;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (close_handle(self) < 0)
        PyErr_WriteUnraisable(self->location);
    PyErr_Restore(type, value, traceback);
    if (self->claim)
        PyThread_free_lock(self->claim);
    Py_XDECREF(self->location);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef handle_methods[] = {
    {"commit", commit, METH_NOARGS, "commit($self, /)\n--\n\nCommit, and wait for the disk."},
    {"close", close_filter, METH_NOARGS, "close($self, /)\n--\n\nSync and close the filter."},
    {"__exit__", close_filter, METH_VARARGS, NULL},
    {"_sync_if_free", sync_if_free, METH_NOARGS, NULL},
    {"_is_locked", is_locked, METH_NOARGS, NULL},
    {"_freeze", freeze, METH_NOARGS, NULL},
    {0},
};

PyTypeObject handle_type = {
    .tp_name = "everbloom._native.Handle",
    .tp_basicsize = sizeof(Filter),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = filter_new,
    .tp_dealloc = filter_dealloc,
    .tp_methods = handle_methods,
    .tp_members = (PyMemberDef[]){{"_location", T_OBJECT, offsetof(Filter, location), READONLY, 0},
                                  {"_flags", T_UINT, offsetof(Filter, flags), READONLY, 0},
                                  {0}},
    .tp_getset =
        (PyGetSetDef[]){{"closed", is_closed, NULL, "Whether it has been closed.", 0}, {0}},
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0) /* the macro ends with a comma */
};
