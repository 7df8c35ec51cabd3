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

void evb_changes_note_digests(struct evb_changes *changes, enum evb_record_kind kind, uint32_t tier,
                              bool wide, const evb_digest *digests, const uint16_t *index,
                              size_t count)
{
    changes->any = true;
    if (changes->off)
        return;
    size_t size = count * (wide ? 16 : 8);
    struct evb_record *record = (struct evb_record *)(changes->bytes + changes->last);
    if (!changes->size || record->kind != kind || record->tier != tier ||
        record->size + size > EVB_RECORD_MAX) {
        evb_changes_note(changes, kind, tier, NULL, 0);
        record = (struct evb_record *)(changes->bytes + changes->last);
    }
    uint64_t *packed = (uint64_t *)(changes->bytes + changes->size);
    for (size_t i = 0; i < count; i++) {
        *packed++ = digests[index[i]].low;
        if (wide)
            *packed++ = digests[index[i]].high;
    }
    record->size += size;
    changes->size += size;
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
