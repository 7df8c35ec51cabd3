/* Finding a block of digests in sorted runs.
 *
 * A digest needs up to three fetches from a run: its bucket in the directory, the bucket's tags,
 * and a remainder. The kernel makes the first two (core/runs/probe.h). This file sees that each
 * block is verified before it is used, and that where the runs are not cached, the pages of each
 * step are asked for together. */
#include "core/kernel.h"
#include "storage/runs/run.h"

enum {
    /* A run counts as cold if more than one digest in this many reads the disk. Asking ahead for a
     * cached page costs about a hundredth of waiting for a page that is not cached. */
    DIGESTS_PER_MISS = 64,
    FEW = 8, /* digests, too few to gain by asking ahead */
    /* Once lookups have needed this many blocks of a piece's directory and tags, about a quarter,
     * the others are verified too. Its lookups then check nothing. */
    BUSY_BLOCKS = 5
};

struct lookup {
    struct evb_runs *runs;
    const struct evb_run *run;
    struct evb_search *search;
    bool cold;
    struct evb_probes probes;
};

EVB_INLINE struct evb_piece *piece_of(const struct lookup *lookup, const struct evb_probe *probe)
{
    return &lookup->run->pieces[probe->fence - lookup->run->index.fences];
}

/* Verifies the blocks of some bytes, unless that has been done. */
EVB_INLINE int need(const struct lookup *lookup, struct evb_piece *piece, size_t start, size_t size)
{
    size_t last = evb_piece_block(&piece->entry, &piece->layout, start + size - 1);
    for (size_t block = evb_piece_block(&piece->entry, &piece->layout, start); block <= last;
         block++)
        if (!(atomic_load_explicit(&piece->verified[block / 64], memory_order_relaxed) >>
                  block % 64 &
              1))
            TRY(evb_piece_verify(lookup->runs, piece, block));
    return 0;
}

/* ---- Directories and tags that are not verified, or may not be cached ---- */

static size_t directory_entry(const struct evb_piece *piece, const struct evb_probe *probe)
{
    return piece->layout.directory + probe->bucket * sizeof(uint16_t);
}

/* Where the tags that the kernel will compare start. */
static size_t first_tag(const struct evb_piece *piece, const struct evb_probe *probe)
{
    size_t start = evb_bucket_start(piece->bytes + piece->layout.directory, probe->bucket);
    return piece->layout.tags + MIN(start, piece->entry.count);
}

static bool is_busy(const struct evb_piece *piece)
{
    size_t blocks = evb_piece_block(&piece->entry, &piece->layout, piece->layout.remainders) + 1;
    uint64_t verified = piece->verified[0] & UINT64_MAX >> (64 - MIN(blocks, 64));
    return (size_t)__builtin_popcountll(verified) >= MIN(blocks, BUSY_BLOCKS);
}

/* Opens the pieces and verifies the blocks that the kernel is about to read. If the run is cold,
 * each loop also asks the disk for all the pages that the next loop reads. */
static int prepare(struct lookup *lookup)
{
    struct evb_probes *probes = &lookup->probes;
    size_t count = lookup->cold ? lookup->search->count : probes->unready_count;
    for (size_t i = 0; i < count; i++) {
        if (lookup->cold)
            probes->unready[i] = i;
        struct evb_probe *probe = &probes->all[probes->unready[i]];
        struct evb_piece *piece = piece_of(lookup, probe);
        TRY(evb_piece_open(lookup->runs, piece));
        probe->directory = piece->bytes + piece->layout.directory;
        if (lookup->cold) /* with the checksums, which lie just before the directory */
            evb_piece_read_ahead(piece, 0, directory_entry(piece, probe) + 2 * sizeof(uint16_t));
    }
    for (size_t i = 0; i < count; i++) {
        struct evb_probe *probe = &probes->all[probes->unready[i]];
        struct evb_piece *piece = piece_of(lookup, probe);
        TRY(need(lookup, piece, directory_entry(piece, probe), 2 * sizeof(uint16_t)));
        if (lookup->cold && is_busy(piece) && !probe->fence->directory)
            evb_piece_read_ahead(piece, 0, piece->layout.remainders);
        else if (lookup->cold)
            evb_piece_read_ahead(piece, first_tag(piece, probe), EVB_BUCKET_MAX);
    }
    for (size_t i = 0; i < count; i++) {
        struct evb_probe *probe = &probes->all[probes->unready[i]];
        struct evb_piece *piece = piece_of(lookup, probe);
        if (is_busy(piece) && !probe->fence->directory) {
            TRY(need(lookup, piece, piece->layout.times,
                     piece->layout.remainders - piece->layout.times));
            probe->fence->directory = probe->directory;
        }
        TRY(need(lookup, piece, first_tag(piece, probe), EVB_BUCKET_MAX));
    }
    return 0;
}

/* ---- Remainders ---- */

/* Narrows an overfull bucket down to the one entry that could be the digest's. */
static int search_bucket(struct lookup *lookup, struct evb_candidate *candidate)
{
    struct evb_probe *probe = &lookup->probes.all[candidate->probe];
    struct evb_piece *piece = piece_of(lookup, probe);
    const struct evb_piece_layout *layout = &piece->layout;
    if (probe->start + probe->entries > piece->entry.count)
        return evb_piece_impossible(piece);
    TRY(need(lookup, piece, layout->tags + probe->start, probe->entries));
    TRY(need(lookup, piece, layout->remainders + probe->start * layout->width / 8,
             probe->entries * layout->width / 8 + 2));
    size_t rank = evb_piece_rank(&piece->entry, layout, piece->bytes,
                                 lookup->search->digests[candidate->probe]);
    candidate->same = rank > probe->start && piece->bytes[layout->tags + rank - 1] == probe->tag;
    probe->start = rank - candidate->same;
    return 0;
}

static int ask_for_remainders(struct lookup *lookup)
{
    for (size_t i = 0, count = lookup->probes.candidate_count; i < count; i++) {
        struct evb_candidate *candidate = &lookup->probes.candidates[i];
        if (!candidate->same)
            TRY(search_bucket(lookup, candidate));
        const struct evb_probe *probe = &lookup->probes.all[candidate->probe];
        const struct evb_piece *piece = piece_of(lookup, probe);
        size_t index = probe->start + __builtin_ctz(candidate->same | 1U << 31) % 31;
        size_t byte = piece->layout.remainders + index * piece->layout.width / 8;
        const uint8_t *bytes = atomic_load_explicit(&piece->bytes, memory_order_relaxed);
        if (lookup->cold)
            evb_piece_read_ahead(piece, byte, sizeof(uint64_t));
        __builtin_prefetch(bytes + byte);
        __builtin_prefetch(bytes + byte + sizeof(uint64_t) - 1);
    }
    return 0;
}

/* Returns 1, and gives the time, if this entry is the digest's. */
EVB_INLINE int match(const struct lookup *lookup, struct evb_piece *piece, size_t index,
                     uint64_t digest, int64_t *time)
{
    const struct evb_piece_layout *layout = &piece->layout;
    const uint8_t *bytes = atomic_load_explicit(&piece->bytes, memory_order_relaxed);
    if (index >= piece->entry.count)
        return evb_piece_impossible(piece);
    TRY(need(lookup, piece, layout->remainders + index * layout->width / 8, layout->width / 8 + 2));
    if (evb_piece_remainder(layout, bytes, index) !=
        ((digest - piece->entry.first) & ((UINT64_C(1) << layout->remainder_bits) - 1)))
        return 0;
    size_t label = 0;
    if (piece->entry.times > 1) {
        if ((label = evb_piece_label(layout, bytes, index)) >= piece->entry.times)
            return evb_piece_impossible(piece);
        TRY(need(lookup, piece, layout->times + label * sizeof *time, sizeof *time));
    }
    *time = evb_piece_time(&piece->entry, layout, bytes, label);
    return 1;
}

/* The last digest of the search takes the place of one that is found, so this goes from the end. */
static int compare_remainders(struct lookup *lookup)
{
    struct evb_search *search = lookup->search;
    for (size_t i = lookup->probes.candidate_count; i--;) {
        struct evb_candidate candidate = lookup->probes.candidates[i];
        const struct evb_probe *probe = &lookup->probes.all[candidate.probe];
        int found = 0;
        for (uint32_t same = candidate.same; same && !found; same &= same - 1)
            found = match(lookup, piece_of(lookup, probe), probe->start + __builtin_ctz(same),
                          search->digests[candidate.probe],
                          &search->times[search->places[candidate.probe]]);
        TRY(found);
        if (found) {
            search->digests[candidate.probe] = search->digests[--search->count];
            search->places[candidate.probe] = search->places[search->count];
        }
    }
    return 0;
}

static int find_in_run(struct lookup *lookup, const struct evb_kernel *kernel)
{
    struct evb_search *search = lookup->search;
    kernel->find_buckets(&lookup->run->index, search->digests, search->count, &lookup->probes);
    if (lookup->cold || lookup->probes.unready_count)
        TRY(prepare(lookup));
    kernel->compare_tags(search->count, &lookup->probes);
    TRY(ask_for_remainders(lookup));
    return compare_remainders(lookup);
}

/* Whether a run is cached is judged by the disk reads of its last block of digests. Each run is
 * judged by itself, since the oldest may be on the disk while all the others are cached. */
int evb_runs_find(struct evb_runs *runs, struct evb_search *search)
{
    const struct evb_kernel *kernel = evb_kernel();
    uint64_t pages = runs->count && search->count > FEW ? evb_pages_read() : 0;
    struct lookup lookup;
    lookup.runs = runs;
    lookup.search = search;
    for (size_t i = 0; i < runs->count && search->count; i++) {
        struct evb_run *run = &runs->runs[i];
        size_t count = search->count;
        if (run->entry.inputs)
            continue;
        lookup.run = run;
        lookup.cold = count > FEW && !atomic_load_explicit(&run->cached, memory_order_relaxed);
        TRY(find_in_run(&lookup, kernel));
        if (count <= FEW)
            continue;
        uint64_t before = pages;
        pages = evb_pages_read();
        if (lookup.cold == (pages - before <= count / DIGESTS_PER_MISS))
            run->cached = lookup.cold;
    }
    return 0;
}
