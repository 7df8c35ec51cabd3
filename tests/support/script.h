/* A filter's life as a string of steps, for tests that break into it at every point. */
#ifndef TESTS_SUPPORT_SCRIPT_H
#define TESTS_SUPPORT_SCRIPT_H

#include "tests/support/generations.h"

enum step {
    OPEN = 'o', /* or create */
    OPEN_NO_SYNC = 'n',
    CHANGE = 'a', /* to the next generation */
    COMMIT = 'c',
    SYNC = 's',
    CHECKPOINT = 'k',
    CLOSE = 'x',
    QUERY = 'q',        /* and measure, and verify */
    MERGE = 'm',        /* the filter onto itself, beside any open handle */
    SAVE = 'v',         /* to the other location */
    SYNC_ANOTHER = 'y', /* a second handle syncs what it finds */
};

struct life {
    enum store store;
    evb_filter *filter;
    bool no_sync;
    int changed, committed; /* generations, as the calls so far have promised */
    int synced;             /* -1 until the filter's existence is */
};

/* Returns what the library did. */
int take_step(struct life *life, enum step step);

#endif
