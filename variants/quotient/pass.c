/* One pass over all parts of a quotient filter, to measure it, to write it, or both. */
#include "variants/expiry.h"
#include "variants/quotient/contents.h"

static uint64_t slots_of(const struct evb_part *part)
{
    return part->spill_count ? (uint64_t)part->line_count * part->slots->count : 0;
}

static void tally(struct evb_pass *pass, const struct evb_set *set, unsigned index)
{
    const struct evb_part *part = &set->parts[index];
    evb_stats *stats = &pass->stats;
    stats->capacity += slots_of(part);
    stats->bytes += evb_part_bytes(part);
    stats->keys += set->timed ? 0 : (double)part->keys;
    for (unsigned i = 1; set->timed && i < EVB_LABELS; i++) {
        struct evb_label label = set->labels[index][i];
        if (label.expires > pass->table.times.erased)
            evb_count_expiring(pass->table.expiring, label.expires, label.keys);
        if (label.expires > MAX(pass->now, pass->table.times.erased)) {
            evb_count_expiring(stats->expiring, label.expires, label.keys);
            stats->keys += (double)label.keys;
        }
    }
}

/* A part in memory may have been given room ahead, or hold erased keys. It is written without. */
static int pass_part(struct evb_pass *pass, unsigned index, struct evb_part_writer *writer,
                     struct evb_set *worker)
{
    const struct evb_set *set;
    TRY(pass->part(pass->source, index, &set));
    if (writer->output && evb_part_is_loose(set, index)) {
        TRY(evb_part_copy(worker, set, index));
        set = worker;
    }
    tally(pass, set, index);
    /* Half-empty lines would make a delta a third larger than its digests. */
    if (writer->output && set->parts[index].keys <= EVB_PACKED_KEYS) {
        TRY(evb_part_pack(worker, set, index));
        set = worker;
    }
    if (writer->output)
        TRY(evb_part_write(writer, set, index, worker, &pass->table.parts[index]));
    evb_part_clear(worker, index);
    uint64_t total = MAX(pass->likely_bytes, EVB_PARTS);
    return evb_report_progress(pass->options, total * (index + 1) / EVB_PARTS, total);
}

static int pass_parts(struct evb_pass *pass, struct evb_part_writer *writer)
{
    struct evb_set *worker;
    evb_stats *stats = &pass->stats;
    TRY(evb_quotient_new_set(pass->like, pass->config.ttl, &worker));
    int result = 0;
    for (unsigned index = 0; index < EVB_PARTS && result == 0; index++)
        result = pass_part(pass, index, writer, worker);
    evb_set_free(worker);
    uint64_t keys = (uint64_t)stats->keys;
    stats->size = sizeof *stats;
    stats->room = stats->capacity - MIN(stats->capacity, keys);
    stats->fill = stats->capacity ? MIN(stats->keys / (double)stats->capacity, 1) : 0;
    stats->fpr = stats->keys * 0x1p-64;
    stats->fpr_target = pass->config.target;
    if (result == 0 && pass->keeps_rate && keys > evb_most_keys(&pass->config))
        return evb_fail(
            EVB_ERATE,
            "the union would have a false-positive rate of %.3g, too high for the target of %g",
            stats->fpr, pass->config.target);
    return result;
}

int evb_pass_run(struct evb_pass *pass, struct evb_output *output)
{
    struct evb_part_writer writer = {.output = output};
    if (!output)
        return pass_parts(pass, &writer);
    TRY(evb_parts_begin(&writer, &pass->config, pass->likely_bytes));
    return evb_parts_end(&writer, pass_parts(pass, &writer), &pass->table);
}

/* ---- Over a filter's own parts ---- */

static int own_part(void *reader, unsigned index, const struct evb_set **set)
{
    return evb_reader_part(reader, index, set);
}

static int pass_own(struct evb_quotient *quotient, struct evb_pass *pass, struct evb_output *output)
{
    struct evb_part_reader reader = {.quotient = quotient, .window_bytes = EVB_WINDOW_BYTES};
    pass->part = own_part;
    pass->source = &reader;
    pass->like = quotient;
    pass->config = quotient->base.config;
    pass->likely_bytes = evb_describe(&quotient->base).bytes;
    pass->table.times = quotient->times;
    int result = evb_pass_run(pass, output);
    evb_set_free(reader.window);
    pass->source = NULL;
    return result;
}

int evb_quotient_measure(struct evb_contents *contents, const evb_options *options, int64_t now,
                         evb_stats *stats)
{
    struct evb_pass pass = {.now = now, .options = options};
    TRY(pass_own(evb_quotient_of(contents), &pass, NULL));
    *stats = pass.stats;
    return 0;
}

int evb_quotient_write(struct evb_contents *contents, struct evb_output *output)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_pass pass = {.options = output->options};
    TRY(pass_own(quotient, &pass, output));
    if (output->store != contents->stored->store || !quotient->table)
        return 0;
    *quotient->table = pass.table;
    quotient->record_expiry = 0;
    evb_locate_parts(quotient, quotient->table);
    return 0;
}

/* ---- For bloom-inspect ---- */

static evb_part_info describe_part(const struct evb_part *part)
{
    evb_part_info info = {.size = sizeof info,
                          .keys = part->keys,
                          .spilled = part->keys,
                          .lines = part->spill_count ? part->line_count : 0,
                          .line_slots = part->slots->count,
                          .kept_bytes = part->slots->width,
                          .bytes = evb_part_bytes(part)};
    for (uint64_t line = 0; line < info.lines; line++)
        info.spilled -= part->lines[line * EVB_LINE_BYTES + EVB_COUNT_BYTE];
    for (uint64_t i = 0; i < EVB_PART_SAMPLES; i++)
        info.samples[i] =
            part->lines[i * info.lines / EVB_PART_SAMPLES * EVB_LINE_BYTES + EVB_COUNT_BYTE];
    return info;
}

int evb_quotient_visit_parts(struct evb_contents *contents, evb_part_fn *visit, void *context)
{
    struct evb_part_reader reader = {.quotient = evb_quotient_of(contents),
                                     .window_bytes = EVB_WINDOW_BYTES};
    const struct evb_set *set;
    int result = 0;
    for (unsigned index = 0;
         index < EVB_PARTS && (result = evb_reader_part(&reader, index, &set)) >= 0; index++) {
        evb_part_info info = describe_part(&set->parts[index]);
        visit(context, index, &info);
    }
    evb_set_free(reader.window);
    return MIN(result, 0);
}

static evb_key_info place_in(const struct evb_set *set, uint64_t digest, int64_t now)
{
    unsigned index = evb_part_of(digest);
    const struct evb_part *part = &set->parts[index];
    evb_key_info place = {
        .digest = digest, .part = index, .line = evb_item_line(digest << 8, part->line_count)};
    /* Finding changes nothing. At time 0 it also finds a key that has expired. */
    int label = evb_set_apply_one((struct evb_set *)set, EVB_SET_FIND, digest, 0, 0);
    place.expires = label && set->timed ? set->labels[index][label].expires : 0;
    place.present = label && (!set->timed || place.expires > now);
    place.spilled = label != 0;
    uint64_t items[EVB_UNPACK_SLACK];
    const uint8_t *line = part->lines + place.line * EVB_LINE_BYTES;
    for (const uint64_t *item =
             evb_lines_unpack(line, place.line, 1, part->line_count, set->timed, items);
         item-- > items;)
        place.spilled &= evb_item_digest(*item, index) != digest;
    return place;
}

int evb_quotient_key_place(struct evb_contents *contents, evb_digest digest, int64_t now,
                           evb_key_info *place)
{
    struct evb_part_reader reader = {.quotient = evb_quotient_of(contents)};
    const struct evb_set *set;
    int result = evb_reader_part(&reader, evb_part_of(digest.low), &set);
    if (result >= 0)
        *place = place_in(set, digest.low, MAX(now, reader.quotient->times.erased));
    evb_set_free(reader.window);
    return MIN(result, 0);
}
