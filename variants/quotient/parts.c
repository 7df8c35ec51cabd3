/* A quotient filter's image. Each part that has keys is up to three sections, one after the other:
 *
 *   lines | spilled items, sorted | labels, with a TTL
 *
 * A section is followed by a checksum for each block of it, so that one key costs one small read in
 * a filter of any size. docs/format.md specifies it. */
#include "core/kernel.h"
#include "variants/quotient/contents.h"

#include <stdlib.h>
#include <string.h>

enum {
    BLOCK = 4096,
    BLOCK_ITEMS = BLOCK / sizeof(uint64_t),
    STRETCH = 64,          /* blocks read at a time, so that they are verified while in the cache */
    BUFFER_BYTES = 2 << 20 /* writes of this size go to the disk while the next is made */
};

_Static_assert(sizeof(struct evb_part_table) == 4872, "the table is stored as it stands");

struct section {
    uint64_t offset, size;
};

enum { LINES, SPILL, LABELS, END };

/* Of a part that starts at `offset`. END is where the next part may start. */
static struct section section_of(struct evb_part_entry entry, bool timed, uint64_t offset,
                                 int which)
{
    uint64_t sizes[] = {(uint64_t)entry.lines * EVB_LINE_BYTES, entry.spilled * sizeof(uint64_t),
                        timed && entry.lines ? EVB_LABELS * sizeof(struct evb_label) : 0, 0};
    for (int i = 0; i < which; i++)
        offset += sizes[i] + howmany(sizes[i], BLOCK) * sizeof(uint64_t);
    return (struct section){which == END ? roundup(offset, EVB_LINE_BYTES) : offset, sizes[which]};
}

static struct section find_section(const struct evb_quotient *quotient, unsigned index, int which)
{
    return section_of(quotient->table->parts[index], quotient->base.config.ttl,
                      quotient->offsets[index], which);
}

static uint64_t first_offset(void)
{
    return roundup(EVB_TABLE_OFFSET + sizeof(struct evb_part_table), EVB_LINE_BYTES);
}

/* The journal starts on a page of its own, so that a torn append cannot touch a part. It starts a
 * little way in, since a reader can watch for commits only on a page that the file has. */
static uint64_t image_end(uint64_t parts_end)
{
    return roundup(parts_end, EVB_PAGE) + sizeof(uint64_t);
}

/* A block holds only in the image, and at the place, where it was written. */
static uint64_t block_checksum(uint64_t nonce, uint64_t offset, const void *bytes, size_t size)
{
    return evb_kernel()->checksum(nonce + offset, bytes, size);
}

/* ---- Reading ---- */

static int impossible(unsigned index, const char *what)
{
    return evb_fail(EVB_EDAMAGED, "damaged: part %u %s", index, what);
}

static bool times_possible(const struct evb_times *times, bool timed)
{
    bool possible = !times->erased || (timed && times->erased > 0 && times->erased <= EVB_TIME_MAX);
    for (size_t i = 0; i < EVB_SLICES_KEPT; i++)
        possible &= !times->slices[i] || (timed && evb_time_possible(times->slices[i]));
    return possible;
}

void evb_locate_parts(struct evb_quotient *quotient, const struct evb_part_table *table)
{
    quotient->keys = 0;
    quotient->offsets[0] = first_offset();
    for (unsigned index = 0; index < EVB_PARTS; index++) {
        quotient->offsets[index + 1] = section_of(table->parts[index], quotient->base.config.ttl,
                                                  quotient->offsets[index], END)
                                           .offset;
        quotient->keys += table->parts[index].keys;
    }
}

int evb_quotient_read_table(struct evb_contents *contents, void *bytes)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_part_table *table = bytes;
    bool timed = contents->config.ttl, possible = times_possible(&table->times, timed);
    evb_locate_parts(quotient, table);
    for (unsigned index = 0; index < EVB_PARTS; index++) {
        struct evb_part_entry entry = table->parts[index];
        uint64_t slots = (uint64_t)entry.lines * evb_slots_for(entry.lines, timed)->count;
        possible &= entry.spilled <= entry.keys && entry.keys - entry.spilled <= slots &&
                    (entry.lines || !entry.keys);
    }
    if (!possible ||
        image_end(quotient->offsets[EVB_PARTS]) != contents->stored->header.image_bytes) {
        free(table);
        return evb_fail(EVB_EDAMAGED, "damaged: the table's values are impossible");
    }
    quotient->table = table;
    quotient->times = table->times;
    return 0;
}

/* Reads and verifies at most STRETCH blocks of a section, from number `first`. Returns the bytes.
 */
static int read_blocks(const struct evb_stored *stored, struct section section, uint64_t first,
                       uint64_t count, char *bytes)
{
    uint64_t checksums[STRETCH], start = section.offset + first * BLOCK;
    size_t size = MIN(count * BLOCK, section.size - first * BLOCK);
    TRY(evb_store_read(stored->store, start, bytes, size));
    TRY(evb_store_read(stored->store, section.offset + section.size + first * sizeof *checksums,
                       checksums, howmany(size, BLOCK) * sizeof *checksums));
    for (size_t at = 0; at < size; at += BLOCK)
        if (block_checksum(stored->header.nonce, start + at, bytes + at, MIN(size - at, BLOCK)) !=
            checksums[at / BLOCK])
            return evb_fail(EVB_EDAMAGED,
                            "damaged: the block at byte %" PRIu64 " fails its checksum",
                            start + at);
    return (int)size;
}

static int read_section(const struct evb_quotient *quotient, unsigned index, int which, void *bytes)
{
    struct section section = find_section(quotient, index, which);
    for (uint64_t first = 0; first * BLOCK < section.size; first += STRETCH)
        TRY(read_blocks(quotient->base.stored, section, first, STRETCH,
                        (char *)bytes + first * BLOCK));
    return 0;
}

/* The kernel takes counts and labels as places in memory, so a checksum is not enough for them. */
static int check_part(const struct evb_set *set, unsigned index, const uint64_t *spilled,
                      struct evb_part_entry entry)
{
    const struct evb_part *part = &set->parts[index];
    uint64_t keys = entry.spilled, labelled[UINT8_MAX + 1] = {0};
    for (const uint8_t *line = part->lines; line < evb_part_spill(part); line += EVB_LINE_BYTES) {
        if (line[EVB_COUNT_BYTE] > part->slots->count)
            return impossible(index, "has a line with more keys than slots");
        keys += line[EVB_COUNT_BYTE];
        for (unsigned slot = 0; set->timed && slot < line[EVB_COUNT_BYTE]; slot++)
            labelled[line[slot * part->slots->size]]++;
    }
    if (keys != entry.keys)
        return impossible(index, "does not have as many keys as the table says");
    for (uint64_t i = 0; i < entry.spilled; i++) {
        const uint8_t *line =
            part->lines + evb_item_line(spilled[i], part->line_count) * EVB_LINE_BYTES;
        if ((i && spilled[i] >> 8 <= spilled[i - 1] >> 8) ||
            !(line[EVB_HINTS_BYTE] & evb_item_hint(spilled[i])))
            return impossible(index,
                              "has a spilled key that is out of order, or that no hint leads to");
        labelled[evb_item_label(spilled[i])]++;
    }
    for (unsigned label = 0; set->timed && label <= UINT8_MAX; label++) {
        struct evb_label named =
            label && label < EVB_LABELS ? set->labels[index][label] : (struct evb_label){0};
        if (named.keys != labelled[label] ||
            ((named.keys || named.expires) && !evb_time_possible(named.expires)))
            return impossible(index, "has labels that do not match its keys");
    }
    return 0;
}

int evb_part_read(const struct evb_quotient *quotient, unsigned index, struct evb_set *set)
{
    struct evb_part_entry entry =
        quotient->table ? quotient->table->parts[index] : (struct evb_part_entry){0};
    if (!entry.lines)
        return 0;
    TRY(evb_set_scratch(set, entry.spilled));
    TRY(evb_part_allocate(set, index, entry.lines, entry.spilled, 0));
    TRY(read_section(quotient, index, LINES, set->parts[index].lines));
    TRY(read_section(quotient, index, SPILL, set->scratch));
    if (set->timed)
        TRY(read_section(quotient, index, LABELS, set->labels[index]));
    TRY(check_part(set, index, set->scratch, entry));
    evb_part_fill_spill(set, index, set->scratch, entry.spilled);
    set->parts[index].keys = entry.keys;
    return entry.spilled && entry.keys <= EVB_PACKED_KEYS ? evb_part_copy(set, set, index) : 0;
}

/* The label of the item among some, or 0. */
static int label_among(const uint64_t *items, const uint64_t *end, uint64_t item, bool timed)
{
    for (; items < end; items++)
        if (*items >> 8 == item >> 8)
            return timed ? evb_item_label(*items) : 1;
    return 0;
}

static int probe_spill(const struct evb_quotient *quotient, unsigned index, uint64_t item)
{
    struct section section = find_section(quotient, index, SPILL);
    for (uint64_t low = 0, high = howmany(section.size, BLOCK), items[BLOCK_ITEMS]; low < high;) {
        uint64_t middle = (low + high) / 2;
        int size = read_blocks(quotient->base.stored, section, middle, 1, (char *)items);
        TRY(size);
        const uint64_t *end = items + size / sizeof *items;
        if (item >> 8 < items[0] >> 8)
            high = middle;
        else if (item >> 8 > end[-1] >> 8)
            low = middle + 1;
        else
            return label_among(items, end, item, quotient->base.config.ttl);
    }
    return 0;
}

int evb_part_probe(const struct evb_quotient *quotient, uint64_t digest, int64_t *expires)
{
    enum { BLOCK_LINES = BLOCK / EVB_LINE_BYTES };
    unsigned index = evb_part_of(digest);
    bool timed = quotient->base.config.ttl;
    uint64_t lines = quotient->table->parts[index].lines, item = evb_item(digest, 0);
    if (!lines)
        return 0;
    uint64_t number = evb_item_line(item, lines), items[EVB_UNPACK_SLACK];
    uint8_t block[BLOCK];
    TRY(read_blocks(quotient->base.stored, find_section(quotient, index, LINES),
                    number / BLOCK_LINES, 1, (char *)block));
    const uint8_t *line = block + number % BLOCK_LINES * EVB_LINE_BYTES;
    if (line[EVB_COUNT_BYTE] > evb_slots_for(lines, timed)->count)
        return impossible(index, "has a line with more keys than slots");
    int label =
        label_among(items, evb_lines_unpack(line, number, 1, lines, timed, items), item, timed);
    if (!label && line[EVB_HINTS_BYTE] & evb_item_hint(item))
        label = probe_spill(quotient, index, item);
    if (label <= 0 || !timed)
        return label;
    struct evb_label labels[EVB_LABELS];
    TRY(read_section(quotient, index, LABELS, labels));
    if (label >= EVB_LABELS || !evb_time_possible(labels[label].expires))
        return impossible(index, "has labels that do not match its keys");
    *expires = labels[label].expires;
    return 1;
}

/* A part that fails is looked at again block by block, to say where. */
static int verify_blocks(const struct evb_quotient *quotient, unsigned index, evb_check_fn *check,
                         void *context)
{
    int damaged = 0;
    for (int which = LINES; which < END; which++) {
        struct section section = find_section(quotient, index, which);
        for (uint64_t at = 0; at < section.size; at += BLOCK) {
            char block[BLOCK];
            int result = read_blocks(quotient->base.stored, section, at / BLOCK, 1, block);
            TRY(check(context, section.offset + at, MIN(section.size - at, BLOCK), result));
            damaged += result < 0;
        }
    }
    return damaged;
}

int evb_quotient_verify(const struct evb_contents *contents, evb_check_fn *check, void *context)
{
    const struct evb_quotient *quotient = evb_quotient_of(contents);
    struct evb_set *set;
    TRY(evb_set_new(contents->config.ttl, contents->stored->header.nonce, &set));
    int result = 0;
    /* If the table is damaged or the store is short, the open has reported that. */
    for (unsigned index = 0; quotient->table && result >= 0 && index < EVB_PARTS &&
                             quotient->offsets[index + 1] <= contents->stored->size;
         index++) {
        uint64_t offset = quotient->offsets[index];
        int read = evb_part_read(quotient, index, set);
        result = read == EVB_EDAMAGED ? verify_blocks(quotient, index, check, context) : 0;
        if (result == 0)
            result = check(context, offset, quotient->offsets[index + 1] - offset, read);
        evb_part_clear(set, index);
    }
    evb_set_free(set);
    return MIN(result, 0);
}

/* ---- Writing ---- */

int evb_parts_begin(struct evb_part_writer *writer, const struct evb_config *config,
                    uint64_t likely_bytes)
{
    struct evb_header *header = &writer->output->header;
    *header = (struct evb_header){.format = 2,
                                  .config = *config,
                                  .commit = header->commit,
                                  .table_bytes = sizeof(struct evb_part_table),
                                  .image_bytes = image_end(first_offset() + likely_bytes)};
    writer->offset = first_offset();
    writer->buffer = malloc(BUFFER_BYTES);
    int result = writer->buffer ? evb_output_begin(writer->output) : evb_no_memory();
    if (result < 0)
        free(writer->buffer);
    return result;
}

static int flush(struct evb_part_writer *writer)
{
    struct evb_store *store = writer->output->store;
    TRY(store->ops->draft_write(store, writer->offset, writer->buffer, writer->size));
    writer->offset += writer->size;
    writer->size = 0;
    return 0;
}

static int put(struct evb_part_writer *writer, const void *bytes, size_t size)
{
    for (size_t done = 0, step; done < size; done += step) {
        if (writer->size == BUFFER_BYTES)
            TRY(flush(writer));
        step = MIN(size - done, BUFFER_BYTES - writer->size);
        memcpy(writer->buffer + writer->size, (const char *)bytes + done, step);
        writer->size += step;
    }
    return 0;
}

static int put_section(struct evb_part_writer *writer, const void *bytes, uint64_t size)
{
    uint64_t offset = writer->offset + writer->size;
    TRY(put(writer, bytes, size));
    for (uint64_t at = 0; at < size; at += BLOCK) {
        uint64_t checksum = block_checksum(writer->output->header.nonce, offset + at,
                                           (const char *)bytes + at, MIN(size - at, BLOCK));
        TRY(put(writer, &checksum, sizeof checksum));
    }
    return 0;
}

/* A radix sort of the digests' seven bytes, from `items` to `spare`. qsort() took as long as all
 * the rest of a checkpoint. */
static const uint64_t *sort(uint64_t *items, uint64_t *spare, uint64_t count)
{
    for (unsigned shift = 8; shift < 64 && count > 1; shift += 8) {
        uint32_t starts[257] = {0};
        for (uint64_t i = 0; i < count; i++)
            starts[(uint8_t)(items[i] >> shift) + 1]++;
        for (unsigned byte = 1; byte < 256; byte++)
            starts[byte] += starts[byte - 1];
        for (uint64_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(items[i] >> shift)]++] = items[i];
        uint64_t *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

int evb_part_write(struct evb_part_writer *writer, const struct evb_set *set, unsigned index,
                   struct evb_set *worker, struct evb_part_entry *entry)
{
    static const char zeros[EVB_LINE_BYTES];
    const struct evb_part *part = &set->parts[index];
    if (!part->keys)
        return 0;
    uint64_t most = (uint64_t)part->spill_count * set->spill_slots->count;
    TRY(evb_set_scratch(worker, 2 * most));
    uint64_t *items = worker->scratch;
    uint64_t spilled =
        evb_spill_unpack(evb_part_spill(part), part->spill_count, set->timed, items) - items;
    if (spilled > UINT32_MAX)
        return evb_fail(EVB_ETOOBIG, "a part of the filter would be too large");
    *entry = (struct evb_part_entry){part->line_count, (uint32_t)spilled, part->keys};
    TRY(put_section(writer, part->lines, (uint64_t)part->line_count * EVB_LINE_BYTES));
    TRY(put_section(writer, sort(items, items + most, spilled), spilled * sizeof *items));
    if (set->timed)
        TRY(put_section(writer, set->labels[index], sizeof set->labels[index]));
    return put(writer, zeros, -(writer->offset + writer->size) % EVB_LINE_BYTES);
}

int evb_parts_end(struct evb_part_writer *writer, int result, const struct evb_part_table *table)
{
    if (result >= 0 && writer->size)
        result = flush(writer);
    free(writer->buffer);
    writer->output->header.image_bytes = image_end(writer->offset);
    return evb_output_end(writer->output, result, table);
}
