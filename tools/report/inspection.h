/* What bloom-inspect reports of a filter, as far as the filter can be read. */
#pragma once

#include "tools/report/report.h"

struct inspection {
    bool measure; /* a small filter is measured anyway */
    bool verify;  /* a filter that turns out to be damaged is verified anyway */
    char **keys;
    size_t key_count;
    const char *png; /* or NULL */
};

/* `text` is as for report_new(). Ends the tool after an error, or after reporting damage. */
void inspect(const char *location, struct inspection wanted, FILE *text);
