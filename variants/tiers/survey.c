#include "variants/tiers/survey.h"

#include "core/pages.h"
#include "variants/tiers/chunks.h"
#include "variants/tiers/ops.h"

#include <stdlib.h>

enum {
    /* In chunks: small enough to stay in the cache, large enough to write well, and as large as
     * one can be while bloom-stats stays within 48 MiB. */
    MEASURING_WINDOW = 1,
    WRITING_WINDOW = 4,
    WIDE_WINDOW = 96,
    /* Up to there, a window has a chunk for every so many bytes of journal that it costs. */
    BACKLOG_PER_CHUNK = 1 << 10
};

/* A survey reads a cold tier from the store, which lacks the handle's own changes or does not list
 * them in the tier's backlog. So a handle that has made any loads everything first. */
int evb_survey_prepare(struct evb_stack *stack)
{
    bool changed = stack->has_committed || stack->base.changes.state != EVB_UNCHANGED;
    return evb_at(stack->base.stored->location,
                  changed ? evb_tiers_load(&stack->base, NULL, 0) : 0);
}

static uint64_t backlog_bytes(const struct evb_tier *tier)
{
    return evb_tier_is_cold(tier) ? tier->backing->backlog_end - tier->backing->backlog_start.offset
                                  : 0;
}

int evb_survey_read(const struct evb_survey *survey, const struct evb_tier *tier, uint64_t first,
                    uint64_t count, uint64_t *buffer, uint64_t *spare, const uint64_t **words)
{
    if (!survey->pieces)
        return evb_read_chunks(survey->stack, tier, first, count, buffer, words);
    uint64_t lines = MIN(count * EVB_CHUNK_LINES, tier->lines - first * EVB_CHUNK_LINES);
    *words = NULL;
    for (size_t i = 0; i < survey->piece_count; i++) {
        const struct evb_piece *piece = &survey->pieces[i];
        const uint64_t *next;
        if (piece->into != tier->ledger.id)
            continue;
        TRY(evb_read_chunks(piece->stack, piece->tier, first, count, *words ? spare : buffer,
                            &next));
        if (*words)
            evb_kernel()->fold(tier->shape.cell_bits, buffer, *words, next, lines);
        *words = *words ? buffer : next;
    }
    return 0;
}

/* Each window costs a pass over the journal. A live filter's journal grows with the filter, so
 * windows of a fixed size would take quadratic time; these pass over at most twice the tier. */
static uint64_t window_for(const struct evb_survey *survey, const struct evb_tier *tier)
{
    uint64_t backlog = backlog_bytes(tier);
    for (size_t i = 0; i < survey->piece_count; i++)
        if (survey->pieces[i].into == tier->ledger.id)
            backlog = MAX(backlog, backlog_bytes(survey->pieces[i].tier));
    uint64_t wide = MAX(WIDE_WINDOW, backlog / 2 / EVB_CHUNK_BYTES);
    return MAX(survey->output ? WRITING_WINDOW : MEASURING_WINDOW,
               MIN(backlog / BACKLOG_PER_CHUNK, MIN(evb_shape_chunks(&tier->shape), wide)));
}

int evb_survey_tier(struct evb_survey *survey, const struct evb_tier *tier, struct evb_tally *tally)
{
    struct evb_place place = evb_image_find(survey->image, tier->ledger.id);
    uint64_t chunks = evb_shape_chunks(&tier->shape), window = window_for(survey, tier);
    uint64_t bytes = window * EVB_CHUNK_BYTES, *buffer = evb_pages_allocate(2 * bytes);
    if (!buffer)
        return evb_no_memory();
    int result = 0;
    for (uint64_t first = 0; first < chunks && result == 0; first += window) {
        uint64_t count = MIN(window, chunks - first);
        uint64_t lines = MIN(count * EVB_CHUNK_LINES, tier->lines - first * EVB_CHUNK_LINES);
        const uint64_t *words;
        result = evb_survey_read(survey, tier, first, count, buffer, buffer + bytes / 8, &words);
        if (result == 0 && tally)
            evb_kernel()->measure(tier->shape.cell_bits, words, lines, tally);
        if (result == 0 && survey->output)
            result = evb_image_put(survey->output, place, first, count, words);
        survey->done += lines * EVB_LINE_BYTES;
        if (result == 0)
            result = evb_report_progress(survey->options, survey->done, survey->total);
    }
    evb_pages_free(buffer, 2 * bytes);
    return result;
}

int evb_survey_all(struct evb_survey *survey, struct evb_tally **tallies)
{
    const struct evb_stack *stack = survey->stack;
    if (tallies && !(*tallies = calloc(stack->count + 1, sizeof **tallies)))
        return evb_no_memory();
    survey->total = evb_stack_bytes(stack);
    for (size_t i = 0; i < stack->count; i++)
        TRY(evb_survey_tier(survey, &stack->tiers[i], tallies ? *tallies + i : NULL));
    return 0;
}

/* A mapping of the old image would keep its blocks on the disk. Returns 1 if one could not be
 * renewed, which may have taken the old one with it. */
static int move_to_image(struct evb_stack *stack, struct evb_store *store, struct evb_image image)
{
    free(stack->table);
    stack->table = image.table;
    stack->bulk_bytes = 0;
    for (size_t i = 0; i < stack->count; i++) {
        struct evb_tier *tier = &stack->tiers[i];
        tier->changed = false;
        if (tier->backing && tier->backing->mapped &&
            !store->ops->map(store, evb_image_find(image, tier->ledger.id).offset, tier->words,
                             evb_shape_bytes(&tier->shape), true))
            return 1;
    }
    return 0;
}

int evb_tiers_write(struct evb_contents *contents, struct evb_output *output)
{
    struct evb_stack *stack = evb_stack_of(contents);
    struct evb_survey survey = {.stack = stack, .options = output->options, .output = output};
    bool blank = evb_stack_is_blank(stack);
    bool own = !blank && output->store == contents->stored->store;
    TRY(own ? evb_tiers_load(contents, NULL, 0) : evb_survey_prepare(stack));
    TRY(evb_image_begin(&survey.image, output, stack));
    int result =
        evb_image_end(survey.image, output, stack, blank ? 0 : evb_survey_all(&survey, NULL));
    if (own && result == 0)
        return move_to_image(stack, output->store, survey.image);
    free(survey.image.table);
    return result;
}
