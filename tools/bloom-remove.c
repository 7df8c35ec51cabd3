/* bloom-remove: takes keys out of a filter, in a single commit. */
#include "tools/common/spool.h"
#include "tools/input/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { OPTION_EVERYWHERE = CLI_FIRST_OWN };

static const struct option options[] = {{"everywhere", no_argument, NULL, OPTION_EVERYWHERE},
                                        {"quiet", no_argument, NULL, 'q'},
                                        KEY_OPTIONS,
                                        NO_SYNC_OPTION,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-remove",
    "Usage: bloom-remove [OPTION]... FILTER [FILE]...\n"
    "Remove each line's key from FILTER, so that it passes bloom-dedup again.\n"
    "\n"
    "All input is read first, and then applied wholly or not at all. The digests of\n"
    "a long list wait in TMPDIR. A line on standard error tells how many keys were\n"
    "removed, and how many were skipped as absent.\n"
    "\n"
    "A counting filter loses one count of each key, and the line also tells how many\n"
    "were ambiguous (two merged tiers claim the key), were stuck (its counters have\n"
    "reached their limit) or still test present. There, remove only keys that were\n"
    "added: removing a false positive takes counts from other keys.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n"
    "      --everywhere       also leave a notice, so that for 90 days any union\n"
    "                           with FILTER lacks the key, until a filter that has\n"
    "                           the notice adds it again; for quotient filters\n"
    "  -q, --quiet            do not report the counts\n" HELP_KEYS
        HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, 1 if a key was skipped, and 2 after an error.\n"
    "With --everywhere, a key that is absent gets its notice and is not skipped.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-remove seen.bloom recrawl.txt\n"
    "  $ bloom-remove --everywhere shard-1.bloom recrawl.txt\n",
    options};

/* Checked before any input is read, which may take long or not come again. */
static void require_removal(const evb_info *info, const char *location, bool everywhere)
{
    if (everywhere && info->variant != EVB_QUOTIENT)
        cli_fail("%s: a %s filter cannot remove everywhere, as a merge cannot tell its keys apart; "
                 "use the default variant, quotient",
                 location, evb_variant_name(info->variant));
    if (info->variant == EVB_CLASSIC || info->variant == EVB_SCALABLE)
        cli_fail("%s: a %s filter cannot remove keys; "
                 "create one with --variant quotient, scalable-counting or counting",
                 location, evb_variant_name(info->variant));
}

struct removal {
    evb_filter *filter;
    bool everywhere;
    struct spool keys;
    uint64_t tally[EVB_STUCK + 1], lingering;
    uint8_t *removed; /* a bit for each key; NULL in a quotient filter, where none can linger */
};

/* Removes the keys, or for EVB_OP_CONTAINS counts those that were removed and still test present.
 */
static void apply_to_all(struct removal *job, enum evb_operation operation)
{
    evb_digest digests[EVB_STAGE_MAX];
    uint8_t results[EVB_STAGE_MAX];
    bool checks = operation == EVB_OP_CONTAINS;
    for (uint64_t done = 0, count; (count = spool_read(&job->keys, done, digests)); done += count) {
        cli_check(evb_apply(job->filter, operation, digests, count, results));
        for (size_t i = 0; i < count; i++) {
            job->tally[results[i]] += !checks;
            if (checks)
                job->lingering += results[i] && isset(job->removed, done + i);
            else if (job->removed && results[i] == EVB_REMOVED)
                setbit(job->removed, done + i);
        }
        if (cli_progress_due())
            cli_progress("%s, %s of %s keys", checks ? "checking" : "removing",
                         cli_format_count(done).text, cli_format_count(job->keys.count).text);
    }
}

static void report(const char *location, const struct removal *job)
{
    char counting[128] = "";
    if (job->removed)
        snprintf(counting, sizeof counting,
                 ", %" PRIu64 " ambiguous, %" PRIu64 " stuck; %" PRIu64
                 " of the removed still test present",
                 job->tally[EVB_AMBIGUOUS], job->tally[EVB_STUCK], job->lingering);
    cli_note("%s: %" PRIu64 " removed, %" PRIu64 " absent%s", location, job->tally[EVB_REMOVED],
             job->tally[EVB_ABSENT], job->everywhere ? "; each has a notice" : counting);
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    bool quiet = false, everywhere = false;
    for (int option; (option = next_own_option(argc, argv, &settings)) != -1;) {
        quiet |= option == 'q';
        everywhere |= option == OPTION_EVERYWHERE;
    }
    require_filter(&settings);

    feed_check(&settings.input, settings.location);
    struct removal job = {.filter = cli_open(settings.location, &settings.options),
                          .everywhere = everywhere};
    evb_info info = EVB_INIT(evb_info);
    cli_check(evb_get_info(job.filter, &info));
    require_removal(&info, settings.location, everywhere);

    job.keys = spool_new(info.digest_bits);
    feed_start(&settings.input, job.filter);
    for (struct batch batch; feed_wait(&batch);)
        spool_add(&job.keys, batch.digests, batch.key_count);
    feed_finish();

    /* Exiting before the close leaves the stored filter as it was. */
    if (info.variant != EVB_QUOTIENT && !quiet)
        job.removed = cli_allocated(calloc(job.keys.count / 8 + 1, 1));
    apply_to_all(&job, everywhere ? EVB_OP_REMOVE_EVERYWHERE : EVB_OP_REMOVE);
    /* A key that was added twice and removed once will not be fetched again, which its user would
     * otherwise never learn. A later line may take its last count, so the check comes last. */
    if (job.removed)
        apply_to_all(&job, EVB_OP_CONTAINS);
    spool_free(&job.keys);
    cli_check(evb_close(job.filter));
    if (!quiet)
        report(settings.location, &job);
    free(job.removed);
    cli_progress_clear();
    bool skipped = !everywhere && job.tally[EVB_REMOVED] < job.keys.count;
    return skipped ? EXIT_SOME_MISSING : EXIT_SUCCESS;
}
