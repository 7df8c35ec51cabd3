#include "filter/pipeline.h"

#include "core/thread.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    THREADS_MAX = 32, /* their stacks take 16 MiB of a limit on data */
    /* With more slots, a thread that loses its processor for a moment holds the others up less. */
    SLOTS_MAX = 128,
    RING_BYTES = 2 << 20
};

struct ring {
    const struct evb_pipeline *work;
    char *slots;
    size_t slot_count;
    pthread_mutex_t mutex; /* guards all that follows */
    pthread_cond_t has_room, next_is_ready;
    size_t finished, begun, end; /* steps; a failure brings the end forward */
    bool ready[SLOTS_MAX];
};

static void *slot_of(const struct ring *ring, size_t step)
{
    return ring->slots + step % ring->slot_count * ring->work->slot_bytes;
}

/* Prepares the first step that has not been begun, or else waits until something has changed. */
static void prepare_or_wait(struct ring *ring, pthread_cond_t *change)
{
    if (ring->begun >= MIN(ring->end, ring->finished + ring->slot_count)) {
        pthread_cond_wait(change, &ring->mutex);
        return;
    }
    size_t step = ring->begun++;
    pthread_mutex_unlock(&ring->mutex);
    ring->work->prepare(ring->work->context, step, slot_of(ring, step));
    pthread_mutex_lock(&ring->mutex);
    ring->ready[step % ring->slot_count] = true;
    if (step == ring->finished)
        pthread_cond_signal(&ring->next_is_ready);
}

static void *help(void *context)
{
    struct ring *ring = context;
    pthread_mutex_lock(&ring->mutex);
    while (ring->begun < ring->end)
        prepare_or_wait(ring, &ring->has_room);
    pthread_mutex_unlock(&ring->mutex);
    return NULL;
}

static int finish_all(struct ring *ring)
{
    int result = 0;
    pthread_mutex_lock(&ring->mutex);
    for (size_t step = 0; step < ring->end; step++) {
        while (!ring->ready[step % ring->slot_count])
            prepare_or_wait(ring, &ring->next_is_ready);
        pthread_mutex_unlock(&ring->mutex);
        result = ring->work->finish(ring->work->context, step, slot_of(ring, step));
        pthread_mutex_lock(&ring->mutex);
        ring->ready[ring->finished++ % ring->slot_count] = false;
        if (result < 0)
            ring->end = 0;
        /* Waking a thread costs the caller a system call, so that waits until half the slots are
         * free. */
        if (result < 0 || ring->begun - ring->finished <= ring->slot_count / 2)
            pthread_cond_broadcast(&ring->has_room);
    }
    pthread_mutex_unlock(&ring->mutex);
    return result;
}

int evb_pipeline_run(const struct evb_pipeline *work)
{
    pthread_t helpers[THREADS_MAX];
    size_t threads = MIN(work->threads, THREADS_MAX), started = 0;
    size_t slots = MIN(howmany(RING_BYTES, work->slot_bytes), SLOTS_MAX);
    struct ring ring = {work,
                        malloc(slots * work->slot_bytes),
                        slots,
                        PTHREAD_MUTEX_INITIALIZER,
                        PTHREAD_COND_INITIALIZER,
                        PTHREAD_COND_INITIALIZER,
                        .end = work->steps};
    if (!ring.slots)
        return 0;
    while (started + 1 < threads && evb_thread_start(&helpers[started], help, &ring))
        started++;
    int result = finish_all(&ring);
    while (started)
        pthread_join(helpers[--started], NULL);
    free(ring.slots);
    return result;
}
