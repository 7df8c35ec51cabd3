#include "variants/config.h"

#include "core/error.h"
#include "core/sizing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_RATE 1e-6
#define NARROW_RATE_MIN 1e-8 /* tighter targets take 128-bit digests */
#define TTL_MAX (UINT64_C(36525) * 86400)
enum { SHARDS_MAX = 65536, KNOWN_FLAGS = 2 * EVB_DRY_RUN - 1 };

const char *evb_variant_name(uint32_t variant)
{
    static const char *const names[] = {NULL, "classic", "counting", "scalable",
                                        "scalable-counting"};
    return variant <= EVB_SCALABLE_COUNTING ? names[variant] : NULL;
}

const char *evb_layout_name(uint32_t layout)
{
    static const char *const names[] = {NULL, "lines", "textbook"};
    return layout <= EVB_TEXTBOOK ? names[layout] : NULL;
}

struct evb_words evb_ttl_words(uint64_t ttl)
{
    static const struct {
        uint64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct evb_words words = {"none"};
    size_t i = 0;
    while (ttl % units[i].seconds)
        i++;
    if (ttl)
        snprintf(words.text, sizeof words.text, "%" PRIu64 "%c", ttl / units[i].seconds,
                 units[i].letter);
    return words;
}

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

static bool rate_valid(double rate)
{
    return rate >= EVB_RATE_MIN && rate <= EVB_RATE_MAX;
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
    if (options->fpr != 0 && !rate_valid(options->fpr))
        return evb_fail(EVB_EOPTION, "the rate must be from 1e-15 to 0.5, not %g", options->fpr);
    TRY(at_most("the variant", options->variant, EVB_SCALABLE_COUNTING));
    TRY(at_most("the layout", options->layout, EVB_TEXTBOOK));
    TRY(at_most("shards", options->shards, SHARDS_MAX));
    TRY(at_most("the capacity", options->capacity, EVB_CAPACITY_MAX));
    TRY(at_most("the TTL in seconds", options->ttl, TTL_MAX));
    TRY(at_most("cells", options->cells, EVB_CELLS_MAX));
    return at_most("hashes", options->hashes, EVB_KEY_CELLS_MAX);
}

/* With 64-bit digests, a 64th of the target, and at least enough for 3e10 keys. */
static double collision_reserve(bool wide, double target)
{
    return wide ? target / 1e6 : fmax(target / 64, 2e-9);
}

double evb_usable_rate(const struct evb_config *config)
{
    return config->target - collision_reserve(config->wide, config->target);
}

double evb_collision_excess(const struct evb_config *config, double keys)
{
    return fmax(evb_collision_rate(config->wide, keys) -
                    collision_reserve(config->wide, config->target),
                0);
}

static int check_untargeted(const evb_options *options, const struct evb_config *config)
{
    if (!options->cells || !options->hashes)
        return evb_fail(EVB_EOPTION, "the numbers of cells and of hashes go together: give both");
    if (evb_grows(config))
        return evb_fail(EVB_EOPTION, "a filter of so many cells cannot grow, so cannot be %s",
                        evb_variant_name(config->variant));
    if (options->fpr != 0 || options->shards)
        return evb_fail(EVB_EOPTION, "a filter of so many cells and hashes has no target rate, "
                                     "to set or to share among shards");
    if (options->layout == EVB_LINES)
        return evb_fail(EVB_EOPTION,
                        "a filter of so many cells and hashes has the textbook layout");
    return 0;
}

int evb_config_new(const evb_options *options, struct evb_config *config)
{
    bool untargeted = options->cells || options->hashes;
    *config = (struct evb_config){.variant = untargeted ? EVB_CLASSIC : EVB_SCALABLE,
                                  .layout = EVB_TEXTBOOK,
                                  .wide = true,
                                  .shards = 1,
                                  .seed = options->seed,
                                  .capacity = options->capacity,
                                  .ttl = options->ttl};
    if (options->variant)
        config->variant = options->variant;
    if (config->ttl && config->variant != EVB_SCALABLE)
        return evb_fail(EVB_EOPTION, "only the scalable variant can have a TTL, not %s: %s",
                        evb_variant_name(config->variant),
                        evb_grows(config) ? "a renewed key would be counted in two tiers"
                                          : "keys expire a tier at a time, and it adds no tiers");
    if (untargeted)
        return check_untargeted(options, config);

    if (!config->capacity && !evb_grows(config))
        return evb_fail(EVB_EOPTION, "a %s filter cannot grow, so it needs a capacity",
                        evb_variant_name(config->variant));
    if (!config->capacity)
        config->capacity = EVB_DEFAULT_CAPACITY;
    config->layout = options->layout ? options->layout : EVB_LINES;
    config->shards = options->shards ? options->shards : evb_grows(config) ? EVB_DEFAULT_SHARDS : 1;
    config->target = options->fpr != 0 ? options->fpr : DEFAULT_RATE;
    config->wide = config->target < NARROW_RATE_MIN ||
                   evb_collision_rate(false, 2.0 * (double)config->capacity) >
                       collision_reserve(false, config->target);
    return 0;
}

bool evb_config_valid(const struct evb_config *config)
{
    bool sized = config->target == 0 ? !evb_grows(config)
                                     : rate_valid(config->target) && evb_usable_rate(config) > 0;
    return sized && evb_variant_name(config->variant) && evb_layout_name(config->layout) &&
           config->wide <= 1 && !config->zero && config->shards && config->shards <= SHARDS_MAX &&
           config->capacity <= EVB_CAPACITY_MAX && config->ttl <= TTL_MAX &&
           (!config->ttl || config->variant == EVB_SCALABLE);
}

static int conflict(const char *name, const char *has, const char *asked)
{
    return evb_fail(EVB_ECONFLICT, "the filter exists with %s %s, not %s", name, has, asked);
}

static int same_number(const char *name, uint64_t has, uint64_t asked)
{
    if (has == asked)
        return 0;
    return evb_fail(EVB_ECONFLICT, "the filter exists with %s %" PRIu64 ", not %" PRIu64, name, has,
                    asked);
}

static int same_rate(double has, double asked)
{
    /* 0.1% and 1e-3 may differ in their last bit. */
    if (fabs(has - asked) <= 1e-12 * asked)
        return 0;
    if (has == 0)
        return evb_fail(EVB_ECONFLICT, "the filter exists with no target rate, not %.12g", asked);
    return evb_fail(EVB_ECONFLICT, "the filter exists with rate %.12g, not %.12g", has, asked);
}

int evb_config_agrees(const struct evb_config *config, const struct evb_shape *shape,
                      const evb_options *options)
{
    if (options->variant && options->variant != config->variant)
        return conflict("variant", evb_variant_name(config->variant),
                        evb_variant_name(options->variant));
    if (options->layout && options->layout != config->layout)
        return conflict("layout", evb_layout_name(config->layout),
                        evb_layout_name(options->layout));
    if (options->ttl && !config->ttl)
        return evb_fail(EVB_ECONFLICT, "the filter exists with no TTL, not %s",
                        evb_ttl_words(options->ttl).text);
    if (options->ttl && options->ttl != config->ttl)
        return conflict("TTL", evb_ttl_words(config->ttl).text, evb_ttl_words(options->ttl).text);
    if (options->fpr != 0)
        TRY(same_rate(config->target, options->fpr));
    if (options->capacity)
        TRY(same_number("capacity", config->capacity, options->capacity));
    if (options->shards)
        TRY(same_number("shards", config->shards, options->shards));
    if (options->seed || options->flags & EVB_HAS_SEED)
        TRY(same_number("seed", config->seed, options->seed));
    if (!options->cells && !options->hashes)
        return 0;
    if (config->target != 0 || !shape)
        return evb_fail(EVB_ECONFLICT,
                        "the filter exists with rate %.12g, not with %" PRIu64 " cells and %" PRIu64
                        " hashes",
                        config->target, options->cells, options->hashes);
    if (options->cells)
        TRY(same_number("cells", shape->cells, options->cells));
    return options->hashes ? same_number("hashes", shape->probes, options->hashes) : 0;
}
