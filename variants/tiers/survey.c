/* Scanning a stack's cells without loading them, and writing an image of them on the way. */
#include "variants/tiers/table.h"

/* How many chunks are scanned at a time. */
enum {
    MEASURING_WINDOW = 1, /* stays in the cache */
    WRITING_WINDOW = 4,   /* writes well */
    WIDE_WINDOW = 96,     /* keeps bloom-stats within 48 MiB */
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
                    uint64_t count, uint64_t *buffer, const uint64_t **words)
{
    if (!survey->sources)
        return evb_read_chunks(survey->stack, tier, first, count, buffer, words);
    uint64_t lines = MIN(count * EVB_CHUNK_LINES, tier->lines - first * EVB_CHUNK_LINES);
    uint64_t *spare = buffer + count * EVB_CHUNK_WORDS;
    *words = NULL;
    for (size_t i = 0; i < survey->source_count; i++) {
        const struct evb_source_tier *source = &survey->sources[i];
        const uint64_t *next;
        if (source->into != tier->ledger.id)
            continue;
        TRY(evb_read_chunks(source->stack, source->tier, first, count, *words ? spare : buffer,
                            &next));
        if (*words)
            evb_kernel()->fold(tier->shape.cell_bits, buffer, *words, next, lines);
        *words = *words ? buffer : next;
    }
    return 0;
}

/* The journal is read again for each window, so windows of a fixed size would take quadratic time.
 * A window gets a chunk for each BACKLOG_PER_CHUNK bytes of journal, up to WIDE_WINDOW or to half
 * the journal's size, whichever is more. */
static uint64_t window_for(const struct evb_survey *survey, const struct evb_tier *tier)
{
    uint64_t backlog = backlog_bytes(tier);
    for (size_t i = 0; i < survey->source_count; i++)
        if (survey->sources[i].into == tier->ledger.id)
            backlog = MAX(backlog, backlog_bytes(survey->sources[i].tier));
    uint64_t wide = MAX(WIDE_WINDOW, backlog / 2 / EVB_CHUNK_BYTES);
    return MAX(survey->output ? WRITING_WINDOW : MEASURING_WINDOW,
               MIN(backlog / BACKLOG_PER_CHUNK, MIN(evb_shape_chunks(&tier->shape), wide)));
}

/* Writes neighbouring chunks at once, and leaves a hole for each chunk of zeros. */
static int write_chunks(struct evb_output *output, struct evb_place place, uint64_t first_chunk,
                        uint64_t chunks, const uint64_t *words)
{
    const char *bytes = (const char *)words;
    uint64_t offset = place.offset + first_chunk * EVB_CHUNK_BYTES, start = 0, end = 0;
    for (uint64_t chunk = first_chunk; chunk < first_chunk + chunks; chunk++) {
        size_t size = evb_chunk_bytes(&place.entry->shape, chunk);
        uint64_t checksum = evb_chunk_checksum((const uint64_t *)(bytes + end), size);
        place.checksums[chunk] = checksum;
        end += size;
        if (checksum && chunk + 1 < first_chunk + chunks)
            continue;
        uint64_t filled = end - start - (checksum ? 0 : size);
        if (filled)
            TRY(evb_store_put_draft(output->store, offset + start, bytes + start, filled));
        start = end;
    }
    return 0;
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
        result = evb_survey_read(survey, tier, first, count, buffer, &words);
        if (result == 0 && tally)
            evb_kernel()->measure(tier->shape.cell_bits, words, lines, tally);
        if (result == 0 && survey->output)
            result = write_chunks(survey->output, place, first, count, words);
        survey->done += lines * EVB_LINE_BYTES;
        if (result == 0)
            result = evb_report_progress(survey->options, survey->done, survey->total);
    }
    evb_pages_free(buffer, 2 * bytes);
    return result;
}

int evb_survey_all(struct evb_survey *survey)
{
    const struct evb_stack *stack = survey->stack;
    survey->total = evb_stack_bytes(stack);
    for (size_t i = 0; i < stack->count; i++)
        TRY(evb_survey_tier(survey, &stack->tiers[i],
                            survey->tallies ? survey->tallies + i : NULL));
    return 0;
}

/* ---- A new image ---- */

static void copy_entries(struct evb_survey *survey)
{
    const struct evb_tier *tiers = survey->stack->tiers;
    for (size_t i = 0; i < survey->stack->count; i++)
        survey->image.table[i] = (struct evb_entry){tiers[i].shape, tiers[i].ledger};
}

int evb_survey_begin_image(struct evb_survey *survey)
{
    const struct evb_stack *stack = survey->stack;
    struct evb_header *header = &survey->output->header;
    *header = (struct evb_header){.format = 1,
                                  .config = stack->base.config,
                                  .commit = header->commit,
                                  .tiers = (uint32_t)stack->count,
                                  .origins = (uint32_t)stack->origin_count,
                                  .next_id = stack->next_id};
    size_t words = 1 + stack->origin_count;
    for (size_t i = 0; i < stack->count; i++)
        words += sizeof(struct evb_entry) / 8 + evb_shape_chunks(&stack->tiers[i].shape);
    survey->image = (struct evb_image){header, calloc(words, 8)};
    if (!survey->image.table)
        return evb_no_memory();
    copy_entries(survey);
    for (size_t i = 0; i < stack->origin_count; i++)
        evb_image_origins(survey->image)[i] = stack->origins[i];
    int result = evb_image_sizes(survey->image, &header->table_bytes, &header->image_bytes)
                     ? evb_output_begin(survey->output)
                     : evb_fail(EVB_ETOOBIG, "the image would be too large");
    if (result < 0)
        free(survey->image.table);
    return result;
}

int evb_survey_end_image(struct evb_survey *survey, int result)
{
    copy_entries(survey);
    return evb_output_end(survey->output, result, survey->image.table);
}

/* A mapping of the old image would keep its blocks on the disk, so tiers are mapped from the new
 * image. Returns 1 if that fails, since the tier may then have lost its cells. */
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
    /* A filter that has just been created has no cells anywhere, and its image is all holes. */
    bool blank = stack->count && !stack->tiers->words && !stack->tiers->backing;
    bool own = !blank && output->store == contents->stored->store;
    TRY(own ? evb_tiers_load(contents, NULL, 0) : evb_survey_prepare(stack));
    TRY(evb_survey_begin_image(&survey));
    int result = evb_survey_end_image(&survey, blank ? 0 : evb_survey_all(&survey));
    if (own && result == 0)
        return move_to_image(stack, output->store, survey.image);
    free(survey.image.table);
    return result;
}
