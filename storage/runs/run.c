#include "storage/runs/run.h"

#include <stdlib.h>

static_assert(sizeof(struct evb_run_entry) == 24, "the entry is stored as it stands");
static_assert(EVB_PIECE_BYTES_MAX / EVB_CHECKED_BYTES + 2 <= EVB_PIECE_BLOCKS_MAX, "a bit each");

/* A run's last piece may be small. Reading it costs less than mapping it, and LMDB keeps a small
 * value among others, in a page that moves. */
static bool is_copied(const struct evb_piece *piece)
{
    return piece->layout.size <= EVB_VIEWED_BYTES_MIN;
}

static void free_run(struct evb_run *run)
{
    for (size_t i = 0; run->pieces && i < run->entry.pieces; i++)
        if (is_copied(&run->pieces[i]))
            free((void *)run->pieces[i].bytes);
    free(run->pieces);
    free(run->index.slots);
    free(run->index.fences);
}

static int impossible_list(void)
{
    return evb_fail(EVB_EDAMAGED, "damaged: the manifest's values are impossible");
}

/* With four slots to a piece, most slots lie within one piece. */
static int make_index(struct evb_run *run)
{
    struct evb_run_index *index = &run->index;
    size_t pieces = run->entry.pieces;
    index->shift = (unsigned)__builtin_clzll(4 * pieces);
    size_t slots = (UINT64_MAX >> index->shift) + 1;
    index->slots = malloc((slots + 1) * sizeof *index->slots);
    index->fences = aligned_alloc(alignof(struct evb_fence), pieces * sizeof *index->fences);
    if (!index->slots || !index->fences)
        return evb_no_memory();
    for (size_t i = 0; i < pieces; i++) {
        const struct evb_piece *piece = &run->pieces[i];
        index->fences[i] = (struct evb_fence){i + 1 < pieces ? piece->entry.last : UINT64_MAX,
                                              piece->entry.first,
                                              NULL,
                                              piece->entry.count,
                                              piece->layout.buckets,
                                              piece->entry.shift};
    }
    for (size_t slot = 0, piece = 0; slot < slots; slot++) {
        while (index->fences[piece].limit < slot << index->shift)
            piece++;
        index->slots[slot] = piece;
    }
    index->slots[slots] = pieces - 1;
    return 0;
}

static int make_run(struct evb_run *run, const struct evb_piece_entry *entries, uint64_t end)
{
    if (!run->entry.pieces)
        return 0;
    if (!(run->pieces = calloc(run->entry.pieces, sizeof *run->pieces)))
        return evb_no_memory();
    for (size_t i = 0; i < run->entry.pieces; i++) {
        struct evb_piece *piece = &run->pieces[i];
        piece->entry = entries[i];
        if (!evb_piece_lay_out(&piece->entry, &piece->layout) || piece->entry.offset > end ||
            piece->layout.size > end - piece->entry.offset ||
            (i && piece->entry.first <= entries[i - 1].last) ||
            (run->entry.inputs && piece->entry.last >= run->entry.next))
            return impossible_list();
        run->entries += piece->entry.count;
        run->bytes += piece->layout.size;
    }
    return make_index(run);
}

static bool has_pieces(const struct evb_run *run, const struct evb_piece_entry *entries,
                       size_t count)
{
    bool same = run->entry.pieces == count;
    for (size_t i = 0; same && i < count; i++)
        same = memcmp(&run->pieces[i].entry, &entries[i], sizeof *entries) == 0;
    return same;
}

/* A run that is kept shares its memory with the old list until the new one is whole. */
static int read_list(const struct evb_runs *old, struct evb_runs *made, const char *list,
                     size_t size, uint64_t end)
{
    for (size_t at = 0, inputs = 0, older = 0, bytes = 0; at < size || inputs;) {
        struct evb_run_entry entry;
        if (size - at < sizeof entry)
            return impossible_list();
        memcpy(&entry, list + at, sizeof entry);
        const struct evb_piece_entry *entries = (const void *)(list + (at += sizeof entry));
        if (entry.pieces > (size - at) / sizeof *entries ||
            (entry.inputs ? inputs : !entry.pieces) ||
            (made->count && entry.commit > made->runs[made->count - 1].entry.commit))
            return impossible_list();
        at += entry.pieces * sizeof *entries;
        inputs = entry.inputs ? entry.inputs : inputs - (inputs > 0);

        struct evb_run *grown = realloc(made->runs, (made->count + 1) * sizeof *grown);
        if (!grown)
            return evb_no_memory();
        struct evb_run *run = &(made->runs = grown)[made->count++];
        size_t same = older;
        while (same < old->count && !has_pieces(&old->runs[same], entries, entry.pieces))
            same++;
        *run = same < old->count ? old->runs[same] : (struct evb_run){0};
        run->entry = entry;
        if (same < old->count)
            older = same + 1;
        else
            TRY(make_run(run, entries, end));
        /* By listing one piece many times, a small file could take hours to read. */
        if ((bytes += run->bytes) > end)
            return impossible_list();
    }
    return 0;
}

/* Frees those of the runs that `kept` does not share. */
static void free_runs(struct evb_runs *runs, const struct evb_runs *kept)
{
    for (size_t i = 0; i < runs->count; i++) {
        bool shared = false;
        for (size_t j = 0; j < kept->count; j++)
            shared |= kept->runs[j].pieces == runs->runs[i].pieces;
        if (!shared)
            free_run(&runs->runs[i]);
    }
    free(runs->runs);
}

int evb_runs_read(struct evb_runs *runs, const char *list, size_t size, uint64_t end)
{
    struct evb_runs made = {0};
    int result = read_list(runs, &made, list, size, end);
    if (result < 0) {
        free_runs(&made, runs);
        return result;
    }
    free_runs(runs, &made);
    runs->runs = made.runs;
    runs->count = made.count;
    return 0;
}

size_t evb_list_division(const char *list, size_t size)
{
    struct evb_run_entry entry;
    for (size_t at = 0; at + sizeof entry <= size;
         at += sizeof entry + entry.pieces * sizeof(struct evb_piece_entry)) {
        memcpy(&entry, list + at, sizeof entry);
        if (!entry.pieces && !entry.inputs)
            return at;
    }
    return size;
}

void evb_runs_clear(struct evb_runs *runs)
{
    free_runs(runs, &(struct evb_runs){0});
    evb_mapping_clear(&runs->mapping);
    *runs = EVB_RUNS(NULL, 0);
}

uint64_t evb_runs_entries(const struct evb_runs *runs, uint64_t commit)
{
    uint64_t entries = 0;
    for (size_t i = 0; i < runs->count; i++)
        if (!runs->runs[i].entry.inputs && runs->runs[i].entry.commit >= commit)
            entries += runs->runs[i].entries;
    return entries;
}

/* ---- Pieces ---- */

static int find_bytes(struct evb_runs *runs, struct evb_piece *piece)
{
    const uint8_t *bytes = NULL;
    uint64_t offset = piece->entry.offset;
    size_t size = piece->layout.size;
    if (!is_copied(piece)) {
        TRY(runs->store->ops->view(runs->store, &runs->mapping, offset, size, &bytes));
    } else {
        uint8_t *copy = malloc(size);
        int result = copy ? evb_store_read(runs->store, offset, copy, size) : evb_no_memory();
        if (result < 0) {
            free(copy);
            return result;
        }
        bytes = copy;
    }
    atomic_store_explicit(&piece->bytes, bytes, memory_order_release);
    return 0;
}

int evb_piece_open(struct evb_runs *runs, struct evb_piece *piece)
{
    if (piece->bytes)
        return 0;
    pthread_mutex_lock(&runs->mapping_mutex);
    int result = piece->bytes ? 0 : find_bytes(runs, piece);
    pthread_mutex_unlock(&runs->mapping_mutex);
    return result;
}

void evb_piece_read_ahead(const struct evb_piece *piece, size_t start, size_t size)
{
    if (!is_copied(piece))
        evb_read_ahead(piece->bytes + start, size);
}

int evb_piece_verify(const struct evb_runs *runs, struct evb_piece *piece, size_t block)
{
    const uint8_t *bytes = piece->bytes;
    size_t start = evb_piece_block_start(&piece->entry, &piece->layout, block);
    uint64_t stored, bit = UINT64_C(1) << block % 64;
    memcpy(&stored, bytes + block * sizeof stored, sizeof stored);
    if (stored != evb_piece_checksum(&piece->entry, &piece->layout, bytes, block, runs->nonce))
        return evb_fail(EVB_EDAMAGED, "damaged: the block at byte %" PRIu64 " fails its checksum",
                        piece->entry.offset + start);
    if (!(piece->verified[block / 64] & bit))
        piece->verified[block / 64] |= bit;
    return 0;
}

/* A page that was verified may since have been evicted and read again, and a merge must not pass
 * damage on under new checksums. */
int evb_piece_verify_whole(struct evb_runs *runs, const struct evb_run *run, size_t index)
{
    for (size_t i = index; i < MIN(index + 2, run->entry.pieces); i++) {
        TRY(evb_piece_open(runs, &run->pieces[i]));
        evb_piece_read_ahead(&run->pieces[i], 0, run->pieces[i].layout.size);
    }
    for (size_t block = 0; block < evb_piece_blocks(&run->pieces[index].layout); block++)
        TRY(evb_piece_verify(runs, &run->pieces[index], block));
    const struct evb_piece *piece = &run->pieces[index];
    return evb_directory_is_sound(&piece->entry, &piece->layout, piece->bytes)
               ? 0
               : evb_piece_impossible(piece);
}

int evb_piece_impossible(const struct evb_piece *piece)
{
    return evb_fail(EVB_EDAMAGED, "damaged: the piece at byte %" PRIu64 " has impossible entries",
                    piece->entry.offset);
}
