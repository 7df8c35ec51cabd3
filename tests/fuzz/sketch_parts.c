/* Writes the image of format 2 that a sketch stands for, by docs/format.md. */
#include "tests/fuzz/sketch.h"
#include "variants/quotient/contents.h"

#include <string.h>

enum { FIRST_PART = 17216, BLOCK = 4096, LINES_MAX = 4000, SECTIONS = 3 };

struct section {
    size_t start, size;
};

static size_t end_of(struct section section)
{
    return section.start + section.size + howmany(section.size, BLOCK) * sizeof(uint64_t);
}

/* The index of the part's least digest above `last`, or -1. */
static int next_digest(const struct sketch_parts *parts, unsigned part, uint64_t last)
{
    int next = -1;
    for (int i = 0; i < SKETCH_KEYS; i++)
        if (evb_part_of(parts->digests[i]) == part && parts->digests[i] > last &&
            (next < 0 || parts->digests[i] < parts->digests[next]))
            next = i;
    return next;
}

static struct evb_part_entry write_part(const struct sketch_parts *parts, unsigned part, bool timed,
                                        char *file, struct section *sections)
{
    struct evb_part_entry entry = {.lines = 1 + (part == evb_part_of(parts->digests[0])
                                                     ? parts->first_lines % LINES_MAX
                                                     : parts->other_lines % 4)};
    struct evb_label labels[EVB_LABELS] = {{0}};
    const struct evb_slots *slots = evb_slots_for(entry.lines, timed);
    sections[0].size = (size_t)entry.lines * EVB_LINE_BYTES;
    sections[1] = (struct section){end_of(sections[0]), 0};
    for (int i = next_digest(parts, part, 0); i >= 0;
         i = next_digest(parts, part, parts->digests[i])) {
        unsigned label = timed ? 1 + parts->labels[i] % (EVB_LABELS - 1) : 1;
        uint64_t item = evb_item(parts->digests[i], label);
        uint8_t *line =
            (uint8_t *)file + sections[0].start + evb_item_line(item, entry.lines) * EVB_LINE_BYTES;
        if (parts->labels[i] < 128 && line[EVB_COUNT_BYTE] < slots->count) {
            memcpy(line + line[EVB_COUNT_BYTE]++ * slots->size, (char *)&item + !timed,
                   slots->size);
        } else {
            line[EVB_HINTS_BYTE] |= evb_item_hint(item);
            memcpy(file + sections[1].start + entry.overflow++ * sizeof item, &item, sizeof item);
        }
        labels[label] = (struct evb_label){parts->expires[label - 1], labels[label].keys + 1};
        entry.keys++;
    }
    sections[1].size = entry.overflow * sizeof(uint64_t);
    sections[2] = (struct section){end_of(sections[1]), timed ? sizeof labels : 0};
    memcpy(file + sections[2].start, labels, sections[2].size);
    return entry;
}

static void write_checksums(struct section section, uint64_t nonce, char *file)
{
    for (size_t at = 0; at < section.size; at += BLOCK) {
        uint64_t checksum = evb_kernel()->checksum(
            nonce + section.start + at, file + section.start + at, MIN(BLOCK, section.size - at));
        memcpy(file + section.start + section.size + at / BLOCK * sizeof checksum, &checksum,
               sizeof checksum);
    }
}

size_t sketch_parts_write(const struct sketch_parts *parts, const struct evb_header *header,
                          char *file)
{
    struct evb_part_table table = {.times.erased = parts->erased};
    struct section sections[EVB_PARTS][SECTIONS] = {{{0}}};
    size_t end = FIRST_PART;
    memcpy(table.times.slices, parts->slices, sizeof parts->slices);
    memset(file + end, 0, SKETCH_MEMORY / 2);
    for (unsigned part = 0; part < EVB_PARTS; part++) {
        sections[part]->start = end;
        if (next_digest(parts, part, 0) < 0)
            continue;
        table.parts[part] = write_part(parts, part, header->config.ttl, file, sections[part]);
        end = roundup(end_of(sections[part][SECTIONS - 1]), EVB_LINE_BYTES);
    }
    memcpy(file + EVB_TABLE_OFFSET, &table, sizeof table);
    for (size_t i = 0; i < sizeof parts->pokes / sizeof *parts->pokes; i++) {
        struct sketch_poke poke = parts->pokes[i];
        size_t start =
            poke.in_part ? sections[evb_part_of(parts->digests[0])]->start : EVB_TABLE_OFFSET;
        ((uint8_t *)file)[start + poke.place] ^= poke.bits;
    }
    for (unsigned part = 0; part < EVB_PARTS; part++)
        for (int i = 0; i < SECTIONS; i++)
            write_checksums(sections[part][i], header->nonce, file);
    return roundup(end, EVB_PAGE) + 8;
}
