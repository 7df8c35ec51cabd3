/* everbloom._native: the part of the package that must be fast, or must call the library.
 *
 * The class everbloom.Filter is written in Python, in _filter.py, and its base is the struct below.
 * The methods for one key, and for a list, are in C. The others check their arguments in Python,
 * and then call a private method from here. This module imports nothing: setup() hands it what it
 * needs.
 *
 * Each file uses only the files in the rows above it:
 *
 *   calls.c                    errors become exceptions, and Ctrl-C stops long work
 *   handle.c, columns.c        one handle among threads and forks; keys to be read without the GIL
 *   keys.c, arrow.c            keys from Python's objects, and from Arrow's arrays
 *   batches.c, digests.c       many keys in one call; leases and Dask's shards
 *   filters.c, transaction.c   whole filters; the with block of a transaction
 *   records.c, text.c          files and text, read by the tools' own code
 *   module.c                   puts the module together
 *
 * Threads. A call claims the filter, which keeps other threads out, and may then give up the GIL.
 * A transaction, or hold(), keeps the claim between calls.
 *
 *            a call starts                       a transaction or hold() starts
 *   free  ------------------>  busy            free  ------------------>  held  <----->  busy
 *         <------------------                        <------------------        its calls
 *            the call ends                           it ends
 *
 * Only Python code that interrupts a call, such as a signal handler, can find its own thread's
 * filter busy, and it gets an error. A short call on a free filter in memory claims nothing: it
 * keeps the GIL and runs no Python code, so no other thread can start.
 *
 * Commits. Outside a transaction, a call on a stored filter takes the writer lock, makes its
 * changes, and commits or undoes them. So a free filter has no lock and no uncommitted change.
 *
 * Forks. A filter in memory changes under the GIL, or else holds back fork(), so a child never
 * finds it half changed. At its first use of a filter, the child forgets the parent's claims, and
 * opens a stored filter again.
 *
 * Errors. A function that returns int returns -1, and one that returns a pointer NULL, with a
 * Python exception set. A filter_work may have no GIL, and returns the library's result. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <everbloom.h>

typedef struct Filter {
    PyObject ob_base;
    evb_filter *handle; /* NULL once closed */
    PyObject *location; /* bytes; NULL in memory */
    uint32_t flags;     /* to open the location again */
    bool reopen;        /* no handle yet, in a child of fork() */

    PyThread_type_lock claim;
    unsigned long owner; /* the thread that has the claim, or 0 */
    unsigned long forks; /* tells the process that the claim and the handle belong to */
    unsigned holds;      /* the owner's open transaction and hold() calls */
    bool busy;
    bool frozen; /* refuses changes until the hold ends: see freeze() in handle.c */

    /* commit() within a transaction lets go of the writer lock, and the next call takes it back. */
    enum { NO_TRANSACTION, TRANSACTION_LOCKED, TRANSACTION_COMMITTED } transaction;
    struct Filter *next_transaction;
} Filter;

/* ---- calls.c ---- */

/* From setup(): gives the exception for an error code and a message. */
extern PyObject *make_exception;

int raise_misuse(const char *message);

static inline int raise_no_memory(void)
{
    PyErr_NoMemory();
    return -1;
}

/* Turns a result of the library into an exception if it is negative, and else passes it on. */
int raise_if_failed(int result);

/* Has the next raise_if_failed() give the library's present message, even if cleaning up fails too
 * and replaces it. Needs no GIL. */
void keep_last_error(void);

/* Releases the GIL for work that Ctrl-C may stop through the options' progress callback. */
PyThreadState *begin_long_work(void);
void end_long_work(PyThreadState *thread);

/* Runs `work` as long work, and again if a harmless signal interrupts it. */
int call_without_gil(int (*work)(void *argument), void *argument);

evb_options options_with(uint32_t flags);

static inline PyObject *none_unless_failed(int result)
{
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- handle.c ---- */

int watch_forks(void);

/* The class Handle. A new one is closed until filters.c opens it. */
extern PyTypeObject handle_type;

/* The handle, if a call that keeps the GIL may use it without a claim; or else NULL. */
static inline evb_filter *filter_direct(const Filter *self)
{
    return self->location || self->owner ? NULL : self->handle;
}

/* Makes an open filter busy for this thread, waiting for other threads if need be. */
int filter_claim(Filter *self);
void filter_release(Filter *self);

/* Keeps other threads out between calls. */
int filter_hold(Filter *self);
void filter_end_hold(Filter *self);

/* Fails if this thread has a transaction on `location` through a filter other than `except`, since
 * it would wait for itself. */
int refuse_own_lock(const char *location, const Filter *except);

enum access {
    ACCESS_QUERY = 0,  /* sees what others have committed */
    ACCESS_CHANGE = 1, /* has the writer lock, and is committed unless in a transaction */
    ACCESS_LONG = 2    /* with either: never keeps the GIL. Ctrl-C can stop a long query. */
};

static inline enum access access_for(enum evb_operation operation)
{
    return operation == EVB_OP_CONTAINS || operation == EVB_OP_COUNT ? ACCESS_QUERY : ACCESS_CHANGE;
}

typedef int filter_work(evb_filter *handle, void *argument);
int filter_run(Filter *self, unsigned access, filter_work *work, void *argument);

int filter_begin(Filter *self);
int filter_end(Filter *self, bool keep);

/* ---- What module.c puts together, by file ---- */

extern PyMethodDef key_methods[], batch_methods[], digest_methods[], filter_methods[];
extern PyMethodDef batch_functions[], digest_functions[], filter_functions[], record_functions[],
    text_functions[];
extern PyTypeObject transaction_type;
