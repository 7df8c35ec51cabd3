/* Carrying out a merge of Bloom filters: the cells are folded as merge_plan.c says, a window at a
 * time, on their way to the output. */
#include "core/bloom/sizing.h"
#include "variants/tiers/config.h"
#include "variants/tiers/estimate.h"
#include "variants/tiers/merge_plan.h"
#include "variants/tiers/ops.h"

#include <stdlib.h>

/* Reports on the tallies of the planned result, and settles its ledgers if it keeps the target. */
static int measure(struct evb_merge *merge, const struct evb_survey *survey,
                   const struct evb_tally *tallies, int64_t now)
{
    struct evb_stack *result = &merge->result;
    double rate = 0, keys = 0;
    for (size_t i = 0; i < result->count; i++) {
        rate += evb_measured_rate(&result->tiers[i].shape, &tallies[i]);
        keys += evb_measured_keys(&result->tiers[i].shape, &tallies[i]);
    }
    rate += evb_collision_excess(&result->base.config, keys);
    bool keeps = merge->copy || evb_merge_keeps(result, rate);
    if (keeps)
        evb_merge_settle(merge, tallies);

    evb_stats stats;
    TRY(evb_summarise(survey, tallies, now, &stats));
    /* If both plans fail, the report is of the one that came nearer. */
    if (keeps || !merge->report->size || stats.fpr < merge->report->fpr)
        *merge->report =
            (evb_merge_report){.size = sizeof *merge->report,
                               .tiers_read = merge->piece_count,
                               .tiers_folded = merge->piece_count - result->count,
                               .tiers_kept = result->count,
                               .bytes = stats.bytes,
                               .keys = stats.keys,
                               .keys_upper_bound = stats.keys_upper_bound,
                               .fpr = stats.fpr,
                               .fpr_target = stats.fpr_target,
                               .fpr_needed = keeps ? 0 : evb_merge_target_for(*result, rate)};
    if (keeps)
        return 0;
    return evb_fail(EVB_ERATE,
                    "the union would have a false-positive rate of %.3g, too high for the target "
                    "of %g",
                    merge->report->fpr, result->base.config.target);
}

static int attempt(struct evb_merge *merge, bool thrifty, const evb_options *options, int64_t now,
                   struct evb_output *output)
{
    struct evb_survey survey = {&merge->result, options, merge->pieces, merge->piece_count,
                                .output = output};
    struct evb_tally *tallies;
    TRY(evb_merge_plan(merge, thrifty));
    if (output)
        TRY(evb_image_begin(&survey.image, output, &merge->result));
    int result = evb_survey_all(&survey, &tallies);
    if (result == 0)
        result = measure(merge, &survey, tallies, now);
    if (output)
        result = evb_image_end(survey.image, output, &merge->result, result);
    free(tallies);
    free(survey.image.table);
    return result;
}

/* Folding saves space but can raise the rate. If that is too much, a second plan folds only where
 * it costs nothing. */
int evb_tiers_merge(const struct evb_merging *merging, struct evb_output *output)
{
    struct evb_merge merge = {
        .inputs = merging->inputs, .input_count = merging->count, .report = merging->report};
    for (size_t i = 0; i < merging->count; i++)
        TRY(evb_survey_prepare(evb_stack_of(merging->inputs[i])));
    int result = evb_merge_start(&merge, merging->options, merging->now);
    if (result == 0)
        result = attempt(&merge, false, merging->options, merging->now, output);
    if (result == EVB_ERATE && merge.result.count < merge.piece_count)
        result = attempt(&merge, true, merging->options, merging->now, output);
    free(merge.pieces);
    evb_tiers_clear(&merge.result.base);
    return result;
}
