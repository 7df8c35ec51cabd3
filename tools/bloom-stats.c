/* bloom-stats: measures the health of filters. */
#include "tools/report/prometheus.h"
#include "tools/report/report.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char help[] =
    "Usage: bloom-stats [OPTION]... FILTER...\n"
    "Show the health of filters: keys, size, false-positive rate and room left.\n"
    "\n" CLI_HELP_FILTER "Each filter is read in full, and writers are not held up. The keys of a\n"
    "quotient filter are counted exactly, and those of a Bloom filter estimated.\n"
    "\n"
    "Options:\n"
    "      --json             print one JSON object per filter and line\n"
    "      --prometheus       print Prometheus's text format\n"
    "      --watch SECONDS    repeat until interrupted\n" CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, and 2 if a filter could not be read.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-stats --watch 5 seen.bloom\n";

enum format { TEXT = CLI_FIRST_OWN, JSON, PROMETHEUS };
enum { WATCH = PROMETHEUS + 1 };

static const struct option options[] = {
    {"json", no_argument, NULL, JSON},
    {"prometheus", no_argument, NULL, PROMETHEUS},
    {"watch", required_argument, NULL, WATCH},
    CLI_LAST_OPTIONS,
};
static const struct cli_tool tool = {"bloom-stats", help, options};

static const char *keys_phrase(const evb_info *info, const evb_stats *stats)
{
    if (info->variant == EVB_QUOTIENT)
        return "keys\t{count}";
    if (stats->fill > SATURATED_FILL)
        return "keys\tat least {count}";
    return stats->keys_upper_bound ? "keys\tup to {count} (an upper bound: tiers may share keys)"
                                   : "keys\tabout {count}";
}

static const char *room_phrase(const evb_info *info, const evb_stats *stats)
{
    if (info->variant == EVB_SCALABLE || info->variant == EVB_SCALABLE_COUNTING)
        return stats->room ? "room\tabout {count} more before it grows"
                           : "room\tthe next key adds a tier";
    if (info->variant == EVB_QUOTIENT)
        return NULL;
    return stats->room ? "room\tabout {count} more before it is full"
                       : "room\tnone; new keys are refused";
}

static void describe(struct report report, const evb_info *info, const evb_stats *stats,
                     uint64_t in_flight)
{
    bool exact = info->variant == EVB_QUOTIENT;
    report_number(report, "time", time(NULL), NULL);
    report_string(report, "variant", evb_variant_name(info->variant), "variant\t{}");
    report_number(report, "keys", round(stats->keys), keys_phrase(info, stats));
    report_flag(report, "keys_upper_bound", stats->keys_upper_bound, NULL);
    report_number(report, "in_flight", in_flight, in_flight ? "in flight\t{count} key{s}" : NULL);
    report_number(report, "notices", stats->notices, stats->notices ? "notices\t{count}" : NULL);
    report_number(report, "capacity", or_null(stats->capacity), "capacity\t{count}");
    if (stats->capacity && info->ttl)
        report_say(report, " (%s per TTL)", cli_format_count(info->capacity).text);
    report_number(report, "room", stats->room == UINT64_MAX ? NAN : (long double)stats->room,
                  room_phrase(info, stats));
    report_number(report, "fpr", stats->fpr,
                  stats->fpr_target > 0 ? "rate\t{rate} now" : "rate\t{rate} now, no target");
    report_number(report, "fpr_target", or_null(stats->fpr_target), ", target {}");
    report_number(report, "fill", exact ? NAN : stats->fill, "fill\t{percent}");
    report_number(report, "stuck", stats->stuck,
                  stats->stuck ? "stuck\t{count} counter{s} at 15" : NULL);
    report_sizes(report, info, stats->bytes);
    report_number(report, "tiers", stats->tiers, exact ? NULL : " in {} tier{s}");
    report_number(report, "runs", info->runs, exact ? "runs\t{}" : NULL);
    report_number(report, "journal_bytes", info->journal_bytes,
                  exact ? ", and a journal of {size}" : NULL);
    report_flag(
        report, "checkpoint_overdue", info->checkpoint_overdue,
        "journal\ta checkpoint is overdue, and the next writer will make it or say why not");
    report_number(report, "commit", info->commit, NULL);
    report_rules(report, info);
    report_expiry(report, "next_expiry", stats->expiring[0].expires, NULL);
    struct report expiring = report_list(report, "expiring");
    for (size_t i = 0; i < EVB_EXPIRIES_MAX && stats->expiring[i].expires; i++) {
        struct report item = report_item(expiring);
        report_expiry(item, "expires", stats->expiring[i].expires,
                      i ? "\t{time}" : "expiring\t{time}");
        report_number(item, "keys", stats->expiring[i].keys,
                      exact ? ": {count} key{s}" : ": about {count} key{s}");
    }
}

/* Opens the filter afresh each time, so that --watch also follows a filter that is replaced. For
 * Prometheus, the report is kept in `samples`. Returns whether the filter could be read. */
static bool measure(const char *location, enum format format, struct report samples)
{
    evb_options reading = {sizeof reading, .flags = EVB_READ_ONLY, .progress = cli_progress_bytes,
                           .context = "measuring"};
    evb_filter *filter;
    evb_info info = EVB_INIT(evb_info);
    evb_stats stats = EVB_INIT(evb_stats);
    evb_lease_counts leases = EVB_INIT(evb_lease_counts);
    int error = evb_open(location, &reading, &filter);
    if (error >= 0)
        error = evb_get_stats(filter, &stats);
    if (error >= 0)
        error = evb_get_info(filter, &info);
    if (error >= 0)
        error = evb_count_leases(filter, NULL, 0, &leases);
    cli_progress_clear();
    if (error < 0)
        cli_note_filter(error, location, NULL);
    evb_close(filter);
    if (error < 0)
        return false;
    struct report report =
        format == PROMETHEUS ? report_item(samples) : report_new(format == TEXT ? stdout : NULL);
    report_string(report, "filter", location, "{}");
    describe(report, &info, &stats, leases.others);
    if (format != PROMETHEUS)
        report_end(report);
    return true;
}

/* Reports on every filter that can be read, and says whether all could. */
static bool report_all(char **locations, int count, enum format format)
{
    struct report samples = {.json = cli_allocated(json_object_new_array())};
    bool all_read = true;
    for (int i = 0; i < count; i++) {
        /* Prometheus rejects a whole page that holds a series twice. */
        int first = 0;
        while (strcmp(locations[first], locations[i]) != 0)
            first++;
        if (format != PROMETHEUS || first == i)
            all_read &= measure(locations[i], format, samples);
    }
    prometheus_print(samples.json);
    json_object_put(samples.json);
    return all_read;
}

/* Returns only when a filter cannot be read. */
static void watch(char **locations, int count, enum format format, double seconds)
{
    struct timespec pause = {.tv_sec = (time_t)seconds};
    pause.tv_nsec = (long)((seconds - (double)pause.tv_sec) * 1e9);
    bool redraw = format == TEXT && isatty(STDOUT_FILENO);
    /* Buffered even on a terminal, where the last report then stays up until the next is ready. */
    setvbuf(stdout, NULL, _IOFBF, 0);
    for (;;) {
        if (redraw)
            fputs("\033[H\033[J", stdout);
        if (!report_all(locations, count, format))
            return;
        if (format != JSON)
            putchar('\n');
        cli_flush();
        nanosleep(&pause, NULL);
    }
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    enum format format = TEXT;
    double seconds = 0;
    for (int option; (option = cli_option(argc, argv)) != -1;) {
        if (option == WATCH)
            seconds = cli_seconds("--watch", optarg);
        else if (format == TEXT || format == (enum format)option)
            format = option;
        else
            cli_usage("choose either --json or --prometheus");
    }
    if (optind == argc)
        cli_usage("name at least one FILTER");
    cli_refuse_dash(argv + optind, argc - optind);

    if (seconds > 0) {
        watch(argv + optind, argc - optind, format, seconds);
        return cli_finish(EXIT_TROUBLE);
    }
    bool all_read = report_all(argv + optind, argc - optind, format);
    return cli_finish(all_read ? EXIT_SUCCESS : EXIT_TROUBLE);
}
