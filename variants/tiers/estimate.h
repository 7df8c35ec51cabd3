/* A Bloom filter's keys, rate and room, as its cells give them away. */
#pragma once

#include "variants/tiers/survey.h"

/* What the tallies of the tiers live at `now` come to. */
int evb_summarise(const struct evb_survey *survey, const struct evb_tally *tallies, int64_t now,
                  evb_stats *stats);
