/* bloom-add: adds every key. */
#include "tools/input/options.h"
#include "tools/output/writer.h"

#include <stdlib.h>

enum { OPTION_ACK = CLI_FIRST_OWN };

static const struct option options[] = {{"ack", no_argument, NULL, OPTION_ACK},
                                        KEY_OPTIONS,
                                        CREATION_OPTIONS,
                                        NO_SYNC_OPTION,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-add",
    "Usage: bloom-add [OPTION]... FILTER [FILE]...\n"
    "Add the key of every line to FILTER, which is created if it is missing.\n"
    "\n"
    "In a counting filter each repeat counts, and with a TTL it renews the key.\n"
    "Keys are committed as they arrive; those before an error stay in the filter.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n"
    "      --ack              end a pipeline that bloom-dedup --ack begins: open\n"
    "                           FILTER at the first key, and ignore a last line\n"
    "                           that has no end\n" HELP_KEYS HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Creation options, which an existing filter must match:\n" HELP_CREATION "\n"
    "Exit status is 0 when done, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-add seen.bloom fetched.txt\n"
    "  $ bloom-dedup --ack done.bloom urls.txt | fetch | bloom-add --ack done.bloom\n",
    options};

/* A consumer that prints "200 URL" for "URL" acknowledges nothing, and every line passes again. A
 * few lines, such as a banner, may come before the first acknowledgement. */
enum { UNMATCHED_MAX = 10 };

static struct {
    bool settled;       /* a key has matched a lease, or the user has been told */
    uint64_t unmatched; /* keys that came while leases were out */
} acks;

static uint64_t count_leases(evb_filter *filter, const evb_digest *digests, size_t count)
{
    evb_lease_counts leases = EVB_INIT(evb_lease_counts);
    writer_check(evb_count_leases(filter, digests, count, &leases));
    return leases.others;
}

static void report_unmatched(uint64_t least)
{
    if (acks.settled || acks.unmatched < least)
        return;
    cli_note("no key so far matches a line in flight, so those lines will pass again; the consumer "
             "must print each key as it was given, or choose the key with -f");
    acks.settled = true;
}

static void match_leases(evb_filter *filter, const struct batch *batch)
{
    acks.settled = count_leases(filter, batch->digests, batch->key_count) > 0;
    if (!acks.settled && count_leases(filter, NULL, 0) > 0)
        acks.unmatched += batch->key_count;
    report_unmatched(UNMATCHED_MAX);
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    bool ack = false;
    while (next_own_option(argc, argv, &settings) == OPTION_ACK)
        ack = true;
    require_filter(&settings);
    /* A consumer that is killed may leave "/page1" of "/page12". */
    settings.input.rules.acks = ack;

    writer_open(&settings, ack ? WRITER_ACKS : WRITER_ADDS);
    struct batch batch;
    while (writer_next(&batch)) {
        if (batch.key_count == 0)
            continue;
        evb_filter *filter = writer_lock();
        if (ack && !acks.settled)
            match_leases(filter, &batch);
        writer_check(evb_apply(filter, EVB_OP_ADD, batch.digests, batch.key_count, NULL));
        writer_count(batch.key_count);
    }
    writer_close();
    report_unmatched(1);
    return EXIT_SUCCESS;
}
