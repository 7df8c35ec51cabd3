#include "core/runs/piece.h"

#include "core/kernel.h"

static_assert(sizeof(struct evb_piece_entry) == 40, "the entry is stored as it stands");

/* Buckets average from half of this many entries up to this many. A lookup compares 32 tags at
 * once, and only one bucket in 200 has more. */
enum { BUCKET_ENTRIES = 20 };

bool evb_piece_lay_out(const struct evb_piece_entry *entry, struct evb_piece_layout *layout)
{
    if (entry->first > entry->last || !entry->count || !entry->times ||
        entry->times > EVB_PIECE_TIMES_MAX || entry->shift < EVB_TAG_BITS || entry->shift > 63 ||
        (entry->last - entry->first) >> entry->shift >= entry->count + 1U ||
        (entry->last - entry->first) >> entry->shift >= UINT16_MAX || entry->time < 0 ||
        entry->zero[0] | entry->zero[1] | entry->zero[2])
        return false;
    uint32_t buckets = ((entry->last - entry->first) >> entry->shift) + 1;
    unsigned label_bits = entry->times > 1 ? 32 - __builtin_clz(entry->times - 1U) : 0;
    unsigned remainder_bits = entry->shift - EVB_TAG_BITS, width = remainder_bits + label_bits;
    uint32_t directory = label_bits ? entry->times * sizeof(int64_t) : 0;
    uint32_t tags = directory + (buckets + 2) * sizeof(uint16_t), remainders = tags + entry->count;
    uint32_t size = roundup(remainders + howmany(entry->count * width, 8) + EVB_PIECE_PADDING, 8);
    uint32_t start = (howmany(size, EVB_CHECKED_BYTES) + 1) * sizeof(uint64_t);
    *layout = (struct evb_piece_layout){
        start,        start + directory, start + tags,   start + remainders,
        start + size, buckets,           remainder_bits, width};
    return layout->size <= EVB_PIECE_BYTES_MAX;
}

size_t evb_piece_block_start(const struct evb_piece_entry *entry,
                             const struct evb_piece_layout *layout, size_t block)
{
    size_t into_block = (entry->offset + layout->times) % EVB_CHECKED_BYTES;
    return block ? MIN(layout->times + block * EVB_CHECKED_BYTES - into_block, layout->size)
                 : layout->times;
}

/* The seed has the nonce and the offset, so a block that is moved, or comes from another filter,
 * fails its checksum. */
uint64_t evb_piece_checksum(const struct evb_piece_entry *entry,
                            const struct evb_piece_layout *layout, const uint8_t *bytes,
                            size_t block, uint64_t nonce)
{
    size_t start = evb_piece_block_start(entry, layout, block);
    return evb_kernel()->checksum(nonce + entry->offset + start, bytes + start,
                                  evb_piece_block_start(entry, layout, block + 1) - start);
}

/* ---- Writing ---- */

struct evb_piece_entry evb_piece_plan(const uint64_t *digests, size_t count, const int64_t *times,
                                      size_t time_count)
{
    uint64_t span = digests[count - 1] - digests[0];
    unsigned shift = EVB_TAG_BITS;
    while (shift < 63 && span >> shift >= howmany(2 * count, BUCKET_ENTRIES))
        shift++;
    return (struct evb_piece_entry){.first = digests[0],
                                    .last = digests[count - 1],
                                    .time = time_count == 1 ? times[0] : 0,
                                    .count = count,
                                    .times = time_count,
                                    .shift = shift};
}

struct packer {
    uint8_t *next;
    uint64_t word;
    unsigned filled; /* bits of the word, fewer than 8 between calls */
};

EVB_INLINE void pack(struct packer *packer, uint64_t bits, unsigned width)
{
    packer->word |= bits << packer->filled;
    packer->filled += width;
    memcpy(packer->next, &packer->word, sizeof packer->word);
    packer->next += packer->filled / 8;
    packer->word >>= packer->filled & ~7U;
    packer->filled %= 8;
}

/* Each entry stores its own index, plus 1, as the end of its bucket. The bucket's last entry does
 * so last, and no branch is needed to find it. */
EVB_INLINE void encode_entries(struct evb_piece_entry entry, struct evb_piece_layout layout,
                               const uint64_t *digests, const uint16_t *labels, uint8_t *bytes)
{
    struct packer packer = {.next = bytes + layout.remainders};
    uint8_t *ends = bytes + layout.directory + sizeof(uint16_t), *tags = bytes + layout.tags;
    uint64_t mask = (UINT64_C(1) << layout.remainder_bits) - 1;
    for (size_t i = 0; i < entry.count; i++) {
        uint64_t distance = digests[i] - entry.first, top = distance >> layout.remainder_bits;
        uint16_t end = i + 1;
        memcpy(ends + (top >> EVB_TAG_BITS) * sizeof end, &end, sizeof end);
        tags[i] = (uint8_t)top;
        pack(&packer, distance & mask, layout.remainder_bits);
        if (labels)
            pack(&packer, labels[i], layout.width - layout.remainder_bits);
    }
}

void evb_piece_encode(const struct evb_piece_entry *entry, const struct evb_piece_layout *layout,
                      const uint64_t *digests, const uint16_t *labels, const int64_t *times,
                      uint64_t nonce, uint8_t *bytes)
{
    enum { UNUSED_MAX = EVB_PIECE_PADDING + 8 };
    uint8_t *directory = bytes + layout->directory;
    memcpy(bytes + layout->times, times, layout->directory - layout->times);
    memset(directory, 0, layout->tags - layout->directory);
    memset(bytes + layout->size - UNUSED_MAX, 0, UNUSED_MAX);
    if (entry->times > 1)
        encode_entries(*entry, *layout, digests, labels, bytes);
    else
        encode_entries(*entry, *layout, digests, NULL, bytes);
    /* An empty bucket ends where the one before it does. */
    uint16_t end = 0;
    for (size_t bucket = 1; bucket <= layout->buckets + 1U; bucket++) {
        end = MAX(end, evb_bucket_start(directory, bucket));
        memcpy(directory + bucket * sizeof end, &end, sizeof end);
    }
    for (size_t block = 0; block < evb_piece_blocks(layout); block++) {
        uint64_t checksum = evb_piece_checksum(entry, layout, bytes, block, nonce);
        memcpy(bytes + block * sizeof checksum, &checksum, sizeof checksum);
    }
}

/* ---- Reading ---- */

EVB_INLINE uint64_t tag_and_remainder(const struct evb_piece_layout *layout, const uint8_t *bytes,
                                      size_t index)
{
    return (uint64_t)bytes[layout->tags + index] << layout->remainder_bits |
           evb_piece_remainder(layout, bytes, index);
}

bool evb_directory_is_sound(const struct evb_piece_entry *entry,
                            const struct evb_piece_layout *layout, const uint8_t *bytes)
{
    const uint8_t *directory = bytes + layout->directory;
    bool sound = evb_bucket_start(directory, 0) == 0 &&
                 evb_bucket_start(directory, layout->buckets) == entry->count &&
                 evb_bucket_start(directory, layout->buckets + 1U) == entry->count;
    for (size_t bucket = 0; bucket < layout->buckets; bucket++)
        sound &= evb_bucket_start(directory, bucket) <= evb_bucket_start(directory, bucket + 1);
    return sound;
}

size_t evb_piece_rank(const struct evb_piece_entry *entry, const struct evb_piece_layout *layout,
                      const uint8_t *bytes, uint64_t digest)
{
    if (digest < entry->first || digest >= entry->last)
        return digest < entry->first ? 0 : entry->count;
    uint64_t distance = digest - entry->first, bucket = distance >> entry->shift;
    size_t high = MIN(evb_bucket_start(bytes + layout->directory, bucket + 1), entry->count);
    size_t low = MIN(evb_bucket_start(bytes + layout->directory, bucket), high);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (tag_and_remainder(layout, bytes, middle) <= distance - (bucket << entry->shift))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Writes each bucket's number to the item of its first entry, and 0 to the other items. The decoder
 * then carries the greatest number forward. A loop over each bucket's entries would mispredict its
 * end. */
static void number_buckets(const struct evb_piece_entry *entry, const uint8_t *directory,
                           struct evb_range range, uint64_t *items)
{
    size_t count = range.end - range.first;
    uint64_t bucket = (MAX(range.least, entry->first) - entry->first) >> entry->shift;
    uint64_t last = (MIN(range.most, entry->last) - entry->first) >> entry->shift;
    memset(items, 0, count * sizeof *items);
    for (items[0] = bucket; bucket++ < last;) {
        size_t place = evb_bucket_start(directory, bucket) - range.first;
        if (place < count)
            items[place] = bucket;
    }
}

EVB_INLINE bool decode_entries(struct evb_piece_entry entry, struct evb_piece_layout layout,
                               const uint8_t *bytes, struct evb_range range, unsigned label_bits,
                               uint64_t first_label, bool labelled, uint64_t *items)
{
    uint64_t bucket = 0, least = 0, base = entry.first - range.least, label = 0;
    bool wrong = false;
    for (size_t i = range.first; i < range.end; i++, items++) {
        bucket = MAX(bucket, *items);
        uint64_t place = base + (bucket << entry.shift | tag_and_remainder(&layout, bytes, i));
        wrong |= place < least;
        least = place + 1;
        if (labelled) {
            label = evb_piece_label(&layout, bytes, i);
            wrong |= label >= entry.times;
        }
        *items = (place << label_bits) + first_label + label;
        wrong |= place > range.most - range.least;
    }
    return !wrong;
}

bool evb_piece_decode(const struct evb_piece_entry *entry, const struct evb_piece_layout *layout,
                      const uint8_t *bytes, struct evb_range range, unsigned label_bits,
                      uint64_t first_label, uint64_t *items)
{
    number_buckets(entry, bytes + layout->directory, range, items);
    return entry->times > 1
               ? decode_entries(*entry, *layout, bytes, range, label_bits, first_label, true, items)
               : decode_entries(*entry, *layout, bytes, range, label_bits, first_label, false,
                                items);
}
