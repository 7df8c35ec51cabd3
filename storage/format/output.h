/* Writing a whole image to a store, as a draft that then takes the place of what is there. */
#pragma once

#include "storage/format/image.h"

struct evb_output {
    struct evb_store *store;
    bool replace, sync;
    const evb_options *options; /* for progress, or NULL */
    struct evb_header header; /* of the new image: set `commit`, and the writer fills in the rest */
};

/* Fails if a filter could not be written there. `replace` allows for one that is there. */
int evb_output_check(struct evb_output *output, bool replace);
/* Takes the writer lock and makes that check. After a failure, the lock is not held. */
int evb_output_lock(struct evb_output *output, const evb_options *options, bool replace);
/* Makes what was published durable, unless `result` is a failure, and unlocks. */
int evb_output_unlock(struct evb_output *output, int result);

/* Starts a draft of about the size that the header gives. The caller then puts the cells in it. */
int evb_output_begin(struct evb_output *output);
/* If `result`, the outcome so far, is a failure, discards the draft and returns that. Otherwise
 * publishes it with the header and this table. */
int evb_output_end(struct evb_output *output, int result, const void *table);
