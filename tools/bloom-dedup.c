/* bloom-dedup: prints the lines whose keys are new, and marks each key once its line is out. */
#include "tools/input/options.h"
#include "tools/output/output.h"
#include "tools/output/writer.h"

#include <stdlib.h>

enum { OPTION_REPEATS = CLI_FIRST_OWN };

static const struct option options[] = {{"repeats", no_argument, NULL, OPTION_REPEATS},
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
    "A key is stored only after its line is written, so a crash can repeat a line\n"
    "but cannot swallow one. Several processes can share a filter. A line that\n"
    "has no key is printed, and nothing is stored for it.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n"
    "      --repeats          print the lines held back, in place of the others\n" HELP_KEYS
        HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Creation options, which an existing filter must match:\n" HELP_CREATION "\n"
    "Exit status is 0 when done, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ crawl | bloom-dedup seen.bloom | fetch\n"
    "  $ bloom-dedup --ttl 30d -f 2 recent.bloom links.tsv\n",
    options};

/* The outcomes that are printed. The question put to the filter is whether a key is new. */
enum {
    PRINT_NEW = 1 << OUTCOME_YES | 1 << OUTCOME_KEYLESS | 1 << OUTCOME_HEADING,
    PRINT_REPEATS = 1 << OUTCOME_NO | 1 << OUTCOME_HEADING
};

static struct sent send_or_fail(void)
{
    struct sent sent = output_send();
    if (sent.error)
        writer_fail_output(sent.error);
    return sent;
}

/* A line that is partly out has to be finished, whatever other writers learn meanwhile. */
static void finish_torn_line(evb_filter *filter, struct batch *batch, enum outcome outcome)
{
    output_keep_torn_line();
    do
        writer_await_output();
    while (send_or_fail().torn);
    if (outcome == OUTCOME_YES) {
        writer_lock();
        writer_check(evb_apply(filter, EVB_OP_ADD_NEW, batch->digests, 1, NULL));
        feed_count_passed(1);
    }
    batch_advance(batch, 1);
}

/* Deals with the first lines of the batch. If the consumer stalls, the lock is given up, so the
 * lines that are not out yet stay in the batch to be tested again. */
static void print_lines(evb_filter *filter, struct batch *batch, unsigned printed)
{
    uint8_t outcomes[EVB_STAGE_MAX];
    writer_lock();
    size_t answered = writer_check(evb_stage(filter, batch->digests, batch->key_count, outcomes));
    struct batch staged = batch_outcomes(batch, answered, outcomes);
    size_t selected = output_select(&staged, outcomes, printed);
    struct sent sent = output_send();
    size_t passed = batch_tally(outcomes, sent.next, OUTCOME_YES);
    writer_check(evb_add_staged(filter, passed));
    feed_count_passed(passed);
    batch_advance(batch, sent.next);

    if (sent.error)
        writer_fail_output(sent.error);
    if (sent.torn)
        finish_torn_line(filter, batch, outcomes[sent.next]);
    else if (sent.lines < selected)
        writer_await_output();
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    unsigned printed = PRINT_NEW;
    while (next_own_option(argc, argv, &settings) == OPTION_REPEATS)
        printed = PRINT_REPEATS;
    settings.input.prints = settings.input.selects = true;

    evb_filter *filter = writer_open(settings.location, &settings.options, &settings.input);
    struct batch batch;
    while (writer_next(&batch))
        while (batch.count > 0)
            print_lines(filter, &batch, printed);
    writer_close();
    return cli_finish(EXIT_SUCCESS);
}
