/* Which variants there are, and the making of their contents. */
#include "core/heap.h"
#include "variants/variant.h"

#include <stdlib.h>

static const struct evb_variant_ops *const variants[] = {
    NULL, &evb_classic, &evb_counting, &evb_scalable, &evb_scalable_counting, &evb_quotient};

const char *evb_variant_name(uint32_t variant)
{
    return variant && variant < sizeof variants / sizeof(void *) ? variants[variant]->name : NULL;
}

const char *evb_layout_name(uint32_t layout)
{
    return layout == EVB_LINES ? "lines" : layout == EVB_TEXTBOOK ? "textbook" : NULL;
}

const char *evb_key_rule_name(uint32_t rule)
{
    return rule == EVB_KEYS_BYTES ? "bytes" : rule == EVB_KEYS_URL ? "url" : NULL;
}

static int allocate(struct evb_config config, const struct evb_stored *stored,
                    struct evb_contents **contents)
{
    *contents = evb_heap_allocate(stored->heap, variants[config.variant]->size, true);
    if (!*contents)
        return evb_no_memory();
    **contents = (struct evb_contents){
        .variant = variants[config.variant], .config = config, .stored = stored};
    return 0;
}

int evb_contents_create(const evb_options *options, int64_t now, const struct evb_stored *stored,
                        struct evb_contents **contents)
{
    uint32_t usual = options->cells || options->hashes      ? EVB_CLASSIC
                     : options->fpr != 0 || options->layout ? EVB_SCALABLE
                                                            : EVB_QUOTIENT;
    TRY(allocate((struct evb_config){.variant = options->variant ? options->variant : usual,
                                     .urls = options->key_rule == EVB_KEYS_URL,
                                     .seed = options->seed,
                                     .capacity = options->capacity,
                                     .ttl = options->ttl},
                 stored, contents));
    return (*contents)->variant->create(*contents, options, now);
}

int evb_contents_for(const struct evb_header *header, const struct evb_stored *stored,
                     struct evb_contents **contents)
{
    const struct evb_config *config = &header->config;
    if (evb_variant_name(config->variant) && config->shards && config->shards <= EVB_SHARDS_MAX &&
        config->capacity <= EVB_CAPACITY_MAX &&
        config->ttl <= (variants[config->variant]->expires ? EVB_TTL_MAX : 0)) {
        TRY(allocate(*config, stored, contents));
        if ((*contents)->variant->admits(*contents, header))
            return 0;
        evb_heap_free(stored->heap, *contents);
    }
    return evb_fail(EVB_EDAMAGED, "damaged: the header's values are impossible");
}

void evb_contents_free(struct evb_contents *contents)
{
    if (!contents)
        return;
    contents->variant->clear(contents);
    free(contents->changes.bytes);
    evb_heap_free(contents->stored->heap, contents);
}
