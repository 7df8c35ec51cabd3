#include "tools/report/prometheus.h"

#include <stdio.h>
#include <string.h>

/* Each is a gauge, taken from a JSON field. Where that is null, there is no sample. */
static const struct metric {
    const char *field, *name, *help;
} metrics[] = {
    {"keys", "keys", "Distinct keys: exact in a quotient filter, and else estimated."},
    {"keys_upper_bound", "keys_upper_bound", "1 if keys that tiers share may be counted twice."},
    {"in_flight", "in_flight_keys", "Keys that are leased to a writer, and not yet added."},
    {"notices", "notices", "Keys that were removed everywhere in the last 90 days."},
    {"capacity", "capacity_keys", "Keys that the filter is sized for at present."},
    {"room", "room_keys", "Keys that fit before the filter grows or refuses."},
    {"fpr", "fpr", "False-positive rate now."},
    {"fpr_target", "fpr_target", "Ceiling on the false-positive rate."},
    {"fill", "fill_ratio", "Share of the cells that are in use."},
    {"stuck", "stuck_counters", "Counters that have reached 15."},
    {"tiers", "tiers", "Tiers that have not expired."},
    {"runs", "runs", "Sorted runs of a quotient filter."},
    {"bytes", "cell_bytes", "Size of the cells, or about what a quotient filter's keys need."},
    {"stored_bytes", "stored_bytes", "Size of the file, or of the same bytes in LMDB."},
    {"journal_bytes", "journal_bytes", "Size of the commits since the last checkpoint or run."},
    {"checkpoint_overdue", "checkpoint_overdue",
     "1 if the filter is larger than even a busy writer allows."},
    {"commit", "commit", "Number of the last commit."},
    {"ttl", "ttl_seconds", "How long a key is remembered."},
    {"next_expiry", "next_expiry_timestamp_seconds", "When the next keys expire."},
};

static const char *text_of(json_object *filter, const char *field)
{
    return json_object_get_string(json_object_object_get(filter, field));
}

static void print_label(const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            putchar('\\');
        putchar(*text == '\n' ? 'n' : *text);
    }
}

static void print_metric(const struct metric *metric, json_object *filters)
{
    bool introduced = false;
    for (size_t i = 0; i < json_object_array_length(filters); i++) {
        json_object *filter = json_object_array_get_idx(filters, i);
        json_object *value = json_object_object_get(filter, metric->field);
        if (!value)
            continue;
        if (!introduced)
            printf("# HELP everbloom_%s %s\n# TYPE everbloom_%s gauge\n", metric->name,
                   metric->help, metric->name);
        introduced = true;
        printf("everbloom_%s{filter=\"", metric->name);
        print_label(text_of(filter, "filter"));
        printf("\",variant=\"%s\"} %.15g\n", text_of(filter, "variant"),
               json_object_get_double(value));
    }
}

void prometheus_print(json_object *filters)
{
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++)
        print_metric(&metrics[i], filters);
}
