#include "tools/input/block.h"

#include <stdlib.h>
#include <string.h>

void block_free(struct block *block)
{
    free(block->text);
    free(block->records);
}

bool make_room(void *array, size_t *capacity, size_t count, size_t item_size)
{
    if (count <= *capacity)
        return true;
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, 2 * count * item_size);
    if (!items)
        return false;
    memcpy(array, &items, sizeof items);
    *capacity = 2 * count;
    return true;
}
