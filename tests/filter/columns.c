/* A column holds the same keys as a list of pointers to them. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"

enum { KEYS = 2500, LONGEST = 300 };

static char data[KEYS * LONGEST + 1];
static evb_key keys[KEYS];

static const evb_options kinds[] = {
    {.variant = EVB_QUOTIENT},
    {.variant = EVB_QUOTIENT, .seed = 7},
    {.variant = EVB_CLASSIC, .capacity = KEYS, .fpr = 1e-3},
    {.variant = EVB_SCALABLE_COUNTING, .capacity = 100, .fpr = 1e-12},
};

static void require_same_keys(int kind, const evb_column *column)
{
    static evb_digest hashed[KEYS], expected[KEYS];
    uint8_t results[KEYS], wanted[KEYS];
    evb_options options = kinds[kind];
    options.size = sizeof options;
    evb_filter *one = create(NULL, &options), *other = create(NULL, &options);
    OK(evb_hash_column(one, column, hashed));
    evb_hash(other, keys, KEYS, expected);
    REQUIRE(memcmp(hashed, expected, sizeof hashed) == 0);
    OK(evb_apply_column(one, EVB_OP_ADD_NEW, column, results));
    OK(evb_add_new_batch(other, keys, KEYS, wanted));
    REQUIRE(memcmp(results, wanted, KEYS) == 0);
    require_same_cells(one, other);
    OK(evb_contains_batch(one, keys, KEYS, results));
    REQUIRE(!memchr(results, 0, KEYS));
    OK(evb_close(one));
    OK(evb_close(other));
}

START_TEST(keys_of_one_width_and_keys_by_offsets)
{
    static const size_t widths[] = {0, 1, 4, 8, 16, 17, LONGEST};
    int32_t narrow[KEYS + 1] = {1};
    int64_t wide[KEYS + 1] = {1};
    uint64_t seed = _i;
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)next_random(&seed);
    for (size_t w = 0; w < COUNT(widths); w++) {
        for (size_t i = 0; i < KEYS; i++)
            keys[i] = (evb_key){data + 1 + i * widths[w], widths[w]};
        require_same_keys(_i, &(evb_column){sizeof(evb_column), data + 1, KEYS, widths[w], NULL});
    }
    for (size_t i = 0; i < KEYS; i++) {
        keys[i] = (evb_key){data + wide[i], next_random(&seed) % LONGEST};
        wide[i + 1] = narrow[i + 1] = narrow[i] + (int32_t)keys[i].size;
    }
    require_same_keys(_i, &(evb_column){sizeof(evb_column), data, KEYS, 4, narrow});
    require_same_keys(_i, &(evb_column){sizeof(evb_column), data, KEYS, 8, wide});
}

START_TEST(impossible_offsets_are_refused_and_add_nothing)
{
    uint8_t results[3];
    evb_filter *filter = create(NULL, NULL);
    evb_column column = {sizeof column, "abcdef", 3, 4, (int32_t[]){0, 4, 2, 6}};
    REFUSED(evb_apply_column(filter, EVB_OP_ADD, &column, results), EVB_EMISUSE, "row 1");
    ck_assert(results[0] == EVB_SKIPPED && stats_of(filter).keys == 0);
    column.width = 2;
    REFUSED(evb_apply_column(filter, EVB_OP_ADD, &column, results), EVB_EMISUSE, "4 or 8");
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, keys_of_one_width_and_keys_by_offsets, 0, COUNT(kinds));
    tcase_add_test(tests, impossible_offsets_are_refused_and_add_nothing);
}
