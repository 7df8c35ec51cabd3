/* Work in numbered steps. Any thread may prepare a step, and the caller finishes the steps in
 * order.
 *
 *   ... finished | prepared, or being prepared: each has a slot | not begun ...
 *
 * The caller prepares steps too whenever the next is not ready, so both kinds of work keep every
 * thread busy, and a thread that cannot be started costs only time. */
#pragma once

#include <stddef.h>

struct evb_pipeline {
    size_t steps, threads; /* the caller is one of the threads */
    size_t slot_bytes;     /* of the memory in which prepare() leaves its work for finish() */
    void (*prepare)(const void *context, size_t step, void *slot);
    int (*finish)(void *context, size_t step, const void *slot);
    void *context;
};

/* Returns the first failure of finish(), or else 0. If there is no memory for the slots, it returns
 * 0 and has done no step. */
int evb_pipeline_run(const struct evb_pipeline *work);
