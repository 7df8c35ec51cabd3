/* The blocks stand in one queue, in the order of the input. Each goes through these stages, and any
 * thread may take the job that leads to the next:
 *
 *   EMPTY --read--> READ --parse--> PARSED --settle--> SETTLED --hash--> READY
 *                    ^------------------------'
 *
 * A file that is still to be read has one EMPTY block, behind its other blocks. So one thread reads
 * it at a time, while others may inflate the files after it. A job is one read, and a block stays
 * EMPTY until it has a whole line. So even a long line grows only while the budget has room.
 *
 * How a block parses depends on the blocks before it, which may hold a header or leave a quote
 * open. That is rare, so a thread does not wait for them: it parses with a copy of the parser as it
 * is now. Blocks then settle in order. A block whose copy turns out to differ from the parser that
 * the block before it left is parsed again. So a wrong guess costs time, and never changes a
 * result. */
#include "tools/input/pool.h"

#include "tools/common/cli.h"
#include "tools/input/cutter.h"
#include "tools/input/parser.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A block's text and its block_need() fit in a core's own cache. Where lines are short or keys
     * have many fields, reads are smaller. */
    READ_SIZE = 256 << 10,
    NEED_MAX = 384 << 10,
    INPUT_PIPE_SIZE = 1 << 20,
    /* For the blocks of all threads. Files that are read before their turn leave a third free. */
    BUDGET = 24 << 20,
    AHEAD_BUDGET = BUDGET / 3 * 2,
    /* Stacks count against ulimit -d too, and more threads would find no block to work on. */
    STACK_SIZE = 256 << 10,
    THREADS_MAX = 32,
    BYTES_PER_THREAD = 1 << 20 /* of input, before another thread is worth starting */
};

/* What an open file counts for in the budget. The header of an xz or zstd file may ask for hundreds
 * of megabytes, so those files wait for their turn. */
static const size_t file_costs[] = {
    [UNCOMPRESSED] = 1 << 20, [GZIP] = 1 << 20, [BZIP2] = 4 << 20, [ZSTD] = BUDGET, [XZ] = BUDGET};

/* Freed when the caller is done with the file's last block. */
struct file {
    const char *path;
    bool opened;
    bool is_stream; /* a pipe or a terminal, for which a thread may have to wait without end */
    size_t cost;    /* in the budget */
    struct cutter cutter;
};

enum stage { EMPTY, READ, PARSED, SETTLED, READY };

/* A block's place in the queue. While the slot is busy, its block and parsers belong to the thread
 * that took its job, and so does the file of an EMPTY slot. */
struct slot {
    struct slot *next;
    enum stage stage;
    bool busy, ends_file;
    struct file *file;
    size_t bytes;
    struct block block;
    struct parser before, after;
};

static struct {
    const struct input *input;
    size_t threads;
    /* An eventfd that wakes the caller. A timed wait for a condition would not end at a signal. */
    int bell;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t has_job;
    evb_filter *filter;
    struct slot *queue, *spares;
    struct slot *taken;        /* has the block that the caller is working on */
    size_t bytes, spare_bytes; /* `bytes` are those of the queue and of `taken` */
    size_t files_queued, bytes_read, workers, idle_workers;
    int start_error;      /* why the last worker could not be started */
    struct parser parser; /* as the last settled block left it */
    struct lines unused;  /* the lines that block left over, if the parser is unfinished */
    bool failed;          /* a settled block has an error, so no later block settles */
    bool caller_waits, ended;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_job = PTHREAD_COND_INITIALIZER};

/* ---- The queue ---- */

static void insert_empty(struct slot **link, struct file *file)
{
    struct slot *slot = pool.spares ? pool.spares : cli_allocated(calloc(1, sizeof *slot));
    pool.spares = slot->next;
    pool.spare_bytes -= slot->bytes;
    pool.bytes += slot->bytes;
    slot->stage = EMPTY;
    slot->file = file;
    slot->next = *link;
    *link = slot;
}

static void queue_next_file(struct slot **end)
{
    if (pool.files_queued == pool.input->file_count)
        return;
    struct stat status;
    struct file *file = cli_allocated(calloc(1, sizeof *file));
    file->path = pool.input->files[pool.files_queued++];
    file->is_stream = is_stdin(file->path) || stat(file->path, &status) || !S_ISREG(status.st_mode);
    file->cost = file->is_stream ? BUDGET : file_costs[UNCOMPRESSED];
    insert_empty(end, file);
}

/* Keeps the block's memory for another, unless long lines have made that too much. */
static void release(struct slot *slot)
{
    if (slot->ends_file)
        free(slot->file);
    pool.bytes -= slot->bytes;
    if (pool.bytes + pool.spare_bytes + slot->bytes > BUDGET + BUDGET / 4) {
        block_free(&slot->block);
        free(slot);
        return;
    }
    pool.spare_bytes += slot->bytes;
    slot->next = pool.spares;
    pool.spares = slot;
}

/* Accepts the parsed blocks in order, up to the first that was parsed with a wrong guess. */
static void settle(void)
{
    for (struct slot *slot = pool.queue; slot && !pool.failed; slot = slot->next) {
        if (slot->stage == PARSED && !parser_equal(&slot->before, &pool.parser))
            slot->stage = READ;
        if (slot->stage < PARSED)
            return;
        if (slot->stage > PARSED)
            continue;
        struct block *block = &slot->block;
        slot->stage = SETTLED;
        pool.parser = slot->after;
        if (pool.parser.unfinished && !lines_split(&block->lines, block->used, &pool.unused))
            note_add(&block->error, "out of memory");
        pool.failed = block->error.size > 0;
    }
}

/* ---- Choosing a job ---- */

enum role {
    CALLER, /* must stay free to commit and to obey signals, so it reads no stream */
    WORKER,
    LISTENER /* the one worker of a pool of one thread, which only reads streams */
};

/* Enough to keep every thread busy. A longer queue would only let the blocks go cold. */
static size_t queue_length(void)
{
    return 4 + 2 * pool.threads;
}

/* The oldest job comes first, since the caller needs that block next. But only one thread can read
 * a file, so reading comes before all else when the blocks to parse are running out. */
static struct slot *find_job(enum role role)
{
    bool may_guess = pool.parser.layout != LAYOUT_UNKNOWN && !pool.parser.unfinished;
    struct slot *oldest = NULL;
    size_t position = 0, unsettled = 0, unparsed = 0, files_cost = 0;
    for (struct slot *slot = pool.queue; slot; slot = slot->next, position++) {
        if (pool.failed && slot->stage < SETTLED)
            break;
        bool possible = slot->stage == SETTLED ? pool.filter != NULL
                                               : slot->stage == READ && (may_guess || !unsettled);
        if (!slot->busy && possible && !oldest && role != LISTENER)
            oldest = slot;
        unsettled += slot->stage < SETTLED;
        unparsed += slot->stage == READ && !slot->busy;
        if (slot->stage != EMPTY)
            continue;
        bool its_turn = files_cost == 0; /* all earlier files have been read */
        files_cost += slot->file->cost;
        /* Only the block that the caller is waiting for may outgrow the budget. */
        bool awaited = position == 0 && !pool.taken;
        bool fits = its_turn ? awaited || (position < queue_length() && pool.bytes < BUDGET)
                             : pool.bytes + files_cost < AHEAD_BUDGET;
        if (slot->busy || !fits || role == (slot->file->is_stream ? CALLER : LISTENER))
            continue;
        /* While the caller is the slower side, plain text is better parsed while still in cache. */
        bool hurries = slot->file->cutter.source.compression || pool.queue->stage != READY;
        if (!oldest || (its_turn && role == WORKER && hurries && unparsed < pool.threads))
            return slot;
    }
    return oldest;
}

/* ---- Doing a job ---- */

static void open_file(struct file *file)
{
    struct source *source = &file->cutter.source;
    int fd = is_stdin(file->path) ? STDIN_FILENO : open(file->path, O_RDONLY | O_CLOEXEC);
    cutter_open(&file->cutter, &pool.input->rules, fd, input_name(file->path), READ_SIZE);
    if (fd < 0) {
        note_add(&source->error, "%s", strerror(errno));
        source->recognised = true;
        return;
    }
    /* Hints, of which at most one suits the descriptor. */
    fcntl(fd, F_SETPIPE_SZ, INPUT_PIPE_SIZE);
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (!source->recognised)
        source_recognise(source);
}

static void read_block(struct file *file, struct block *block)
{
    const struct lines *lines = &block->lines;
    if (!cutter_read(&file->cutter, &block->lines))
        return;
    block_reset(block); /* now, so that the budget knows of the memory */
    if (lines->last)
        cutter_close(&file->cutter);
    else
        file->cutter.read_size =
            MIN(READ_SIZE, SOURCE_READ_MIN + NEED_MAX * lines->size / block_need(lines));
    if (lines->last && file->cutter.source.fd > STDIN_FILENO)
        close(file->cutter.source.fd);
}

/* True if the caller has blocks waiting, and so would gain from help with its lookups. */
static bool caller_is_behind(void)
{
    return pool.queue->stage == READY && pool.queue->next->stage == READY;
}

/* Books the job that has just been done on the slot. */
static void advance(struct slot *slot)
{
    struct file *file = slot->file;
    const struct lines *lines = &slot->block.lines;
    if (slot->stage == EMPTY && !file->opened) {
        file->opened = true;
        file->cost = MAX(file->cost, file_costs[file->cutter.source.compression]);
        queue_next_file(&slot->next);
        return;
    }
    pool.bytes -= slot->bytes;
    slot->bytes = sizeof *slot + slot->block.capacity + lines->capacity +
                  lines->ends_capacity * sizeof *lines->ends;
    pool.bytes += slot->bytes;
    if (slot->stage == EMPTY && file->cutter.in_first_line)
        return;
    if (slot->stage == EMPTY) {
        pool.bytes_read += lines->size;
        slot->ends_file = lines->last;
        if (!slot->ends_file)
            insert_empty(&slot->next, file);
    }
    slot->stage++;
    settle();
}

static void share_work(void);

/* Gives up the lock while it works. False if there was no job. */
static bool do_job(enum role role)
{
    struct slot *slot = find_job(role);
    if (!slot)
        return false;
    struct block *block = &slot->block;
    enum stage stage = slot->stage;
    evb_filter *filter = pool.filter;
    bool looks_ahead = stage == SETTLED && caller_is_behind();
    if (stage == READ)
        slot->before = slot->after = pool.parser;
    slot->busy = true;
    share_work();
    pthread_mutex_unlock(&pool.lock);

    if (stage == EMPTY && !slot->file->opened)
        open_file(slot->file);
    else if (stage == EMPTY)
        read_block(slot->file, block);
    /* No thread guesses after an unfinished block, so this block is the one that follows it. */
    if (stage == READ && slot->before.unfinished)
        lines_rejoin(&block->lines, &pool.unused);
    if (stage == READ)
        parser_parse(&slot->after, block);
    if (stage == SETTLED)
        evb_hash(filter, block->keys, block->key_count, block->digests);
    if (looks_ahead)
        evb_look_ahead(filter, block->digests, block->key_count);

    pthread_mutex_lock(&pool.lock);
    slot->busy = false;
    advance(slot);
    return true;
}

/* ---- The workers ---- */

static enum role workers_role(void)
{
    return pool.threads > 1 ? WORKER : LISTENER;
}

static bool has_block(void)
{
    return pool.queue && pool.queue->stage == (pool.filter ? READY : SETTLED);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    while (!pool.ended) {
        if (!do_job(workers_role())) {
            pool.idle_workers++;
            pthread_cond_wait(&pool.has_job, &pool.lock);
            pool.idle_workers--;
        } else if (pool.caller_waits && (has_block() || find_job(CALLER))) {
            pool.caller_waits = false;
            eventfd_write(pool.bell, 1);
        }
    }
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

/* Workers block signals, so that those interrupt the caller's waits. The exception is SIGTTIN: with
 * it blocked, a background job that reads the terminal would fail, where it should stop. A tool may
 * have to exit while a worker waits for input, so workers are never joined. */
static void start_worker(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pool.start_error = pthread_create(&(pthread_t){0}, &attributes, work, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    pool.workers += pool.start_error == 0;
}

/* Wakes or starts a worker if there is a job for it. That worker does the same in its turn. */
static void share_work(void)
{
    size_t most = MIN(MAX(pool.threads - 1, 1), 1 + pool.bytes_read / BYTES_PER_THREAD);
    if (pool.idle_workers > 0 && find_job(workers_role()))
        pthread_cond_signal(&pool.has_job);
    else if (pool.workers < most && find_job(workers_role()))
        start_worker();
}

/* ---- The caller ---- */

void pool_start(const struct input *input, evb_filter *filter)
{
#ifdef M_ARENA_MAX
    /* A thread's own arena would count against ulimit -d even after its memory was freed. */
    mallopt(M_ARENA_MAX, 1);
#endif
    pool.input = input;
    pool.threads = MIN(input->threads, THREADS_MAX);
    pool.filter = filter;
    if ((pool.bell = eventfd(0, EFD_CLOEXEC)) < 0)
        cli_fail("cannot start the reading thread: %s", strerror(errno));
    queue_next_file(&pool.queue);
}

void pool_set_filter(evb_filter *filter)
{
    const struct block *block = &pool.taken->block;
    evb_hash(filter, block->keys, block->key_count, block->digests);
    pthread_mutex_lock(&pool.lock);
    pool.filter = filter;
    pthread_mutex_unlock(&pool.lock);
}

/* Gives up the lock while it waits. False if the bell did not ring. */
static bool await_bell(int wait_ms)
{
    share_work();
    /* The caller can do every job itself, except to read a stream. */
    if (pool.workers == 0)
        cli_fail("cannot start the reading thread: %s", strerror(pool.start_error));
    pool.caller_waits = true;
    pthread_mutex_unlock(&pool.lock);
    bool rang = poll(&(struct pollfd){.fd = pool.bell, .events = POLLIN}, 1, wait_ms) > 0;
    if (rang)
        eventfd_read(pool.bell, &(eventfd_t){0});
    pthread_mutex_lock(&pool.lock);
    pool.caller_waits = false;
    return rang;
}

/* Waking a worker costs a system call, so the caller lets half of the queue drain first. */
static bool is_half_empty(void)
{
    size_t ready = 0;
    for (const struct slot *slot = pool.queue; slot && slot->stage == READY; slot = slot->next)
        ready++;
    return ready <= queue_length() / 2;
}

const struct block *pool_next(int wait_ms)
{
    pthread_mutex_lock(&pool.lock);
    if (pool.taken)
        release(pool.taken);
    pool.taken = NULL;
    while (!has_block() && (do_job(CALLER) || await_bell(wait_ms)))
        continue;
    struct slot *slot = pool.taken = has_block() ? pool.queue : NULL;
    if (slot) {
        pool.queue = slot->next;
        pool.ended = !pool.queue || slot->block.error.size > 0;
    }
    if (slot && !pool.ended && is_half_empty())
        share_work();
    pthread_mutex_unlock(&pool.lock);
    return slot ? &slot->block : NULL;
}

bool pool_ended(void)
{
    return pool.ended;
}

bool pool_found_header(void)
{
    return pool.parser.header.bytes != 0;
}
