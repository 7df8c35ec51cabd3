/* bloom-inspect: shows how a filter is built, and where it is damaged. */
#include "tools/report/inspection.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: bloom-inspect [OPTION]... FILTER\n"
    "  or:  bloom-inspect [--json] lmdb:PATH\n"
    "Show a filter's header, journal and runs or tiers, or list an LMDB environment.\n"
    "\n" CLI_HELP_FILTER
    "A tiny Bloom filter is drawn cell by cell. A damaged filter is shown as far as\n"
    "it can be read.\n"
    "\n"
    "Options:\n"
    "      --verify           check every checksum, and say where any damage is\n"
    "      --measure          give the spread of the keys, or each tier's keys,\n"
    "                           fill and rate, even if the filter is over 16 MiB\n"
    "      --key KEY          show KEY's digest or its cells; may be repeated\n"
    "      --raw              keep trailing CRs and spaces in KEY\n"
    "      --png FILE         draw the spread or the cells; - is standard output\n"
    "      --json             print JSON\n" CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, and 2 after an error or if damage was found.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-inspect --verify --key https://example.org/ seen.bloom\n";

enum { VERIFY = CLI_FIRST_OWN, MEASURE, KEY, RAW, PNG, JSON };

static const struct option options[] = {
    {"verify", no_argument, NULL, VERIFY},
    {"measure", no_argument, NULL, MEASURE},
    {"key", required_argument, NULL, KEY},
    {"raw", no_argument, NULL, RAW},
    {"png", required_argument, NULL, PNG},
    {"json", no_argument, NULL, JSON},
    CLI_LAST_OPTIONS,
};
static const struct cli_tool tool = {"bloom-inspect", help, options};

/* As the other tools do with a line. */
static void trim(char *key)
{
    size_t size = strlen(key);
    while (size > 0 && strchr("\r ", key[size - 1]))
        key[--size] = '\0';
}

static void list_name(void *text, const char *name)
{
    struct report report = report_new(text);
    report_string(report, "name", name, "{}");
    report_end(report);
}

int main(int argc, char **argv)
{
    cli_start(&tool);
    char *keys[argc];
    struct inspection wanted = {.keys = keys};
    bool raw = false, json = false;
    for (int option; (option = cli_option(argc, argv)) != -1;) {
        wanted.verify |= option == VERIFY;
        wanted.measure |= option == MEASURE;
        wanted.png = option == PNG ? optarg : wanted.png;
        raw |= option == RAW;
        json |= option == JSON;
        if (option == KEY)
            wanted.keys[wanted.key_count++] = optarg;
    }
    if (argc - optind != 1)
        cli_usage("name one FILTER");
    cli_refuse_dash(argv + optind, 1);
    for (size_t i = 0; !raw && i < wanted.key_count; i++)
        trim(wanted.keys[i]);

    const char *location = argv[optind];
    if (strncmp(location, "lmdb:", strlen("lmdb:")) != 0 || strchr(location, '#'))
        inspect(location, wanted, json ? NULL : stdout);
    else if (wanted.verify || wanted.measure || wanted.key_count || wanted.png)
        cli_usage("%s: only --json goes with a listing; name a filter as lmdb:PATH#NAME", location);
    else
        cli_check(evb_lmdb_list(location + strlen("lmdb:"), list_name, json ? NULL : stdout));
    return cli_finish(EXIT_SUCCESS);
}
