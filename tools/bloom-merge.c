/* bloom-merge: writes the union, intersection or difference of filters. */
#include "tools/common/creation.h"
#include "tools/common/piped.h"
#include "tools/report/report.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: bloom-merge [OPTION]... -o OUT FILTER...\n"
    "  or:  bloom-merge [OPTION]... --since BASE -o DELTA FILTER\n"
    "Write the union, intersection or difference of filters.\n"
    "\n" CLI_HELP_FILTER
    "So is OUT, which appears whole or not at all. It may be one of the inputs,\n"
    "and any input may be in use. With one input, this copies a filter. One FILTER\n"
    "may be - for standard input, and OUT - for standard output; those pass through\n"
    "a file in TMPDIR.\n"
    "\n"
    "A union lacks the keys that bloom-remove --everywhere has taken from any input.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT       where the result goes\n"
    "  -p, --fpr RATE         its target rate (default: the inputs' strictest)\n"
    "      --grow             make a Bloom result scalable\n"
    "      --force            replace an OUT that is not among the inputs\n"
    "      --dry-run          say what would come of it, and write nothing\n"
    "      --json             print the summary as JSON\n"
    "  -q, --quiet            leave out the summary on standard error\n"
    "      --no-sync          do not wait for the disk\n" CLI_HELP_LAST_OPTIONS "\n"
    "Options for quotient filters:\n"
    "      --intersect        keep the keys that all inputs hold\n"
    "      --subtract         keep the keys of the first that no other holds; for\n"
    "                           these two, --dry-run prints the count alone\n"
    "      --since BASE       keep what a union with BASE needs to catch up: new\n"
    "                           keys, renewed expiries and notices; BASE may be -\n"
    "      --route I/N        keep the keys that bloom-route sends to output I of N\n"
    "      --ttl TIME         give the result this TTL, like 12h or 30d, or none\n"
    "      --variant NAME     make it a Bloom filter: classic, scalable, counting or\n"
    "                           scalable-counting, with -p (default 1e-6) and these:\n"
    "  -n, --capacity N       keys to make room for (default: as many as there are)\n"
    "      --shards N         keep room to merge N such filters within the rate\n"
    "      --layout NAME      lines, or textbook: smaller, slower\n"
    "\n"
    "Exit status is 0 when done, and 2 after an error or a refusal.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-merge -o all.bloom shard-*.bloom\n"
    "  $ bloom-merge -o shard-1.bloom shard-1.bloom all.bloom\n"
    "  $ bloom-merge --since sent -o - now | ssh host bloom-merge -o seen seen -\n"
    "  $ bloom-merge --variant classic -p 1% -o small.bloom all.bloom\n";

/* An option that sets one of the library's flags has that flag in its value, beside SETS. */
enum { JSON = CLI_FIRST_OWN, ROUTE, SETS = 1 << 30 };

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},
    {"intersect", no_argument, NULL, SETS | EVB_INTERSECT},
    {"subtract", no_argument, NULL, SETS | EVB_SUBTRACT},
    {"since", required_argument, NULL, SETS | EVB_SINCE},
    {"route", required_argument, NULL, ROUTE},
    {"grow", no_argument, NULL, SETS | EVB_GROW},
    {"force", no_argument, NULL, SETS | EVB_REPLACE},
    {"dry-run", no_argument, NULL, SETS | EVB_DRY_RUN},
    {"json", no_argument, NULL, JSON},
    {"quiet", no_argument, NULL, 'q'},
    CREATION_OPTIONS,
    NO_SYNC_OPTION,
    CLI_LAST_OPTIONS,
};
static const struct cli_tool tool = {"bloom-merge", help, options};

/* What to do about a refused merge, or NULL for the usual advice. */
static const char *way_out(int error, const evb_options *merge, const evb_merge_report *result)
{
    static const char *const by_obstacle[] = {
        [EVB_SHARED_ORIGIN] = "merge the shards afresh",
        [EVB_NOT_EXACT] = "add its keys to a new filter of the default variant",
        [EVB_OTHER_TTL] = "if they are quotient filters, choose one with --ttl",
        [EVB_TOO_STRICT] = "give -p a rate of 1e-8 or looser",
        [EVB_TOO_SMALL] = "leave out -n",
        [EVB_IRREVERSIBLE] = NULL, /* the library's message has the way out */
    };
    static char rate[64];
    snprintf(rate, sizeof rate, "-p %g accepts that", result->fpr_needed);
    if (error == EVB_ERATE && result->fpr_needed > 0)
        return rate;
    if (result->obstacle && result->obstacle < sizeof by_obstacle / sizeof *by_obstacle)
        return by_obstacle[result->obstacle];
    if (error == EVB_ERATE || error == EVB_EMISMATCH)
        return "query the filters one by one, or add their keys to a new one";
    if (error != EVB_EOPTION || merge->variant)
        return NULL;
    if (merge->fpr != 0)
        return "ask for 1e-8 or looser, or add the keys to a new filter";
    return merge->flags & EVB_GROW ? "give one with -p RATE" : NULL;
}

static void summarize(struct report report, const evb_options *merge,
                      const evb_merge_report *result, size_t inputs)
{
    bool tiers = result->tiers_read && !merge->variant;
    bool notices = result->notices || result->keys_dropped;
    bool since = merge->flags & EVB_SINCE;
    report_say(report, merge->flags & EVB_DRY_RUN     ? (since ? "would keep" : "would merge")
                       : merge->flags & EVB_INTERSECT ? "bloom-merge: intersected"
                       : merge->flags & EVB_SUBTRACT  ? "bloom-merge: took the difference of"
                       : since                        ? "bloom-merge: kept"
                                                      : "bloom-merge: merged");
    report_number(report, "inputs", inputs, since ? " what the base lacks" : " {} filter{s}");
    report_number(report, "tiers_read", result->tiers_read, tiers ? ", {} tier{s}" : NULL);
    report_number(report, "tiers_folded", result->tiers_folded, tiers ? ": {} folded" : NULL);
    report_number(report, "tiers_kept", result->tiers_kept, tiers ? ", {} kept" : NULL);
    /* A result that has no tiers is a quotient filter, or is empty, so its count is exact. */
    report_number(report, "keys", round(result->keys),
                  result->keys_upper_bound ? "; up to {count} key{s}"
                  : result->tiers_kept     ? "; about {count} key{s}"
                                           : "; {count} key{s}");
    report_flag(report, "keys_upper_bound", result->keys_upper_bound, NULL);
    report_number(report, "bytes", result->bytes, " in {size}");
    report_number(report, "fpr", result->fpr, "; rate {rate}");
    report_number(report, "fpr_target", or_null(result->fpr_target), ", target {}");
    report_number(report, "notices", result->notices, notices ? "; {count} notice{s}" : NULL);
    report_number(report, "keys_dropped", result->keys_dropped,
                  notices ? ", {count} key{s} dropped" : NULL);
    report_end(report);
}

struct request {
    evb_options merge;
    const char *output;
    const char **inputs;
    size_t count;
    const char *pair[2]; /* the inputs of --since: FILTER and BASE */
    bool json, quiet;
};

static void read_route(char *text, evb_options *merge)
{
    char *slash = strchr(text, '/');
    if (!slash)
        cli_fail("--route: '%s' is not I/N; write it like 2/4", text);
    *slash = '\0';
    merge->routes = cli_count("--route", slash + 1, 1, 65536);
    merge->route = cli_count("--route", text, 1, merge->routes);
    *slash = '/';
}

static void read_options(int argc, char **argv, struct request *request)
{
    evb_options *merge = &request->merge;
    for (int option; (option = cli_option(argc, argv)) != -1;) {
        if (option == OPTION_TTL && strcasecmp(optarg, "none") == 0)
            merge->ttl = 0;
        else
            take_creation_option(option, merge);
        request->output = option == 'o' ? optarg : request->output;
        request->pair[1] = option == (SETS | EVB_SINCE) ? optarg : request->pair[1];
        if (option == ROUTE)
            read_route(optarg, merge);
        request->quiet |= option == 'q';
        request->json |= option == JSON;
        merge->flags |= option & SETS ? option - SETS : 0;
        merge->flags |= option == OPTION_TTL ? EVB_SET_TTL : 0;
        merge->flags |= option == OPTION_VARIANT ? EVB_CONVERT : 0;
    }
    request->inputs = (const char **)argv + optind;
    request->count = (size_t)(argc - optind);
    if (merge->flags & EVB_SINCE) {
        if (request->count != 1)
            cli_usage("--since takes one FILTER");
        request->pair[0] = argv[optind];
        request->inputs = request->pair;
        request->count = 2;
    }
}

static bool is_dash(const char *location)
{
    return location && strcmp(location, "-") == 0;
}

/* Before standard input is read, which may take long or not come again. */
static void check_request(const struct request *request)
{
    const evb_options *merge = &request->merge;
    bool dry_run = merge->flags & EVB_DRY_RUN;
    if (!request->output && !dry_run)
        cli_usage("name the result with -o OUT");
    if (request->count == 0)
        cli_usage("name at least one FILTER to merge");
    if (__builtin_popcount(merge->flags & (EVB_INTERSECT | EVB_SUBTRACT | EVB_SINCE)) > 1)
        cli_usage("choose either --intersect, --subtract or --since");
    if (merge->flags & EVB_HAS_SEED || merge->cells || merge->hashes)
        cli_usage("the inputs keep only their keys' 64-bit digests, so --seed, --bits and --hashes "
                  "cannot be chosen");
    if ((merge->capacity || merge->shards || merge->layout) &&
        (!merge->variant || merge->variant == EVB_QUOTIENT))
        cli_usage("--capacity, --shards and --layout need a Bloom filter's --variant");
    if (is_dash(request->output) && request->json && !dry_run)
        cli_usage("-o - and --json both need standard output");
    size_t dashes = 0;
    for (size_t i = 0; i < request->count; i++)
        dashes += is_dash(request->inputs[i]);
    if (dashes > 1)
        cli_usage("only one FILTER can be -");
}

static void run(struct request *request, evb_merge_report *result)
{
    evb_options *merge = &request->merge;
    const char *output = is_dash(request->output) ? NULL : request->output;
    bool sends = !output && !(merge->flags & EVB_DRY_RUN);
    if (sends) {
        output = piped_output();
        merge->flags |= EVB_NO_SYNC;
    }
    for (size_t i = 0; i < request->count; i++)
        if (is_dash(request->inputs[i]))
            request->inputs[i] = piped_receive();
    cli_raise_open_file_limit();
    int error = evb_merge(output, request->inputs, request->count, merge, result);
    if (error < 0)
        cli_fail_library(error, way_out(error, merge, result));
    if (sends)
        piped_send();
    cli_progress_clear();
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct request request = {.merge = {sizeof(evb_options), .progress = cli_progress_bytes,
                                        .context = "merging", .warn = cli_warn,
                                        .threads = evb_processors()}};
    read_options(argc, argv, &request);
    check_request(&request);
    evb_merge_report result = EVB_INIT(evb_merge_report);
    run(&request, &result);

    const evb_options *merge = &request.merge;
    bool dry_run = merge->flags & EVB_DRY_RUN;
    if (request.json)
        summarize(report_new(NULL), merge, &result, request.count);
    else if (dry_run && merge->flags & (EVB_INTERSECT | EVB_SUBTRACT) && !merge->variant)
        printf("%.0f\n", result.keys);
    else if (dry_run || !request.quiet)
        summarize(report_new(dry_run ? stdout : stderr), merge, &result, request.count);
    return cli_finish(EXIT_SUCCESS);
}
