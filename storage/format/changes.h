/* What has been done to a filter since its last commit, as journal records that lack only their
 * checksums. */
#pragma once

#include "core/digest.h"

enum evb_record_kind {
    EVB_RECORD_ADD = 1, /* packed digests */
    EVB_RECORD_REMOVE,  /* packed digests */
    EVB_RECORD_TIER,    /* a new tier, or a tier's new ledger */
    EVB_RECORD_DROP,    /* nothing */
    EVB_RECORD_ORIGIN,  /* a 64-bit id */
    EVB_RECORD_COMMIT,  /* nothing */
    EVB_RECORD_TIME,    /* when the keys of the add records after it expire */
    EVB_RECORD_ERASE,   /* a time: keys that expire by then are gone */
    EVB_RECORD_INDEX,   /* in format 2 alone, where it can be ignored */
    EVB_RECORD_LEAVE,   /* a time, and how many keys that had it were renewed or removed */
    EVB_RECORD_PIECE,   /* a struct evb_attachment */
    EVB_RECORD_MANIFEST /* the same */
};

enum { EVB_RECORD_MAX = 256 << 10, EVB_NOTE_MAX = 64 }; /* bytes of digests, and of anything else */

/* Stored as it stands here. */
struct evb_record {
    uint64_t checksum;
    uint32_t tier;
    uint32_t kind : 8, size : 24;
};

static inline size_t evb_record_digests(const struct evb_record *record, bool wide)
{
    return record->size / (wide ? 16 : 8);
}

enum evb_change_state {
    EVB_UNCHANGED,
    EVB_RECORDED,
    EVB_TOO_MANY, /* for the journal: no records are kept, and a run or an image will commit them */
    EVB_UNSTORED  /* the filter is in memory alone, so there is nothing to keep records for */
};

struct evb_changes {
    enum evb_change_state state;
    char *bytes;
    size_t size, capacity;
    size_t last; /* where the last record starts, if size is not 0 */
    /* Many changes pay for their upkeep as they go: see evb_step_upkeep(). */
    uint64_t owed; /* entries that steps have yet to merge for these changes */
    bool stepped;  /* a step has been taken for them */
};

/* Notes that something has changed, and says whether records are kept. */
static inline bool evb_changes_touch(struct evb_changes *changes)
{
    changes->state = MAX(changes->state, EVB_RECORDED);
    return changes->state == EVB_RECORDED;
}

int evb_changes_grow(struct evb_changes *changes, size_t bytes);

/* Makes sure of room for so many digests and records, so that no change to the cells can be
 * followed by a failure to note it. */
static inline int evb_changes_reserve(struct evb_changes *changes, size_t digests, size_t records)
{
    size_t bytes =
        digests * sizeof(evb_digest) + records * (sizeof(struct evb_record) + EVB_NOTE_MAX);
    if (changes->state > EVB_RECORDED || changes->capacity - changes->size >= bytes)
        return 0;
    return evb_changes_grow(changes, bytes);
}

void evb_changes_note(struct evb_changes *changes, enum evb_record_kind kind, uint32_t tier,
                      const void *payload, size_t size);

/* Where to put so many bytes of digests, or NULL if no records are kept. They join the last record
 * if they can. */
EVB_INLINE uint64_t *evb_changes_note_space(struct evb_changes *changes, enum evb_record_kind kind,
                                            uint32_t tier, size_t size)
{
    if (!evb_changes_touch(changes))
        return NULL;
    struct evb_record *record = (struct evb_record *)(changes->bytes + changes->last);
    if (!changes->size || record->kind != kind || record->tier != tier ||
        record->size + size > EVB_RECORD_MAX) {
        evb_changes_note(changes, kind, tier, NULL, 0);
        record = (struct evb_record *)(changes->bytes + changes->last);
    }
    record->size += size;
    changes->size += size;
    return (uint64_t *)(changes->bytes + changes->size - size);
}

EVB_INLINE void evb_changes_note_digests(struct evb_changes *changes, enum evb_record_kind kind,
                                         uint32_t tier, bool wide, const evb_digest *digests,
                                         const uint16_t *index, size_t count)
{
    uint64_t *packed = evb_changes_note_space(changes, kind, tier, count * (wide ? 16 : 8));
    for (size_t i = 0; packed && i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.*): it loses count of the picks */
        *packed++ = digests[index[i]].low;
        if (wide)
            *packed++ = digests[index[i]].high;
    }
}

/* Forgets the records, and gives their memory back unless it is little. */
void evb_changes_clear(struct evb_changes *changes, enum evb_change_state state);
