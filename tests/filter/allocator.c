/* A filter in memory keeps all of itself in the caller's allocator, and survives its refusals. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { KEYS = 20000, MISALIGNMENT = 16 };

static struct account {
    size_t bytes, blocks, limit;
    long calls_left; /* before one is refused; negative for never */
} account;

static const evb_options kinds[] = {
    {.variant = EVB_QUOTIENT},
    {.variant = EVB_QUOTIENT, .ttl = 3600},
    {.variant = EVB_CLASSIC, .capacity = 3 * KEYS},
    {.variant = EVB_SCALABLE, .capacity = 100, .ttl = 3600},
    {.variant = EVB_SCALABLE_COUNTING, .capacity = 100},
};

/* Each block is a mapping, so that malloc() has none of them. */
static void *allocate(void *context, size_t size, int zeroed)
{
    struct account *own = context;
    if (own->calls_left-- == 0 || own->bytes + size > own->limit)
        return NULL;
    size_t *block =
        mmap(NULL, size + MISALIGNMENT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(block != MAP_FAILED);
    *block = size;
    own->bytes += size;
    own->blocks++;
    return memset((char *)block + MISALIGNMENT, zeroed ? 0 : 0xa5, size);
}

static void release(void *context, void *memory, size_t size)
{
    struct account *own = context;
    size_t *block = (size_t *)((char *)memory - MISALIGNMENT);
    REQUIRE(*block == size);
    own->bytes -= size;
    own->blocks--;
    munmap(block, size + MISALIGNMENT);
}

static evb_options with_allocator(evb_options options)
{
    account = (struct account){.limit = SIZE_MAX, .calls_left = -1};
    options.size = sizeof options;
    options.context = &account;
    options.allocate = allocate;
    options.release = release;
    return options;
}

START_TEST(every_block_is_taken_from_it_and_given_back)
{
    evb_options options = with_allocator(kinds[_i]);
    evb_filter *filters[3];
    void *bytes;
    size_t size;
    filters[0] = create(NULL, &options);
    add_range(filters[0], 0, KEYS);
    OK(evb_export(filters[0], &bytes, &size));
    OK(evb_import(bytes, size, &options, &filters[1]));
    free(bytes);
    OK(evb_union(filters, 1, &options, NULL, &filters[2]));
    for (int i = 0; i < 3; i++) {
        add_range(filters[i], KEYS, 2 * KEYS);
        require_range(filters[i], 0, 2 * KEYS);
        ck_assert_uint_lt(count_present(filters[i], NEVER_ADDED, NEVER_ADDED + KEYS), 3);
        size_t cells = info_of(filters[i]).bytes, held = account.bytes;
        OK(evb_close(filters[i]));
        ck_assert_uint_gt(held - account.bytes, cells);
    }
    ck_assert(account.bytes == 0 && account.blocks == 0);
}

#ifdef __GLIBC__ /* no other C library tells how much malloc() has given out */
START_TEST(it_holds_nothing_from_malloc)
{
    enum { FILTERS = 64 };
    evb_options options = with_allocator(kinds[_i]);
    evb_filter *filters[FILTERS];
    void *bytes;
    size_t size, before = 0;
    filters[0] = create(NULL, &options);
    add_range(filters[0], 0, 500);
    if (options.variant == EVB_QUOTIENT)
        OK(evb_remove_everywhere(filters[0], "noticed", 7));
    OK(evb_export(filters[0], &bytes, &size));
    for (int i = 1; i < FILTERS; i++) {
        if (i == FILTERS / 2) /* malloc()'s caches have filled by now */
            before = mallinfo2().uordblks;
        OK(evb_import(bytes, size, &options, &filters[i]));
        add_range(filters[i], 500, 2000);
    }
    ck_assert_uint_lt(mallinfo2().uordblks, before + FILTERS / 2 * 32);
    free(bytes);
    for (int i = 0; i < FILTERS; i++)
        OK(evb_close(filters[i]));
}
#endif

START_TEST(a_refusal_loses_no_key)
{
    evb_options options = with_allocator(kinds[_i]);
    evb_filter *filter = create(NULL, &options);
    for (uint64_t key = 0; key < KEYS; key++) {
        account.calls_left = (long)(key % 2);
        int result = evb_add(filter, &key, sizeof key);
        account.calls_left = -1;
        if (result < 0) {
            REQUIRE(result == -ENOMEM);
            add_key(filter, key);
        }
    }
    require_range(filter, 0, KEYS);
    OK(evb_close(filter));
    ck_assert_uint_eq(account.blocks, 0);
}

START_TEST(a_refused_import_leaves_nothing)
{
    evb_options options = with_allocator(kinds[_i]);
    evb_filter *filter = create(NULL, &options);
    void *bytes;
    size_t size;
    add_range(filter, 0, 500);
    OK(evb_export(filter, &bytes, &size));
    OK(evb_close(filter));
    int result = -ENOMEM;
    for (long calls = 0; result == -ENOMEM; calls += 1 + calls / 16) {
        REQUIRE(account.blocks == 0);
        account.calls_left = calls;
        result = evb_import(bytes, size, &options, &filter);
    }
    OK(result);
    require_range(filter, 0, 500);
    OK(evb_close(filter));
    free(bytes);
}

static int64_t time_now;

static int64_t read_clock(void *)
{
    return time_now;
}

/* A rebuilt part is a call of the allocator, so the calls show how long an add has paused. The
 * burst comes first, or after slices that are too small to be worth erasing for their space. */
START_TEST(expired_keys_are_erased_a_few_parts_at_a_time)
{
    enum { BURST = 3000000, BATCH = 200, SLICE_MS = 1000 };
    evb_options options = with_allocator((evb_options){.ttl = 8, .clock = read_clock});
    time_now = INT64_C(1800000000000);
    evb_filter *filter = create(NULL, &options);
    uint64_t next = 0;
    long most = 0;
    for (int slice = 0; slice < 26; slice++, time_now += SLICE_MS) {
        if (slice == _i * 10)
            add_range(filter, NEVER_ADDED - BURST, NEVER_ADDED);
        for (int batch = 0; batch < 40; batch++, next += BATCH) {
            long before = account.calls_left;
            bool large = account.bytes > (size_t)BURST * 7;
            add_range(filter, next, next + BATCH);
            most = large && before - account.calls_left > most ? before - account.calls_left : most;
        }
    }
    ck_assert_int_lt(most, 40);
    ck_assert_uint_lt(account.bytes, BURST);
    require_range(filter, next - (uint64_t)BATCH * 40 * 7, next);
    OK(evb_close(filter));
}

START_TEST(a_stored_filter_does_without_it)
{
    evb_options options = with_allocator(kinds[0]);
    account.limit = 0;
    evb_filter *filter = create("seen.bloom", &options);
    add_range(filter, 0, 500);
    OK(evb_close(filter));
    REFUSED(evb_create(NULL, &options, &filter), -ENOMEM, "memory");
    options.release = NULL;
    REFUSED(evb_create(NULL, &options, &filter), EVB_EOPTION, "both");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_block_is_taken_from_it_and_given_back, 0, COUNT(kinds));
#ifdef __GLIBC__
    tcase_add_loop_test(tests, it_holds_nothing_from_malloc, 0, COUNT(kinds));
#endif
    tcase_add_loop_test(tests, a_refusal_loses_no_key, 0, COUNT(kinds));
    tcase_add_loop_test(tests, a_refused_import_leaves_nothing, 0, COUNT(kinds));
    tcase_add_loop_test(tests, expired_keys_are_erased_a_few_parts_at_a_time, 0, 2);
    tcase_add_test(tests, a_stored_filter_does_without_it);
}
