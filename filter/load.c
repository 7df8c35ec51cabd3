/* Having the variant load what keys need, one thread at a time. */
#include "filter/filter.h"

int evb_load_begin(evb_filter *filter, const evb_digest *digests, size_t count)
{
    if (evb_is_loaded(filter))
        return 0;
    TRY(evb_check_sound(filter));
    pthread_mutex_lock(&filter->loading.mutex);
    int loaded = filter->contents->variant->load(filter->contents, digests, count);
    if (loaded == EVB_PARTLY_LOADED)
        return 1;
    if (loaded > 0)
        atomic_store_explicit(&filter->loading.loaded, loaded, memory_order_release);
    evb_let_go(filter);
    pthread_mutex_unlock(&filter->loading.mutex);
    return MIN(loaded, 0);
}

void evb_load_end(evb_filter *filter, int held)
{
    if (held == 1)
        pthread_mutex_unlock(&filter->loading.mutex);
}

void evb_let_go(const evb_filter *filter)
{
    struct evb_store *store = evb_store_of(filter);
    if (store && store->ops->let_go && filter->loading.loaded == EVB_ALL_LOADED)
        store->ops->let_go(store);
}

int evb_load(evb_filter *filter, const evb_digest *digests, size_t count)
{
    int held = evb_load_begin(filter, digests, count);
    evb_load_end(filter, held);
    return MIN(held, 0);
}

int evb_detach(evb_filter *filter)
{
    TRY(filter->contents->variant->detach(filter->contents, evb_now(filter)));
    filter->contents->changes.state = EVB_UNSTORED;
    filter->loading.loaded = EVB_ALL_LOADED;
    return 0;
}

void evb_load_again(evb_filter *filter)
{
    filter->loading.loaded = EVB_PARTLY_LOADED;
}
