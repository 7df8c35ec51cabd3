#include "tools/report/report.h"

#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Returns a copy, to free(). */
static char *escape(const char *text, bool for_terminal)
{
    iconv_t decoder = iconv_open("UTF-32LE", "UTF-8");
    if ((intptr_t)decoder == -1)
        cli_fail("cannot decode UTF-8: %s", strerror(errno));
    size_t left = strlen(text);
    char *escaped = cli_allocated(calloc(left + 1, strlen("\\xNN"))), *end = escaped;
    while (left > 0) {
        /* With room for one character, iconv() takes that one, or nothing if it is invalid. */
        char character[4], *out = character, *next = (char *)text;
        size_t room = sizeof character;
        if (!for_terminal || !cli_is_control(text))
            iconv(decoder, &next, &left, &out, &room);
        if (next == text) {
            end += sprintf(end, "\\x%02x", (unsigned char)*next++);
            left--;
        } else {
            end = mempcpy(end, text, next - text);
        }
        text = next;
    }
    iconv_close(decoder);
    return escaped;
}

/* ---- Text ---- */

static void print_time(FILE *text, time_t when)
{
    char date[32];
    time_t now = time(NULL);
    struct tm parts = {0};
    gmtime_r(&when, &parts);
    strftime(date, sizeof date, "%F %T UTC", &parts);
    fprintf(text, when < now ? "%s, %s ago" : "%s, in %s", date,
            cli_format_duration((uint64_t)labs(when - now)).text);
}

static bool begins(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void print_value(FILE *text, const char *form, const char *plain, long double number)
{
    if (begins(form, "{count}"))
        fputs(cli_format_count((uint64_t)number).text, text);
    else if (begins(form, "{size}"))
        fputs(cli_format_bytes((uint64_t)number).text, text);
    else if (begins(form, "{s}"))
        fputs(number == 1 ? "" : "s", text);
    else if (begins(form, "{rate}"))
        fprintf(text, "%.2Lg", number);
    else if (begins(form, "{percent}"))
        fprintf(text, "%.1Lf%%", 100 * number);
    else if (begins(form, "{duration}"))
        fputs(cli_format_duration((uint64_t)number).text, text);
    else if (begins(form, "{time}"))
        print_time(text, (time_t)number);
    else
        fputs(plain, text);
}

static void print_phrase(FILE *text, const char *phrase, const char *plain, long double number)
{
    if (!text || !phrase)
        return;
    const char *tab = strchr(phrase, '\t');
    if (tab) {
        fprintf(text, "\n  %-9.*s ", (int)(tab - phrase), phrase);
        phrase = tab + 1;
    }
    for (const char *form; (form = strchr(phrase, '{')); phrase = strchr(form, '}') + 1) {
        fwrite(phrase, 1, form - phrase, text);
        print_value(text, form, plain, number);
    }
    fputs(phrase, text);
}

void report_say(struct report report, const char *format, ...)
{
    char phrase[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase, sizeof phrase, format, arguments);
    va_end(arguments);
    print_phrase(report.text, phrase, "", 0);
}

/* ---- Fields ---- */

struct report report_new(FILE *text)
{
    return (struct report){cli_allocated(json_object_new_object()), text};
}

void report_end(struct report report)
{
    if (report.text)
        fputc('\n', report.text);
    else
        puts(cli_allocated(
            (char *)json_object_to_json_string_ext(report.json, JSON_C_TO_STRING_NOSLASHESCAPE)));
    json_object_put(report.json);
}

/* To json-c, a NULL value is null. An item of a list has no name. */
static struct report add(struct report parent, const char *name, json_object *value)
{
    if ((name ? json_object_object_add(parent.json, name, value)
              : json_object_array_add(parent.json, value)) != 0)
        cli_fail("out of memory");
    return (struct report){value, parent.text};
}

struct report report_list(struct report parent, const char *name)
{
    return add(parent, name, cli_allocated(json_object_new_array()));
}

struct report report_item(struct report list)
{
    return add(list, NULL, cli_allocated(json_object_new_object()));
}

/* A long double holds any uint64_t on x86-64 and AArch64. A fraction gets 15 digits, as json-c's
 * own 17 would show a target of 0.1 as 0.10000000000000001. */
void report_number(struct report report, const char *name, long double number, const char *phrase)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.*Lg", number == floorl(number) ? 20 : 15, number);
    add(report, name,
        isnan(number) ? NULL : cli_allocated(json_object_new_double_s((double)number, digits)));
    print_phrase(report.text, isnan(number) ? NULL : phrase, digits, number);
}

long double or_null(long double number)
{
    return number != 0 ? number : NAN;
}

void report_string(struct report report, const char *name, const char *string, const char *phrase)
{
    char *escaped = escape(string, report.text != NULL);
    add(report, name, cli_allocated(json_object_new_string(escaped)));
    print_phrase(report.text, phrase, escaped, 0);
    free(escaped);
}

void report_flag(struct report report, const char *name, bool flag, const char *phrase)
{
    add(report, name, cli_allocated(json_object_new_boolean(flag)));
    print_phrase(report.text, flag ? phrase : NULL, "", 0);
}

void report_expiry(struct report report, const char *name, int64_t expires, const char *phrase)
{
    report_number(report, name, or_null(ceill(expires / 1000.0L)), phrase);
}

void report_rules(struct report report, const evb_info *info)
{
    report_string(report, "key_rule", evb_key_rule_name(info->key_rule),
                  info->key_rule == EVB_KEYS_URL ? "key rule\t{}" : NULL);
    report_number(report, "ttl", or_null(info->ttl), "ttl\t{duration}");
}

void report_sizes(struct report report, const evb_info *info, uint64_t bytes)
{
    bool exact = info->variant == EVB_QUOTIENT;
    report_number(report, "stored_bytes",
                  info->image_bytes + info->journal_bytes + info->torn_bytes,
                  exact ? "size\t{size}" : NULL);
    report_number(report, "bytes", bytes, exact ? "; the keys need about {size}" : "size\t{size}");
}
