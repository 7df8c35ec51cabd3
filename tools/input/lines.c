#include "tools/input/lines.h"

#include "tools/input/bytes.h"

#include <stdlib.h>
#include <sys/param.h>

bool make_room(void *array, size_t *capacity, size_t count, size_t item_size)
{
    if (count <= *capacity)
        return true;
    void *items;
    memcpy(&items, array, sizeof items);
    count += count / 8;
    void *grown = realloc(items, count * item_size);
    if (!grown)
        return false;
    memcpy(array, &grown, sizeof grown);
    *capacity = count;
    return true;
}

enum { ENDS_PER_STEP = 4 };

/* Stores several positions a step whether or not they exist, and counts the real ones: a branch
 * for each line would be mispredicted whenever lengths vary. */
static size_t find_ends(const char *text, size_t from, size_t to, char terminator, uint32_t *ends)
{
    size_t count = 0;
    for (size_t at = from; at < to; at += 64) {
        for (uint64_t found = matches64(text + at, terminator); found;) {
#pragma GCC unroll 4
            for (int i = 0; i < ENDS_PER_STEP; i++) {
                ends[count] = at + __builtin_ctzll(found | 1ULL << 63);
                count += found != 0;
                found &= found - 1;
            }
        }
    }
    return count;
}

bool lines_find_ends(struct lines *lines, size_t from)
{
    enum { STRETCH = 4096 }; /* any byte may end a line, but room for all would be wasted */
    char terminator = lines->rules->terminator;
    memset(lines->text + lines->size, ~terminator, BLOCK_PADDING);
    for (; from < lines->size; from += STRETCH) {
        if (!make_room(&lines->ends, &lines->ends_capacity, lines->count + STRETCH + ENDS_PER_STEP,
                       sizeof *lines->ends))
            return false;
        lines->count += find_ends(lines->text, from, MIN(from + STRETCH, lines->size), terminator,
                                  lines->ends + lines->count);
    }
    return true;
}

bool lines_split(struct lines *lines, size_t used, struct lines *rest)
{
    size_t start = line_start(lines, used) - lines->text;
    if (!make_room(&rest->text, &rest->capacity, lines->size - start + 1, 1))
        return false;
    rest->size = lines->size - start;
    rest->before = lines->before + used;
    memcpy(rest->text, lines->text + start, rest->size);
    lines->size = start;
    lines->count = used;
    return true;
}

void lines_rejoin(struct lines *lines, const struct lines *rest)
{
    if (!make_room(&lines->text, &lines->capacity, rest->size + lines->size + BLOCK_PADDING, 1)) {
        lines_fail(lines, "out of memory");
        return;
    }
    memmove(lines->text + rest->size, lines->text, lines->size);
    if (rest->size > 0)
        memcpy(lines->text, rest->text, rest->size);
    lines->size += rest->size;
    lines->before = rest->before;
    lines->count = 0;
    if (!lines_find_ends(lines, 0))
        lines_fail(lines, "out of memory");
}

void lines_free(struct lines *lines)
{
    free(lines->text);
    free(lines->ends);
}
