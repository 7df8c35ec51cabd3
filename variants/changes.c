#include "variants/changes.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_BYTES = 16 << 20 };

int evb_changes_grow(struct evb_changes *changes, size_t bytes)
{
    size_t capacity = MAX(2 * changes->capacity, changes->size + bytes);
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
    changes->any = true;
    if (changes->off)
        return;
    struct evb_record *record = (struct evb_record *)(changes->bytes + changes->size);
    *record = (struct evb_record){.tier = tier, .kind = kind, .size = size};
    if (size)
        memcpy(record + 1, payload, size);
    changes->last = changes->size;
    changes->size += sizeof *record + size;
}

void evb_changes_note_tier(struct evb_changes *changes, struct evb_tier *tier)
{
    struct evb_entry entry = {tier->shape, tier->ledger};
    evb_changes_note(changes, EVB_RECORD_TIER, tier->ledger.id, &entry, sizeof entry);
    tier->changed = false;
}

void evb_changes_clear(struct evb_changes *changes)
{
    if (changes->capacity > KEPT_BYTES) {
        free(changes->bytes);
        changes->bytes = NULL;
        changes->capacity = 0;
    }
    changes->size = changes->last = 0;
    changes->any = false;
}
