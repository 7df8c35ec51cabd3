/* bloom-check: selects lines by whether their keys are in a filter, as grep does by pattern. */
#include "tools/input/options.h"
#include "tools/output/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const struct option options[] = {{"invert-match", no_argument, NULL, 'v'},
                                        {"count", no_argument, NULL, 'c'},
                                        {"quiet", no_argument, NULL, 'q'},
                                        KEY_OPTIONS,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-check",
    "Usage: bloom-check [OPTION]... FILTER [FILE]...\n"
    "Print each line whose key is probably in FILTER.\n"
    "\n"
    "The filter is only read. Keys that others commit meanwhile are seen at once.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n"
    "  -v, --invert-match     select the lines whose keys are certainly absent,\n"
    "                           and those that have no key\n"
    "  -c, --count            print only how many lines were selected\n"
    "  -q, --quiet            print nothing, and stop at the first selected line\n"
    "" HELP_KEYS CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 if a line was selected, 1 if none was, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-check -v seen.bloom urls.txt > unseen.txt\n"
    "  $ echo https://example.org/ | bloom-check -q seen.bloom && echo seen\n",
    options};

/* Without a refresh, a tool that waits would keep an image that a checkpoint has replaced, and the
 * disk space with it. A failure can wait for the next query, which may never come. */
enum { IDLE_REFRESH_MS = 1000 };

static bool next_batch(evb_filter *filter, struct batch *batch)
{
    enum feed_status status;
    while ((status = feed_next(batch, IDLE_REFRESH_MS)) == FEED_PAUSED)
        evb_refresh(filter);
    return status == FEED_BATCH;
}

static void print_records(evb_filter *filter, const struct batch *batch, const uint8_t *outcomes,
                          bool invert)
{
    unsigned wanted = invert ? 1 << OUTCOME_NO | 1 << OUTCOME_KEYLESS : 1 << OUTCOME_YES;
    output_select(batch, outcomes, wanted | 1 << OUTCOME_HEADING);
    for (int error; (error = output_send(SIZE_MAX, false)) || output_waiting();) {
        if (error)
            channel_fail(error);
        if (!channel_await(IDLE_REFRESH_MS))
            evb_refresh(filter);
    }
}

/* Titles and headers are printed, but do not count as selected. */
static size_t count_selected(const struct batch *batch, const uint8_t *outcomes, bool invert)
{
    size_t passed = batch_tally(outcomes, batch->count, invert ? OUTCOME_NO : OUTCOME_YES);
    feed_count_passed(passed);
    return passed + (invert ? batch_tally(outcomes, batch->count, OUTCOME_KEYLESS) : 0);
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    bool invert = false, count = false, quiet = false;
    for (int option; (option = next_own_option(argc, argv, &settings)) != -1;) {
        invert |= option == 'v';
        count |= option == 'c';
        quiet |= option == 'q';
    }
    require_filter(&settings);
    settings.input.rules.prints = !count && !quiet;
    settings.input.selects = true;
    settings.options.flags |= EVB_READ_ONLY;

    feed_check(&settings.input, settings.location);
    evb_filter *filter = cli_open(settings.location, &settings.options);
    channel_open(0);
    feed_start(&settings.input, filter);

    uint64_t selected = 0, keys = 0;
    struct batch batch;
    while (next_batch(filter, &batch)) {
        uint8_t outcomes[EVB_STAGE_MAX];
        cli_check(evb_refresh(filter));
        cli_check(evb_apply(filter, EVB_OP_CONTAINS, batch.digests, batch.key_count, outcomes));
        batch_outcomes(&batch, batch.key_count, outcomes);
        if (settings.input.rules.prints)
            print_records(filter, &batch, outcomes, invert);
        selected += count_selected(&batch, outcomes, invert);
        keys += batch.key_count;
        /* Input in which no record has the key is an error, and a summary needs all of it. */
        if (quiet && selected && keys && !settings.input.summary)
            return cli_finish(EXIT_SUCCESS);
    }
    cli_check(evb_close(filter));
    feed_finish();
    if (count && !quiet)
        printf("%" PRIu64 "\n", selected);
    return cli_finish(selected ? EXIT_SUCCESS : EXIT_SOME_MISSING);
}
