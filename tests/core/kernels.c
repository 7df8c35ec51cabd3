/* Every kernel that this processor runs, and the textbook layout, against a reference that follows
 * the format with a byte for each cell and takes nothing from core/digest.h. */
#include "core/kernel.h"
#include "core/pages.h"
#include "tests/support/system.h"

#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1 /* or GCC fails at -Og */
#include <xxhash.h>

/* ---- The reference ---- */

struct pair {
    struct evb_tier tier;
    uint8_t *cells;
    unsigned limit;
};

static uint64_t high_half(uint64_t a, uint64_t b)
{
    return (uint64_t)((unsigned __int128)a * b >> 64);
}

static uint64_t draw(uint64_t start, uint64_t nth)
{
    uint64_t x = start + nth * 0x9e3779b97f4a7c15, y = x ^ 0xb7e151628aed2a6b;
    return x * y ^ high_half(x, y);
}

static unsigned positions_of(const struct evb_shape *shape, evb_digest digest, uint64_t *positions)
{
    uint64_t per_word = 64 / shape->cell_bits, lines = shape->cells / per_word / 8;
    unsigned count = 0;
    for (uint64_t probe = 0; probe < shape->probes; probe++) {
        if (shape->layout == EVB_TEXTBOOK) {
            uint64_t start = probe % 2 ? digest.low ^ digest.high : digest.low;
            positions[count++] = high_half(draw(start, probe + 1), shape->cells);
            continue;
        }
        uint64_t line = high_half(probe ? draw(digest.low, 2 * probe) : digest.low, lines);
        uint64_t choices = draw(digest.low ^ digest.high, 2 * probe + 1);
        for (uint64_t word = 0; word < 8; word++)
            positions[count++] = (line * 8 + word) * per_word + (choices >> 8 * word) % per_word;
    }
    return count;
}

static unsigned least_cell(const struct pair *pair, evb_digest digest)
{
    uint64_t positions[EVB_KEY_CELLS_MAX];
    unsigned least = pair->limit;
    for (unsigned i = positions_of(&pair->tier.shape, digest, positions); i--;)
        least = MIN(least, pair->cells[positions[i]]);
    return least;
}

static bool in_window(const struct evb_window *window, uint64_t line)
{
    return line >= window->first && line < window->first + window->lines &&
           (!window->chunks || window->chunks[line / EVB_CHUNK_LINES] == window->state);
}

/* Moves the key's cells that lie in the window, or all of them if it is NULL. */
static void move_cells(struct pair *pair, evb_digest digest, int by,
                       const struct evb_window *window)
{
    uint64_t positions[EVB_KEY_CELLS_MAX];
    for (unsigned i = positions_of(&pair->tier.shape, digest, positions); i--;) {
        uint8_t *cell = &pair->cells[positions[i]];
        if ((!window || in_window(window, positions[i] * pair->tier.shape.cell_bits / 512)) &&
            *cell != pair->limit && *cell + by >= 0)
            *cell += by;
    }
}

static unsigned cell_in(const uint64_t *words, unsigned bits, uint64_t position)
{
    return ((const uint8_t *)words)[position * bits / 8] >> position * bits % 8 & ((1 << bits) - 1);
}

static void require_alike(const struct pair *pair)
{
    unsigned bits = pair->tier.shape.cell_bits;
    for (uint64_t i = 0; i < pair->tier.lines * 512 / bits; i++)
        REQUIRE(cell_in(pair->tier.words, bits, i) == pair->cells[i]);
}

/* ---- The cases ---- */

static const struct evb_kernel *kernels[EVB_KERNELS_MAX];

/* Loops run once for each kernel, and those on tiers once more for the textbook layout. */
static const struct evb_kernel *kernel_for(int run)
{
    return (size_t)run < evb_kernels(kernels) ? kernels[run] : NULL;
}

static struct pair make_pair(int run, unsigned bits, unsigned probes, uint64_t lines)
{
    const struct evb_kernel *kernel = kernel_for(run);
    struct evb_shape shape = {.cells = lines * 512 / bits - (kernel ? 0 : 37),
                              .layout = kernel ? EVB_LINES : EVB_TEXTBOOK,
                              .cell_bits = bits,
                              .probes = kernel ? probes : probes * probes};
    REQUIRE(evb_shape_valid(&shape));
    struct pair pair = {
        {.shape = shape, .lines = evb_shape_lines(&shape), .ops = &evb_textbook_ops},
        allocate(lines, 512),
        (1U << bits) - 1};
    if (kernel)
        pair.tier.ops = bits == 1 ? &kernel->bits : &kernel->counters;
    pair.tier.words = evb_pages_allocate(evb_shape_bytes(&shape));
    REQUIRE(pair.tier.words);
    return pair;
}

static void free_pair(struct pair *pair)
{
    evb_pages_free(pair->tier.words, evb_shape_bytes(&pair->tier.shape));
    free(pair->cells);
}

/* One of `pool` digests, half of them wide, with the extremes among them. */
static evb_digest any_digest(uint64_t *random, uint64_t pool)
{
    uint64_t which = next_random(random) % pool, state = which << 32;
    if (which < 2)
        return (evb_digest){-which, -which};
    uint64_t low = next_random(&state);
    return (evb_digest){low, which % 2 ? next_random(&state) : 0};
}

struct block {
    evb_digest digests[EVB_BLOCK];
    struct evb_picks keys;
};

static void require_picks(const struct evb_picks *got, const struct evb_picks *wanted)
{
    REQUIRE(got->count == wanted->count);
    REQUIRE(memcmp(got->index, wanted->index, got->count * sizeof *got->index) == 0);
}

static void check_queries(const struct pair *pair, const struct block *block)
{
    const struct evb_tier *tier = &pair->tier;
    struct evb_picks hits, wanted = {0};
    for (size_t i = 0; i < block->keys.count; i++) {
        uint16_t key = block->keys.index[i];
        unsigned least = least_cell(pair, block->digests[key]);
        REQUIRE(tier->ops->count(tier, block->digests[key]) == least);
        if (least)
            wanted.index[wanted.count++] = key;
    }
    tier->ops->find(tier, block->digests, &block->keys, &hits);
    require_picks(&hits, &wanted);
    hits = block->keys;
    tier->ops->find(tier, block->digests, &hits, &hits);
    require_picks(&hits, &wanted);
}

static void check_adds(struct pair *pair, const struct block *block, bool singly)
{
    const struct evb_tier *tier = &pair->tier;
    struct evb_picks fresh = {0}, wanted = {0};
    for (size_t i = 0; i < block->keys.count; i++) {
        uint16_t key = block->keys.index[i];
        if (!least_cell(pair, block->digests[key]))
            wanted.index[wanted.count++] = key;
        move_cells(pair, block->digests[key], 1, NULL);
        if (singly && tier->ops->add_one(tier, block->digests[key]))
            fresh.index[fresh.count++] = key;
    }
    if (!singly)
        tier->ops->add(tier, block->digests, &block->keys, &fresh);
    require_picks(&fresh, &wanted);
}

static void check_removals(struct pair *pair, const struct block *block, bool singly,
                           uint64_t *outcomes)
{
    uint8_t results[EVB_BLOCK] = {0};
    if (!singly)
        pair->tier.ops->remove(&pair->tier, block->digests, &block->keys, results);
    for (size_t i = 0; i < block->keys.count; i++) {
        uint16_t key = block->keys.index[i];
        unsigned least = least_cell(pair, block->digests[key]);
        if (singly)
            results[key] = pair->tier.ops->remove_one(&pair->tier, block->digests[key]);
        REQUIRE(results[key] == (least == 15 ? EVB_STUCK : least ? EVB_REMOVED : EVB_ABSENT));
        outcomes[results[key]]++;
        if (least)
            move_cells(pair, block->digests[key], -1, NULL);
    }
}

/* The lengths lie on both sides of the distances that the loops prefetch by. */
static void exercise(struct pair *pair, uint64_t *random, bool removes_singly, uint64_t *outcomes)
{
    static const size_t lengths[] = {0, 1, 5, 16, 17, 47, 49, 96, 97, 200, EVB_BLOCK, EVB_BLOCK};
    for (size_t step = 0; step < 3 * COUNT(lengths); step++) {
        struct block block = {0};
        for (size_t i = 0; i < lengths[step / 3]; i++) {
            block.digests[i] = any_digest(random, i % 8 ? 3000 : 8);
            if (step % 2 || next_random(random) % 4)
                block.keys.index[block.keys.count++] = i;
        }
        check_queries(pair, &block);
        if (step % 3 < 2)
            check_adds(pair, &block, step % 3);
        else if (pair->limit > 1)
            check_removals(pair, &block, removes_singly, outcomes);
        require_alike(pair);
    }
}

static void exercise_shapes(int run, unsigned bits, bool removes_singly)
{
    uint64_t random = 1, outcomes[EVB_STUCK + 1] = {0};
    for (unsigned probes = 1; probes <= EVB_LINE_PROBES_MAX; probes++) {
        for (uint64_t lines = 1; lines < 200; lines = lines * 12 + 1) {
            struct pair pair = make_pair(run, bits, probes, lines);
            exercise(&pair, &random, removes_singly, outcomes);
            free_pair(&pair);
        }
    }
    if (bits == 4)
        ck_assert(outcomes[EVB_ABSENT] && outcomes[EVB_REMOVED] && outcomes[EVB_STUCK]);
}

START_TEST(operations_match_the_reference)
{
    exercise_shapes(_i, 1, false);
    exercise_shapes(_i, 4, false);
    exercise_shapes(_i, 4, true);
}

/* The list is no longer than the kernel is told, so a sanitizer sees any read past it. */
static void check_hashing(struct pair *pair, int run, size_t count, size_t following,
                          uint64_t *random)
{
    static const char text[] =
        "Keys of every length are cut from this text, so that they take each of the "
        "paths through XXH3 that the kernel inlines, and also the one for longer keys that it "
        "calls.";
    evb_key *keys = allocate(count + following, sizeof *keys);
    evb_digest digests[EVB_BLOCK];
    for (size_t i = 0; i < count + following; i++)
        keys[i] = (evb_key){text + next_random(random) % 12, next_random(random) % 150};
    kernel_for(run)->hash((struct evb_hashing){0}, keys, count, following, digests);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(digests[i].low == XXH3_64bits(keys[i].data, keys[i].size) && !digests[i].high);
        REQUIRE(pair->tier.ops->hash_contains(&pair->tier, keys[i].data, keys[i].size, 1) ==
                (least_cell(pair, digests[i]) != 0));
        pair->tier.ops->add_one(&pair->tier, digests[i]);
        move_cells(pair, digests[i], 1, NULL);
    }
    free(keys);
}

START_TEST(keys_are_hashed_in_blocks_and_on_their_way_to_a_tier)
{
    static const size_t lengths[] = {1, 13, 49, 64, 65, EVB_BLOCK};
    uint64_t random = 7;
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        for (unsigned probes = 1; probes <= EVB_LINE_PROBES_MAX; probes++) {
            struct pair pair = make_pair(_i, bits, probes, 150);
            for (size_t step = 0; step < COUNT(lengths); step++)
                check_hashing(&pair, _i, lengths[step], (step + probes) % 3 * 40, &random);
            require_alike(&pair);
            free_pair(&pair);
        }
    }
}

START_TEST(one_key_is_sought_in_every_tier)
{
    enum { TIERS = 4, KEYS = 200 };
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        struct pair pairs[TIERS];
        struct evb_tier tiers[TIERS];
        for (unsigned i = 0; i < TIERS; i++) {
            pairs[i] = make_pair(_i, bits, 1 + i, 100 + i);
            tiers[i] = pairs[i].tier;
        }
        for (uint64_t key = 0; key < KEYS; key++) {
            const struct evb_tier *holder = &tiers[key % TIERS];
            holder->ops->add_one(holder, (evb_digest){XXH3_64bits(&key, sizeof key), 0});
            for (size_t count = 0; count <= TIERS; count++)
                REQUIRE(holder->ops->hash_contains(tiers, &key, sizeof key, count) ==
                        (key % TIERS < count));
        }
        for (unsigned i = 0; i < TIERS; i++)
            free_pair(&pairs[i]);
    }
}

/* Each key goes to the tiers that the bits of its number name, so every set of claimants occurs. */
START_TEST(the_oldest_claimant_is_chosen)
{
    enum { TIERS = 4, KEYS = 20 << TIERS };
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        struct pair pairs[TIERS];
        struct evb_tier tiers[TIERS];
        uint64_t random = 8, chosen[TIERS] = {0};
        for (unsigned i = 0; i < TIERS; i++) {
            pairs[i] = make_pair(_i, bits, 1 + i, 7 + 12 * i);
            tiers[i] = pairs[i].tier;
        }
        for (unsigned key = 0; key < KEYS; key++) {
            evb_digest digest = any_digest(&random, 3000);
            size_t oldest = TIERS;
            for (size_t i = TIERS; i--;) {
                if (key >> i & 1) {
                    tiers[i].ops->add_one(&tiers[i], digest);
                    move_cells(&pairs[i], digest, 1, NULL);
                }
                if (least_cell(&pairs[i], digest))
                    oldest = i;
            }
            for (size_t count = 1; count <= TIERS; count++)
                REQUIRE(tiers->ops->oldest_claimant(tiers, count, digest) ==
                        MIN(oldest, count - 1));
            chosen[MIN(oldest, TIERS - 1)]++;
        }
        for (unsigned i = 0; i < TIERS; i++) {
            ck_assert_uint_gt(chosen[i], 0);
            free_pair(&pairs[i]);
        }
    }
}

static void check_replay(struct pair *pair, const struct evb_window *window, bool wide, bool lower,
                         uint64_t *random)
{
    enum { KEYS = 1500 };
    uint64_t packed[2 * KEYS], *next = packed;
    for (size_t i = 0; i < KEYS; i++) {
        evb_digest digest = any_digest(random, i % 8 ? 1000 : 8);
        *next++ = digest.low;
        if (wide)
            *next++ = digest.high;
        else
            digest.high = 0;
        move_cells(pair, digest, lower ? -1 : 1, window);
    }
    pair->tier.ops->replay(&pair->tier, window, packed, KEYS, wide, lower);
}

START_TEST(replay_changes_just_the_window)
{
    enum { LINES = EVB_CHUNK_LINES + 900 };
    static const uint8_t states[] = {7, 3};
    uint64_t random = 2;
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        for (unsigned probes = 1; probes <= EVB_LINE_PROBES_MAX; probes += 7) {
            struct pair pair = make_pair(_i, bits, probes, LINES);
            uint64_t *words = pair.tier.words;
            const struct evb_window windows[] = {{words, 0, LINES, NULL, 0},
                                                 {words + 8 * 700, 700, 2000, NULL, 0},
                                                 {words, 0, LINES, states, 3}};
            for (unsigned i = 0; i < (bits == 4 ? 4 : 2) * COUNT(windows); i++)
                check_replay(&pair, &windows[i % 3], i % 2, i >= 2 * COUNT(windows), &random);
            require_alike(&pair);
            free_pair(&pair);
        }
    }
}

START_TEST(probing_names_the_reference_cells)
{
    uint64_t random = 3, positions[EVB_KEY_CELLS_MAX];
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        struct pair pair = make_pair(_i, bits, 3, 11);
        for (int key = 0; key < 100; key++) {
            evb_cell cells[EVB_KEY_CELLS_MAX];
            evb_digest digest = any_digest(&random, 50);
            unsigned count = positions_of(&pair.tier.shape, digest, positions);
            REQUIRE(evb_tier_key_cells(&pair.tier, digest, cells) == count);
            for (unsigned i = 0; i < count; i++) {
                unsigned probe = i * pair.tier.shape.probes / count;
                REQUIRE(cells[i].position == positions[i]);
                REQUIRE(cells[i].value == pair.cells[positions[i]]);
                REQUIRE(evb_tier_line(&pair.tier, digest, probe) == positions[i] * bits / 512);
            }
            pair.tier.ops->add_one(&pair.tier, digest);
            move_cells(&pair, digest, 1, NULL);
        }
        free_pair(&pair);
    }
}

enum { SOME_LINES = 201, SOME_WORDS = SOME_LINES * 8 };

/* A full line, whose product is the largest there is, and then lines of every density. */
static void random_lines(uint64_t *words, uint64_t *random)
{
    for (size_t i = 0; i < SOME_WORDS; i++) {
        words[i] = UINT64_MAX;
        for (size_t thinning = i / 8 % 7; thinning--;)
            words[i] &= next_random(random);
    }
}

START_TEST(measure_matches_the_reference)
{
    alignas(64) uint64_t words[SOME_WORDS];
    uint64_t random = 4;
    random_lines(words, &random);
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        struct evb_tally tally = {0}, wanted = {0};
        unsigned per_word = 64 / bits;
        for (uint64_t line = 0; line < SOME_LINES; line++) {
            uint64_t product = 1;
            for (uint64_t word = line * 8; word < line * 8 + 8; word++) {
                uint64_t used = 0;
                for (unsigned cell = 0; cell < per_word; cell++) {
                    used += cell_in(words + word, bits, cell) != 0;
                    wanted.stuck += cell_in(words + word, bits, cell) == 15;
                }
                wanted.used += used;
                product *= used;
            }
            wanted.products += product;
        }
        kernel_for(_i)->measure(bits, words, 50, &tally);
        kernel_for(_i)->measure(bits, words + 50 * 8, SOME_LINES - 50, &tally);
        ck_assert_uint_eq(tally.lines, SOME_LINES);
        ck_assert_uint_eq(tally.used, wanted.used);
        ck_assert_uint_eq(tally.stuck, wanted.stuck);
        ck_assert(tally.products == wanted.products);
    }
}

START_TEST(fold_is_the_saturating_sum)
{
    alignas(64) uint64_t a[SOME_WORDS], b[SOME_WORDS], out[SOME_WORDS];
    uint64_t random = 5;
    for (unsigned bits = 1; bits <= 4; bits += 3) {
        random_lines(a, &random);
        for (size_t i = 0; i < SOME_WORDS; i++)
            b[i] = next_random(&random);
        kernel_for(_i)->fold(bits, out, a, b, SOME_LINES);
        for (uint64_t i = 0; i < SOME_WORDS * 64 / bits; i++)
            REQUIRE(cell_in(out, bits, i) ==
                    MIN(cell_in(a, bits, i) + cell_in(b, bits, i), (1U << bits) - 1));
        kernel_for(_i)->fold(bits, b, a, b, SOME_LINES);
        ck_assert_mem_eq(b, out, sizeof out);
    }
}

/* XXH3 has a path of its own for each of several ranges of length, and vectors for the longest. */
START_TEST(digests_are_xxh3)
{
    enum { LONGEST = 2200 };
    const struct evb_kernel *kernel = kernel_for(_i);
    static evb_key keys[LONGEST];
    static evb_digest digests[LONGEST];
    uint8_t bytes[LONGEST + 8];
    uint64_t random = 6;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)next_random(&random);
    for (size_t size = 1; size < LONGEST; size++)
        keys[size] = (evb_key){bytes + size % 8, size};
    for (int run = 0; run < 4; run++) {
        uint64_t seed = run / 2 ? next_random(&random) : 0;
        bool wide = run % 2;
        struct evb_hashing hashing = {.seed = seed, .wide = wide};
        kernel->hash(hashing, keys, LONGEST, 0, digests);
        for (size_t size = 0; size < LONGEST; size++) {
            const void *key = keys[size].data;
            uint64_t narrow = XXH3_64bits_withSeed(key, size, seed);
            XXH128_hash_t wanted = XXH3_128bits_withSeed(key, size, seed);
            evb_digest one = kernel->hash_one(hashing, key, size);
            REQUIRE(one.low == (wide ? wanted.low64 : narrow));
            REQUIRE(one.high == (wide ? wanted.high64 : 0));
            REQUIRE(one.low == digests[size].low && one.high == digests[size].high);
            REQUIRE(kernel->checksum(seed, key, size) == narrow);
        }
    }
}

/* Nothing may choose a kernel before this: the choice is made once in a process. */
START_TEST(the_environment_picks_the_kernel)
{
    const struct evb_kernel *kernel = kernel_for(_i);
    setenv("EVERBLOOM_KERNEL", kernel ? kernel->name : "no such kernel", 1);
    ck_assert_str_eq(evb_kernel_name(), (kernel ? kernel : kernels[0])->name);
    if (kernel)
        note("kernel %d is %s", _i, kernel->name);
}

void add_tests(TCase *tests)
{
    int count = (int)evb_kernels(kernels);
    tcase_add_loop_test(tests, operations_match_the_reference, 0, count + 1);
    tcase_add_loop_test(tests, keys_are_hashed_in_blocks_and_on_their_way_to_a_tier, 0, count);
    tcase_add_loop_test(tests, one_key_is_sought_in_every_tier, 0, count);
    tcase_add_loop_test(tests, the_oldest_claimant_is_chosen, 0, count);
    tcase_add_loop_test(tests, replay_changes_just_the_window, 0, count + 1);
    tcase_add_loop_test(tests, probing_names_the_reference_cells, count - 1, count + 1);
    tcase_add_loop_test(tests, measure_matches_the_reference, 0, count);
    tcase_add_loop_test(tests, fold_is_the_saturating_sum, 0, count);
    tcase_add_loop_test(tests, digests_are_xxh3, 0, count);
    tcase_add_loop_test(tests, the_environment_picks_the_kernel, 0, count + 1);
}
