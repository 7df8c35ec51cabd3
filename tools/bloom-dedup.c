/* bloom-dedup: prints the lines whose keys are new, and marks each key once its line is read. */
#include "tools/input/options.h"
#include "tools/output/pace.h"
#include "tools/output/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum { OPTION_ACK = CLI_FIRST_OWN, OPTION_ACK_TIMEOUT, OPTION_NO_PACE, OPTION_REPEATS };

static const struct option options[] = {
    {"ack", no_argument, NULL, OPTION_ACK},
    {"ack-timeout", required_argument, NULL, OPTION_ACK_TIMEOUT},
    {"no-pace", no_argument, NULL, OPTION_NO_PACE},
    {"repeats", no_argument, NULL, OPTION_REPEATS},
    KEY_OPTIONS,
    CREATION_OPTIONS,
    NO_SYNC_OPTION,
    CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-dedup",
    "Usage: bloom-dedup [OPTION]... [FILTER [FILE]...]\n"
    "Print each line whose key is new to FILTER, in order, and add that key.\n"
    "\n"
    "A missing filter is created. With no FILTER, or when it is -, work in memory.\n"
    "Several processes can share a filter. A line that has no key is printed, and\n"
    "nothing is stored for it.\n"
    "\n"
    "A key is added only once its line has been read from a pipe or a socket, or\n"
    "written to a file. Until then the line is in flight, and no writer prints it\n"
    "again. To mark only the work that the consumer has finished, use --ack.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n"
    "      --ack              add nothing, and leave that to bloom-add --ack at the\n"
    "                           end of the pipeline; lines stay in flight till then\n"
    "      --ack-timeout TIME  pass a line again if its key is not added in TIME\n"
    "                           (default 1h, and at most the filter's TTL)\n"
    "      --no-pace          fill the pipe, take what is written for read, and\n"
    "                           exit without waiting for the consumer\n"
    "      --repeats          print the lines held back, in place of the others\n" HELP_KEYS
        HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Creation options, which an existing filter must match:\n" HELP_CREATION "\n"
    "Exit status is 0 when done, and 2 after an error. If the consumer leaves\n"
    "lines unread, the tool dies of SIGPIPE.\n"
    "\n"
    "Examples:\n"
    "  $ crawl | bloom-dedup seen.bloom | fetch\n"
    "  $ crawl | bloom-dedup --ack done.bloom | fetch | bloom-add --ack done.bloom\n"
    "  $ bloom-dedup --ttl 30d -f 2 recent.bloom links.tsv\n",
    options};

/* The outcomes that are printed. The question put to the filter is whether a key is new. */
enum {
    PRINT_NEW = 1 << OUTCOME_YES | 1 << OUTCOME_KEYLESS | 1 << OUTCOME_HEADING,
    PRINT_REPEATS = 1 << OUTCOME_NO | 1 << OUTCOME_HEADING
};

enum {
    ACK_TIMEOUT_MS = 3600 * 1000,
    /* Lines that are tested and not written are tested again. So a slow consumer's next line is
     * sought among few, but among enough to get through a run of repeats at full speed. */
    TESTED_MIN = 512
};

static struct {
    evb_filter *filter;
    unsigned printed;
    uint64_t ack_timeout; /* 0 without --ack */
    bool counts_leased;
    uint64_t leased; /* lines held back by other writers' leases */
} dedup = {.printed = PRINT_NEW};

/* Finds which of the first keys are new, and returns how many it decided. A filter that cannot grow
 * is unsure of its last bit of room until the keys in flight are in it. */
static size_t stage(const struct batch *batch, uint8_t *results)
{
    int result = evb_stage(writer_lock(), batch->digests, batch->key_count, results);
    if (result == EVB_EFULL && output_has_keys()) {
        writer_await_reading();
        result = evb_stage(writer_lock(), batch->digests, batch->key_count, results);
    }
    return writer_check(result);
}

/* Leases or adds the keys that were found new for these lines. */
static void take_keys(const struct batch *lines, const uint8_t *outcomes)
{
    size_t passed = batch_tally(outcomes, lines->count, OUTCOME_YES);
    writer_check(channel.marks || dedup.ack_timeout
                     ? evb_lease_staged(dedup.filter, passed, dedup.ack_timeout)
                     : evb_add_staged(dedup.filter, passed));
    feed_count_passed(passed);
    writer_count(passed);
    if (dedup.counts_leased) {
        evb_lease_counts leases = EVB_INIT(evb_lease_counts);
        writer_check(evb_count_leases(dedup.filter, lines->digests, lines->key_count, &leases));
        dedup.leased += leases.others;
    }
}

/* Deals with the first lines of the batch. While the consumer is awaited the lock is given up, so
 * the lines that are not out yet stay in the batch to be tested again, and another writer may take
 * them. But a line that is partly out has to be finished, and a pipe that other writers keep full
 * takes lines only from a write that blocks. Those lines are leased first. */
static void print_lines(struct batch *batch)
{
    uint8_t outcomes[EVB_STAGE_MAX];
    struct batch tested = batch_head(batch, MIN(batch->count, TESTED_MIN + 2 * pace_window()));
    tested = batch_outcomes(&tested, stage(&tested, outcomes), outcomes);
    output_select(&tested, outcomes, dedup.printed);
    int error = output_waiting() ? output_send(pace_room(), false) : 0;
    struct batch done =
        batch_head(batch, channel.shared && !error ? tested.count : output_drop_waiting(!error));
    take_keys(&done, outcomes);
    writer_check_output(error);
    writer_flush();
    batch_advance(batch, done.count);
    if (done.count < tested.count)
        writer_await_room();
}

/* A key that expires while its line is in flight would pass again, had it been added at once. */
static uint64_t timeout_ms(double seconds)
{
    evb_info info = EVB_INIT(evb_info);
    cli_check(evb_get_info(dedup.filter, &info));
    uint64_t timeout = seconds > 0 ? (uint64_t)ceil(seconds * 1000) : ACK_TIMEOUT_MS;
    return info.ttl ? MIN(timeout, info.ttl * 1000) : timeout;
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    unsigned flags = CHANNEL_UNDER_LOCK | CHANNEL_PACED;
    bool ack = false;
    double ack_timeout = 0;
    for (int option; (option = next_own_option(argc, argv, &settings)) != -1;) {
        if (option == OPTION_ACK)
            ack = true;
        else if (option == OPTION_ACK_TIMEOUT)
            ack_timeout = cli_seconds("--ack-timeout", optarg);
        else if (option == OPTION_NO_PACE)
            flags &= ~CHANNEL_PACED;
        else
            dedup.printed = PRINT_REPEATS;
    }
    if (ack)
        require_filter(&settings);
    else if (ack_timeout > 0)
        cli_usage("--ack-timeout needs --ack");
    settings.input.rules.prints = settings.input.selects = true;
    if (!ack && dedup.printed == PRINT_NEW)
        flags |= CHANNEL_MARKS;
    if (!ack && !(settings.options.flags & EVB_NO_SYNC))
        flags |= CHANNEL_SYNCS;

    channel_open(settings.location ? flags : 0);
    dedup.filter = writer_open(&settings, ack ? WRITER_AWAITS_ACKS : WRITER_ADDS);
    dedup.ack_timeout = ack ? timeout_ms(ack_timeout) : 0;
    dedup.counts_leased = settings.input.summary;
    struct batch batch;
    while (writer_next(&batch))
        while (batch.count > 0)
            print_lines(&batch);
    writer_close();
    if (dedup.leased)
        cli_note("%" PRIu64 " of those held back %s in flight in another writer", dedup.leased,
                 dedup.leased == 1 ? "was" : "were");
    return cli_finish(EXIT_SUCCESS);
}
