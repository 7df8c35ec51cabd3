/* The caller's structures: options coming in, and results going out. */
#include "filter/filter.h"

#include <math.h>
#include <string.h>

enum { KNOWN_FLAGS = 2 * EVB_SINCE - 1 };

static int check_size(size_t size)
{
    if (size <= sizeof(size_t) || size > 4096)
        return evb_fail(EVB_EMISUSE, "a structure's size is not set; start it as EVB_INIT(type)");
    return 0;
}

int evb_sized_write(void *out, const void *filled, size_t size)
{
    size_t theirs = *(const size_t *)out;
    TRY(check_size(theirs));
    memset(out, 0, theirs);
    memcpy(out, filled, MIN(theirs, size));
    *(size_t *)out = theirs;
    return 0;
}

static int at_most(const char *name, uint64_t value, uint64_t most)
{
    if (value > most)
        return evb_fail(EVB_EOPTION, "%s can be at most %" PRIu64 ", not %" PRIu64, name, most,
                        value);
    return 0;
}

int evb_options_read(const evb_options *given, evb_options *options)
{
    *options = (evb_options){0};
    if (!given)
        return 0;
    TRY(check_size(given->size));
    memcpy(options, given, MIN(given->size, sizeof *options));
    bool unknown = options->flags & ~KNOWN_FLAGS;
    for (size_t i = sizeof *options; i < given->size; i++)
        unknown |= ((const char *)given)[i] != 0;
    if (unknown)
        return evb_fail(EVB_EOPTION, "an option is set that everbloom " EVB_VERSION " lacks");
    if (options->fpr != 0 && !(options->fpr >= EVB_RATE_MIN && options->fpr <= EVB_RATE_MAX))
        return evb_fail(EVB_EOPTION, "the rate must be from 1e-15 to 0.5, not %g", options->fpr);
    if (!options->allocate != !options->release)
        return evb_fail(EVB_EOPTION, "give both `allocate` and `release`, or neither");
    TRY(at_most("the variant", options->variant, EVB_QUOTIENT));
    TRY(at_most("the layout", options->layout, EVB_TEXTBOOK));
    TRY(at_most("the key rule", options->key_rule, EVB_KEYS_URL));
    TRY(at_most("shards", options->shards, EVB_SHARDS_MAX));
    TRY(at_most("routes", options->routes, EVB_SHARDS_MAX));
    if (options->route > options->routes || (options->routes && !options->route))
        return evb_fail(EVB_EOPTION,
                        "a route is from 1 to the number of routes, not %" PRIu32 " of %" PRIu32,
                        options->route, options->routes);
    TRY(at_most("the capacity", options->capacity, EVB_CAPACITY_MAX));
    TRY(at_most("the TTL in seconds", options->ttl, EVB_TTL_MAX));
    TRY(at_most("cells", options->cells, EVB_CELLS_MAX));
    return at_most("hashes", options->hashes, EVB_KEY_CELLS_MAX);
}

/* ---- Options and an existing filter ---- */

int evb_inherit_options(evb_filter *filter, evb_options *options)
{
    const struct evb_config *config = &filter->contents->config;
    evb_options own;
    TRY(evb_options_read(options, &own));
    own.variant = own.variant ? own.variant : config->variant;
    own.capacity = own.capacity ? own.capacity : config->capacity;
    own.ttl = own.ttl ? own.ttl : config->ttl;
    own.key_rule = own.key_rule ? own.key_rule : evb_key_rule_of(config);
    own.seed = evb_gives_seed(&own) ? own.seed : config->seed;
    if (!own.cells)
        filter->contents->variant->inherit(filter->contents, &own);
    if (!own.cells && own.fpr == 0)
        return evb_from(filter, evb_fail(EVB_EDAMAGED, "damaged: its number of cells is lost"));
    return evb_sized_write(options, &own, sizeof own);
}

#define conflict(...) evb_fail(EVB_ECONFLICT, "the filter exists with " __VA_ARGS__)

/* An option that was not given has no name. */
static int same_name(const char *option, const char *has, const char *asked)
{
    return asked && strcmp(has, asked) != 0 ? conflict("%s %s, not %s", option, has, asked) : 0;
}

static int same_number(const char *option, uint64_t has, uint64_t asked)
{
    return has != asked ? conflict("%s %" PRIu64 ", not %" PRIu64, option, has, asked) : 0;
}

int evb_options_agree(const evb_options *options, struct evb_contents *contents)
{
    const struct evb_config *config = &contents->config;
    evb_options has = {0};
    contents->variant->inherit(contents, &has);
    TRY(same_name("variant", contents->variant->name, evb_variant_name(options->variant)));
    TRY(same_name("layout", evb_layout_name(config->layout), evb_layout_name(options->layout)));
    TRY(same_name("key rule", evb_key_rule_name(evb_key_rule_of(config)),
                  evb_key_rule_name(options->key_rule)));
    if (options->ttl && !config->ttl)
        return conflict("no TTL, not %s", evb_ttl_words(options->ttl).text);
    if (options->ttl)
        TRY(same_name("TTL", evb_ttl_words(config->ttl).text, evb_ttl_words(options->ttl).text));
    /* 0.1% and 1e-3 may differ in their last bit. */
    if (options->fpr != 0 && fabs(has.fpr - options->fpr) > 1e-12 * options->fpr)
        return has.fpr == 0 ? conflict("no target rate, not %.12g", options->fpr)
                            : conflict("rate %.12g, not %.12g", has.fpr, options->fpr);
    if (options->capacity && !contents->variant->grows)
        TRY(same_number("capacity", config->capacity, options->capacity));
    if (options->shards && (has.shards || has.cells)) /* else any number of shards can merge */
        TRY(same_number("shards", config->shards, options->shards));
    if (evb_gives_seed(options))
        TRY(same_number("seed", config->seed, options->seed));
    if ((options->cells || options->hashes) && !has.cells)
        return conflict("rate %.12g, not with %" PRIu64 " cells and %" PRIu64 " hashes", has.fpr,
                        options->cells, options->hashes);
    if (options->cells)
        TRY(same_number("cells", has.cells, options->cells));
    return options->hashes ? same_number("hashes", has.hashes, options->hashes) : 0;
}
