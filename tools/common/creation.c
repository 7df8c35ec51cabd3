#include "tools/common/creation.h"

#include "tools/common/quantities.h"

#include <ctype.h>
#include <string.h>

bool take_creation_option(int option, evb_options *options)
{
    static const struct option all[] = {CREATION_OPTIONS, {0}};
    const struct option *known = all;
    while (known->name && known->val != option)
        known++;
    const char *expected = known->name ? parse_creation_option(known->name, optarg, options) : NULL;
    /* "--ttl 30" is as likely to mean days as seconds. */
    if (option == OPTION_TTL && (expected || !isalpha((unsigned char)optarg[strlen(optarg) - 1])))
        expected = "a time of whole seconds with a unit, like 90s, 15m, 12h or 30d";
    if (expected)
        cli_fail("--%s: '%s' is not %s", known->name, optarg, expected);
    if (option == OPTION_NO_SYNC)
        options->flags |= EVB_NO_SYNC;
    return known->name || option == OPTION_NO_SYNC;
}
