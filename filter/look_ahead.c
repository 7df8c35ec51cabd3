/* Looking digests up in a filter's runs on another thread, before the handle's own is given them.
 *
 * Runs never change, so that is safe for as long as the handle keeps the same ones. Whatever may
 * replace them first shuts other threads out, and those then leave the work to the handle. */
#include "filter/filter.h"

#include <time.h>

void evb_shut_out(evb_filter *filter)
{
    filter->looking.shut++;
    while (filter->looking.threads)
        nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
}

void evb_let_in(evb_filter *filter)
{
    filter->looking.shut--;
}

void evb_look_ahead(evb_filter *filter, evb_digest *digests, size_t count)
{
    struct evb_looking *looking = &filter->looking;
    for (size_t done = 0; done < count; done += EVB_BLOCK) {
        looking->threads++;
        if (!looking->shut && !filter->position.failure &&
            filter->contents->variant->look_ahead(filter->contents, digests + done,
                                                  MIN(count - done, EVB_BLOCK)))
            looking->has_noted = true;
        looking->threads--;
    }
}
