#include "tests/support/rates.h"

#include "tests/support/filters.h"
#include "tests/support/keys.h"

void require_near(double value, double expected, double tolerance)
{
    EXPECT(fabs(value - expected) <= tolerance * expected, "%.6g is not within %g%% of %.6g", value,
           100 * tolerance, expected);
}

/* The constant is for small means, where the Poisson tail is longer than the normal one. */
static double margin(double mean)
{
    return DEVIATIONS * sqrt(mean) + 3;
}

void require_hits_within(uint64_t hits, uint64_t trials, double rate)
{
    double mean = rate * (double)trials;
    EXPECT((double)hits <= mean + margin(mean),
           "%" PRIu64 " false positives in %" PRIu64 " are too many for a rate of %g", hits, trials,
           rate);
}

void require_hits_match(uint64_t hits, uint64_t trials, double rate)
{
    double mean = rate * (double)trials;
    require_hits_within(hits, trials, rate);
    EXPECT((double)hits >= mean - margin(mean),
           "%" PRIu64 " false positives in %" PRIu64 " are too few for a rate of %g", hits, trials,
           rate);
}

double require_rate_kept(evb_filter *filter, uint64_t trials)
{
    evb_stats stats = stats_of(filter);
    EXPECT(stats.fpr <= stats.fpr_target, "the rate is %g, over the target of %g", stats.fpr,
           stats.fpr_target);
    require_hits_within(count_present(filter, NEVER_ADDED, NEVER_ADDED + trials), trials,
                        stats.fpr);
    return stats.fpr / stats.fpr_target;
}
