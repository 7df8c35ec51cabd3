/* The maths of a tier, as pure functions. */
#pragma once

#include "core/bloom/tier.h"

/* The shape that holds `capacity` keys within `rate`, with a margin so that they always fit. */
struct evb_shape evb_size(enum evb_layout layout, unsigned cell_bits, uint64_t capacity,
                          double rate);

/* What to expect of a tier after so many distinct keys. */
double evb_expected_rate(const struct evb_shape *shape, double keys);
double evb_expected_fill(const struct evb_shape *shape, double keys);

/* What a tally of a tier, or of its first lines, says of the whole. */
double evb_measured_rate(const struct evb_shape *shape, const struct evb_tally *tally);
double evb_measured_fill(const struct evb_shape *shape, const struct evb_tally *tally);
double evb_measured_keys(const struct evb_shape *shape, const struct evb_tally *tally);

/* How many new keys a tier that measures `rate` can take and stay within `budget`. Adding them
 * leaves a little more, which measuring again will find. */
uint64_t evb_slack(const struct evb_shape *shape, double rate, double budget);
/* The same, or 0 if they are too few to be worth another measuring: the tier is then full. */
uint64_t evb_room(const struct evb_shape *shape, double rate, double budget);

/* The chance that an absent key has the digest of one of so many present ones. */
double evb_collision_rate(bool wide, double keys);
