#include "tools/output/pace.h"

#include <math.h>
#include <poll.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

/* Times are in microseconds. */
enum {
    AHEAD = 10000,
    /* The consumer's speed is averaged over this time. So the window grows by a quarter of what is
     * read, and one that leaves early, as head does, has taken little more than it wanted. */
    MEMORY = 4 * AHEAD,
    /* A pipe wakes its writer when it stops being full, but not when it becomes empty. So the tool
     * naps, for an eighth of the time that it has waited or usually waits, while the consumer is
     * still at work on what it took last. Making the pipe one page long would do away with the
     * naps, but would tear the lines of others who write to it. */
    NAP_SHARE = 8,
    NAP_MIN = 10,
    NAP_MAX = 20000,
    MOMENT = 250,    /* a few times what it takes to wake a consumer and hear back from it */
    STEADY_WAITS = 4 /* see follow_rhythm() */
};

static struct {
    double lately; /* lines read, each weighed by how long ago */
    int64_t looked_at;
    int64_t waiting_since; /* or 0 */
    int64_t waits[3];      /* how long this wait is known to have lasted, and the two before */

    unsigned steady; /* waits in a row that were about as long as each other */
    int64_t shortest, longest;
} pace;

static int64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)1000000 + now.tv_nsec / 1000;
}

size_t pace_window(void)
{
    if (!channel.paced || channel.shared)
        return WINDOW_MAX;
    size_t by_speed = (size_t)(pace.lately * AHEAD / MEMORY);
    size_t by_rhythm = (size_t)1 << pace.steady / STEADY_WAITS;
    return MIN(MAX(by_speed, by_rhythm), WINDOW_MAX);
}

void pace_look(void)
{
    size_t taken = output_look();
    int64_t now = microseconds();
    pace.lately = (pace.lately + (double)taken) * exp((double)(pace.looked_at - now) / MEMORY);
    pace.looked_at = now;
}

void pace_start_clock(void)
{
    pace.looked_at = microseconds();
}

/* More is written when half is left, so that a consumer with no buffer does not run dry. */
size_t pace_room(void)
{
    pace_look();
    size_t window = pace_window(), unread = output_unread();
    return !channel.paced || channel.shared ? SIZE_MAX : unread > window / 2 ? 0 : window - unread;
}

/* Some consumers take whatever there is and then pause, for a timer or a commit of their own.
 * Going by speed alone, they would get one line a pause for ever. What tells them from a slow
 * consumer is that twice the lines keep them no longer. So the least window doubles after every few
 * waits of about one length, and halves at each wait of another. */
static void follow_rhythm(int64_t wait)
{
    pace.shortest = MIN(pace.shortest, wait);
    pace.longest = MAX(pace.longest, wait);
    if (2 * pace.longest <= 3 * pace.shortest) {
        pace.steady += pace_window() < WINDOW_MAX;
        return;
    }
    bool far_off = pace.longest > 3 * pace.shortest;
    pace.steady -= far_off ? pace.steady : MIN(pace.steady, STEADY_WAITS);
    pace.shortest = pace.longest = wait;
}

/* `done` looks at the pipe. */
static bool await(bool (*done)(void), int wait_ms)
{
    if (!pace.waiting_since) {
        pace.waiting_since = microseconds();
        pace.waits[2] = pace.waits[1];
        pace.waits[1] = pace.waits[0];
        pace.waits[0] = 0;
    }
    /* The shorter of two, since one long wait may have been a pause between bursts. */
    int64_t usual = MIN(pace.waits[1], pace.waits[2]);
    /* A fast consumer may only be waiting for a core, and a commit costs more than that wait. */
    int64_t moment = pace_window() == WINDOW_MAX ? AHEAD / 2 : usual < MOMENT ? MOMENT : 0;
    for (int64_t end = microseconds() + MAX(wait_ms * (int64_t)1000, moment); !done();) {
        pace.waits[0] = pace.looked_at - pace.waiting_since;
        if (pace.looked_at >= end)
            return false;
        int64_t nap = MIN(MAX(MAX(pace.waits[0], usual) / NAP_SHARE, NAP_MIN), NAP_MAX);
        int events = ppoll(&(struct pollfd){.fd = STDOUT_FILENO}, 1,
                           &(struct timespec){.tv_nsec = nap * 1000}, NULL);
        if (events != 0)
            return events > 0;
    }
    /* Shorter waits are no hindrance: the window grows by speed in spite of them. */
    if (pace.waits[0] > AHEAD / 2)
        follow_rhythm(pace.looked_at - pace.waiting_since);
    pace.waiting_since = 0;
    return true;
}

static bool has_room(void)
{
    return pace_room() && (channel.shared || channel_fits());
}

static bool is_empty(void)
{
    pace_look();
    return output_unread() == 0;
}

bool pace_await_room(int wait_ms)
{
    return channel.paced ? await(has_room, wait_ms) : channel_await(wait_ms);
}

bool pace_await_empty(int wait_ms)
{
    return await(is_empty, wait_ms);
}
