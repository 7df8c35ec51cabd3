/* bloom-merge: writes the union of filters. */
#include "tools/report/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static const char help[] =
    "Usage: bloom-merge [OPTION]... -o OUT FILTER...\n"
    "Write the union of filters, within their false-positive rate.\n"
    "\n" CLI_HELP_FILTER
    "So is OUT, which appears whole or not at all. It may be one of the inputs,\n"
    "and any input may be in use. With one input, this copies a filter.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT       where the union goes\n"
    "  -p, --fpr RATE         its target rate (default: the inputs' strictest)\n"
    "      --grow             make it scalable\n"
    "      --force            replace an OUT that is not among the inputs\n"
    "      --dry-run          say what would come of it, and write nothing\n"
    "      --json             print the summary as JSON\n"
    "  -q, --quiet            leave out the summary on standard error\n"
    "      --no-sync          do not wait for the disk\n" CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, and 2 after an error or a refusal.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-merge -o all.bloom shard-*.bloom\n"
    "  $ bloom-merge -o shard-1.bloom shard-1.bloom all.bloom\n";

enum { GROW = CLI_FIRST_OWN, FORCE, DRY_RUN, JSON, NO_SYNC };

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},
    {"fpr", required_argument, NULL, 'p'},
    {"grow", no_argument, NULL, GROW},
    {"force", no_argument, NULL, FORCE},
    {"dry-run", no_argument, NULL, DRY_RUN},
    {"json", no_argument, NULL, JSON},
    {"quiet", no_argument, NULL, 'q'},
    {"no-sync", no_argument, NULL, NO_SYNC},
    CLI_LAST_OPTIONS,
};
static const struct cli_tool tool = {"bloom-merge", help, options};

/* Every input is open at once, and the usual soft limit is 1024. If the hard limit is too low as
 * well, the merge says so. */
static void raise_open_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static _Noreturn void refuse(int error, const evb_options *merge, const evb_merge_report *report)
{
    char way_out[64];
    if (error == EVB_ERATE && report->fpr_needed > 0) {
        snprintf(way_out, sizeof way_out, "-p %g accepts that", report->fpr_needed);
        cli_fail_library(error, way_out);
    }
    if (error == EVB_EOPTION && merge->fpr == 0 && (merge->flags & EVB_GROW))
        cli_fail_library(error, "give one with -p RATE");
    if (error == EVB_EOPTION && merge->fpr != 0)
        cli_fail_library(error, "ask for 1e-8 or looser, or add the keys to a new filter");
    if (error == EVB_EMISMATCH && report->shared_origin)
        cli_fail_library(error, "merge the shards afresh");
    if (error == EVB_ERATE || error == EVB_EMISMATCH)
        cli_fail_library(error, "query the filters one by one, or add their keys to a new one");
    cli_fail_library(error, NULL);
}

static void print_json(const evb_merge_report *report, size_t inputs)
{
    json_object *object = report_object();
    report_count(object, "inputs", inputs);
    report_count(object, "tiers_read", report->tiers_read);
    report_count(object, "tiers_folded", report->tiers_folded);
    report_count(object, "tiers_kept", report->tiers_kept);
    report_count(object, "bytes", report->bytes);
    report_count(object, "keys", report_round(report->keys));
    report_flag(object, "keys_upper_bound", report->keys_upper_bound);
    report_real(object, "fpr", report->fpr);
    report_real_or_null(object, "fpr_target", report->fpr_target);
    report_print(object);
}

static void print_summary(FILE *stream, const evb_merge_report *report, size_t inputs)
{
    fprintf(stream, "%zu filter%s, %" PRIu64 " tier%s: %" PRIu64 " folded, %" PRIu64 " kept; ",
            inputs, report_plural(inputs), report->tiers_read, report_plural(report->tiers_read),
            report->tiers_folded, report->tiers_kept);
    fprintf(stream, "%s %s keys in %s; rate %.2g", report->keys_upper_bound ? "up to" : "about",
            cli_format_count(report_round(report->keys)).text, cli_format_bytes(report->bytes).text,
            report->fpr);
    if (report->fpr_target > 0)
        fprintf(stream, ", target %g", report->fpr_target);
    fputc('\n', stream);
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    evb_options merge = EVB_INIT(evb_options);
    merge.progress = cli_progress_bytes;
    merge.context = "merging";
    char *output = NULL;
    bool json = false, quiet = false;
    for (int option; (option = cli_option(argc, argv)) != -1;) {
        switch (option) {
        case 'o':
            output = optarg;
            cli_refuse_dash(&output, 1);
            break;
        case 'p':
            merge.fpr = cli_rate("--fpr", optarg);
            break;
        case 'q':
            quiet = true;
            break;
        case JSON:
            json = true;
            break;
        case GROW:
            merge.flags |= EVB_GROW;
            break;
        case FORCE:
            merge.flags |= EVB_REPLACE;
            break;
        case DRY_RUN:
            merge.flags |= EVB_DRY_RUN;
            break;
        case NO_SYNC:
            merge.flags |= EVB_NO_SYNC;
            break;
        }
    }
    bool dry_run = merge.flags & EVB_DRY_RUN;
    size_t inputs = (size_t)(argc - optind);
    if (!output && !dry_run)
        cli_usage("name the result with -o OUT");
    if (inputs == 0)
        cli_usage("name at least one FILTER to merge");
    cli_refuse_dash(argv + optind, argc - optind);

    raise_open_file_limit();
    evb_merge_report report = EVB_INIT(evb_merge_report);
    int error = evb_merge(output, (const char *const *)argv + optind, inputs, &merge, &report);
    if (error < 0)
        refuse(error, &merge, &report);

    cli_progress_clear();
    if (json) {
        print_json(&report, inputs);
    } else if (dry_run) {
        fputs("would merge ", stdout);
        print_summary(stdout, &report, inputs);
    } else if (!quiet) {
        fputs("bloom-merge: merged ", stderr);
        print_summary(stderr, &report, inputs);
    }
    return cli_finish(EXIT_SUCCESS);
}
