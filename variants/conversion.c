/* Converting the digests of quotient filters to a Bloom filter's cells.
 *
 * Digests come sorted, and a tier that filled up midway would have all its keys in its first lines,
 * far over its rate. So a first scan counts them, and a second adds them to a new filter that has
 * room for them all: one for each time at which some expire. Those filters then merge with any
 * Bloom inputs, like inputs themselves. */
#include "core/pages.h"
#include "variants/expiry.h"
#include "variants/merge.h"

#include <stdlib.h>

struct conversion {
    struct evb_merging exact, blooms;
    evb_options options; /* of the new filters */
    struct evb_stored in_memory;
    evb_expiry keys[EVB_EXPIRIES_MAX];
    struct evb_contents *made[EVB_EXPIRIES_MAX]; /* for each of those times */
};

/* A key that a Bloom input holds, for long enough, needs no more cells. Without this a shard that
 * was merged in every night would bring all its keys again each time. Returns how many are left. */
static int drop_known(const struct evb_merging *blooms, evb_digest *digests, size_t count,
                      int64_t expires)
{
    for (size_t i = 0; i < blooms->count && count; i++) {
        struct evb_contents *bloom = blooms->inputs[i];
        uint8_t known[EVB_BLOCK];
        TRY(evb_at(bloom->stored->location, bloom->variant->load(bloom, digests, count)));
        TRY(bloom->variant->apply(bloom, EVB_OP_CONTAINS, digests, count, known,
                                  expires ? expires - 1 : EVB_TIMELESS));
        size_t kept = 0;
        for (size_t j = 0; j < count; j++) {
            digests[kept] = digests[j];
            kept += !known[j];
        }
        count = kept;
    }
    return (int)count;
}

/* A time at which to add keys so that they get the expiry keys[place].expires. No clock gives
 * a time past EVB_TIME_MAX, but a forged file may, and the result would then not open. */
static int64_t time_of_add(const struct conversion *job, size_t place)
{
    int64_t expires = job->keys[place].expires, ttl = (int64_t)job->options.ttl * 1000;
    return !ttl ? EVB_TIMELESS : expires ? MIN(expires - ttl - 1, EVB_TIME_MAX) : job->exact.now;
}

/* Counts at most EVB_BLOCK digests in the first scan, and adds them in the second. */
static int take(void *context, const uint64_t *digests, size_t count, int64_t expires)
{
    struct conversion *job = context;
    evb_digest block[EVB_BLOCK];
    uint8_t results[EVB_BLOCK];
    for (size_t i = 0; i < count; i++)
        block[i] = (evb_digest){digests[i], 0};
    int left = drop_known(&job->blooms, block, count, expires);
    TRY(left);
    if (!job->made[0]) {
        evb_count_expiring(job->keys, expires, (uint64_t)left);
        return 0;
    }
    size_t place = 0;
    while (place + 1 < EVB_EXPIRIES_MAX && job->keys[place].keys &&
           job->keys[place].expires < expires)
        place++;
    struct evb_contents *made = job->made[place];
    for (int done = 0, added; done < left; done += added)
        TRY(added = made->variant->apply(made, EVB_OP_ADD, block + done, (size_t)(left - done),
                                         results, time_of_add(job, place)));
    return 0;
}

/* Beside Bloom inputs, their capacity is doubled as often as need be, so that tiers can fold. */
static int make_filter(struct conversion *job, size_t place)
{
    evb_options options = job->options;
    uint64_t keys = MAX(job->keys[place].keys, 1) * (options.ttl ? EVB_SLICES : 1);
    uint64_t given = options.capacity;
    bool fixed = options.variant == EVB_CLASSIC || options.variant == EVB_COUNTING;
    if (!job->blooms.count && fixed && given && given < keys)
        return evb_obstruct(job->exact.report, EVB_TOO_SMALL, EVB_EOPTION,
                            "%" PRIu64 " keys do not fit in a capacity of %" PRIu64, keys, given);
    while (options.capacity < keys)
        options.capacity = job->blooms.count && given ? 2 * options.capacity : keys;
    TRY(evb_contents_create(&options, time_of_add(job, place), &job->in_memory, &job->made[place]));
    struct evb_contents *made = job->made[place];
    if (made->config.wide)
        return evb_obstruct(job->exact.report, EVB_TOO_STRICT, EVB_EMISMATCH,
                            "a quotient filter keeps 64-bit digests, and a Bloom filter "
                            "with a rate below 1e-8, or none, needs 128");
    made->config.capacity = given ? given : made->config.capacity;
    made->changes.state = EVB_UNSTORED;
    TRY(evb_machine_holds(evb_describe(made).bytes));
    return made->variant->detach(made, EVB_TIMELESS);
}

static int convert_and_merge(struct conversion *job, struct evb_output *output)
{
    struct evb_merging all = job->blooms;
    TRY(evb_quotient_list(&job->exact, take, job));
    if (all.count && all.report->notices)
        return evb_obstruct(
            all.report, EVB_NOT_EXACT, EVB_EMISMATCH,
            "%s is a %s filter, whose cells do not tell its keys apart, so the notices of the "
            "other inputs could not remove keys from it",
            evb_contents_name(*all.inputs), (*all.inputs)->variant->name);
    for (size_t i = 0; i < EVB_EXPIRIES_MAX && (job->keys[i].keys || !all.count); i++) {
        TRY(make_filter(job, i));
        all.inputs[all.count++] = job->made[i];
    }
    if (job->keys->keys)
        TRY(evb_quotient_list(&job->exact, take, job));
    all.now = job->options.ttl ? all.now : EVB_TIMELESS;
    uint64_t dropped = all.report->keys_dropped;
    int result = evb_tiers_merge(&all, output);
    all.report->notices = 0;
    all.report->keys_dropped = dropped;
    return result;
}

/* The new filters are like the first Bloom input, or if there is none what the caller asks for. */
static evb_options options_for(const struct conversion *job)
{
    assert(job->exact.inputs[0]); /* Bloom filters alone are merged without a conversion */
    const struct evb_config *exact = &job->exact.inputs[0]->config;
    evb_options options = *job->exact.options;
    if (job->blooms.count) {
        const struct evb_contents *bloom = job->blooms.inputs[0];
        options = (evb_options){.variant = bloom->config.variant,
                                .capacity = bloom->config.capacity,
                                .ttl = bloom->config.ttl};
        bloom->variant->inherit(bloom, &options);
    } else if (!(options.flags & EVB_SET_TTL) && !options.ttl && options.variant == EVB_SCALABLE) {
        options.ttl = exact->ttl;
    }
    options.seed = exact->seed;
    options.key_rule = evb_key_rule_of(exact);
    return options;
}

int evb_convert(const struct evb_merging *merging, struct evb_output *output)
{
    evb_options listing = *merging->options;
    if (listing.flags & EVB_CONVERT && evb_gives_seed(&listing) &&
        listing.seed != merging->inputs[0]->config.seed)
        return evb_fail(EVB_EOPTION,
                        "a conversion keeps the digests, so it cannot change their seed");
    struct evb_contents **lists = calloc(2 * merging->count + EVB_EXPIRIES_MAX, sizeof(void *));
    if (!lists)
        return evb_no_memory();
    struct conversion job = {*merging, *merging, .in_memory.options = &job.options};
    job.exact.inputs = lists;
    job.blooms.inputs = lists + merging->count;
    job.exact.count = job.blooms.count = 0;
    for (size_t i = 0; i < merging->count; i++) {
        struct evb_merging *family =
            merging->inputs[i]->variant == &evb_quotient ? &job.exact : &job.blooms;
        family->inputs[family->count++] = merging->inputs[i];
    }
    job.options = options_for(&job);
    listing.flags |= EVB_SET_TTL;
    listing.ttl = job.options.ttl;
    job.exact.options = &listing;
    int result = convert_and_merge(&job, output);
    for (size_t i = 0; i < EVB_EXPIRIES_MAX; i++)
        evb_contents_free(job.made[i]);
    free(lists);
    return result;
}
