/* Failures. The code that finds one explains it; the public function adds the location. */
#pragma once

#include <assert.h> /* on with ./configure --enable-assertions, as in the tests' builds */
#include <errno.h>
#include <everbloom.h>
#include <inttypes.h>
#include <string.h>

void evb_explain(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
void evb_explain_where(const char *location) __attribute__((cold));
/* evb_last_error() without the location. */
const char *evb_last_cause(void);

#define evb_fail(code, ...) (evb_explain(__VA_ARGS__), (code))
#define evb_no_memory() evb_fail(-ENOMEM, "out of memory")

/* For a failed system call: "cannot ACTION: reason". */
static inline int evb_fail_errno(const char *action)
{
    int code = -errno;
    evb_explain("cannot %s: %s", action, strerror(-code));
    return code < 0 ? code : -EIO;
}

/* Passes `result` on. If it is a failure whose message names no location yet, names this one. */
static inline int evb_at(const char *location, int result)
{
    if (result < 0)
        evb_explain_where(location);
    return result;
}

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int failure_ = (call);                                                                     \
        if (failure_ < 0)                                                                          \
            return failure_;                                                                       \
    } while (0)
