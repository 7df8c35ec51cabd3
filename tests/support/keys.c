#include "tests/support/keys.h"

enum { BATCH = 4096 };

static int call_on(int (*call)(evb_filter *, const void *, size_t), evb_filter *filter,
                   uint64_t key)
{
    int result = call(filter, &key, sizeof key);
    OK(result);
    return result;
}

int add_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_add, filter, key);
}

int add_new_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_add_new, filter, key);
}

int remove_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_remove, filter, key);
}

int has_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_contains, filter, key);
}

int count_key(evb_filter *filter, uint64_t key)
{
    return call_on(evb_count, filter, key);
}

uint64_t fill(evb_filter *filter, uint64_t first)
{
    for (uint64_t key = first;; key++) {
        int result = evb_add(filter, &key, sizeof key);
        if (result == EVB_EFULL)
            return key;
        OK(result);
    }
}

typedef int batch_fn(evb_filter *, const evb_key *, size_t, uint8_t *);

static uint64_t sum_over_range(batch_fn *batch, evb_filter *filter, uint64_t first, uint64_t end)
{
    /* Not on the stack, of which musl gives a thread only 128 KiB. */
    static thread_local uint64_t numbers[BATCH];
    static thread_local evb_key keys[BATCH];
    uint64_t sum = 0;
    uint8_t results[BATCH];
    while (first < end) {
        size_t count = 0;
        for (; count < BATCH && first < end; count++) {
            numbers[count] = first++;
            keys[count] = (evb_key){&numbers[count], sizeof numbers[count]};
        }
        OK(batch(filter, keys, count, results));
        for (size_t i = 0; i < count; i++)
            sum += results[i];
    }
    return sum;
}

void add_range(evb_filter *filter, uint64_t first, uint64_t end)
{
    sum_over_range(evb_add_batch, filter, first, end);
}

uint64_t count_present(evb_filter *filter, uint64_t first, uint64_t end)
{
    return sum_over_range(evb_contains_batch, filter, first, end);
}

void require_range(evb_filter *filter, uint64_t first, uint64_t end)
{
    uint64_t lost = end - first - count_present(filter, first, end);
    EXPECT(!lost, "%" PRIu64 " of the keys from %" PRIu64 " to %" PRIu64 " are lost", lost, first,
           end);
}
