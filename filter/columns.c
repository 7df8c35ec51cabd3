/* Keys that lie in one buffer. */
#include "filter/filter.h"

#include <string.h>

/* An offset that fell would give a key a size of nearly 2^64. */
static int check_column(const evb_column *keys)
{
    if (keys->size < sizeof *keys)
        return evb_fail(EVB_EMISUSE,
                        "a column's size is not set; start it as EVB_INIT(evb_column)");
    if (!keys->offsets)
        return 0;
    if (keys->width != 4 && keys->width != 8)
        return evb_fail(EVB_EMISUSE, "a column's offsets have 4 or 8 bytes, not %zu", keys->width);
    for (size_t i = 0; i < keys->count; i++)
        if (evb_column_offset(keys, i + 1) < evb_column_offset(keys, i) ||
            evb_column_offset(keys, i) < 0)
            return evb_fail(EVB_EMISUSE, "the column's offsets are impossible at row %zu", i);
    return 0;
}

int evb_hash_column(const evb_filter *filter, const evb_column *keys, evb_digest *digests)
{
    TRY(evb_from(filter, check_column(keys)));
    if (keys->count)
        filter->kernel->hash_column(filter->hashing, keys, 0, keys->count, digests);
    return 0;
}

int evb_apply_column(evb_filter *filter, enum evb_operation operation, const evb_column *keys,
                     uint8_t *results)
{
    int result = evb_from(filter, check_column(keys));
    size_t done = 0;
    for (size_t block; result == 0 && done < keys->count; done += block) {
        evb_digest digests[EVB_BLOCK];
        block = MIN(keys->count - done, EVB_BLOCK);
        filter->kernel->hash_column(filter->hashing, keys, done, block, digests);
        result = evb_apply(filter, operation, digests, block, results ? results + done : NULL);
    }
    if (result < 0 && results && keys->size >= sizeof *keys)
        memset(results + done, EVB_SKIPPED, keys->count - done);
    return result;
}
