/* Merging: opening the inputs, locking the output, and what any inputs must have in common. */
#include "filter/filter.h"
#include "variants/expiry.h"

#include <stdlib.h>
#include <string.h>

static int check_pair(const struct evb_contents *first, const struct evb_contents *other)
{
    const struct evb_config *a = &first->config, *b = &other->config;
#define DIFFER(format, ...)                                                                        \
    evb_fail(EVB_EMISMATCH, "cannot merge %s and %s: " format, evb_contents_name(first),           \
             evb_contents_name(other), __VA_ARGS__)
    if (a->seed != b->seed)
        return DIFFER("their seeds differ, %" PRIu64 " and %" PRIu64, a->seed, b->seed);
    if (first->variant->counts != other->variant->counts)
        return DIFFER("their cell widths differ, %d-bit (%s) and %d-bit (%s)",
                      first->variant->counts ? 4 : 1, first->variant->name,
                      other->variant->counts ? 4 : 1, other->variant->name);
    if (a->wide != b->wide)
        return DIFFER("their digest widths differ, %d and %d bits (a rate below 1e-8, or none, "
                      "takes 128)",
                      64 << a->wide, 64 << b->wide);
    if (a->ttl != b->ttl)
        return DIFFER("their TTLs differ, %s and %s", evb_ttl_words(a->ttl).text,
                      evb_ttl_words(b->ttl).text);
#undef DIFFER
    return 0;
}

static int merge_filters(evb_filter *const *filters, size_t count, const evb_options *options,
                         struct evb_output *output, evb_merge_report *report)
{
    for (size_t i = 0; i < count; i++) {
        TRY(evb_check_readable(filters[i]));
        TRY(check_pair(filters[0]->contents, filters[i]->contents));
    }
    struct evb_contents **inputs = calloc(count, sizeof(void *));
    if (!inputs)
        return evb_no_memory();
    for (size_t i = 0; i < count; i++)
        inputs[i] = filters[i]->contents;
    evb_merge_report own = {0};
    int64_t now = inputs[0]->config.ttl ? evb_clock(options) : EVB_TIMELESS;
    int result = inputs[0]->variant->merge(inputs, count, options, now, output, &own);
    if (report && (result == 0 || result == EVB_ERATE || result == EVB_EMISMATCH))
        evb_sized_write(report, &own, sizeof own);
    free(inputs);
    return result;
}

static int check_arguments(size_t count, const evb_options *given, evb_options *options,
                           evb_merge_report *report)
{
    if (!count)
        return evb_fail(EVB_EOPTION, "there is no filter to merge");
    if (report)
        TRY(evb_sized_write(report, &(evb_merge_report){0}, sizeof *report));
    return evb_options_read(given, options);
}

int evb_union(evb_filter *const *inputs, size_t count, const evb_options *options,
              evb_merge_report *report, evb_filter **filter)
{
    evb_options own;
    struct evb_memory_store memory = evb_memory_store(NULL, 0);
    struct evb_output output = {.store = &memory.store};
    *filter = NULL;
    TRY(check_arguments(count, options, &own, report));
    if (!own.clock && !own.progress) {
        own.clock = inputs[0]->options.clock;
        own.context = inputs[0]->options.context;
    }
    if (own.flags & EVB_DRY_RUN)
        return merge_filters(inputs, count, &own, NULL, report);
    TRY(merge_filters(inputs, count, &own, &output, report));
    own.size = sizeof own;
    int result = evb_import(memory.bytes, memory.size, &own, filter);
    free(memory.bytes);
    return result;
}

/* The inputs are brought up to date once the output is locked, so if it is one of them no commit
 * can come in between. */
static int merge_latest(evb_filter *const *filters, size_t count, const evb_options *options,
                        struct evb_output *output, evb_merge_report *report)
{
    for (size_t i = 0; i < count; i++)
        TRY(evb_refresh(filters[i]));
    return merge_filters(filters, count, options, output, report);
}

static int merge_to(const char *location, evb_filter *const *filters, size_t count,
                    const evb_options *options, evb_merge_report *report)
{
    bool dry = options->flags & EVB_DRY_RUN, replace = options->flags & EVB_REPLACE;
    struct evb_output output = {0};
    int result = dry && !location
                     ? -ENOENT
                     : evb_store_open(location, dry ? EVB_TO_READ : EVB_TO_CREATE, &output.store);
    if (dry && result == -ENOENT)
        return merge_latest(filters, count, options, NULL, report);
    TRY(result);
    for (size_t i = 0; i < count; i++)
        replace |= evb_same_store(evb_store_of(filters[i]), output.store);
    result = dry ? evb_output_check(&output, replace) : evb_output_claim(&output, options, replace);
    if (result == 0 && dry)
        result = merge_latest(filters, count, options, NULL, report);
    else if (result == 0)
        result =
            evb_output_release(&output, merge_latest(filters, count, options, &output, report));
    output.store->ops->close(output.store, false);
    return result;
}

int evb_merge(const char *output, const char *const *inputs, size_t count,
              const evb_options *options, evb_merge_report *report)
{
    evb_options own;
    TRY(evb_at(output, check_arguments(count, options, &own, report)));
    evb_filter **filters = calloc(count, sizeof(evb_filter *));
    if (!filters)
        return evb_at(output, evb_no_memory());
    evb_options reading = {.size = sizeof reading, .flags = EVB_READ_ONLY};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = evb_open(inputs[i], &reading, &filters[i]);
    if (result == 0)
        result = merge_to(output, filters, count, &own, report);
    for (size_t i = 0; i < count; i++)
        evb_filter_free(filters[i]);
    free(filters);
    return evb_at(output, result);
}
