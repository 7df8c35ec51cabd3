/* A Bloom filter's fixed properties, and how options become them. */
#include "variants/tiers/stack.h"

constexpr double NARROW_RATE_MIN = 1e-8; /* tighter targets take 128-bit digests */

/* The part of the target that is kept for keys that share a digest. With 64-bit digests it is a
 * 64th, and at least enough for 3e10 keys. */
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

static int check_untargeted(const evb_options *options, const struct evb_variant_ops *variant)
{
    if (!options->cells || !options->hashes)
        return evb_fail(EVB_EOPTION, "the numbers of cells and of hashes go together: give both");
    if (variant->grows)
        return evb_fail(EVB_EOPTION, "a filter of so many cells cannot grow, so cannot be %s",
                        variant->name);
    if (options->fpr != 0 || options->shards)
        return evb_fail(EVB_EOPTION, "a filter of so many cells and hashes has no target rate, "
                                     "to set or to share among shards");
    if (options->layout == EVB_LINES)
        return evb_fail(EVB_EOPTION,
                        "a filter of so many cells and hashes has the textbook layout");
    return 0;
}

int evb_stack_configure(struct evb_stack *stack, const evb_options *options)
{
    const struct evb_variant_ops *variant = stack->base.variant;
    struct evb_config *config = &stack->base.config;
    if (config->ttl && !variant->expires)
        return evb_fail(EVB_EOPTION,
                        "only the quotient and scalable variants can have a TTL, not %s: %s",
                        variant->name,
                        variant->grows ? "a renewed key would be counted in two tiers"
                                       : "keys expire a tier at a time, and it adds no tiers");
    if (options->cells || options->hashes) {
        config->layout = EVB_TEXTBOOK;
        config->wide = config->shards = 1;
        return check_untargeted(options, variant);
    }
    if (!config->capacity && !variant->grows)
        return evb_fail(EVB_EOPTION, "a %s filter cannot grow, so it needs a capacity",
                        variant->name);
    if (!config->capacity)
        config->capacity = EVB_DEFAULT_CAPACITY;
    config->layout = options->layout ? options->layout : EVB_LINES;
    config->shards = options->shards ? options->shards : variant->grows ? EVB_DEFAULT_SHARDS : 1;
    config->target = options->fpr != 0 ? options->fpr : EVB_DEFAULT_RATE;
    config->wide = config->target < NARROW_RATE_MIN ||
                   evb_collision_rate(false, 2.0 * (double)config->capacity) >
                       collision_reserve(false, config->target);
    return 0;
}

void evb_tiers_inherit(const struct evb_contents *contents, evb_options *options)
{
    const struct evb_stack *stack = evb_stack_of(contents);
    const struct evb_config *config = &contents->config;
    options->fpr = options->fpr != 0 ? options->fpr : config->target;
    if (options->fpr == 0 && stack->count) {
        options->cells = stack->tiers[stack->count - 1].shape.cells;
        options->hashes = stack->tiers[stack->count - 1].shape.probes;
    } else if (options->variant != EVB_QUOTIENT) {
        options->layout = options->layout ? options->layout : config->layout;
        options->shards = options->shards ? options->shards : config->shards;
    }
}

bool evb_stack_config_valid(const struct evb_stack *stack)
{
    const struct evb_config *config = &stack->base.config;
    bool sized = config->target == 0
                     ? !stack->base.variant->grows
                     : config->target >= EVB_RATE_MIN && config->target <= EVB_RATE_MAX &&
                           evb_usable_rate(config) > 0;
    return sized && (config->layout == EVB_LINES || config->layout == EVB_TEXTBOOK) &&
           config->wide <= 1;
}
