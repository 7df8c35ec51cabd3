/* bloom-create: makes an empty filter, or works out what one would be like. */
#include "tools/input/options.h"
#include "tools/report/report.h"

#include <stdlib.h>

enum { OPTION_FORCE = CLI_FIRST_OWN, OPTION_DRY_RUN, OPTION_JSON, OPTION_LIKE };

/* With a TTL, the first tier is for one slice of time. Steady traffic keeps nine slices, each with
 * a quarter to spare and a tighter rate than the first. */
enum { STEADY_TTL_SIZE = 12 };

static const struct option options[] = {{"force", no_argument, NULL, OPTION_FORCE},
                                        {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
                                        {"json", no_argument, NULL, OPTION_JSON},
                                        {"like", required_argument, NULL, OPTION_LIKE},
                                        CREATION_OPTIONS,
                                        NO_SYNC_OPTION,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-create",
    "Usage: bloom-create [OPTION]... FILTER\n"
    "  or:  bloom-create --dry-run [OPTION]...\n"
    "Make an empty filter, or work out its size, shape and rate.\n"
    "\n" CLI_HELP_FILTER "\n"
    "Options:\n" HELP_CREATION
    "      --like OTHER       take the options that are not given from that filter\n"
    "      --force            replace the filter if it exists\n"
    "      --dry-run          make nothing, and print size, shape and rate\n"
    "      --json             print them as JSON\n" HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-create seen.bloom --ttl 30d\n"
    "  $ bloom-create --force --like seen.bloom seen.bloom\n"
    "  $ bloom-create --dry-run --variant classic -n 5M -p 0.1%\n"
    "  $ bloom-create --dry-run --bits 8M --hashes 6 -n 1M\n",
    options};

/* Only the header need be sound, so that a damaged filter can be started afresh. */
static void take_options_of(const char *location, evb_options *wanted)
{
    evb_options reading = {sizeof reading, .flags = EVB_SALVAGE};
    evb_filter *other;
    cli_check(evb_open(location, &reading, &other));
    cli_check(evb_inherit_options(other, wanted));
    evb_close(other);
}

/* `tier` is the first one or, for a quotient filter, just the size and rate at its capacity. */
static void report_plan(struct report plan, const evb_info *info, const evb_tier_info *tier)
{
    bool exact = info->variant == EVB_QUOTIENT, sliced = info->ttl && !exact;
    bool grows = info->variant != EVB_CLASSIC && info->variant != EVB_COUNTING;
    double bits = exact ? 8 * (double)tier->bytes : (double)tier->cells * tier->cell_bits;
    report_string(plan, "variant", evb_variant_name(info->variant), "{}");
    report_number(plan, "capacity", or_null(info->capacity), "capacity\t{count} key{s}");
    if (info->capacity && grows)
        report_say(plan, "%s, and then it grows",
                   sliced      ? " per TTL"
                   : info->ttl ? " at a time"
                               : "");
    report_number(plan, "steady_bytes",
                  info->ttl ? or_null(tier->bytes * (exact ? 1 : STEADY_TTL_SIZE)) : NAN,
                  sliced ? "size\tabout {size} in steady traffic" : NULL);
    report_number(plan, "bytes", tier->bytes,
                  sliced           ? ", {size} at first"
                  : !exact         ? "size\t{size}"
                  : tier->capacity ? "size\tabout {size} at capacity"
                                   : "size\tfollows the number of keys; give it with -n");
    double bits_per_key = tier->capacity ? bits / (double)tier->capacity : NAN;
    report_number(plan, "bits_per_key", bits_per_key, NULL);
    report_number(plan, "fpr", or_null(tier->fpr), NULL);
    if (tier->capacity && !sliced) {
        report_say(plan, ", %.*f bits per key", exact ? 0 : 1, bits_per_key);
        report_say(plan, "rate\t%.3g at capacity", tier->fpr);
    } else if (!exact && !sliced) {
        report_say(plan, "rate\tdepends on the number of keys; give it with -n");
    }
    report_number(plan, "fpr_target", or_null(info->fpr_target), "target\t{}");
    report_number(plan, "fill", or_null(tier->fill), NULL);
    report_number(plan, "digest_bits", info->digest_bits, NULL);
    report_number(plan, "shards", info->shards,
                  info->shards > 1 && !exact ? "shards\t{} such filters merge within the target"
                                             : NULL);
    report_number(plan, "cells", or_null(tier->cells), "cells\t{count}");
    report_number(plan, "cell_bits", or_null(tier->cell_bits),
                  tier->cell_bits == 1 ? " bits" : " {}-bit counters");
    report_number(plan, "hashes", or_null(tier->hashes),
                  sliced ? ", {} per key, in the first tier" : ", {} per key");
    report_string(plan, "layout", evb_layout_name(info->layout), exact ? NULL : "layout\t{}");
    report_number(plan, "lines", or_null(tier->lines), ", {} per key");
    report_rules(plan, info);
    report_end(plan);
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    bool dry_run = false, json = false;
    char *like = NULL;
    for (int option; (option = next_own_option(argc, argv, &settings)) != -1;) {
        settings.options.flags |= option == OPTION_FORCE ? EVB_REPLACE : 0;
        dry_run |= option == OPTION_DRY_RUN;
        json |= option == OPTION_JSON;
        like = option == OPTION_LIKE ? optarg : like;
    }
    if (argc - optind > 1)
        cli_usage("extra operand '%s'; bloom-add takes lists of keys", argv[optind + 1]);
    if (like) {
        cli_refuse_dash(&like, 1);
        take_options_of(like, &settings.options);
    }

    if (!dry_run) {
        require_filter(&settings);

        evb_filter *filter;
        int result = evb_create(settings.location, &settings.options, &filter);
        if (result == EVB_ENOTFILTER)
            cli_fail_library(result, "choose another name, or delete it first");
        cli_check(result);
        cli_check(evb_close(filter));
    }
    if (dry_run || json) {
        evb_info info = EVB_INIT(evb_info);
        evb_tier_info tier = EVB_INIT(evb_tier_info);
        cli_check(evb_plan(&settings.options, &info, &tier));
        report_plan(report_new(json ? NULL : stdout), &info, &tier);
    }
    return cli_finish(EXIT_SUCCESS);
}
