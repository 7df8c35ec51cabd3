/* Looking digests up in a filter's runs on other threads, before the handle's thread is given them.
 *
 * Runs never change, so that is safe for as long as the handle keeps the same runs. Code that may
 * replace them first calls evb_shut_out(), which waits for the threads that are reading. Digests
 * that come meanwhile get no hint, and the handle looks them up itself. */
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

bool evb_give_hints(evb_filter *filter, evb_digest *digests, size_t count)
{
    struct evb_looking *looking = &filter->looking;
    bool hinted = false;
    for (size_t done = 0; done < count; done += EVB_BLOCK) {
        looking->threads++;
        if (!looking->shut && !filter->position.failure)
            hinted |= filter->contents->variant->look_ahead(filter->contents, digests + done,
                                                            MIN(count - done, EVB_BLOCK));
        looking->threads--;
    }
    return hinted;
}

void evb_look_ahead(evb_filter *filter, evb_digest *digests, size_t count)
{
    filter->looking.threads++;
    if (evb_give_hints(filter, digests, count))
        filter->looking.has_hinted = true;
    filter->looking.threads--;
}
