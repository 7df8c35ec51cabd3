#include "tests/fuzz/sketch.h"

#include "tests/fuzz/fuzz.h"
#include "variants/quotient/contents.h"

#include <string.h>
#include <unistd.h>

static alignas(uint64_t) char file[SKETCH_MEMORY + SKETCH_BYTES_MAX];

long sketch_sysconf(int name)
{
    EXPECT(name == _SC_PHYS_PAGES);
    return SKETCH_MEMORY / getpagesize();
}

int64_t sketch_clock(void *sketch)
{
    return ((const struct sketch *)sketch)->now;
}

static bool sizes_follow(struct evb_image image, uint64_t *table_bytes, uint64_t *bytes)
{
    for (size_t i = 0; i < image.header->tiers; i++)
        if (!evb_shape_valid(&image.table[i].shape))
            return false;
    return evb_image_sizes(image, table_bytes, bytes);
}

static void fill_cells(struct evb_image image, const struct sketch *sketch)
{
    for (size_t i = 0; i < image.header->tiers; i++) {
        struct evb_place place = evb_image_find(image, image.table[i].ledger.id);
        for (uint64_t chunk = 0; chunk < evb_shape_chunks(&place.entry->shape); chunk++) {
            uint64_t *words = (uint64_t *)(file + place.offset + chunk * EVB_CHUNK_BYTES);
            size_t bytes = evb_chunk_bytes(&place.entry->shape, chunk);
            for (size_t at = 0; at < bytes; at += sizeof sketch->line)
                memcpy((char *)words + at, sketch->line, MIN(sizeof sketch->line, bytes - at));
            place.checksums[chunk] = evb_chunk_checksum(words, bytes);
        }
    }
}

/* Returns where the image ends. One that is impossible or too large gets no cells. */
static size_t fill_tiers(struct evb_header *header, const struct sketch *sketch, bool whole_table)
{
    struct evb_image image = {header, (struct evb_entry *)(file + EVB_TABLE_OFFSET)};
    uint64_t table_bytes, bytes = UINT64_MAX;
    if (whole_table && sizes_follow(image, &table_bytes, &bytes)) {
        header->table_bytes = table_bytes;
        header->image_bytes = bytes;
    }
    if (bytes <= SKETCH_MEMORY) {
        size_t filled = (size_t)((char *)(evb_image_origins(image) + header->origins) - file);
        memset(file + filled, 0, bytes - filled);
        fill_cells(image, sketch);
    } else {
        bytes = EVB_TABLE_OFFSET + SKETCH_BYTES_MAX;
    }
    return bytes;
}

static size_t fill_parts(struct evb_header *header, const uint8_t *data, size_t size)
{
    struct sketch_parts parts = {0};
    memcpy(&parts, data, size);
    header->table_bytes = sizeof(struct evb_part_table);
    return header->image_bytes = sketch_parts_write(&parts, header, file);
}

static size_t fill_runs(struct evb_header *header, const uint8_t *data, size_t size)
{
    struct sketch_runs runs = {0};
    memcpy(&runs, data, size);
    return sketch_runs_write(&runs, header, file);
}

static void fill_header(struct evb_header *header, const struct sketch *sketch, size_t bytes)
{
    if (sketch->own_sizes == 1)
        *header = sketch->header;
    size_t start = MIN(evb_table_offset(header), bytes);
    header->table_checksum =
        evb_kernel()->checksum(0, file + start, MIN(header->table_bytes, bytes - start));
    header->checksum = evb_header_checksum(header);
    memcpy(file, header, sizeof *header);
}

static void fill_slots(const struct sketch *sketch, size_t image_bytes)
{
    char pages[2 * EVB_PAGE];
    for (size_t i = 0; i < 2; i++) {
        uint32_t synced = sketch->synced[i];
        evb_slots_fill(pages, sketch->header.nonce,
                       synced == UINT32_MAX ? 0 : image_bytes + synced);
        memcpy(file + (i + 1) * EVB_PAGE, pages, 2 * sizeof(uint64_t));
    }
}

/* Fills in an attachment whose bytes are there, and returns how many they are. */
static size_t describe_attached(char *place, size_t left, uint64_t chain, uint64_t commit)
{
    struct evb_attachment record;
    if (left < sizeof record)
        return 0;
    memcpy(&record, place, sizeof record);
    size_t size = record.size <= left - sizeof record ? record.size : 0;
    record.checksum = evb_kernel()->checksum(0, place + sizeof record, size);
    record.chain = chain;
    record.commit = commit;
    memcpy(place, &record, sizeof record);
    return size;
}

/* A commit record that has no pointer is given the true one. */
static void chain_records(const struct evb_header *header, char *journal, size_t size)
{
    uint64_t chain = header->nonce, commit = header->commit;
    struct evb_record record;
    for (size_t at = 0, manifest = SIZE_MAX; at + sizeof record <= size;) {
        memcpy(&record, journal + at, sizeof record);
        size_t attached =
            evb_is_attachment(&record)
                ? describe_attached(journal + at, size - at, chain ^ header->nonce, commit)
                : 0;
        manifest = record.kind == EVB_RECORD_MANIFEST ? at : manifest;
        commit += record.kind == EVB_RECORD_COMMIT;
        if (record.kind == EVB_RECORD_COMMIT && !record.tier && manifest < at) {
            record.tier = (at - manifest) / 8;
            memcpy(journal + at, &record, sizeof record);
        }
        size_t end = MIN(at + sizeof record + record.size, size), start = at + sizeof chain;
        chain = evb_kernel()->checksum(chain, journal + start, end - start);
        memcpy(journal + at, &chain, sizeof chain);
        at = end + attached;
    }
}

bool sketch_is_forged(const uint8_t *data, size_t size)
{
    struct {
        struct sketch sketch;
        union {
            struct sketch_runs runs;
            struct sketch_parts parts;
        };
    } start;
    memset(&start, 0, sizeof start);
    memcpy(&start, data, MIN(size, sizeof start));
    uint32_t format = start.sketch.header.format;
    bool forged = false;
    for (size_t i = 0; i < 3; i++)
        forged |= format == 2 ? start.parts.pokes[i].bits : format == 3 && start.runs.pokes[i].size;
    return forged;
}

const char *sketch_write(const uint8_t *data, size_t size, const char *path, size_t *file_size)
{
    struct sketch sketch;
    memcpy(&sketch, data, sizeof sketch);
    data += sizeof sketch;
    size -= sizeof sketch;

    struct evb_header header = sketch.header;
    size_t claimed = header.format == 3 ? sizeof(struct sketch_runs)
                     : header.format == 2
                         ? sizeof(struct sketch_parts)
                         : header.tiers * sizeof(struct evb_entry) + header.origins * 8UL;
    size_t table = MIN(claimed, size), journal = size - table;
    memset(file, 0, EVB_TABLE_OFFSET + SKETCH_BYTES_MAX);
    memcpy(file + EVB_TABLE_OFFSET, data, table);
    size_t end = header.format == 3   ? fill_runs(&header, data, table)
                 : header.format == 2 ? fill_parts(&header, data, table)
                                      : fill_tiers(&header, &sketch, table == claimed);
    size_t image_end = header.format == 3 ? header.image_bytes : end;
    fill_header(&header, &sketch, image_end);
    fill_slots(&sketch, end);
    memcpy(file + end, data + table, journal);
    end += journal;
    chain_records(&header, file + image_end, end - image_end);

    if (sketch.flip && sketch.flip <= end)
        file[sketch.flip - 1] ^= 0x10;
    *file_size = sketch.cut <= end ? end - sketch.cut : end;
    FILE *stream = fopen(path, "wb");
    EXPECT(stream && fwrite(file, 1, *file_size, stream) == *file_size && fclose(stream) == 0);
    return file;
}
