/* Calls on digests from _hash(): leases for _leases.py, and shards for _shards.py. */
#include "columns.h"

/* Each method takes digests, a bytearray with a flag for each, and perhaps an operation. */
struct job {
    const evb_digest *digests;
    uint8_t *flags;
    size_t count;
    enum evb_operation operation;
};

static PyObject *run(PyObject *self, PyObject *arguments, filter_work *work, unsigned access)
{
    PyObject *digests, *flags;
    struct job job = {.operation = EVB_OP_CONTAINS};
    if (!PyArg_ParseTuple(arguments, "SY|I", &digests, &flags, &job.operation))
        return NULL;
    job.digests = (const void *)PyBytes_AS_STRING(digests);
    job.flags = (uint8_t *)PyByteArray_AS_STRING(flags);
    job.count = (size_t)PyByteArray_GET_SIZE(flags);
    return none_unless_failed(
        filter_run((Filter *)self, access | access_for(job.operation), work, &job));
}

/* ---- Leases. A key's flag says whether the caller has its lease. ---- */

/* Leases the keys that are new, and sets their flags. Even after a failure the flags are right. */
static int take(evb_filter *handle, void *argument)
{
    const struct job *job = argument;
    for (size_t done = 0; done < job->count;) {
        size_t left = job->count - done, fresh = 0;
        int decided = evb_stage(handle, job->digests + done, left, job->flags + done);
        for (int i = 0; i < decided; i++)
            fresh += job->flags[done + i];
        int result = decided < 0 ? decided : evb_lease_staged(handle, fresh, 0);
        if (result < 0) {
            memset(job->flags + done, 0, left);
            return result;
        }
        done += (size_t)decided;
    }
    return 0;
}

/* Adds the flagged keys for EVB_OP_ADD, and else releases them. */
static int end(evb_filter *handle, void *argument)
{
    const struct job *job = argument;
    evb_digest block[BLOCK_KEYS];
    int result = 0;
    for (size_t row = 0; result >= 0 && row < job->count;) {
        size_t count = 0;
        for (; row < job->count && count < BLOCK_KEYS; row++) {
            block[count] = job->digests[row];
            count += job->flags[row];
        }
        result =
            (job->operation == EVB_OP_ADD ? evb_add_leased : evb_release)(handle, block, count);
    }
    return result;
}

/* Clears the flags of the keys whose leases have ended, as a removal ends them. */
static int check(evb_filter *handle, void *argument)
{
    const struct job *job = argument;
    evb_lease_counts counts = EVB_INIT(evb_lease_counts);
    int result = 0;
    for (size_t row = 0; result >= 0 && row < job->count; row++) {
        result = evb_count_leases(handle, job->digests + row, 1, &counts);
        job->flags[row] &= counts.own != 0;
    }
    return result;
}

static PyObject *take_leases(PyObject *self, PyObject *arguments)
{
    return run(self, arguments, take, ACCESS_CHANGE);
}

static PyObject *end_leases(PyObject *self, PyObject *arguments)
{
    return run(self, arguments, end, ACCESS_CHANGE);
}

static PyObject *check_leases(PyObject *self, PyObject *arguments)
{
    return run(self, arguments, check, ACCESS_QUERY);
}

/* ---- Shards. Only a digest's low half travels, since a quotient filter uses no more. ---- */

/* Here the digests are low halves, and the flags get the operation's results. */
static int apply(evb_filter *handle, void *argument)
{
    const struct job *job = argument;
    const uint64_t *lows = (const void *)job->digests;
    evb_digest block[BLOCK_KEYS];
    int result = 0;
    for (size_t done = 0; result >= 0 && done < job->count; done += BLOCK_KEYS) {
        size_t count = Py_MIN(job->count - done, BLOCK_KEYS);
        for (size_t i = 0; i < count; i++)
            block[i] = (evb_digest){lows[done + i], 0};
        result = evb_apply(handle, job->operation, block, count, job->flags + done);
    }
    return result;
}

static PyObject *apply_lows(PyObject *self, PyObject *arguments)
{
    return run(self, arguments, apply, ACCESS_LONG);
}

static uint32_t shard_of(const evb_digest *digest, uint32_t shards)
{
    uint32_t owner;
    evb_route(digest, 1, shards, &owner);
    return owner;
}

/* sort_by_shard(digests, shards) gives the low halves in the order of their shards, and where each
 * shard's end, as bytes of 64-bit integers. With a byte for each digest in that order as a third
 * argument, the first result is instead those bytes in the digests' own order. */
static PyObject *sort_by_shard(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const evb_digest *digests;
    const char *answers = NULL;
    size_t count, answer_count;
    uint32_t shards;
    if (!PyArg_ParseTuple(arguments, "y#I|y#", &digests, &count, &shards, &answers, &answer_count))
        return NULL;
    count /= sizeof *digests;
    if (answers && answer_count != count)
        return PyErr_Format(PyExc_ValueError, "the shards' answers do not match the digests");
    uint64_t *next = PyMem_Calloc(shards + 1, sizeof *next);
    if (!next)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++)
        next[shard_of(digests + i, shards) + 1]++;
    for (uint32_t shard = 1; shard < shards; shard++)
        next[shard] += next[shard - 1];
    PyObject *sorted = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)count * (answers ? 1 : 8));
    void *out = sorted ? PyBytes_AS_STRING(sorted) : NULL;
    for (size_t i = 0; out && i < count; i++) {
        uint64_t place = next[shard_of(digests + i, shards)]++;
        if (answers)
            ((char *)out)[i] = answers[place];
        else
            ((uint64_t *)out)[place] = digests[i].low;
    }
    PyObject *result = Py_BuildValue("Ny#", sorted, next, (Py_ssize_t)(shards * sizeof *next));
    PyMem_Free(next);
    return result;
}

PyMethodDef digest_methods[] = {
    {"_take_leases", take_leases, METH_VARARGS, NULL},
    {"_end_leases", end_leases, METH_VARARGS, NULL},
    {"_check_leases", check_leases, METH_VARARGS, NULL},
    {"_apply_lows", apply_lows, METH_VARARGS, NULL},
    {0},
};

PyMethodDef digest_functions[] = {
    {"sort_by_shard", sort_by_shard, METH_VARARGS, NULL},
    {0},
};
