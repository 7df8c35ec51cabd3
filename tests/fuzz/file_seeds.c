/* Writes sketches of real filters of every kind into the working directory. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sketch.h"

#include <string.h>

#define FILTER "seed.bloom"

static struct sketch sketch = {.line = {0x1000, 0, 0x30, 0xf00000000, 1, 0, 0x100000, 0x11, 2}};

/* Its first part is small; or has 6-byte entries; or is so large that keys are read one by one. */
static void write_parts(FILE *stream, unsigned count)
{
    struct sketch_parts parts = {.first_lines = (const uint16_t[]){0, 300, 3000}[count % 3]};
    for (uint64_t key = 0; key < SKETCH_KEYS; key++) {
        parts.digests[key] = evb_kernel()->checksum(0, &key, sizeof key);
        parts.labels[key] = (uint8_t)(key * 37 + count * 64);
    }
    for (uint64_t i = 1; i < 12; i++) /* these crowd the first key's line */
        parts.digests[SKETCH_KEYS - i] = parts.digests[0] + i;
    for (int64_t i = 0; i < 15; i++)
        parts.expires[i] = sketch.now + (i - 3) * 125;
    fwrite(&parts, sizeof parts, 1, stream);
}

static void write_sketch(void)
{
    static char file[SKETCH_MEMORY];
    static unsigned count;
    FILE *stream = fopen(FILTER, "rb");
    EXPECT(stream);
    size_t size = fread(file, 1, sizeof file, stream);
    fclose(stream);
    const struct evb_header *header = memcpy(&sketch.header, file, sizeof sketch.header);
    size_t journal = size - header->image_bytes;
    sketch.synced[0] = UINT32_MAX;
    sketch.synced[1] = count % 3 ? 0 : journal;

    char name[32];
    snprintf(name, sizeof name, "sketch-%u", count++);
    stream = fopen(name, "wb");
    EXPECT(stream);
    fwrite(&sketch, sizeof sketch, 1, stream);
    if (header->format == 2)
        write_parts(stream, count);
    fwrite(file + EVB_TABLE_OFFSET, 1,
           header->tiers * sizeof(struct evb_entry) + header->origins * sizeof(uint64_t), stream);
    fwrite(file + header->image_bytes, 1, journal, stream);
    EXPECT(fclose(stream) == 0);
}

static void add_keys(evb_filter *filter, uint64_t end)
{
    for (uint64_t key = 0; key < end; key++) {
        sketch.now += 40;
        EXPECT(evb_add(filter, &key, sizeof key) >= 0);
    }
}

static void sketch_filter(evb_options options)
{
    options.size = sizeof options;
    options.flags = EVB_NO_SYNC;
    options.clock = sketch_clock;
    options.context = &sketch;
    evb_filter *filter;
    EXPECT(evb_create(FILTER, &options, &filter) == 0);
    add_keys(filter, SKETCH_KEYS);
    EXPECT(evb_commit(filter) == 0);
    write_sketch();
    if (options.variant >= EVB_SCALABLE)
        add_keys(filter, 10 * SKETCH_KEYS);
    EXPECT(evb_checkpoint(filter) == 0);
    add_keys(filter, 4);
    EXPECT(evb_commit(filter) == 0);
    evb_remove(filter, &(uint64_t){1}, sizeof(uint64_t)); /* bit filters refuse */
    EXPECT(evb_close(filter) == 0);
    write_sketch();
    EXPECT(evb_drop(FILTER) == 0);
}

int main(void)
{
    for (uint32_t variant = EVB_CLASSIC; variant <= EVB_SCALABLE_COUNTING; variant++)
        for (uint32_t layout = EVB_LINES; layout <= EVB_TEXTBOOK; layout++)
            sketch_filter((evb_options){.variant = variant,
                                        .layout = layout,
                                        .capacity = variant >= EVB_SCALABLE ? 1 : SKETCH_KEYS,
                                        .fpr = (variant + layout) % 2 ? 1e-2 : 1e-9});
    sketch_filter((evb_options){.variant = EVB_SCALABLE, .capacity = 8, .ttl = 1});
    for (uint64_t i = 0; i < 6; i++)
        sketch_filter((evb_options){.variant = EVB_QUOTIENT, .ttl = i % 2});
    sketch_filter((evb_options){.variant = EVB_COUNTING, .cells = 99, .hashes = 3});
    sketch_filter((evb_options){.variant = EVB_CLASSIC, .capacity = 100000}); /* two chunks */
    return 0;
}
