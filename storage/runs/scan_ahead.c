/* A scan on a second thread. Merging a window takes about as long as encoding and writing it, so
 * the second thread merges the next windows while the caller deals with this one. */
#include "core/thread.h"
#include "storage/runs/scan.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLOTS = 16,             /* enough windows to last while the caller writes a piece */
    ENTRIES_MIN = 256 << 10 /* fewer take less time than the thread would save */
};

/* A window, and how the scan stood after it. */
struct slot {
    struct evb_window_buffers window;
    struct evb_sorted sorted;
    struct evb_scan_progress progress;
    int result;
};

struct evb_scan_ahead {
    struct evb_scan scan; /* the thread's own, which has the cursors */
    pthread_t thread;
    sem_t vacant, filled;
    atomic_bool stops;
    size_t taken;
    struct slot slots[SLOTS];
    char message[1024]; /* of the failure, since each thread has its own last error */
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static void *run(void *context)
{
    struct evb_scan_ahead *ahead = context;
    struct evb_scan *scan = &ahead->scan;
    for (size_t made = 0; await(&ahead->vacant), !ahead->stops; made++) {
        struct slot *slot = &ahead->slots[made % SLOTS];
        int result = slot->result = evb_scan_window(scan, &slot->sorted);
        if (result < 0)
            snprintf(ahead->message, sizeof ahead->message, "%s", evb_last_cause());
        slot->progress = scan->at;
        struct evb_window_buffers vacant = slot->window;
        slot->window = scan->window;
        scan->window = vacant;
        sem_post(&ahead->filled);
        if (result < 0 || scan->at.done)
            break;
    }
    return NULL;
}

static void start(struct evb_scan *scan)
{
    struct evb_scan_ahead *ahead = calloc(1, sizeof *ahead);
    if (!ahead)
        return;
    ahead->scan = *scan;
    sem_init(&ahead->vacant, 0, SLOTS);
    sem_init(&ahead->filled, 0, 0);
    if (evb_thread_start(&ahead->thread, run, ahead))
        scan->ahead = ahead;
    else
        free(ahead);
}

int evb_scan_next(struct evb_scan *scan, struct evb_sorted *sorted)
{
    TRY(scan->failure);
    if (scan->threads > 1 && scan->entries >= ENTRIES_MIN)
        start(scan);
    scan->threads = 0;
    struct evb_scan_ahead *ahead = scan->ahead;
    if (!ahead)
        return evb_scan_window(scan, sorted);
    if (ahead->taken)
        sem_post(&ahead->vacant);
    await(&ahead->filled);
    const struct slot *slot = &ahead->slots[ahead->taken++ % SLOTS];
    scan->at = slot->progress;
    *sorted = slot->sorted;
    return slot->result < 0 ? evb_fail(slot->result, "%s", ahead->message) : 0;
}

int evb_scan_end(struct evb_scan *scan, int result)
{
    struct evb_scan_ahead *ahead = scan->ahead;
    if (ahead) {
        ahead->stops = true;
        sem_post(&ahead->vacant);
        pthread_join(ahead->thread, NULL);
        for (size_t i = 0; i < SLOTS; i++)
            evb_window_free(&ahead->slots[i].window);
    }
    evb_scan_free(ahead ? &ahead->scan : scan);
    free(ahead);
    return result;
}
