/* bloom-dedup: prints the lines whose keys are new, and marks each key once its line is out. */
#include "tools/input/options.h"
#include "tools/output/output.h"
#include "tools/output/writer.h"

#include <stdlib.h>

static const struct option options[] = {KEY_OPTIONS, CREATION_OPTIONS, NO_SYNC_OPTION,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-dedup",
    "Usage: bloom-dedup [OPTION]... [FILTER [FILE]...]\n"
    "Print each line whose key is new to FILTER, in order, and add that key.\n"
    "\n"
    "A missing filter is created. With no FILTER, or when it is -, work in memory.\n"
    "A key is stored only after its line is written, so a crash can repeat a line\n"
    "but cannot swallow one. Several processes can share a filter.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n" HELP_KEYS HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Creation options, which an existing filter must match:\n" HELP_CREATION "\n"
    "Exit status is 0 when done, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ crawl | bloom-dedup seen.bloom | fetch\n"
    "  $ bloom-dedup --ttl 30d -f 2 recent.bloom links.tsv\n",
    options};

static void advance(struct batch *batch, size_t count)
{
    batch->lines += count;
    batch->digests += count;
    batch->count -= count;
}

static struct sent send_or_fail(void)
{
    struct sent sent = output_send();
    if (sent.error)
        writer_fail_output(sent.error);
    return sent;
}

/* A line that is partly out has to be finished, whatever other writers learn meanwhile. */
static void finish_torn_line(evb_filter *filter, struct batch *batch)
{
    output_keep_torn_line();
    do
        writer_await_output();
    while (send_or_fail().torn);
    writer_lock();
    writer_check(evb_apply(filter, EVB_OP_ADD_NEW, batch->digests, 1, NULL));
    advance(batch, 1);
}

/* Deals with the first lines of the batch. If the consumer stalls, the lock is given up, so the
 * lines that are not out yet stay in the batch to be tested again. */
static void print_new_lines(evb_filter *filter, struct batch *batch)
{
    uint8_t is_new[EVB_STAGE_MAX];
    writer_lock();
    struct batch staged = *batch;
    staged.count = writer_check(evb_stage(filter, batch->digests, batch->count, is_new));
    size_t selected = output_select(&staged, is_new, 1);
    struct sent sent = output_send();
    writer_check(evb_add_staged(filter, sent.lines));
    advance(batch, sent.next);

    if (sent.error)
        writer_fail_output(sent.error);
    if (sent.torn)
        finish_torn_line(filter, batch);
    else if (sent.lines < selected)
        writer_await_output();
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    next_own_option(argc, argv, &settings);
    settings.input.prints = true;

    evb_filter *filter = writer_open(settings.location, &settings.options, &settings.input);
    struct batch batch;
    while (writer_next(&batch))
        while (batch.count > 0)
            print_new_lines(filter, &batch);
    writer_close();
    return cli_finish(EXIT_SUCCESS);
}
