#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CAUSE_MAX = 1024, LOCATION_MAX = 1024 };

static _Thread_local char message[LOCATION_MAX + 2 + CAUSE_MAX];
static _Thread_local size_t located; /* bytes of the message that name the location */

void evb_explain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): wrong when run on several files */
    vsnprintf(message, CAUSE_MAX, format, arguments);
    va_end(arguments);
    located = 0;
}

void evb_explain_errno(const char *action, int number)
{
    evb_explain("cannot %s: %s", action, strerror(number));
}

void evb_explain_where(const char *location)
{
    if (located || !location || !*location)
        return;
    size_t size = strnlen(location, LOCATION_MAX);
    memmove(message + size + 2, message, strlen(message) + 1);
    memcpy(message, location, size);
    message[size] = ':';
    message[size + 1] = ' ';
    located = size + 2;
}

const char *evb_last_cause(void)
{
    return message + located;
}

const char *evb_last_error(void)
{
    return message;
}

const char *evb_strerror(int error)
{
    switch (error) {
    case EVB_EOPTION:
        return "invalid option";
    case EVB_ECONFLICT:
        return "an option contradicts the filter";
    case EVB_ENOTFILTER:
        return "not an everbloom filter";
    case EVB_EVERSION:
        return "the filter is in a format that this everbloom cannot read";
    case EVB_EDAMAGED:
        return "the filter is damaged";
    case EVB_EFULL:
        return "the filter is full";
    case EVB_ETOOBIG:
        return "the filter is too big for this machine";
    case EVB_EMISMATCH:
        return "the filters cannot be merged";
    case EVB_ERATE:
        return "the merge would break the target rate";
    case EVB_EREPLACED:
        return "the filter was replaced by an incompatible one";
    case EVB_EMISUSE:
        return "the call does not suit this handle";
    case EVB_ELMDB:
        return "LMDB failed";
    case EVB_EMAPFULL:
        return "the LMDB map is too small";
    default:
        return strerror(error < 0 ? -error : 0);
    }
}

const char *evb_version(void)
{
    return EVB_VERSION;
}
