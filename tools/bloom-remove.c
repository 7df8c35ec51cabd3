/* bloom-remove: takes one count of each key from a counting filter, in a single commit. */
#include "tools/input/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct option options[] = {
    {"quiet", no_argument, NULL, 'q'}, KEY_OPTIONS, NO_SYNC_OPTION, CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-remove",
    "Usage: bloom-remove [OPTION]... FILTER [FILE]...\n"
    "Take one count of each line's key from a counting FILTER.\n"
    "\n"
    "All input is read first, and then applied wholly or not at all. Remove only\n"
    "keys that were added, such as lines that bloom-dedup printed: removing a false\n"
    "positive takes counts from other keys.\n"
    "\n"
    "A line on standard error tells how many keys were removed, and how many were\n"
    "skipped as absent, ambiguous (two merged tiers claim the key) or stuck (its\n"
    "counters have reached their limit).\n"
    "\n" HELP_INPUT "\n"
    "Options:\n"
    "  -q, --quiet            do not report the counts\n" HELP_KEYS HELP_NO_SYNC
        CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, 1 if a key was skipped, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-create seen.bloom --variant scalable-counting\n"
    "  $ bloom-remove seen.bloom recrawl.txt\n",
    options};

/* Checked before any input is read, which may take long or not come again. */
static void require_counters(evb_filter *filter, const char *location)
{
    evb_info info = EVB_INIT(evb_info);
    cli_check(evb_get_info(filter, &info));
    if (info.variant == EVB_CLASSIC || info.variant == EVB_SCALABLE)
        cli_fail("%s: a %s filter cannot remove keys; "
                 "create one with --variant scalable-counting or counting",
                 location, evb_variant_name(info.variant));
}

static evb_digest *read_digests(size_t *count)
{
    size_t capacity = EVB_STAGE_MAX;
    evb_digest *digests = cli_allocated(malloc(capacity * sizeof *digests));
    *count = 0;
    for (struct batch batch; feed_wait(&batch); *count += batch.key_count) {
        if (*count + batch.key_count > capacity) {
            capacity *= 2;
            digests = cli_allocated(realloc(digests, capacity * sizeof *digests));
        }
        memcpy(digests + *count, batch.digests, batch.key_count * sizeof *digests);
    }
    return digests;
}

/* Exiting before the commit leaves the stored filter as it was. */
static void remove_all(evb_filter *filter, const evb_digest *digests, size_t count, uint64_t *tally)
{
    uint8_t results[EVB_STAGE_MAX];
    for (size_t done = 0, step; done < count; done += step) {
        step = count - done < EVB_STAGE_MAX ? count - done : EVB_STAGE_MAX;
        cli_check(evb_apply(filter, EVB_OP_REMOVE, digests + done, step, results));
        for (size_t i = 0; i < step; i++)
            tally[results[i]]++;
        if (cli_progress_due())
            cli_progress("%s of %s keys", cli_format_count(done).text,
                         cli_format_count(count).text);
    }
    cli_progress_clear();
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    bool quiet = false;
    while (next_own_option(argc, argv, &settings) == 'q')
        quiet = true;
    require_filter(&settings);

    feed_check(&settings.input, settings.location);
    evb_filter *filter = cli_open(settings.location, &settings.options);
    require_counters(filter, settings.location);
    feed_start(&settings.input, filter);
    size_t count;
    evb_digest *digests = read_digests(&count);
    feed_finish();

    uint64_t tally[EVB_STUCK + 1] = {0};
    remove_all(filter, digests, count, tally);
    free(digests);
    cli_check(evb_close(filter));
    if (!quiet)
        cli_note("%s: %" PRIu64 " removed, %" PRIu64 " absent, %" PRIu64 " ambiguous, %" PRIu64
                 " stuck",
                 settings.location, tally[EVB_REMOVED], tally[EVB_ABSENT], tally[EVB_AMBIGUOUS],
                 tally[EVB_STUCK]);
    return tally[EVB_REMOVED] == count ? EXIT_SUCCESS : EXIT_SOME_MISSING;
}
