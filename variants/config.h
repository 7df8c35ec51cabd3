/* A filter's fixed properties, and how options become them. */
#ifndef VARIANTS_CONFIG_H
#define VARIANTS_CONFIG_H

#include "core/tier.h"

#define EVB_RATE_MIN 1e-15
#define EVB_RATE_MAX 0.5
#define EVB_CAPACITY_MAX UINT64_C(1000000000000000)
enum { EVB_DEFAULT_SHARDS = 8, EVB_DEFAULT_CAPACITY = 1000000 };

/* Stored as it stands here. */
struct evb_config {
    uint8_t variant; /* enum evb_variant */
    uint8_t layout;  /* of the tiers to come */
    uint8_t wide;    /* digests have 128 bits */
    uint8_t zero;
    uint32_t shards;
    uint64_t seed;
    uint64_t capacity;
    double target; /* 0 if none */
    uint64_t ttl;  /* seconds, or 0 */
};

static inline bool evb_counts(const struct evb_config *config)
{
    return config->variant == EVB_COUNTING || config->variant == EVB_SCALABLE_COUNTING;
}

static inline bool evb_grows(const struct evb_config *config)
{
    return config->variant == EVB_SCALABLE || config->variant == EVB_SCALABLE_COUNTING;
}

static inline unsigned evb_cell_bits(const struct evb_config *config)
{
    return evb_counts(config) ? 4 : 1;
}

/* Copies the caller's options, of whatever release, into this release's, and checks each. */
int evb_options_read(const evb_options *given, evb_options *options);

/* Copies a structure that begins with `size` to the caller's, of whatever release. */
int evb_sized_write(void *out, const void *filled, size_t size);

/* The configuration of a new filter. */
int evb_config_new(const evb_options *options, struct evb_config *config);

/* Fails if an option contradicts an existing filter. `shape` is that of its last tier, or NULL. */
int evb_config_agrees(const struct evb_config *config, const struct evb_shape *shape,
                      const evb_options *options);

bool evb_config_valid(const struct evb_config *config);

/* The part of the target that tiers may use. The rest is kept for digests that collide. */
double evb_usable_rate(const struct evb_config *config);

/* By how much the collisions among so many keys overdraw that, or 0. */
double evb_collision_excess(const struct evb_config *config, double keys);

/* A TTL as people write it: "30d", "90m", "none". */
struct evb_words {
    char text[32];
};
struct evb_words evb_ttl_words(uint64_t ttl);

#endif
