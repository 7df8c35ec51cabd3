/* Reading the image of format 2, which release 2.0 wrote. docs/format.md specifies it.
 *
 * The image is a hash table in 256 parts. Each has lines, and a sorted overflow of the digests
 * whose line was full. Lines are in the order of their digests, so all the lines make one run and
 * all the overflow another. The runs go to a temporary file, and from there on the filter is read
 * like any other. */
#include "core/kernel.h"
#include "core/runs/sort.h"
#include "variants/quotient/contents.h"

#include <stdlib.h>

static_assert(sizeof(struct evb_part_table) == 4872, "the table is stored as it stands");

enum {
    FIRST_PART = 17216,
    BLOCK = 4096,
    STRETCH = 16 * BLOCK, /* bytes that are read at a time */
    STRETCH_ITEMS = (STRETCH / EVB_LINE_BYTES + 1) * EVB_UNPACK_SLACK
};

enum { LINES, OVERFLOW, LABELS, END };

/* Bytes that are followed by a checksum for each block of them. */
struct section {
    uint64_t offset, size;
};

/* Of a part that starts at `offset`. END is where the next part starts. */
static struct section section_of(struct evb_part_entry part, bool timed, uint64_t offset, int which)
{
    uint64_t sizes[] = {(uint64_t)part.lines * EVB_LINE_BYTES, part.overflow * sizeof(uint64_t),
                        timed && part.lines ? EVB_LABELS * sizeof(struct evb_label) : 0, 0};
    for (int i = 0; i < which; i++)
        offset += sizes[i] + howmany(sizes[i], BLOCK) * sizeof(uint64_t);
    return (struct section){which == END ? roundup(offset, EVB_LINE_BYTES) : offset, sizes[which]};
}

int evb_format_2_read_table(struct evb_quotient *quotient, void *bytes)
{
    struct evb_part_table *table = bytes;
    bool timed = quotient->base.config.ttl, possible = evb_times_possible(&table->times, timed);
    uint64_t end = FIRST_PART;
    for (const struct evb_part_entry *part = table->parts; part < table->parts + EVB_PARTS;
         part++) {
        uint64_t slots = (uint64_t)part->lines * evb_slots_for(part->lines, timed)->count;
        possible &= part->overflow <= part->keys && part->keys - part->overflow <= slots &&
                    (part->lines || !part->keys);
        quotient->census.keys += part->keys;
        end = section_of(*part, timed, end, END).offset;
    }
    if (!possible || roundup(end, EVB_PAGE) + 8 != quotient->base.stored->header.image_bytes) {
        free(table);
        return evb_fail(EVB_EDAMAGED, "damaged: the table's values are impossible");
    }
    quotient->format_2 = table;
    quotient->times = table->times;
    return 0;
}

struct reader {
    const struct evb_quotient *quotient;
    struct evb_run_writer *writer; /* NULL to verify alone */
    struct section failed;
    uint8_t bytes[STRETCH];
    uint64_t items[STRETCH_ITEMS], spare[STRETCH_ITEMS + EVB_SORT_SLACK];
    uint32_t labels[STRETCH_ITEMS];
    int64_t times[EVB_LABELS];
};

/* Reads and verifies a stretch of a section, from byte `first` of it. Returns its size. */
static int read_stretch(struct reader *reader, struct section section, uint64_t first)
{
    const struct evb_stored *stored = reader->quotient->base.stored;
    uint64_t checksums[STRETCH / BLOCK], start = section.offset + first;
    size_t size = MIN(STRETCH, section.size - first);
    TRY(evb_store_read(stored->store, start, reader->bytes, size));
    TRY(evb_store_read(stored->store, section.offset + section.size + first / BLOCK * 8, checksums,
                       howmany(size, BLOCK) * sizeof *checksums));
    for (size_t at = 0; at < size; at += BLOCK) {
        size_t block = MIN(size - at, BLOCK);
        if (evb_kernel()->checksum(stored->header.nonce + start + at, reader->bytes + at, block) ==
            checksums[at / BLOCK])
            continue;
        reader->failed = (struct section){start + at, block};
        return evb_fail(EVB_EDAMAGED, "damaged: the block at byte %" PRIu64 " fails its checksum",
                        start + at);
    }
    return (int)size;
}

static int impossible(unsigned index)
{
    return evb_fail(EVB_EDAMAGED, "damaged: part %u has impossible keys", index);
}

/* Leaves a stretch's items in order, and returns how many they are. */
static int unpack(struct reader *reader, unsigned index, int which, uint64_t first, size_t size)
{
    uint64_t lines = reader->quotient->format_2->parts[index].lines;
    bool timed = reader->quotient->base.config.ttl;
    if (which == OVERFLOW) {
        memcpy(reader->items, reader->bytes, size);
        return (int)(size / sizeof(uint64_t));
    }
    for (size_t at = 0; at < size; at += EVB_LINE_BYTES)
        if (reader->bytes[at + EVB_COUNT_BYTE] > evb_slots_for(lines, timed)->count)
            return impossible(index);
    size_t count = evb_lines_unpack(reader->bytes, first / EVB_LINE_BYTES, size / EVB_LINE_BYTES,
                                    lines, timed, reader->items) -
                   reader->items;
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, reader->items[i]);
        most = MAX(most, reader->items[i]);
    }
    evb_sort(reader->items, count, least, most, reader->spare);
    return (int)count;
}

/* Gives the writer the lines or the overflow of a part that starts at `offset`. */
static int read_part(struct reader *reader, unsigned index, uint64_t offset, int which)
{
    struct evb_part_entry part = reader->quotient->format_2->parts[index];
    bool timed = reader->quotient->base.config.ttl;
    struct section section = section_of(part, timed, offset, which);
    reader->failed = (struct section){offset, section_of(part, timed, offset, END).offset - offset};
    reader->times[1] = EVB_NEVER;
    if (timed && section.size)
        TRY(read_stretch(reader, section_of(part, timed, offset, LABELS), 0));
    for (unsigned label = 1; timed && label < EVB_LABELS; label++)
        memcpy(&reader->times[label], reader->bytes + label * sizeof(struct evb_label), 8);

    uint64_t keys = 0, least = 0;
    for (uint64_t first = 0; first < section.size; first += STRETCH) {
        int count = read_stretch(reader, section, first);
        TRY(count < 0 ? count : (count = unpack(reader, index, which, first, (size_t)count)));
        for (int i = 0; i < count; i++) {
            uint64_t item = reader->items[i], label = timed ? evb_item_label(item) : 1;
            if (item >> 8 < least || label >= EVB_LABELS ||
                (timed && !evb_time_possible(reader->times[label])))
                return impossible(index);
            least = (item >> 8) + 1;
            reader->items[i] = evb_item_digest(item, index);
            reader->labels[i] = label;
        }
        keys += (uint64_t)count;
        if (reader->writer)
            TRY(evb_writer_add(reader->writer,
                               &(struct evb_sorted){reader->items, reader->labels, (size_t)count,
                                                    reader->times, .time_count = EVB_LABELS}));
    }
    return keys == (which == OVERFLOW ? part.overflow : part.keys - part.overflow)
               ? 0
               : impossible(index);
}

static uint64_t next_part(const struct evb_quotient *quotient, unsigned index, uint64_t offset)
{
    return section_of(quotient->format_2->parts[index], quotient->base.config.ttl, offset, END)
        .offset;
}

/* Makes one run of all the parts' lines, or of all their overflow. */
static int write_run(struct reader *reader, struct evb_spill *runs, int which)
{
    const struct evb_quotient *quotient = reader->quotient;
    uint64_t offset = FIRST_PART;
    int result = evb_spill_begin(runs, quotient->base.stored, reader->writer);
    for (unsigned index = 0; result == 0 && index < EVB_PARTS; index++) {
        result = read_part(reader, index, offset, which);
        offset = next_part(quotient, index, offset);
    }
    return evb_spill_end(runs, reader->writer,
                         result < 0 ? result : evb_writer_end_run(reader->writer, 0, 0));
}

int evb_format_2_load(struct evb_quotient *quotient)
{
    if (!quotient->format_2 || quotient->format_2_loaded)
        return 0;
    struct evb_spill converted = {0};
    struct evb_run_writer writer;
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return evb_no_memory();
    reader->quotient = quotient;
    reader->writer = &writer;
    int result = write_run(reader, &converted, LINES);
    if (result == 0)
        result = write_run(reader, &converted, OVERFLOW);
    free(reader);
    if (result < 0)
        evb_spill_clear(&converted);
    else
        quotient->runs = converted.runs;
    quotient->format_2_loaded = result == 0;
    return result;
}

/* If the store is short, the open has reported that. */
int evb_format_2_verify(const struct evb_quotient *quotient, evb_check_fn *check, void *context)
{
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return evb_no_memory();
    reader->quotient = quotient;
    int result = 0;
    uint64_t offset = FIRST_PART;
    for (unsigned index = 0; result == 0 && index < EVB_PARTS; index++) {
        uint64_t end = next_part(quotient, index, offset);
        if (end > quotient->base.stored->size)
            break;
        int read = read_part(reader, index, offset, LINES);
        read = read < 0 ? read : read_part(reader, index, offset, OVERFLOW);
        result = check(context, reader->failed.offset, reader->failed.size, read);
        offset = end;
    }
    free(reader);
    return result;
}
