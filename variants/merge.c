/* Which filters can be merged, and by which family's merge. */
#include "variants/merge.h"

/* What the options ask for that only quotient filters can be, or NULL for a plain union. */
static const char *exact_work(const evb_options *options)
{
    return options->flags & EVB_INTERSECT  ? "intersected"
           : options->flags & EVB_SUBTRACT ? "subtracted"
           : options->flags & EVB_SINCE    ? "compared for a delta"
           : options->flags & EVB_CONVERT  ? "converted"
           : options->flags & EVB_SET_TTL  ? "given a new TTL"
           : options->routes               ? "routed"
                                           : NULL;
}

static bool converts(const evb_options *options)
{
    return options->flags & EVB_CONVERT && options->variant != EVB_QUOTIENT;
}

static size_t count_blooms(const struct evb_merging *merging)
{
    size_t blooms = 0;
    for (size_t i = 0; i < merging->count; i++)
        blooms += merging->inputs[i]->variant != &evb_quotient;
    return blooms;
}

static int check_pair(const struct evb_contents *first, const struct evb_contents *other,
                      const evb_options *options, evb_merge_report *report)
{
    const struct evb_config *a = &first->config, *b = &other->config;
#define DIFFER(format, ...)                                                                        \
    evb_fail(EVB_EMISMATCH, "cannot merge %s and %s: " format, evb_contents_name(first),           \
             evb_contents_name(other), __VA_ARGS__)
    if (a->seed != b->seed)
        return DIFFER("their seeds differ, %" PRIu64 " and %" PRIu64, a->seed, b->seed);
    if (a->urls != b->urls)
        return DIFFER("their key rules differ, %s and %s", evb_key_rule_name(evb_key_rule_of(a)),
                      evb_key_rule_name(evb_key_rule_of(b)));
    if (first->variant->counts != other->variant->counts)
        return DIFFER("one counts repeats and the other does not, as they are %s and %s",
                      first->variant->name, other->variant->name);
    if (a->wide != b->wide)
        return DIFFER("their digest widths differ, %d and %d bits (a rate below 1e-8, or none, "
                      "takes 128)",
                      64 << a->wide, 64 << b->wide);
    if (a->ttl != b->ttl && !(options->flags & EVB_SET_TTL))
        return report->obstacle = EVB_OTHER_TTL,
               DIFFER("their TTLs differ, %s and %s", evb_ttl_words(a->ttl).text,
                      evb_ttl_words(b->ttl).text);
#undef DIFFER
    return 0;
}

static int check_inputs(const struct evb_merging *merging)
{
    const evb_options *options = merging->options;
    for (size_t i = 0; i < merging->count; i++) {
        const struct evb_contents *input = merging->inputs[i];
        enum evb_key_rule rule = evb_key_rule_of(&input->config);
        if (options->key_rule && options->key_rule != rule)
            return evb_fail(EVB_EOPTION, "%s: its key rule is %s, and a merge cannot change that",
                            evb_contents_name(input), evb_key_rule_name(rule));
        if (exact_work(options) && input->variant != &evb_quotient)
            return evb_obstruct(merging->report, EVB_NOT_EXACT, EVB_EMISMATCH,
                                "%s is a %s filter, whose cells do not tell its keys apart; only "
                                "quotient filters can be %s",
                                evb_contents_name(input), input->variant->name,
                                exact_work(options));
        TRY(check_pair(merging->inputs[0], input, options, merging->report));
    }
    return 0;
}

int evb_merge_contents(struct evb_merging *merging, struct evb_output *output)
{
    const evb_options *options = merging->options;
    TRY(check_inputs(merging));
    bool timed = merging->inputs[0]->config.ttl || options->flags & (EVB_SET_TTL | EVB_CONVERT);
    merging->now = timed ? evb_clock(options) : EVB_TIMELESS;
    size_t blooms = count_blooms(merging);
    if (blooms == merging->count)
        return evb_tiers_merge(merging, output);
    return blooms || converts(options) ? evb_convert(merging, output)
                                       : evb_quotient_merge(merging, output);
}

int evb_merge_in_place(const struct evb_merging *merging, const struct evb_contents *total)
{
    const evb_options *options = merging->options;
    if (total->variant != &evb_quotient)
        return 0;
    if (converts(options) ? !(options->flags & EVB_REPLACE)
                          : count_blooms(merging) && !exact_work(options))
        return evb_obstruct(merging->report, EVB_IRREVERSIBLE, EVB_EMISMATCH,
                            "this would turn a quotient filter into a Bloom filter for "
                            "good; write the result to another name");
    return !exact_work(options) && options->fpr == 0;
}

int evb_merge_absorb(const struct evb_merging *merging)
{
    if (count_blooms(merging))
        return 0;
    TRY(check_inputs(merging));
    struct evb_merging others = *merging;
    others.inputs++;
    others.count--;
    return evb_quotient_absorb(merging->inputs[0], &others);
}
