#include "tools/input/batch.h"

struct batch batch_head(const struct batch *batch, size_t count)
{
    struct batch head = *batch;
    if (count == batch->count)
        return head;
    head.count = head.key_count = count;
    if (batch->key_count < batch->count)
        for (size_t i = 0; i < count; i++)
            head.key_count -= batch->records[i].kind != RECORD_KEYED;
    return head;
}

void batch_advance(struct batch *batch, size_t count)
{
    size_t key_count = batch_head(batch, count).key_count;
    batch->records += count;
    batch->count -= count;
    batch->digests += key_count;
    batch->key_count -= key_count;
}

struct batch batch_outcomes(const struct batch *batch, size_t answered, uint8_t *results)
{
    struct batch head = *batch;
    const struct record *records = batch->records;
    while (head.key_count > answered)
        head.key_count -= records[--head.count].kind == RECORD_KEYED;

    /* From the back, so that no answer is overwritten before it has moved. The answers before the
     * first record without a key are in their places already. */
    for (size_t at = head.count; at > answered;) {
        uint8_t kind = records[--at].kind;
        answered -= kind == RECORD_KEYED;
        results[at] = kind == RECORD_KEYED ? results[answered] : kind;
    }
    return head;
}

size_t batch_tally(const uint8_t *outcomes, size_t count, enum outcome wanted)
{
    enum { STEP = 128 }; /* compilers turn a loop of fixed length into vector code at -O2 */
    size_t total = 0, at = 0;
    for (; at + STEP <= count; at += STEP) {
        uint8_t found = 0;
        for (size_t i = 0; i < STEP; i++)
            found += outcomes[at + i] == (uint8_t)wanted;
        total += found;
    }
    for (; at < count; at++)
        total += outcomes[at] == wanted;
    return total;
}
