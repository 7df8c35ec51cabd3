#include "tools/input/decompress.h"

#include "tools/input/waiting.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    INPUT_SIZE = 128 << 10,
    /* Enough pieces for the decoder to keep busy while the parser waits for a core. */
    PIECE_SIZE = 128 << 10,
    PIECES = 16
};

struct piece {
    size_t size; /* 0 marks the end */
    char bytes[PIECE_SIZE];
};

struct decompressor {
    pthread_t thread;
    sem_t vacant, filled;
    atomic_bool closing;
    struct piece pieces[PIECES];

    /* The thread's, until it has marked the end. */
    struct codec_job job;
    int fd;
    size_t made, waiting;
    char input[INPUT_SIZE];

    /* The caller's. */
    const struct piece *current;
    size_t taken, offset;
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* ---- The thread ---- */

static ssize_t give_input(void *context, const void **bytes)
{
    struct decompressor *self = context;
    ssize_t size =
        self->waiting ? (ssize_t)self->waiting : read_waiting(self->fd, self->input, INPUT_SIZE);
    self->waiting = 0;
    *bytes = self->input;
    return size;
}

static char *give_room(void *context, size_t filled)
{
    struct decompressor *self = context;
    self->pieces[self->made++ % PIECES].size = filled;
    sem_post(&self->filled);
    await(&self->vacant);
    return self->closing ? NULL : self->pieces[self->made % PIECES].bytes;
}

static void *run(void *context)
{
    struct decompressor *self = context;
    codec_run(&self->job);
    if (!self->closing)
        self->pieces[self->made % PIECES].size = 0;
    sem_post(&self->filled);
    return NULL;
}

/* ---- The caller ---- */

struct decompressor *decompress_open(enum compression compression, int fd, const char *start,
                                     size_t size)
{
    struct decompressor *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->job = (struct codec_job){.compression = compression,
                                   .context = self,
                                   .read = give_input,
                                   .deliver = give_room,
                                   .room = self->pieces[0].bytes,
                                   .room_size = PIECE_SIZE};
    self->fd = fd;
    self->waiting = size;
    memcpy(self->input, start, size);
    sem_init(&self->vacant, 0, PIECES - 1);
    sem_init(&self->filled, 0, 0);

    /* Signals are for the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(&self->thread, NULL, run, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        return self;
    free(self);
    errno = error;
    return NULL;
}

ssize_t decompress_read(struct decompressor *self, char *buffer, size_t size, struct note *error)
{
    if (!self->current) {
        await(&self->filled);
        self->current = &self->pieces[self->taken++ % PIECES];
        self->offset = 0;
    }
    const struct piece *piece = self->current;
    if (piece->size == 0) {
        *error = self->job.error;
        return error->size ? -1 : 0;
    }
    if (size > piece->size - self->offset)
        size = piece->size - self->offset;
    memcpy(buffer, piece->bytes + self->offset, size);
    self->offset += size;
    if (self->offset == piece->size) {
        self->current = NULL;
        sem_post(&self->vacant);
    }
    return (ssize_t)size;
}

void decompress_close(struct decompressor *self)
{
    if (!self)
        return;
    self->closing = true;
    sem_post(&self->vacant);
    pthread_join(self->thread, NULL);
    free(self);
}
