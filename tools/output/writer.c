#include "tools/output/writer.h"

#include "tools/common/cli.h"
#include "tools/output/output.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

enum {
    PAUSE_MS = 2,         /* input that takes longer than this has paused */
    TURN_MS = 200,        /* how long other writers wait for a busy one */
    TURN_LINES = 1 << 20, /* bounds the memory that uncommitted keys take */
    SYNC_MS = 1000,
    IDLE_MS = 4000, /* after this long with no change, a checkpoint is in nobody's way */
    /* Where each commit waits for the output to reach a disk, commits are fewer. */
    SYNCED_OUTPUT_PAUSE_MS = 20,
    SYNCED_OUTPUT_TURN_MS = 1000
};

static volatile sig_atomic_t stop_signal;

static struct {
    evb_filter *filter;
    bool stored, syncs, commits_wait, locked, unsynced;
    int64_t turn_ends, sync_due, committed_at;
    size_t turn_lines;
} writer;

static void record_signal(int signal)
{
    if (!stop_signal)
        stop_signal = signal;
}

/* Without SA_RESTART, so that every wait ends. A signal that the parent ignored stays ignored. */
static void catch_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = record_signal}, NULL);
    }
}

evb_filter *writer_open(const char *location, const evb_options *options, const struct input *input)
{
    feed_check(input, location);
    evb_options creating = *options;
    creating.flags |= EVB_CREATE;
    if (location)
        writer.filter = cli_open(location, &creating);
    else
        cli_check(evb_create(NULL, options, &writer.filter));
    evb_info info = EVB_INIT(evb_info);
    cli_check(evb_get_info(writer.filter, &info));
    writer.commits_wait = info.commits_wait;
    writer.stored = location;
    writer.syncs = writer.stored && !(options->flags & EVB_NO_SYNC);
    if (input->prints)
        output_open((writer.stored ? OUTPUT_UNDER_LOCK : 0) | (writer.syncs ? OUTPUT_SYNC : 0));
    catch_signals();
    feed_start(input, writer.filter);
    return writer.filter;
}

static void commit(void)
{
    output_settle();
    if (!writer.locked)
        return;
    cli_check(evb_commit(writer.filter));
    writer.locked = false;
    writer.committed_at = cli_now();
}

static void commit_and_sync(void)
{
    commit();
    if (writer.unsynced)
        cli_check(evb_sync(writer.filter));
    writer.unsynced = false;
}

/* The filter stays open, as the feed may still be hashing for it. */
static void obey_signal(void)
{
    if (!stop_signal)
        return;
    commit_and_sync();
    cli_progress_clear();
    signal(stop_signal, SIG_DFL);
    raise(stop_signal);
    _Exit(128 + stop_signal); /* a container's first process cannot signal itself dead */
}

/* Lets go of the lock, and returns how long the caller may wait before it calls again. */
static int rest(void)
{
    obey_signal();
    commit();
    int64_t left = writer.sync_due - cli_now();
    if (left <= 0)
        commit_and_sync();
    if (cli_now() - writer.committed_at >= IDLE_MS)
        cli_check(evb_tidy(writer.filter));
    return writer.unsynced ? (int)left : SYNC_MS;
}

/* How long to wait for more input before committing. In LMDB a commit costs a sync, so a trickle
 * of lines gets one commit a turn; a line that comes alone still gets one at once. */
static int patience(void)
{
    int64_t pause = output_syncs() ? SYNCED_OUTPUT_PAUSE_MS : PAUSE_MS;
    int64_t left = writer.committed_at + TURN_MS - cli_now();
    return (int)(writer.commits_wait && left > pause ? left : pause);
}

bool writer_next(struct batch *batch)
{
    enum feed_status status = feed_next(batch, patience());
    while (status == FEED_PAUSED)
        status = feed_next(batch, rest());
    writer.turn_lines += status == FEED_BATCH ? batch->count : 0;
    return status == FEED_BATCH;
}

void writer_lock(void)
{
    obey_signal();
    if (writer.locked && writer.turn_lines < TURN_LINES && cli_now() < writer.turn_ends)
        return;
    if (writer.locked)
        rest();
    int result;
    while ((result = evb_begin(writer.filter)) == -EINTR)
        obey_signal();
    writer_check(result);

    int64_t now = cli_now();
    writer.locked = true;
    writer.turn_lines = 0;
    writer.turn_ends = now + (output_syncs() ? SYNCED_OUTPUT_TURN_MS : TURN_MS);
    if (!writer.unsynced)
        writer.sync_due = now + SYNC_MS;
    writer.unsynced = writer.syncs;
}

void writer_await_output(void)
{
    while (!output_ready(rest()))
        continue;
}

int writer_check(int result)
{
    if (result >= 0)
        return result;
    /* One line is enough: if the commit fails too, the lines are only repeated by the next run. */
    bool full_in_memory = result == EVB_EFULL && !writer.stored;
    cli_note_library(result, full_in_memory ? "raise --capacity, or leave out --variant" : NULL);
    output_settle();
    if (evb_commit(writer.filter) == 0 && writer.unsynced)
        evb_sync(writer.filter);
    exit(EXIT_TROUBLE);
}

void writer_fail_output(int error)
{
    obey_signal();
    commit_and_sync();
    output_fail(error);
}

void writer_close(void)
{
    obey_signal();
    output_settle();
    cli_check(evb_close(writer.filter));
    writer.locked = writer.unsynced = false;
    obey_signal();
    feed_finish();
}
