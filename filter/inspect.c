/* Looking inside a filter: its structure and its health. */
#include "filter/filter.h"

/* Ends a public call: copies the answer to the caller's structure, or names the filter. */
static int answer(const evb_filter *filter, int result, void *out, const void *own, size_t size)
{
    return evb_from(filter, result < 0 ? result : evb_sized_write(out, own, size));
}

static evb_info describe(const struct evb_contents *contents, int64_t now)
{
    const struct evb_config *config = &contents->config;
    evb_info info = {.variant = config->variant,
                     .layout = config->layout,
                     .shards = config->shards,
                     .digest_bits = config->wide ? 128 : 64,
                     .seed = config->seed,
                     .capacity = config->capacity,
                     .fpr_target = config->target,
                     .ttl = config->ttl,
                     .key_rule = evb_key_rule_of(config)};
    contents->variant->describe(contents, now, &info);
    return info;
}

int evb_get_info(evb_filter *filter, evb_info *info)
{
    const struct evb_position *position = &filter->position;
    const struct evb_stored *stored = &position->stored;
    evb_info own = describe(filter->contents, evb_now(filter));
    if (stored->store) {
        uint64_t durable = stored->store->atomic ? stored->point.offset : position->durable;
        own.format = stored->header.format;
        own.commit = stored->point.commit;
        own.image_bytes = stored->point.start;
        own.journal_bytes = stored->point.offset - stored->point.start;
        own.journal_commits = stored->point.commit - stored->point.start_commit;
        own.synced_bytes = durable - MIN(durable, stored->point.start);
        own.torn_bytes = position->failure ? 0 : stored->size - stored->point.offset;
        own.checkpoint_overdue = evb_checkpoint_overdue(filter);
        own.commits_wait = stored->store->atomic;
    }
    return evb_sized_write(info, &own, sizeof own);
}

int evb_get_stats(evb_filter *filter, evb_stats *stats)
{
    evb_stats own;
    TRY(evb_check_readable(filter));
    int result = filter->contents->variant->measure(filter->contents, &filter->options,
                                                    evb_now(filter), &own);
    return answer(filter, result, stats, &own, sizeof own);
}

int evb_plan(const evb_options *options, evb_info *info, evb_tier_info *tier)
{
    evb_options own;
    struct evb_contents *contents = NULL;
    evb_info whole = {0};
    evb_tier_info first = {0};
    TRY(evb_options_read(options, &own));
    int64_t now = own.ttl ? evb_clock(&own) : EVB_TIMELESS;
    int result = evb_contents_create(&own, now, &(struct evb_stored){.options = &own}, &contents);
    if (result == 0) {
        whole = describe(contents, EVB_TIMELESS);
        result = contents->variant->get_tier(contents, 0, EVB_EXPECTED, NULL, now, &first);
    }
    evb_contents_free(contents);
    TRY(result);
    if (info)
        TRY(evb_sized_write(info, &whole, sizeof whole));
    return tier ? evb_sized_write(tier, &first, sizeof first) : 0;
}

/* ---- Tiers ---- */

static int get_tier(evb_filter *filter, size_t index, enum evb_figures figures, evb_tier_info *tier)
{
    evb_tier_info own;
    if (figures == EVB_MEASURED)
        TRY(evb_check_readable(filter));
    int result = filter->contents->variant->get_tier(filter->contents, index, figures,
                                                     &filter->options, evb_now(filter), &own);
    return answer(filter, result, tier, &own, sizeof own);
}

int evb_get_tier(evb_filter *filter, size_t index, evb_tier_info *tier)
{
    return get_tier(filter, index, EVB_NO_FIGURES, tier);
}

int evb_measure_tier(evb_filter *filter, size_t index, evb_tier_info *tier)
{
    return get_tier(filter, index, EVB_MEASURED, tier);
}

int evb_key_cells(evb_filter *filter, size_t index, const void *key, size_t size,
                  evb_cell cells[EVB_KEY_CELLS_MAX])
{
    evb_digest digest = filter->kernel->hash_one(filter->hashing, key, size);
    int held = evb_load_begin(filter, &digest, 1);
    int result = held < 0
                     ? held
                     : filter->contents->variant->key_cells(filter->contents, index, digest, cells);
    evb_load_end(filter, held);
    return evb_from(filter, result);
}

int evb_tier_cells(evb_filter *filter, size_t index, const uint8_t **cells)
{
    int held = evb_load_begin(filter, &(evb_digest){0}, 0); /* only to keep other threads out */
    int result =
        held < 0 ? held : filter->contents->variant->tier_cells(filter->contents, index, cells);
    evb_load_end(filter, held);
    return evb_from(filter, result);
}

/* ---- Runs and parts ---- */

int evb_get_run(evb_filter *filter, size_t index, evb_run_info *run)
{
    evb_run_info own;
    int result = filter->contents->variant->get_run(filter->contents, index, &own);
    return answer(filter, result, run, &own, sizeof own);
}

int evb_visit_parts(evb_filter *filter, evb_part_fn *visit, void *context)
{
    struct evb_contents *contents = filter->contents;
    TRY(evb_check_readable(filter));
    return evb_from(filter, contents->variant->visit_parts(contents, visit, context));
}

int evb_locate_key(evb_filter *filter, const void *key, size_t size, evb_key_info *place)
{
    struct evb_contents *contents = filter->contents;
    evb_digest digest = filter->kernel->hash_one(filter->hashing, key, size);
    evb_key_info own;
    TRY(evb_check_readable(filter));
    int result = contents->variant->key_place(contents, digest, evb_now(filter), &own);
    return answer(filter, result, place, &own, sizeof own);
}
