/* bloom-add: adds every key. */
#include "tools/input/options.h"
#include "tools/output/writer.h"

#include <stdlib.h>

static const struct option options[] = {KEY_OPTIONS, CREATION_OPTIONS, NO_SYNC_OPTION,
                                        CLI_LAST_OPTIONS};

static const struct cli_tool tool = {
    "bloom-add",
    "Usage: bloom-add [OPTION]... FILTER [FILE]...\n"
    "Add the key of every line to FILTER, which is created if it is missing.\n"
    "\n"
    "In a counting filter each repeat counts, and with a TTL it renews the key.\n"
    "Keys are committed as they arrive; those before an error stay in the filter.\n"
    "\n" HELP_INPUT "\n"
    "Options:\n" HELP_KEYS HELP_NO_SYNC CLI_HELP_LAST_OPTIONS "\n"
    "Creation options, which an existing filter must match:\n" HELP_CREATION "\n"
    "Exit status is 0 when done, and 2 after an error.\n"
    "\n"
    "Examples:\n"
    "  $ bloom-add seen.bloom fetched.txt\n"
    "  $ bloom-check -v seen.bloom urls.txt | fetch | bloom-add seen.bloom\n",
    options};

int main(int argc, char **argv)
{
    cli_start(&tool);
    struct settings settings = SETTINGS_INIT;
    next_own_option(argc, argv, &settings);
    require_filter(&settings);

    evb_filter *filter = writer_open(settings.location, &settings.options, &settings.input);
    struct batch batch;
    while (writer_next(&batch)) {
        writer_lock();
        writer_check(evb_apply(filter, EVB_OP_ADD, batch.digests, batch.key_count, NULL));
    }
    writer_close();
    return EXIT_SUCCESS;
}
