/* Threads of the library's own. None outlives the call that starts it, except the thread that
 * unmaps a large file (storage/stores/mapping.h). */
#pragma once

#include <pthread.h>

/* Returns false if there can be no other thread, and the caller then does the work itself. */
bool evb_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
