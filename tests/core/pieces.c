/* Sorting, merging, and a piece's bytes, on digests that are spread evenly or crowded. */
#include "core/runs/piece.h"
#include "core/runs/sort.h"
#include "tests/support/system.h"

enum { SPREADS = 6, MOST = EVB_PIECE_ENTRIES_MAX };

static uint64_t seed;

/* Even; in one narrow range; in a few clusters; nested ever closer; neighbours; the extremes. */
static uint64_t draw(int spread, size_t i)
{
    uint64_t random = next_random(&seed);
    return spread == 0   ? random
           : spread == 1 ? UINT64_C(0xabc) << 52 | random >> 30
           : spread == 2 ? (random % 5) << 61 | random >> 44
           : spread == 3 ? random >> random % 56
           : spread == 4 ? (UINT64_C(1) << 40) + i
                         : (i % 2 ? UINT64_MAX - i / 2 : i / 2);
}

static int compare(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

/* Returns how many distinct digests it drew. */
static size_t draw_sorted(int spread, uint64_t *digests, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        digests[i] = draw(spread, i);
    qsort(digests, count, sizeof *digests, compare);
    for (size_t i = 0; i < count; i++)
        if (!kept || digests[i] != digests[kept - 1])
            digests[kept++] = digests[i];
    return kept;
}

START_TEST(sorting_agrees_with_qsort)
{
    static uint64_t items[MOST], wanted[MOST], spare[MOST + EVB_SORT_SLACK];
    for (size_t count = 0; count <= MOST; count = count * 3 + 1) {
        for (size_t i = 0; i < count; i++)
            items[i] = wanted[i] = i % 7 == 6 ? items[i / 2] : draw(_i, i);
        qsort(wanted, count, sizeof *wanted, compare);
        evb_sort(items, count, 0, UINT64_MAX, spare);
        REQUIRE(memcmp(items, wanted, count * sizeof *items) == 0);
    }
}

START_TEST(a_merge_takes_lists_of_any_two_lengths)
{
    enum { COUNT = 41 };
    for (int round = 0; round < 2000; round++) {
        uint64_t lists[2][COUNT + 2] = {{0}}, merged[COUNT];
        size_t sizes[2] = {0}, count = next_random(&seed) % (COUNT + 1);
        uint64_t share = next_random(&seed) % 9;
        for (uint64_t item = 0; item < count; item++) {
            int list = next_random(&seed) % 8 < share;
            lists[list][++sizes[list]] = item;
        }
        lists[0][sizes[0] + 1] = lists[1][sizes[1] + 1] = UINT64_MAX;
        evb_merge_sorted(lists[0] + 1, sizes[0], lists[1] + 1, sizes[1], merged);
        for (size_t i = 0; i < count; i++)
            REQUIRE(merged[i] == i);
    }
}

static void require_round_trip(const uint64_t *digests, size_t count, size_t time_count)
{
    static uint16_t labels[MOST];
    static int64_t times[EVB_PIECE_TIMES_MAX];
    for (size_t i = 0; i < time_count; i++)
        times[i] = (int64_t)(1000 * i);
    for (size_t i = 0; i < count; i++)
        labels[i] = next_random(&seed) % time_count;
    struct evb_piece_entry entry = evb_piece_plan(digests, count, times, time_count);
    struct evb_piece_layout layout;
    entry.offset = 8 * (next_random(&seed) % 1000);
    REQUIRE(evb_piece_lay_out(&entry, &layout));
    uint8_t *bytes = allocate(layout.size, 1);
    evb_piece_encode(&entry, &layout, digests, labels, times, 7, bytes);
    REQUIRE(evb_directory_is_sound(&entry, &layout, bytes));
    REQUIRE(evb_piece_block_start(&entry, &layout, evb_piece_blocks(&layout)) == layout.size);
    for (size_t i = 0; i < count; i++) {
        uint64_t item;
        REQUIRE(evb_piece_rank(&entry, &layout, bytes, digests[i]) == i + 1);
        REQUIRE(!digests[i] || evb_piece_rank(&entry, &layout, bytes, digests[i] - 1) == i);
        struct evb_range range = {i, i + 1, digests[i], digests[i]};
        REQUIRE(evb_piece_decode(&entry, &layout, bytes, range, 16, 0, &item) && item == labels[i]);
        REQUIRE(evb_piece_time(&entry, &layout, bytes, item) == times[labels[i]]);
    }
    free(bytes);
}

START_TEST(a_piece_gives_back_its_digests_and_times)
{
    static uint64_t digests[MOST];
    static const size_t counts[] = {1, 2, 19, 700, MOST}, times[] = {1, 2, 9, EVB_PIECE_TIMES_MAX};
    for (size_t i = 0; i < COUNT(counts); i++) {
        size_t count = draw_sorted(_i, digests, counts[i]);
        for (size_t j = 0; j < COUNT(times) && times[j] <= count; j++)
            require_round_trip(digests, count, times[j]);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sorting_agrees_with_qsort, 0, SPREADS);
    tcase_add_test(tests, a_merge_takes_lists_of_any_two_lengths);
    tcase_add_loop_test(tests, a_piece_gives_back_its_digests_and_times, 0, SPREADS);
}
