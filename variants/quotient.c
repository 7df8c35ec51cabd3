/* The quotient variant. At tight rates a Bloom filter that grows takes as much space as its keys'
 * 64-bit digests, so this keeps the digests themselves. It is an exact set of them: it follows its
 * keys up and down, removes, expires and merges without error, and errs only if two keys share one.
 */
#include "variants/quotient/contents.h"

#include <stdlib.h>

static int create(struct evb_contents *contents, const evb_options *options, int64_t)
{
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

static void inherit(const struct evb_contents *contents, evb_options *options)
{
    options->fpr = options->fpr != 0 ? options->fpr : contents->config.target;
}

static void clear(struct evb_contents *contents)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_store *store = quotient->runs.store;
    evb_set_free(quotient->table.added);
    quotient->table.added = NULL;
    evb_table_reset(quotient);
    evb_runs_clear(&quotient->runs);
    evb_notices_reset(&quotient->notices);
    evb_runs_clear(&quotient->notices.runs);
    if (quotient->format_2_loaded)
        store->ops->close(store, false);
    free(quotient->format_2);
    free(quotient->counts.bytes);
    free(quotient->census.cohorts);
}

/* Removing a key everywhere is removing it here, and leaving a notice for merges. */
static int apply(struct evb_contents *contents, enum evb_operation operation,
                 const evb_digest *digests, size_t count, uint8_t *results, int64_t now)
{
    if (operation != EVB_OP_REMOVE_EVERYWHERE)
        return evb_quotient_apply(contents, operation, digests, count, results, now);
    int done = evb_quotient_apply(contents, EVB_OP_REMOVE, digests, count, results, now);
    TRY(done);
    TRY(evb_quotient_add_notices(contents, digests, (size_t)done));
    return done;
}

static int64_t headroom(struct evb_contents *contents, uint64_t count, int64_t)
{
    uint64_t most = evb_most_keys(&contents->config);
    return (int64_t)MIN(count, most - MIN(most, evb_quotient_of(contents)->census.keys));
}

static bool admits(const struct evb_contents *contents, const struct evb_header *header)
{
    const struct evb_config *config = &contents->config;
    return config->layout == EVB_LINES && !config->wide && config->target >= EVB_RATE_MIN &&
           config->target <= EVB_RATE_MAX && !header->tiers && !header->origins &&
           !header->next_id &&
           (header->format == 2 ? header->table_bytes == sizeof(struct evb_part_table)
                                : header->format == 3 && header->image_bytes % 8 == 0);
}

/* Runs are read in place, so there is nothing to load unless the format is older. */
static int load(struct evb_contents *contents, const evb_digest *, size_t)
{
    TRY(evb_format_2_load(evb_quotient_of(contents)));
    return EVB_READ_IN_PLACE;
}

static int append(struct evb_contents *contents, enum evb_upkeep work, struct evb_commit_point *end)
{
    if (work)
        return evb_quotient_append(contents, work, end);
    TRY(evb_quotient_seal(contents));
    return evb_append_records(contents, end);
}

/* There are no tiers, but evb_plan() asks what a stored filter takes at the capacity. */
static int expect(struct evb_contents *contents, size_t index, enum evb_figures figures,
                  const evb_options *, int64_t, evb_tier_info *tier)
{
    if (figures != EVB_EXPECTED)
        return evb_check_index("tier", index, 0);
    uint64_t keys = contents->config.capacity;
    struct evb_census census = {keys, .count = contents->config.ttl ? EVB_SLICES + 1 : 0};
    *tier = (evb_tier_info){.capacity = keys,
                            .keys = (double)keys,
                            .fpr = (double)keys * 0x1p-64,
                            .bytes = evb_census_bytes(&census)};
    return 0;
}

const struct evb_variant_ops evb_quotient = {
    .number = EVB_QUOTIENT,
    .name = "quotient",
    .size = sizeof(struct evb_quotient),
    .grows = true,
    .expires = true,
    .removes = EVB_REMOVES_EVERYWHERE,

    .create = create,
    .inherit = inherit,
    .clear = clear,
    .expire = evb_quotient_expire,
    .apply = apply,
    .apply_one = evb_quotient_apply_one,
    .make_room = evb_quotient_make_room,
    .add_absent = evb_quotient_add_absent,
    .look_ahead = evb_quotient_look_ahead,
    .headroom = headroom,
    .take_back = evb_quotient_take_back,

    .admits = admits,
    .read_table = evb_quotient_read_table,
    .replay = evb_quotient_replay,
    .load = load,
    .detach = evb_quotient_detach,
    .upkeep = evb_quotient_upkeep,
    .write = evb_quotient_write,
    .append = append,
    .rewrite = evb_quotient_rewrite,

    .describe = evb_quotient_describe,
    .measure = evb_quotient_measure,
    .verify = evb_quotient_verify,
    .get_tier = expect,
    .key_cells = evb_no_key_cells,
    .tier_cells = evb_no_tier_cells,
    .get_run = evb_quotient_get_run,
    .visit_parts = evb_quotient_visit_parts,
    .key_place = evb_quotient_key_place,
};
