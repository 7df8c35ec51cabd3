/* The counting variant: classic, with 4-bit counters in place of bits, so that keys can be removed.
 * A counter that reaches 15 stays there. */
#include "variants/tiers/ops.h"

const struct evb_variant_ops evb_counting = {.number = EVB_COUNTING,
                                             .name = "counting",
                                             .removes = EVB_REMOVES_HERE,
                                             .counts = true,
                                             .growing = &evb_scalable_counting,
                                             EVB_TIERS_OF(counters)};
