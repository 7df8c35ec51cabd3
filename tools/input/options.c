#include "tools/input/options.h"

#include <string.h>

static bool check_value(const char *option, const char *fault)
{
    if (fault)
        cli_fail("%s: '%s' %s", option, optarg, fault);
    return true;
}

static bool take_key_option(int option, struct input *input)
{
    struct key_rules *rules = &input->rules;
    switch (option) {
    case 'f':
        return check_value("--field", rules_add_fields(rules, optarg));
    case 'd':
        return check_value("--delimiter", rules_set_separator(rules, optarg));
    case OPTION_HEADER:
        rules->header = true;
        return true;
    case OPTION_PLAIN_SPLIT:
        rules->plain_split = true;
        return true;
    case 'z':
        rules->terminator = '\0';
        rules->raw = true;
        return true;
    case OPTION_RAW:
        rules->raw = true;
        return true;
    case OPTION_SUMMARY:
        input->summary = true;
        return true;
    case OPTION_THREADS:
        input->threads = cli_count("--threads", optarg, 1, 1024);
        return true;
    default:
        return false;
    }
}

static void take_operands(int count, char **operands, struct settings *settings)
{
    static char *const standard_input[] = {"-"};
    /* An unset variable in a script must not pass for a filter. */
    if (count > 0 && !*operands[0])
        cli_usage("FILTER is empty");
    if (count > 0 && strcmp(operands[0], "-") != 0)
        settings->location = operands[0];
    settings->input.files = count > 1 ? operands + 1 : standard_input;
    settings->input.file_count = count > 1 ? count - 1 : 1;
}

int next_own_option(int argc, char **argv, struct settings *settings)
{
    for (int option; (option = cli_option(argc, argv)) != -1;)
        if (!take_creation_option(option, &settings->options) &&
            !take_key_option(option, &settings->input))
            return option;

    if (!settings->options.cells != !settings->options.hashes)
        cli_usage("--bits and --hashes go together");
    if (!settings->input.threads)
        settings->input.threads = evb_processors();
    settings->options.threads = settings->input.threads;
    take_operands(argc - optind, argv + optind, settings);
    return -1;
}

void require_filter(const struct settings *settings)
{
    if (!settings->location)
        cli_usage("missing FILTER");
}
