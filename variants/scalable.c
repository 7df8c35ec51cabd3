/* The scalable variants: when a tier has used its share of the rate, a larger one follows it. With
 * bits, each slice of a TTL gets tiers of its own, which are dropped whole. Counters cannot expire,
 * since a renewed key would be counted in two tiers. */
#include "variants/tiers/ops.h"

const struct evb_variant_ops evb_scalable = {.number = EVB_SCALABLE,
                                             .name = "scalable",
                                             .grows = true,
                                             .expires = true,
                                             .growing = &evb_scalable,
                                             EVB_TIERS_OF(bits)};

const struct evb_variant_ops evb_scalable_counting = {.number = EVB_SCALABLE_COUNTING,
                                                      .name = "scalable-counting",
                                                      .grows = true,
                                                      .removes = EVB_REMOVES_HERE,
                                                      .counts = true,
                                                      .growing = &evb_scalable_counting,
                                                      EVB_TIERS_OF(counters)};
