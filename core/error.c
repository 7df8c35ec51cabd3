#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CAUSE_MAX = 1024, LOCATION_MAX = 1024 };

static thread_local char message[LOCATION_MAX + 2 + CAUSE_MAX];
static thread_local size_t located; /* bytes of the message that name the location */

void evb_explain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, CAUSE_MAX, format, arguments);
    va_end(arguments);
    located = 0;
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
    static const struct {
        int code;
        const char *text;
    } errors[] = {
        {EVB_EOPTION, "invalid option"},
        {EVB_ECONFLICT, "an option contradicts the filter"},
        {EVB_ENOTFILTER, "not an everbloom filter"},
        {EVB_EVERSION, "the filter is in a format that this everbloom cannot read"},
        {EVB_EDAMAGED, "the filter is damaged"},
        {EVB_EFULL, "the filter is full"},
        {EVB_ETOOBIG, "the filter is too big for this machine"},
        {EVB_EMISMATCH, "the filters cannot be merged"},
        {EVB_ERATE, "the merge would break the target rate"},
        {EVB_EREPLACED, "the filter was replaced by an incompatible one"},
        {EVB_EMISUSE, "the call does not suit this handle"},
        {EVB_ELMDB, "LMDB failed"},
        {EVB_EMAPFULL, "the LMDB map is too small"},
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == error)
            return errors[i].text;
    return strerror(error < 0 ? -error : 0);
}

const char *evb_version(void)
{
    return EVB_VERSION;
}
