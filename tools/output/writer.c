#include "tools/output/writer.h"

#include "tools/common/cli.h"
#include "tools/output/acks.h"
#include "tools/output/pace.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    PAUSE_MS = 2,  /* input that takes longer than this has paused */
    TURN_MS = 200, /* how long a busy writer goes without a commit */
    /* A bulk load lasts until the input or the output pauses, and begins again with a turn that
     * reaches TURN_KEYS. Each of its commits makes a run, so it has long turns, and sits out short
     * pauses. So does a writer whose commits wait for the output to reach a disk. */
    TURN_KEYS = 300 << 10,
    BULK_TURN_KEYS = 2900 << 10, /* so many still fit the filter's table */
    LONG_PAUSE_MS = 20,
    LONG_TURN_MS = 1000,
    AWAITED_TURN_PAUSES = 5, /* see is_in_the_way() */
    QUEUE_SHARE = 4,
    /* A filter that has grown by less than a few thousand keys in this time is idle. Its upkeep
     * is then in nobody's way, and at that pace is not needed again for hours. */
    IDLE_MS = 4000,
    IDLE_BYTES = 16 << 10,
    UPKEEP_MS = 1000,
    LOOK_MS = 20, /* how often a tool that waits looks for lines that have been read */
    /* A tool that must stop gives its consumer this long to empty the pipe. Lines that are read
     * after that are repeated by the next run. */
    GRACE_MS = 100,
    INSIST_MS = 1000,
    SHARED_PIPE_MS = 1000
};

static volatile sig_atomic_t stop_signal;

static struct {
    const struct settings *settings;
    enum writer_role role;
    evb_filter *filter;
    bool commits_wait, locked, bulk;
    int64_t queued; /* how long it waited for the lock */
    int64_t locked_at, committed_at;
    size_t turn_keys;
    int64_t upkeep_due, busy_at;
    uint64_t busy_size; /* the filter's, at `busy_at` */
} writer = {.bulk = true};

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

static evb_info filter_info(void)
{
    evb_info info = EVB_INIT(evb_info);
    cli_check(evb_get_info(writer.filter, &info));
    return info;
}

static void open_filter(void)
{
    evb_options options = writer.settings->options;
    if (writer.settings->location) {
        options.flags |= EVB_CREATE;
        writer.filter = cli_open(writer.settings->location, &options);
    } else {
        cli_check(evb_create(NULL, &options, &writer.filter));
    }
    writer.commits_wait = filter_info().commits_wait;
}

evb_filter *writer_open(const struct settings *settings, enum writer_role role)
{
    writer.settings = settings;
    writer.role = role;
    if (role != WRITER_ADDS)
        acks_start(role == WRITER_ACKS);
    feed_check(&settings->input, settings->location);
    if (role != WRITER_ACKS)
        open_filter();
    catch_signals();
    feed_start(&settings->input, writer.filter);
    return writer.filter;
}

/* ---- Turns ---- */

static int begin(void)
{
    int64_t asked_at = cli_now();
    pace_look();
    int result = evb_begin(writer.filter);
    pace_start_clock();
    /* Meanwhile the consumer may have read a line, and removed its key to have it again. Unless the
     * first line is seen to now, reading it would end the second one's lease. */
    pace_look();
    writer.locked = result == 0;
    writer.locked_at = cli_now();
    writer.queued = writer.locked_at - asked_at;
    writer.turn_keys = 0;
    return result;
}

/* Returns in how many milliseconds a sync is due, or 0. */
static int commit(void)
{
    channel_settle();
    pace_look();
    int sync_in = writer.filter ? cli_check(evb_sync_when_due(writer.filter)) : 0;
    pace_start_clock();
    if (writer.locked)
        writer.committed_at = cli_now();
    writer.locked = false;
    return sync_in;
}

static int pause_ms(void)
{
    return channel.syncs || writer.bulk ? LONG_PAUSE_MS : PAUSE_MS;
}

/* Whether the turn has lasted so long, and should end for another writer's sake. That writer may be
 * feeding a slow consumer, which gets one line a turn. But each turn begins by replaying the turns
 * of all the others, so in a long queue turns are longer, and there are fewer rounds. */
static bool is_in_the_way(int64_t least_ms)
{
    return cli_now() - writer.locked_at >= MAX(least_ms, writer.queued / QUEUE_SHARE) &&
           evb_is_awaited(writer.filter) > 0;
}

static bool turn_is_over(void)
{
    return writer.turn_keys >= (writer.bulk ? BULK_TURN_KEYS : TURN_KEYS) ||
           cli_now() - writer.locked_at >=
               (channel.syncs || writer.bulk ? LONG_TURN_MS : TURN_MS) ||
           is_in_the_way(AWAITED_TURN_PAUSES * (int64_t)(channel.syncs ? LONG_PAUSE_MS : PAUSE_MS));
}

/* Adds the keys of the lines that have been read. One stop may bring two signals at once, as
 * timeout(1) sends to the tool and to its group. A later signal means that the user will not wait
 * for the lock. */
static int add_read(void)
{
    const evb_digest *digests;
    size_t count = output_take_keys(&digests);
    int result = 0;
    for (int64_t stopped_at = 0; count && !writer.locked && (result = begin()) == -EINTR;) {
        if (stop_signal && !stopped_at)
            stopped_at = cli_now();
        if (stop_signal && cli_now() - stopped_at >= INSIST_MS)
            break;
    }
    return result < 0 ? result : evb_add_leased(writer.filter, digests, count);
}

/* ---- Ending early ---- */

/* Saves what was done. The leases of unread lines end with the process. */
static int wind_up(void)
{
    channel_settle();
    if (!writer.filter)
        return 0;
    if (output_has_keys())
        pace_await_empty(GRACE_MS);
    int added = add_read(), result = evb_sync_when_due(writer.filter);
    return added < 0 ? added : result > 0 ? evb_sync(writer.filter) : result;
}

/* The filter stays open, as the feed may still be hashing for it. */
static void obey_signal(void)
{
    if (!stop_signal)
        return;
    cli_check(wind_up());
    cli_progress_clear();
    signal(stop_signal, SIG_DFL);
    raise(stop_signal);
    _Exit(128 + stop_signal); /* a container's first process cannot signal itself dead */
}

void writer_check_output(int error)
{
    if (!error)
        return;
    obey_signal();
    cli_check(wind_up());
    channel_fail(error);
}

/* If the consumer has gone and left lines unread, or there are more, ends as a write would have. */
static void check_consumer(bool has_more)
{
    if ((!has_more && !output_unread()) || !channel_is_deserted())
        return;
    pace_look();
    if (has_more || output_unread()) {
        raise(SIGPIPE);
        writer_check_output(EPIPE);
    }
}

int writer_check(int result)
{
    if (result >= 0)
        return result;
    bool full_in_memory = result == EVB_EFULL && !writer.settings->location;
    cli_note_library(result, full_in_memory ? "raise --capacity, or leave out --variant" : NULL);
    wind_up(); /* if this fails too, the lines are only repeated by the next run */
    exit(EXIT_TROUBLE);
}

/* ---- Waiting ---- */

static uint64_t stored_size(void)
{
    evb_info info = filter_info();
    return info.image_bytes + info.journal_bytes;
}

/* Without the refresh, a tool that waits would keep an image that a checkpoint has replaced, and
 * the disk space with it. A failure can wait for the next change, which may never come. */
static void keep_up(int64_t now)
{
    writer.upkeep_due = now + UPKEEP_MS;
    if (!writer.filter || evb_refresh(writer.filter) < 0)
        return;
    uint64_t size = stored_size();
    if (size < writer.busy_size || size - writer.busy_size >= IDLE_BYTES) {
        writer.busy_size = size;
        writer.busy_at = now;
    } else if (now - writer.busy_at >= IDLE_MS && cli_check(evb_tidy_step(writer.filter)) == 1) {
        /* The next step comes as soon as the caller has found nothing else to do. */
        writer.busy_size = stored_size();
        writer.upkeep_due = now;
    }
}

/* Ends the turn before a wait, and returns how long the caller may wait before it calls again. */
static int yield(void)
{
    obey_signal();
    check_consumer(false);
    pace_look();
    if (output_has_keys())
        writer_check(add_read());
    int sync_in = commit();
    int64_t now = cli_now();
    if (now >= writer.upkeep_due)
        keep_up(now);
    return (int)MIN(writer.upkeep_due - now,
                    MIN(sync_in ? sync_in : UPKEEP_MS, output_has_keys() ? LOOK_MS : UPKEEP_MS));
}

/* Whether to keep the lock through one more pause. In LMDB a commit costs a sync, so a trickle of
 * lines gets one commit a turn, unless another writer is waiting. A line that comes alone still
 * gets one at once. */
static bool may_linger(void)
{
    return writer.locked && writer.commits_wait && !stop_signal &&
           cli_now() < writer.committed_at + TURN_MS && evb_is_awaited(writer.filter) == 0;
}

bool writer_next(struct batch *batch)
{
    obey_signal();
    enum feed_status status = feed_next(batch, 0);
    /* Under --ack, the writer that waits for the lock may be the source of this one's input. */
    if (status == FEED_PAUSED && !(writer.locked && is_in_the_way(0)))
        status = feed_next(batch, pause_ms());
    writer.bulk &= status != FEED_PAUSED;
    while (status == FEED_PAUSED)
        status = feed_next(batch, may_linger() ? pause_ms() : yield());
    return status == FEED_BATCH;
}

static void await_consumer(bool (*ready)(int wait_ms))
{
    obey_signal();
    int wait_ms = writer.locked && writer.bulk ? LONG_PAUSE_MS : 0;
    /* Under --ack the consumer may be waiting for the lock, and there is nothing to commit. */
    if (writer.role == WRITER_AWAITS_ACKS)
        wait_ms = yield();
    for (; !ready(wait_ms); writer.bulk = false)
        wait_ms = may_linger() ? PAUSE_MS : yield();
}

void writer_await_room(void)
{
    await_consumer(pace_await_room);
    check_consumer(true);
}

void writer_flush(void)
{
    while (output_waiting()) {
        bool queues = channel.shared;
        if (queues)
            yield();
        else
            writer_await_room();
        writer_check_output(output_send(SIZE_MAX, queues));
    }
}

evb_filter *writer_lock(void)
{
    obey_signal();
    if (!writer.filter) {
        open_filter();
        feed_set_filter(writer.filter);
    }
    if (writer.locked && turn_is_over()) {
        writer.bulk = writer.turn_keys >= TURN_KEYS;
        yield();
    }
    int result = 0;
    while (!writer.locked && (result = begin()) == -EINTR)
        obey_signal();
    writer_check(result);
    writer_check(add_read());
    return writer.filter;
}

void writer_count(size_t keys)
{
    writer.turn_keys += keys;
}

/* ---- Ending ---- */

static bool is_read_or_hidden(int wait_ms)
{
    static int64_t shared_at;
    if (pace_await_empty(MIN(wait_ms, LOOK_MS)))
        return true;
    if (!channel.shared || !shared_at)
        shared_at = cli_now();
    return cli_now() - shared_at >= SHARED_PIPE_MS;
}

void writer_await_reading(void)
{
    if (output_unread() > 0)
        await_consumer(is_read_or_hidden);
    check_consumer(false);
}

void writer_close(void)
{
    writer_await_reading();
    if (output_has_keys())
        writer_lock();
    size_t count = output_unread();
    if (count && output_has_keys())
        cli_note("%zu line%s not marked, as other writers keep the pipe too full to tell what has "
                 "been read; the next run may repeat %s",
                 count, count == 1 ? " is" : "s are", count == 1 ? "it" : "them");
    if (writer.role == WRITER_AWAITS_ACKS && channel.paced) {
        commit();
        acks_await(writer.filter, &stop_signal);
    }
    channel_settle();
    cli_check(evb_close(writer.filter));
    writer.filter = NULL;
    obey_signal();
    feed_finish();
}
