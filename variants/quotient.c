/* The quotient variant. At tight rates a Bloom filter that grows takes as much space as its keys'
 * 64-bit digests, so this keeps the digests themselves. It is an exact set of them: it follows its
 * keys up and down, removes, expires and merges without error, and errs only if two keys share one.
 */
#include "variants/quotient/contents.h"

#include <stdlib.h>

enum {
    BYTES_PER_KEY = 9, /* about */
    /* Of a stored part with one key, and what a TTL's labels add to that. */
    LEAST_PART_BYTES = 128,
    LABELS_BYTES = EVB_LABELS * sizeof(struct evb_label)
};

static int create(struct evb_contents *contents, const evb_options *options, int64_t now)
{
    (void)now;
    if (options->cells || options->hashes || options->layout == EVB_TEXTBOOK)
        return evb_fail(EVB_EOPTION,
                        "a quotient filter has no cells, so it takes no bits, hashes or "
                        "textbook layout");
    contents->config.layout = EVB_LINES;
    contents->config.shards = 1;
    contents->config.target = options->fpr != 0 ? options->fpr : EVB_DEFAULT_RATE;
    if (options->capacity > evb_most_keys(&contents->config))
        return evb_fail(EVB_EOPTION,
                        "64-bit digests keep a rate of %g for at most %" PRIu64
                        " keys; the scalable "
                        "variant has no such limit",
                        contents->config.target, evb_most_keys(&contents->config));
    return 0;
}

static void clear(struct evb_contents *contents)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    evb_set_free(quotient->whole);
    evb_set_free(quotient->recent);
    free(quotient->table);
}

static bool admits(const struct evb_contents *contents, const struct evb_header *header)
{
    const struct evb_config *config = &contents->config;
    return header->format == 2 && config->layout == EVB_LINES && !config->wide &&
           config->target >= EVB_RATE_MIN && config->target <= EVB_RATE_MAX && !header->tiers &&
           !header->origins && !header->next_id &&
           header->table_bytes == sizeof(struct evb_part_table);
}

static void describe(const struct evb_contents *contents, evb_info *info)
{
    const struct evb_set *whole = evb_quotient_of(contents)->whole;
    info->parts = EVB_PARTS;
    info->bytes = whole ? whole->arena.used : evb_quotient_of(contents)->keys * BYTES_PER_KEY;
}

/* There are no tiers, but evb_plan() asks what to expect at the capacity. */
static int expect(struct evb_contents *contents, size_t index, enum evb_figures figures,
                  const evb_options *options, int64_t now, evb_tier_info *tier)
{
    (void)index, (void)figures, (void)options, (void)now;
    uint64_t keys = contents->config.capacity;
    double bytes = keys < 200000000 ? BYTES_PER_KEY : 7.5; /* from there a line keeps a byte less */
    *tier = (evb_tier_info){
        .capacity = keys,
        .keys = (double)keys,
        .fpr = (double)keys * 0x1p-64,
        .bytes = (uint64_t)((double)keys * bytes * (contents->config.ttl ? 1.5 : 1))};
    return 0;
}

static int64_t expiry(const struct evb_contents *contents, int64_t now)
{
    return evb_times_expiry(&evb_quotient_of(contents)->times, contents->config.ttl, now);
}

/* The image's share of keys that have been erased since, or removed for good. */
static uint64_t obsolete(const struct evb_contents *contents)
{
    const struct evb_quotient *quotient = evb_quotient_of(contents);
    if (!quotient->table)
        return 0;
    uint64_t erased = 0;
    for (const evb_expiry *expiry = quotient->table->expiring;
         expiry < quotient->table->expiring + EVB_EXPIRIES_MAX && expiry->keys; expiry++)
        erased += expiry->expires <= quotient->times.erased ? expiry->keys : 0;
    uint64_t bytes = quotient->offsets[EVB_PARTS] - quotient->offsets[0];
    uint64_t least = LEAST_PART_BYTES + (contents->config.ttl ? LABELS_BYTES : 0);
    uint64_t needed = 2 * quotient->keys * BYTES_PER_KEY + MIN(quotient->keys, EVB_PARTS) * least;
    return MAX(MIN(bytes, erased * BYTES_PER_KEY), bytes - MIN(bytes, needed));
}

const struct evb_variant_ops evb_quotient = {
    .number = EVB_QUOTIENT,
    .name = "quotient",
    .size = sizeof(struct evb_quotient),
    .grows = true,
    .expires = true,
    .removes = true,

    .create = create,
    .clear = clear,
    .expire = evb_quotient_expire,
    .apply = evb_quotient_apply,
    .apply_one = evb_quotient_apply_one,
    .make_room = evb_quotient_make_room,
    .add_absent = evb_quotient_add_absent,
    .take_back = evb_quotient_take_back,

    .admits = admits,
    .read_table = evb_quotient_read_table,
    .replay = evb_quotient_replay,
    .skim = evb_quotient_skim,
    .load = evb_quotient_load,
    .read_little = evb_quotient_read_little,
    .seal = evb_quotient_seal,
    .write = evb_quotient_write,
    .obsolete = obsolete,
    .merge = evb_quotient_merge,
    .list = evb_quotient_list,
    .absorb = evb_quotient_absorb,

    .describe = describe,
    .measure = evb_quotient_measure,
    .verify = evb_quotient_verify,
    .get_tier = expect,
    .expiry = expiry,
    .visit_parts = evb_quotient_visit_parts,
    .key_place = evb_quotient_key_place,
};
