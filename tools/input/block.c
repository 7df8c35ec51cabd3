#include "tools/input/block.h"

#include <stdlib.h>

size_t block_need(const struct lines *lines)
{
    size_t fields = lines->rules->field_count;
    return lines->count * (sizeof(evb_key) + sizeof(evb_digest) + sizeof(struct record)) +
           (fields > 1 ? 2 * fields : fields) * lines->size + BLOCK_PADDING;
}

void block_reset(struct block *block)
{
    struct lines *lines = &block->lines;
    size_t count = lines->count;
    block->used = block->count = block->key_count = block->keyless_count = 0;
    block->flaw.size = block->error.size = block->cut_off_line = 0;
    if (!make_room(&block->keys, &block->capacity, block_need(lines), 1)) {
        lines_fail(lines, "out of memory");
        return;
    }
    block->digests = (evb_digest *)(block->keys + count);
    block->records = (struct record *)(block->digests + count);
    block->built = block->built_end = (char *)(block->records + count);
}

void block_free(struct block *block)
{
    lines_free(&block->lines);
    free(block->keys);
}
