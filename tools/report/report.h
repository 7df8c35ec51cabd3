/* A report is described once, field by field, and comes out as JSON or as text for people.
 *
 * Each field has a name and a value, for JSON, and a phrase, for the text. So
 *
 *     report_number(report, "bytes", 2048, "size\t{size}");
 *     report_number(report, "tiers", 3, " in {count} tier{s}");
 *
 * gives {"bytes":2048,"tiers":3}, or the row "  size      2.00 KiB in 3 tiers". A phrase with a tab
 * starts a row, whose label comes before the tab; any other phrase goes on from the last. The text
 * leaves out a field whose phrase is NULL, or whose value is null or false. In a phrase:
 *
 *     {}           the value as in JSON      {rate}      0.0012
 *     {count}      1,048,576                 {percent}   48.2%
 *     {size}       3.74 MiB                  {duration}  30d, from seconds
 *     {s}          "s", unless it is 1       {time}      2030-01-31 12:00:00 UTC, in 29d 23h
 *
 * Running out of memory ends the tool. */
#pragma once

#include "tools/common/cli.h"

#include <json.h>
#include <math.h>
#include <stdio.h>

/* A whole report, or a list or an item within one. */
struct report {
    json_object *json;
    FILE *text; /* where the phrases go as they come; NULL for JSON */
};

struct report report_new(FILE *text);
/* Ends the text or else prints the JSON, on one line of standard output. Frees the report. */
void report_end(struct report report);

struct report report_list(struct report parent, const char *name);
struct report report_item(struct report list);

/* NAN stands for null. The library says "none" with 0, which or_null() translates. */
void report_number(struct report report, const char *name, long double number, const char *phrase);
long double or_null(long double number);

/* Bytes that are not valid UTF-8 are shown as \xNN, as are control characters in the text. */
void report_string(struct report report, const char *name, const char *string, const char *phrase);
void report_flag(struct report report, const char *name, bool flag, const char *phrase);

/* A phrase for the text alone, made as by printf(). */
void report_say(struct report report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- Fields that several tools have ---- */

/* A time in milliseconds since 1970, as seconds, rounded up; null for 0. */
void report_expiry(struct report report, const char *name, int64_t expires, const char *phrase);

/* `key_rule` and `ttl`. */
void report_rules(struct report report, const evb_info *info);

/* `stored_bytes` and `bytes`, in the row "size". */
void report_sizes(struct report report, const evb_info *info, uint64_t bytes);

/* Past this, more keys hardly change the cells, so an estimate of the keys is a lower bound. */
constexpr double SATURATED_FILL = 0.999;
