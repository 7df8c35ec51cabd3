/* bloom-drop: deletes filters. */
#include "tools/common/cli.h"

#include <stdlib.h>

static const char help[] =
    "Usage: bloom-drop FILTER...\n"
    "Delete whole filters, once their writers have committed.\n"
    "\n" CLI_HELP_FILTER "Anything that is not a filter is refused and left as it is.\n"
    "Given a symbolic link, it deletes the filter and leaves the link.\n"
    "\n"
    "Options:\n" CLI_HELP_LAST_OPTIONS "\n"
    "Exit status is 0 when done, and 2 if a filter could not be deleted.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-drop 'lmdb:crawl.db#last-year'\n";

static const struct option options[] = {CLI_LAST_OPTIONS};
static const struct cli_tool tool = {"bloom-drop", help, options};

int main(int argc, char **argv)
{
    cli_start(&tool);
    cli_option(argc, argv);
    if (optind == argc)
        cli_usage("name the FILTER to delete");
    cli_refuse_dash(argv + optind, argc - optind);

    int status = EXIT_SUCCESS;
    for (int i = optind; i < argc; i++) {
        int error = evb_drop(argv[i]);
        if (error < 0) {
            cli_note_filter(error, argv[i], NULL);
            status = EXIT_TROUBLE;
        }
    }
    return cli_finish(status);
}
