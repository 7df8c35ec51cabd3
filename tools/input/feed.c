#include "tools/input/feed.h"

#include "tools/common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_SIZE = 256 << 10, /* a block, its keys and its digests fit in a core's own cache */
    SLOTS = 8,
    INPUT_PIPE_SIZE = 1 << 20
};

struct slot {
    struct block block; /* an empty one marks the end */
    evb_digest *digests;
};

static struct {
    struct input input;
    const evb_filter *filter;
    struct slot slots[SLOTS];
    sem_t vacant;
    atomic_size_t published;
    /* An eventfd that wakes the main thread. A semaphore's timed wait goes by the wall clock, and
     * would last an hour longer if that were set back an hour. */
    int bell;

    /* The reading thread's, until it publishes the end. */
    struct reader reader;
    const char *name, *fault;

    /* The main thread's. */
    const struct slot *current;
    size_t offset, taken, returned;
    uint64_t lines;
} feed;

static bool is_stdin(const char *file)
{
    return strcmp(file, "-") == 0;
}

static const char *name_of(const char *file)
{
    return is_stdin(file) ? "standard input" : file;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void feed_check(const struct input *input, const char *location)
{
    struct stat output = {0}, filter = {0}, status;
    fstat(STDOUT_FILENO, &output);
    if (location && stat(location, &filter) == 0 && same_file(&filter, &output))
        cli_fail("%s: the filter is also the output; send the output elsewhere", location);

    for (size_t i = 0; i < input->file_count; i++) {
        const char *file = input->files[i], *name = name_of(file);
        if (is_stdin(file) ? fstat(STDIN_FILENO, &status) != 0
                           : stat(file, &status) != 0 || access(file, R_OK) != 0)
            cli_fail("%s: %s", name, strerror(errno));
        if (S_ISDIR(status.st_mode))
            cli_fail("%s: %s; name the files in it", name, strerror(EISDIR));
        if (same_file(&status, &output))
            cli_fail("%s: the input is also the output; send the output elsewhere", name);
        if (same_file(&status, &filter))
            cli_fail("%s: the input is the filter itself; name only lists of keys after it", name);
    }
}

/* ---- The reading thread ---- */

static struct slot *vacant_slot(void)
{
    while (sem_wait(&feed.vacant) != 0)
        continue;
    return &feed.slots[feed.published % SLOTS];
}

static void publish(void)
{
    feed.published++;
    eventfd_write(feed.bell, 1);
}

/* Fills `slot` and those after it, and returns the next one that is vacant. */
static struct slot *read_file(const char *file, struct slot *slot)
{
    feed.name = name_of(file);
    int fd = is_stdin(file) ? STDIN_FILENO : open(file, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        feed.fault = strerror(errno);
        return slot;
    }
    /* Hints, of which at most one suits the descriptor. */
    fcntl(fd, F_SETPIPE_SZ, INPUT_PIPE_SIZE);
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);

    reader_start(&feed.reader, fd);
    int result;
    while ((result = reader_next(&feed.reader, &slot->block)) > 0) {
        if (!slot->digests)
            slot->digests = malloc(READ_SIZE * sizeof *slot->digests);
        if (!slot->digests) {
            feed.fault = strerror(ENOMEM);
            break;
        }
        evb_hash(feed.filter, feed.reader.keys, slot->block.count, slot->digests);
        publish();
        slot = vacant_slot();
    }
    if (result < 0)
        feed.fault = feed.reader.error;
    if (fd != STDIN_FILENO)
        close(fd);
    return slot;
}

static void *read_files(void *unused)
{
    struct slot *slot = vacant_slot();
    for (size_t i = 0; i < feed.input.file_count && !feed.fault; i++)
        slot = read_file(feed.input.files[i], slot);
    slot->block.count = 0;
    publish();
    return unused;
}

/* ---- The main thread ---- */

void feed_start(const struct input *input, const evb_filter *filter)
{
    feed.input = *input;
    feed.filter = filter;
    if (!reader_init(&feed.reader, &input->rules, READ_SIZE))
        cli_fail("out of memory");
    sem_init(&feed.vacant, 0, SLOTS);
    feed.bell = eventfd(0, EFD_CLOEXEC);
    if (feed.bell < 0)
        cli_fail("cannot start the reading thread: %s", strerror(errno));

    /* Signals must interrupt the main thread. SIGTTIN stops a background job that reads. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, read_files, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        cli_fail("cannot start the reading thread: %s", strerror(error));
    /* A tool may have to exit while the thread waits for input. */
    pthread_detach(thread);
}

static bool take_slot(int wait_ms)
{
    /* Waking the reading thread is dear, so slots go back half a ring at a time. */
    if (feed.taken - feed.returned >= SLOTS / 2)
        for (; feed.returned < feed.taken; feed.returned++)
            sem_post(&feed.vacant);

    /* The bell may have rung for a slot that has been taken since. */
    while (feed.published == feed.taken) {
        if (poll(&(struct pollfd){.fd = feed.bell, .events = POLLIN}, 1, wait_ms) <= 0)
            return false;
        eventfd_read(feed.bell, &(eventfd_t){0});
    }
    feed.current = &feed.slots[feed.taken++ % SLOTS];
    feed.offset = 0;
    return true;
}

/* Progress would erase keys as they are typed, or run into what a consumer prints. */
static bool shares_terminal(void)
{
    for (size_t i = 0; i < feed.input.file_count; i++)
        if (is_stdin(feed.input.files[i]) && isatty(STDIN_FILENO))
            return true;
    return feed.input.prints && (isatty(STDOUT_FILENO) || fcntl(STDOUT_FILENO, F_GETPIPE_SZ) > 0);
}

enum feed_status feed_next(struct batch *batch, int wait_ms)
{
    if (cli_progress_due() && !shares_terminal())
        cli_progress("%s line%s read", cli_format_count(feed.lines).text,
                     feed.lines == 1 ? "" : "s");

    if (!feed.current && !take_slot(wait_ms))
        return FEED_PAUSED;
    const struct block *block = &feed.current->block;
    if (block->count == 0) {
        cli_progress_clear();
        return FEED_END;
    }
    size_t left = block->count - feed.offset;
    *batch =
        (struct batch){block->text, block->lines + feed.offset, feed.current->digests + feed.offset,
                       left < EVB_STAGE_MAX ? left : EVB_STAGE_MAX};
    feed.offset += batch->count;
    feed.lines += batch->count;
    if (batch->count == left)
        feed.current = NULL;
    return FEED_BATCH;
}

bool feed_wait(struct batch *batch)
{
    enum feed_status status;
    while ((status = feed_next(batch, 1000)) == FEED_PAUSED)
        continue;
    return status == FEED_BATCH;
}

void feed_finish(void)
{
    if (feed.fault)
        cli_fail("%s: %s", feed.name, feed.fault);
    for (size_t i = 0; i < SLOTS; i++) {
        block_free(&feed.slots[i].block);
        free(feed.slots[i].digests);
    }
    reader_free(&feed.reader);
}
