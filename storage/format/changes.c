#include "storage/format/changes.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_BYTES = 24 << 20 }; /* enough for the largest commits that the tools make */

int evb_changes_grow(struct evb_changes *changes, size_t bytes)
{
    size_t capacity = MAX(changes->capacity + changes->capacity / 2, changes->size + bytes);
    char *grown = realloc(changes->bytes, capacity);
    if (!grown)
        return evb_no_memory();
    changes->bytes = grown;
    changes->capacity = capacity;
    return 0;
}

void evb_changes_note(struct evb_changes *changes, enum evb_record_kind kind, uint32_t tier,
                      const void *payload, size_t size)
{
    if (!evb_changes_touch(changes))
        return;
    struct evb_record *record = (struct evb_record *)(changes->bytes + changes->size);
    *record = (struct evb_record){.tier = tier, .kind = kind, .size = size};
    if (size)
        memcpy(record + 1, payload, size);
    changes->last = changes->size;
    changes->size += sizeof *record + size;
}

void evb_changes_clear(struct evb_changes *changes, enum evb_change_state state)
{
    if (changes->capacity > KEPT_BYTES) {
        free(changes->bytes);
        changes->bytes = NULL;
        changes->capacity = 0;
    }
    changes->size = changes->last = 0;
    changes->state = state;
    if (state == EVB_UNCHANGED)
        changes->owed = changes->stepped = 0;
}
