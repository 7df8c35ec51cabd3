/* The classic variant: a tier of bits, sized for a capacity. It refuses a key that would break its
 * rate, unless it was given its cells and hashes, and so has no rate to keep. */
#include "variants/tiers/ops.h"

const struct evb_variant_ops evb_classic = {
    .number = EVB_CLASSIC, .name = "classic", .growing = &evb_scalable, EVB_TIERS_OF(bits)};
